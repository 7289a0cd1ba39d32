//! A plan, cut into fragments at its exchanges.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use sluicedb_flow::{Merge, TableLayout};
use sluicedb_graph::{
    CompleteStreamFragmentGraph, Fragment, FragmentId, IdAllocator, JobKind, Node, SealedGraph,
    StateFit, Step, StreamFragmentGraph, StreamingJob, TableId, VnodeCount,
};
use sluicedb_rows::{Column, ColumnType};

use crate::materialize::ViewShape;
use crate::spread::{spread, spread_for_sink};
use crate::state::StateTables;
use crate::{Error, Operator, Plan, Result};

/// A node of a job's fragment graph.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobOperator {
    /// Part of the query.
    Query {
        /// What it does.
        operator: Operator,
        /// The types of its output.
        types: Vec<ColumnType>,
    },
    /// Stores the result, and hands it on to the views that read it.
    Materialize {
        /// The columns by which rows are spread and ordered.
        key: Vec<usize>,
        /// The types of the view's columns.
        types: Vec<ColumnType>,
        /// Whether the key is a group key, so that it has at most one row.
        #[serde(default)]
        is_unique: bool,
    },
    /// Hands the result on to a sink, and stores nothing.
    Emit {
        /// The types of the sink's columns.
        types: Vec<ColumnType>,
        /// The columns that tell its rows apart, if it is grouped by them.
        key: Vec<usize>,
    },
}

impl JobOperator {
    pub(crate) fn types(&self) -> &[ColumnType] {
        let (Self::Query { types, .. }
        | Self::Materialize { types, .. }
        | Self::Emit { types, .. }) = self;
        types
    }
}

/// How widely a job may be spread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Parallelism {
    /// The most workers that it uses. By default, all.
    pub workers: Option<usize>,
    /// Its number of vnodes, which bounds that for good. By default, the old job's or else 256.
    pub max: Option<usize>,
}

/// All that it takes to keep one view current, on any number of workers. This form is stored.
#[derive(Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Job {
    pub(crate) graph: SealedGraph<JobOperator>,
    /// By fragment.
    #[serde(skip)]
    pub(crate) rows_in: Mutex<BTreeMap<u32, Arc<AtomicU64>>>,
}

impl Job {
    /// Counts the rows that have entered a fragment since the job was read or planned.
    pub fn rows_in(&self, fragment: u32) -> Arc<AtomicU64> {
        let mut counters = self.rows_in.lock().unwrap_or_else(PoisonError::into_inner);
        counters.entry(fragment).or_default().clone()
    }

    /// Plans the view with the given id. Its fragments and state tables take their ids from `ids`.
    pub fn new(plan: &Plan, id: u32, name: &str, ids: &mut IdAllocator) -> Result<Self> {
        Ok(Self::fitted(plan, id, name, ids, Parallelism::default(), None)?.0)
    }

    /// Like [`Self::new`], but its rows are spread and ordered by `key`, which need not tell them apart.
    pub fn keyed(
        plan: &Plan,
        key: &[usize],
        id: u32,
        name: &str,
        ids: &mut IdAllocator,
    ) -> Result<Self> {
        let plan = spread(plan, Some(key))?;
        let job = StreamingJob::new(TableId(id), name, JobKind::View);
        Ok(Self::cut(plan, &job, ids, Parallelism::default(), None)?.0)
    }

    /// Like [`Self::new`], but it stores no rows.
    pub fn for_sink(
        plan: &Plan,
        id: u32,
        name: &str,
        ids: &mut IdAllocator,
        parallelism: Parallelism,
    ) -> Result<Self> {
        let job = StreamingJob::new(TableId(id), name, JobKind::Sink);
        Ok(Self::cut(spread_for_sink(plan)?, &job, ids, parallelism, None)?.0)
    }

    /// Like [`Self::new`], but with the tables of `old` wherever they mean the same. The view's own
    /// rows are never among them.
    pub fn fitted(
        plan: &Plan,
        id: u32,
        name: &str,
        ids: &mut IdAllocator,
        parallelism: Parallelism,
        old: Option<&Self>,
    ) -> Result<(Self, StateFit)> {
        let job = StreamingJob::new(TableId(id), name, JobKind::View);
        Self::cut(spread(plan, None)?, &job, ids, parallelism, old)
    }

    fn cut(
        plan: sluicedb_graph::Plan<JobOperator>,
        job: &StreamingJob,
        ids: &mut IdAllocator,
        parallelism: Parallelism,
        old: Option<&Self>,
    ) -> Result<(Self, StateFit)> {
        let old_max = old.map(|old| old.graph.graph().max_parallelism());
        let max = parallelism
            .max
            .or(old_max)
            .unwrap_or(VnodeCount::DEFAULT.get());
        let proto = plan
            .cut()?
            .with_max_parallelism(max)
            .with_parallelism(parallelism.workers);
        let mut graph = StreamFragmentGraph::new(ids, proto, job)?;
        let fit = match old.filter(|_| old_max == Some(max)) {
            Some(old) => graph.fit_internal_table_ids(&old.graph, meaning)?,
            None => StateFit::default(),
        };
        let graph = CompleteStreamFragmentGraph::new(graph).seal()?;
        let rows_in = Mutex::default();
        Ok((Self { graph, rows_in }, fit))
    }

    /// The fragment graph.
    pub fn graph(&self) -> &SealedGraph<JobOperator> {
        &self.graph
    }

    /// Each scan's relation and columns, from left to right. A relation may come several times.
    pub fn scans(&self) -> impl Iterator<Item = (u32, &[Column])> {
        self.operators().filter_map(|node| match node.operator() {
            JobOperator::Query {
                operator: Operator::Scan { relation, columns },
                ..
            } => Some((*relation, columns.as_slice())),
            _ => None,
        })
    }

    /// The ids of all its tables, the view's own included.
    pub fn table_ids(&self) -> impl Iterator<Item = u32> {
        let state = self
            .operators()
            .flat_map(Node::state_tables)
            .map(|table| table.id.0);
        state.chain([self.graph.job().id.0])
    }

    /// The view's own table, and the positions of its columns in the order in which they are
    /// stored. A stored row is an entry's key followed by its value.
    pub fn storage(&self) -> Result<(TableLayout, Vec<usize>)> {
        let order = self.operators().find_map(|node| match node.operator() {
            JobOperator::Materialize {
                key,
                types,
                is_unique,
            } => Some(ViewShape::new(types, key, *is_unique).stored_order()),
            JobOperator::Query { .. } | JobOperator::Emit { .. } => None,
        });
        Ok((
            self.own_table()?.layout(0, Merge::Sum)?,
            order.ok_or(Error::Plan("nothing is materialized"))?,
        ))
    }

    /// The columns of the stored key, if it is a group key that tells rows apart. Otherwise none.
    pub fn unique_key(&self) -> &[usize] {
        let key = self.operators().find_map(|node| match node.operator() {
            JobOperator::Materialize {
                key,
                is_unique: true,
                ..
            }
            | JobOperator::Emit { key, .. } => Some(key.as_slice()),
            _ => None,
        });
        key.unwrap_or_default()
    }

    /// The columns by whose vnode the view's rows are stored, and the table of those that a
    /// [`RowGate`](crate::RowGate) has had a say in. A row that it replaced lies where the original would.
    pub fn placement(&self) -> Result<(&[usize], TableLayout)> {
        let vnode_count = self.own_table()?.vnode_count;
        let found = self.operators().find_map(|node| match node.operator() {
            JobOperator::Materialize { key, .. } => Some((key, StateTables::of(node, vnode_count))),
            JobOperator::Query { .. } | JobOperator::Emit { .. } => None,
        });
        let (key, tables) = found.ok_or(Error::Plan("nothing is materialized"))?;
        Ok((key, tables.layout(0, Merge::Sum)?))
    }

    /// Whether the query reads one relation, and takes each of its rows alone.
    pub fn is_stateless(&self) -> bool {
        self.operators().all(|node| match node.operator() {
            JobOperator::Query { operator, .. } => matches!(
                operator,
                Operator::Scan { .. }
                    | Operator::Filter(_)
                    | Operator::Project(_)
                    | Operator::Expand(_)
                    | Operator::Unnest(_)
            ),
            JobOperator::Materialize { .. } | JobOperator::Emit { .. } => true,
        })
    }

    pub(crate) fn fragment(&self, id: FragmentId) -> Result<&Fragment<JobOperator>> {
        let mut fragments = self.graph.fragments().iter();
        (fragments.find(|fragment| fragment.id() == id)).ok_or(Error::Plan("a fragment is missing"))
    }

    pub(crate) fn own_table(&self) -> Result<StateTables> {
        Ok(StateTables {
            ids: vec![self.graph.job().id],
            vnode_count: self.vnode_count(self.graph.root_fragment_id())?,
        })
    }

    pub(crate) fn vnode_count(&self, fragment: FragmentId) -> Result<VnodeCount> {
        Ok(self
            .graph
            .distribution(fragment)
            .ok_or(Error::Plan("a fragment is missing"))?
            .vnode_count())
    }

    /// The types that a fragment emits.
    pub(crate) fn output_types(&self, id: FragmentId) -> Result<Vec<ColumnType>> {
        self.fragment(id)?
            .fold(|step, inputs: Vec<Vec<ColumnType>>| self.step_types(step, &inputs))
    }

    pub(crate) fn step_types(
        &self,
        step: &Step<JobOperator>,
        inputs: &[Vec<ColumnType>],
    ) -> Result<Vec<ColumnType>> {
        match step {
            Step::Operator(node) => Ok(node.operator().types().to_vec()),
            Step::Receive(edge) => self.output_types(edge.upstream),
            Step::PassThrough => Ok(inputs.concat()),
        }
    }

    fn operators(&self) -> impl Iterator<Item = &Node<JobOperator>> {
        self.graph.fragments().iter().flat_map(Fragment::operators)
    }
}

/// What decides whether two operators' state is the same.
#[derive(PartialEq, Eq, Hash)]
enum Meaning {
    Query(Operator, Vec<ColumnType>),
    /// Equal to no other, as long as both jobs are alive.
    Unique(*const JobOperator),
}

fn meaning(node: &JobOperator) -> Meaning {
    let JobOperator::Query { operator, types } = node else {
        return Meaning::Unique(node);
    };
    // What it has forgotten, it can't tell a replacement.
    if let Operator::Expiring(_) = operator {
        return Meaning::Unique(node);
    }
    let mut operator = operator.clone();
    if let Operator::Scan { columns, .. } = &mut operator {
        columns.iter_mut().for_each(|column| column.name.clear());
    }
    Meaning::Query(operator, types.clone())
}
