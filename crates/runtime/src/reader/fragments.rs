//! What each fragment of a view holds, and what passes through it.

use std::sync::atomic::Ordering;

use sluicedb_catalog::{Mode, View};
use sluicedb_graph::{Fragment, Step};
use sluicedb_operators::{Job, JobOperator, Operator};

use crate::cluster::Spread;
use crate::{Reader, Result};

/// One fragment of a view's job.
#[derive(Clone, Debug)]
pub struct FragmentState {
    /// Its id.
    pub id: u32,
    /// What its operators do, in the order in which rows pass them.
    pub operators: Vec<String>,
    /// Its vnodes.
    pub vnodes: usize,
    /// The workers that share those. A transactional view runs on its writer instead.
    pub workers: usize,
    /// The entries of its state tables.
    pub rows: u64,
    /// The bytes of their keys and values.
    pub bytes: u64,
}

/// Where the rows of one fragment come from, and how many have come.
#[derive(Clone, Debug, Default)]
pub struct FragmentFlow {
    /// Its id.
    pub id: u32,
    /// As in [`FragmentState`].
    pub operators: Vec<String>,
    /// The relations that it scans.
    pub relations: Vec<u32>,
    /// The fragments that feed it.
    pub upstream: Vec<u32>,
    /// Since the database was opened.
    pub rows_in: u64,
}

impl FragmentFlow {
    pub(crate) fn all_of(job: &Job) -> Vec<Self> {
        let describe = |fragment: &Fragment<JobOperator>| {
            let mut flow = Self {
                id: fragment.id().0,
                rows_in: job.rows_in(fragment.id().0).load(Ordering::Relaxed),
                ..Self::default()
            };
            for node in fragment.nodes() {
                match &node.step {
                    Step::Receive(edge) => flow.upstream.push(edge.upstream.0),
                    Step::Operator(own) => {
                        flow.operators.push(own.operator().to_string());
                        if let JobOperator::Query {
                            operator: Operator::Scan { relation, .. },
                            ..
                        } = own.operator()
                        {
                            flow.relations.push(*relation);
                        }
                    }
                    Step::PassThrough => {}
                }
            }
            flow
        };
        job.graph().fragments().iter().map(describe).collect()
    }
}

impl Reader {
    /// The fragments of a view, upstream first. It reads all of the view's state.
    pub fn fragments(&self, view: &View) -> Result<Vec<FragmentState>> {
        let (job, snapshot) = (&self.definitions.jobs[&view.id], self.origin(view.id).1);
        let schedule = job.graph().schedule(self.settings.workers)?;
        let mut fragments = Vec::new();
        for fragment in job.graph().fragments() {
            let placement = schedule.placement(fragment.id());
            let mut state = FragmentState {
                id: fragment.id().0,
                operators: fragment
                    .operators()
                    .map(|node| node.operator().to_string())
                    .collect(),
                vnodes: placement.map_or(0, |own| own.vnode_count().get()),
                workers: match view.mode {
                    Mode::Deferred => placement.map_or(0, |own| {
                        (own.workers().len() * Spread::members_of(snapshot))
                            .min(own.vnode_count().get())
                    }),
                    Mode::Transactional => 0,
                },
                rows: 0,
                bytes: 0,
            };
            for table in job.fragment_tables(fragment.id())? {
                for vnode in 0..table.vnode_count() {
                    table.scan(snapshot, vnode, |entry| {
                        state.rows += 1;
                        state.bytes += (entry.key.len() + entry.value.len()) as u64;
                    })?;
                }
            }
            fragments.push(state);
        }
        Ok(fragments)
    }
}
