//! The form in which a job is stored.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::distribution::{self, Reason, Requirement};
use crate::{
    Distribution, Error, ExternalEdge, Flag, Fragment, FragmentId, InternalTable, Schedule,
    StreamFragmentGraph, StreamingJob, TableId,
};

/// A job's graph with the vnode count of each fragment fixed for life.
///
/// This is the form to store. It does not depend on the number of workers, and its serde form
/// has no maps, so it suits any format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked<O>")]
pub struct SealedGraph<O> {
    graph: StreamFragmentGraph<O>,
    /// In the order of the fragments.
    distributions: Vec<(FragmentId, Distribution)>,
    upstream_edges: Vec<ExternalEdge>,
    downstream_edges: Vec<ExternalEdge>,
}

#[derive(Deserialize)]
struct Unchecked<O> {
    graph: StreamFragmentGraph<O>,
    distributions: Vec<(FragmentId, Distribution)>,
    upstream_edges: Vec<ExternalEdge>,
    downstream_edges: Vec<ExternalEdge>,
}

impl<O> TryFrom<Unchecked<O>> for SealedGraph<O> {
    type Error = Error;

    fn try_from(stored: Unchecked<O>) -> Result<Self, Error> {
        let graph = stored.graph;
        let ids = stored.distributions.iter().map(|&(id, _)| id);
        if !ids.eq(graph.fragments().iter().map(Fragment::id)) {
            return Err(graph
                .job()
                .malformed("does not have one distribution for each fragment"));
        }
        let sealed = stored
            .distributions
            .into_iter()
            .map(|(fragment, distribution)| Requirement {
                fragment,
                distribution,
                reason: Reason::Sealed,
            });
        let distributions = distribution::resolve(&graph, sealed)?;
        Self::new(
            graph,
            distributions,
            stored.upstream_edges,
            stored.downstream_edges,
        )
    }
}

impl<O> SealedGraph<O> {
    pub(crate) fn new(
        graph: StreamFragmentGraph<O>,
        distributions: Vec<Distribution>,
        upstream_edges: Vec<ExternalEdge>,
        downstream_edges: Vec<ExternalEdge>,
    ) -> Result<Self, Error> {
        let root = graph
            .table_fragment_id()
            .ok_or(Error::NoJobNode(graph.job().kind))?;
        graph.collect_snapshot_backfill_info()?;
        graph.check_snapshot_versions(&BTreeMap::new())?;

        let scans = graph.scans().map(|(fragment, scan)| (fragment, scan.table));
        let ends = upstream_edges
            .iter()
            .map(|external| (external.edge.downstream, external.job));
        if !ends.eq(scans) && !upstream_edges.is_empty() {
            return Err(graph
                .job()
                .malformed("does not have one upstream edge for each scan"));
        }
        if downstream_edges
            .iter()
            .any(|external| external.edge.upstream != root)
        {
            return Err(graph
                .job()
                .malformed("has a downstream edge that is not from its root"));
        }
        let mut external = upstream_edges.iter().chain(&downstream_edges);
        if let Some(problem) = external.find_map(|external| external.edge.exchange.problem()) {
            return Err(graph.job().malformed(problem));
        }

        let distributions = graph
            .fragments()
            .iter()
            .map(Fragment::id)
            .zip(distributions)
            .collect();
        Ok(Self {
            graph,
            distributions,
            upstream_edges,
            downstream_edges,
        })
    }

    /// The graph itself.
    pub fn graph(&self) -> &StreamFragmentGraph<O> {
        &self.graph
    }

    /// The job that the graph computes.
    pub fn job(&self) -> &StreamingJob {
        self.graph.job()
    }

    /// The fragments, each after all its upstreams.
    pub fn fragments(&self) -> &[Fragment<O>] {
        self.graph.fragments()
    }

    /// The last fragment, which holds the job node.
    pub fn root_fragment_id(&self) -> FragmentId {
        self.root().0
    }

    /// The distribution of a fragment of this job.
    pub fn distribution(&self, fragment: FragmentId) -> Option<Distribution> {
        self.graph
            .position(fragment)
            .map(|position| self.distributions[position].1)
    }

    /// Every internal table, with its vnode count.
    pub fn internal_tables(&self) -> BTreeMap<TableId, InternalTable> {
        let mut tables = self.graph.incomplete_internal_tables();
        for table in tables.values_mut() {
            table.vnode_count = self
                .distribution(table.fragment_id)
                .map(Distribution::vnode_count);
        }
        tables
    }

    /// The tables that a fragment writes: its internal tables, and the job's own table if it
    /// materializes. Empty for an unknown id.
    pub fn state_table_ids(&self, fragment: FragmentId) -> BTreeSet<TableId> {
        let mut ids = BTreeSet::new();
        for node in self
            .graph
            .fragment(fragment)
            .into_iter()
            .flat_map(Fragment::operators)
        {
            ids.extend(node.state_tables().iter().map(|table| table.id));
            ids.extend(node.has(Flag::Materialize).then_some(self.job().id));
        }
        ids
    }

    /// The edges that feed its scans. Empty if the scans are fed from outside.
    pub fn upstream_edges(&self) -> &[ExternalEdge] {
        &self.upstream_edges
    }

    /// The edges to the readers that it took over when it replaced another graph.
    pub fn downstream_edges(&self) -> &[ExternalEdge] {
        &self.downstream_edges
    }

    /// Moves this job's edges from a replaced upstream over to `replacement`, which must have
    /// been completed [with this job downstream](crate::CompleteStreamFragmentGraph::with_downstreams).
    pub fn reattach(&mut self, replacement: &Self) -> Result<(), Error> {
        let offered = replacement.downstream_edges.iter();
        let offered: BTreeMap<_, _> = offered
            .map(|new| (new.edge.downstream, &new.edge))
            .collect();
        let mut edges = self.upstream_edges.clone();
        for external in edges
            .iter_mut()
            .filter(|external| external.job == replacement.job().id)
        {
            let fragment = external.edge.downstream;
            let edge = offered
                .get(&fragment)
                .ok_or_else(|| Error::UnreadableUpstream {
                    fragment,
                    job: replacement.job().name.clone(),
                    problem: "the replacement was completed without this reader",
                })?;
            external.edge = (*edge).clone();
        }
        self.upstream_edges = edges;
        Ok(())
    }

    /// Schedules this job alone on `workers` workers. A job that is attached to another by
    /// no-shuffle must be scheduled together with it, by [`Schedule::new`] or [`Schedule::add`].
    pub fn schedule(&self, workers: usize) -> Result<Schedule, Error> {
        Schedule::new(workers, [self])
    }

    pub(crate) fn root_distribution(&self) -> Distribution {
        self.root().1
    }

    pub(crate) fn distributed_fragments(
        &self,
    ) -> impl Iterator<Item = (&Fragment<O>, Distribution)> {
        self.fragments().iter().zip(
            self.distributions
                .iter()
                .map(|&(_, distribution)| distribution),
        )
    }

    fn root(&self) -> (FragmentId, Distribution) {
        *self
            .distributions
            .last()
            .expect("a sealed graph has a job node")
    }
}
