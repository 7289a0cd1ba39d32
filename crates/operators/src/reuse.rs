//! Going on from the operators that a new plan shares with the old one.
//!
//! While the rest of the new plan is filled, the old job goes on running the shared operators. So the
//! new job reads each of the topmost as if it were a relation, whose id is that of its first table.

use std::collections::{BTreeMap, BTreeSet};

use arrow_array::Array;
use sluicedb_flow::{EphemeralState, FlowTransaction, Merge, Params};
use sluicedb_graph::{
    CompleteStreamFragmentGraph, Exchange, Flag, FragmentId, IdAllocator, Node, NodeId, Scan, Step,
    StreamFragmentGraph, TableId,
};
use sluicedb_rows::{ChangeBatch, Column, ColumnType, Failures, RowDecoder, RowEncoder};
use sluicedb_store::{MemoryStore, Snapshot, Store};

use crate::aggregate::HashAggregate;
use crate::collect::CollectValues;
use crate::join::HashJoin;
use crate::session::Sessions;
use crate::stage::{Output, Stage};
use crate::state::StateTables;
use crate::threshold::ThresholdRows;
use crate::top::TopRows;
use crate::unit::Unit;
use crate::window::WindowRows;
use crate::{Error, Job, JobOperator, Join, Operator, Result};

/// A job's operators as a tree, with no regard to fragments.
enum Part<'a> {
    Node(&'a Node<JobOperator>, FragmentId, Vec<Part<'a>>),
    Exchange(&'a Exchange, Box<Part<'a>>),
}

impl<'a> Part<'a> {
    fn of(job: &'a Job, fragment: FragmentId) -> Result<Self> {
        job.fragment(fragment)?
            .fold(|step, mut inputs: Vec<Self>| match step {
                Step::Operator(node) => Ok(Self::Node(node, fragment, inputs)),
                Step::Receive(edge) if edge.exchange == Exchange::no_shuffle() => {
                    Self::of(job, edge.upstream)
                }
                Step::Receive(edge) => Ok(Self::Exchange(
                    &edge.exchange,
                    Box::new(Self::of(job, edge.upstream)?),
                )),
                Step::PassThrough => inputs.pop().ok_or(Error::Plan("a fragment is empty")),
            })
    }

    fn types(&self) -> &'a [ColumnType] {
        match self {
            Self::Node(node, ..) => node.operator().types(),
            Self::Exchange(_, input) => input.types(),
        }
    }

    fn find(&self, table: u32) -> Option<&Self> {
        match self {
            Self::Node(node, ..) if first_table(node) == Some(table) => Some(self),
            Self::Node(_, _, inputs) => inputs.iter().find_map(|input| input.find(table)),
            Self::Exchange(_, input) => input.find(table),
        }
    }

    /// Finds the relations from which the bounds of an [`Operator::Expiring`] are computed.
    fn find_bounding(&self, is_in_bounds: bool, found: &mut BTreeSet<u32>) {
        let (node, inputs) = match self {
            Self::Node(node, _, inputs) => (node, inputs),
            Self::Exchange(exchange, input) => {
                // Nothing but bounds is broadcast.
                let is_in_bounds = is_in_bounds || **exchange == Exchange::broadcast();
                return input.find_bounding(is_in_bounds, found);
            }
        };
        found.extend(
            node.scanned()
                .filter(|_| is_in_bounds)
                .map(|scan| scan.table.0),
        );
        (inputs.iter()).for_each(|input| input.find_bounding(is_in_bounds, found));
    }

    /// Copies the tree, with scans in place of kept operators. `is_placed` says whether what follows
    /// counts on the rows being where this part leaves them.
    fn copy(
        &self,
        plan: &mut sluicedb_graph::Plan<JobOperator>,
        kept: &BTreeSet<u32>,
        is_placed: bool,
    ) -> NodeId {
        let (node, inputs) = match self {
            Self::Node(node, _, inputs) => (node, inputs),
            Self::Exchange(exchange, input) => {
                let input = input.copy(plan, kept, false);
                return plan.exchange(input, Exchange::clone(exchange));
            }
        };
        if let (Some(relation), JobOperator::Query { operator, types }) =
            (first_table(node), node.operator())
            && kept.contains(&relation)
        {
            let columns = (0..)
                .zip(types)
                .map(|(id, &own)| Column::new(id, "", own))
                .collect();
            let scan = Node::new(JobOperator::Query {
                operator: Operator::Scan { relation, columns },
                types: types.clone(),
            });
            let scan = plan.add(scan.scan(Scan::new(TableId(relation))), []);
            return match operator
                .output_key(inputs.first().map_or(0, |left| left.types().len()))
                .filter(|_| is_placed)
            {
                Some(key) if key.is_empty() => plan.exchange(scan, Exchange::single()),
                Some(key) => plan.exchange(scan, Exchange::hash(key)),
                None => scan,
            };
        }
        let is_placed = is_placed || first_table(node).is_some();
        let inputs: Vec<NodeId> = inputs
            .iter()
            .map(|input| input.copy(plan, kept, is_placed))
            .collect();
        let mut copy = Node::new(node.operator().clone());
        for table in node.state_tables() {
            // Cutting numbers the tables anew, so each carries its true id along.
            copy = copy.state_table(table.id.0.to_string(), "");
        }
        if node.has(Flag::Singleton) {
            copy = copy.singleton();
        }
        let copy = match (node.scanned(), node.operator()) {
            (Some(scan), _) => copy.scan(scan.clone()),
            (None, JobOperator::Materialize { .. }) => copy.materialize(),
            (None, JobOperator::Emit { .. }) => copy.sink(),
            (None, JobOperator::Query { .. }) => copy,
        };
        plan.add(copy, inputs)
    }
}

pub(crate) fn first_table(node: &Node<JobOperator>) -> Option<u32> {
    node.state_tables().first().map(|table| table.id.0)
}

impl Job {
    /// The part of the job that is not `kept`, with the same tables.
    pub fn above(&self, kept: &BTreeSet<u32>) -> Result<Self> {
        let (graph, mut plan) = (self.graph.graph(), sluicedb_graph::Plan::new());
        Part::of(self, self.graph.root_fragment_id())?.copy(&mut plan, kept, false);
        let proto = (plan.cut()?.with_max_parallelism(graph.max_parallelism()))
            .with_parallelism(graph.specified_parallelism().map(usize::from));
        let unused = self
            .table_ids()
            .chain(self.scans().map(|(id, _)| id))
            .max()
            .unwrap_or(0)
            + 1;
        let mut above =
            StreamFragmentGraph::new(&mut IdAllocator::starting_at(unused), proto, graph.job())?;
        let tables = above.incomplete_internal_tables().into_values();
        let true_ids: BTreeMap<TableId, TableId> = tables
            .filter_map(|table| Some((table.id, TableId(table.kind.parse().ok()?))))
            .collect();
        above.refill_internal_table_ids(&true_ids)?;
        Ok(Self {
            graph: CompleteStreamFragmentGraph::new(above).seal()?,
            rows_in: Default::default(),
        })
    }

    /// The relations that it reads, in the order in which their stored rows must be given to it.
    ///
    /// Right inputs come first, so that a left join does not pad rows only to take them back. Those that
    /// give bounds for expiry come last, since a bound holds only once all older rows have been seen.
    pub fn reading_order(&self) -> Vec<u32> {
        let mut relations: Vec<u32> = Vec::new();
        for (relation, _) in self.scans() {
            if !relations.contains(&relation) {
                relations.insert(0, relation);
            }
        }
        let mut bounding = BTreeSet::new();
        if let Ok(tree) = Part::of(self, self.graph.root_fragment_id()) {
            tree.find_bounding(false, &mut bounding);
        }
        relations.sort_by_key(|relation| bounding.contains(relation));
        relations
    }

    /// The operator whose first table has the given id.
    pub fn stored_output(&self, table: u32) -> Result<StoredOutput> {
        let tree = Part::of(self, self.graph.root_fragment_id())?;
        let Some(Part::Node(node, fragment, inputs)) = tree.find(table) else {
            return Err(Error::Plan("a kept operator is missing"));
        };
        let JobOperator::Query { operator, .. } = node.operator() else {
            return Err(Error::Plan("a view's own rows are never kept"));
        };
        Ok(StoredOutput {
            operator: operator.clone(),
            inputs: inputs.iter().map(|input| input.types().to_vec()).collect(),
            tables: StateTables::of(node, self.vnode_count(*fragment)?),
        })
    }
}

/// All that an operator with state has emitted so far, as its state tells.
pub struct StoredOutput {
    operator: Operator,
    inputs: Vec<Vec<ColumnType>>,
    tables: StateTables,
}

impl StoredOutput {
    /// The number of vnodes of its state.
    pub fn vnode_count(&self) -> usize {
        self.tables.vnode_count.get()
    }

    /// The rows of one vnode. Those that failed are left out.
    pub fn read(&self, snapshot: &Snapshot, vnode: usize) -> Result<Vec<ChangeBatch>> {
        let mut output = Gathered::default();
        match &self.operator {
            Operator::Aggregate(aggregate) => {
                let aggregate =
                    HashAggregate::new(aggregate, &self.inputs[0], self.tables.clone())?;
                aggregate.emit_stored(snapshot, vnode, &mut output)?;
            }
            Operator::Top(top) => {
                let top = TopRows::new(top, &self.inputs[0], self.tables.clone())?;
                top.emit_stored(snapshot, vnode, &mut output)?;
            }
            Operator::Window(window) => {
                let window = WindowRows::new(window, &self.inputs[0], self.tables.clone())?;
                window.emit_stored(snapshot, vnode, &mut output)?;
            }
            Operator::Session(session) => {
                let sessions = Sessions::new(session, &self.inputs[0], self.tables.clone())?;
                sessions.emit_stored(snapshot, vnode, &mut output)?;
            }
            Operator::Collect(collect) => {
                let collect = CollectValues::new(collect, &self.inputs[0], self.tables.clone())?;
                collect.emit_stored(snapshot, vnode, &mut output)?;
            }
            Operator::Threshold(threshold) => {
                let inputs = [&self.inputs[0][..], &self.inputs[1]];
                ThresholdRows::new(*threshold, inputs, &self.tables)?
                    .emit_stored(snapshot, &mut output)?;
            }
            Operator::Unit => Unit::new(&self.tables)?.emit_stored(snapshot, &mut output)?,
            Operator::Join(join) => self.join_again(join, snapshot, vnode, &mut output)?,
            _ => return Err(Error::Plan("an operator has no state to read")),
        }
        Ok(output.batches)
    }

    /// The vnode from which each row of its output came.
    pub fn vnodes_of(&self, batch: &ChangeBatch) -> Vec<usize> {
        let (first, second): (Vec<usize>, Vec<usize>) = match &self.operator {
            Operator::Join(join) => (join.keys.iter())
                .map(|&(left, right)| (left, self.inputs[0].len() + right))
                .unzip(),
            other => (other.output_key(0).unwrap_or_default(), Vec::new()),
        };
        let keys = [batch.select(&first), batch.select(&second)];
        let (encoders, mut key) = (
            keys.each_ref().map(|own| RowEncoder::canonical(own)),
            Vec::new(),
        );
        let vnode_of = |row: usize| {
            let may_be_padded =
                !second.is_empty() && keys[0].iter().all(|column| column.is_null(row));
            key.clear();
            encoders[usize::from(may_be_padded)].encode(row, &mut key);
            self.tables.vnode_of(&key)
        };
        (0..batch.len()).map(vnode_of).collect()
    }

    /// Gives the stored rows of both sides to a join that has seen nothing.
    fn join_again(
        &self,
        join: &Join,
        snapshot: &Snapshot,
        vnode: usize,
        output: &mut Gathered,
    ) -> Result<()> {
        let mut fresh = HashJoin::new(
            join,
            [&self.inputs[0], &self.inputs[1]],
            self.tables.clone(),
        )?;
        for (side, types) in self.inputs.iter().enumerate() {
            let mut rows = sluicedb_rows::PackedRows::default();
            let layout = self.tables.layout(side, Merge::Sum)?;
            layout.scan(snapshot, vnode, |entry| {
                rows.push(entry.value, entry.weight)
            })?;
            for range in rows.batches() {
                let mut columns = RowDecoder::new(types);
                range
                    .clone()
                    .try_for_each(|at| columns.push(&mut rows.row(at)))?;
                fresh.push(
                    side,
                    ChangeBatch::new(columns.finish()?, rows.weights()[range].to_vec()),
                    output,
                )?;
            }
        }
        let nothing = MemoryStore::new()
            .snapshot()
            .map_err(sluicedb_flow::Error::from)?;
        fresh.finish(
            &mut FlowTransaction::ephemeral(Params::at(nothing), EphemeralState::default()),
            output,
        )
    }
}

#[derive(Default)]
struct Gathered {
    batches: Vec<ChangeBatch>,
    failures: Failures,
}

impl Output for Gathered {
    fn emit(&mut self, batch: ChangeBatch) -> Result<()> {
        self.batches.extend((!batch.is_empty()).then_some(batch));
        Ok(())
    }

    fn failures(&mut self) -> &mut Failures {
        &mut self.failures
    }
}
