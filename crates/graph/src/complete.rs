//! A job's graph together with its edges to existing jobs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::distribution::{self, Reason, Requirement};
use crate::{
    Column, ColumnId, Dispatcher, Distribution, Error, Exchange, FragmentId, JobKind, Scan,
    ScanMode, SealedGraph, StreamFragmentEdge, StreamFragmentGraph, StreamingJob, TableId,
};

/// An edge between the root fragment of one job and a scan in another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ExternalEdge {
    /// The job at the far end.
    pub job: TableId,
    /// The edge. Its column indices refer to the columns of the job that sends.
    pub edge: StreamFragmentEdge,
}

/// A job's graph, attached to the jobs that it reads and, on a replace, to those that read it.
///
/// Existing fragments constrain the new ones, and are never changed themselves.
#[derive(Clone, Debug)]
pub struct CompleteStreamFragmentGraph<O> {
    graph: StreamFragmentGraph<O>,
    upstream: Attachments,
    downstream: Attachments,
}

#[derive(Clone, Debug, Default)]
struct Attachments {
    edges: Vec<ExternalEdge>,
    requirements: Vec<Requirement>,
}

impl<O> CompleteStreamFragmentGraph<O> {
    /// A graph attached to nothing. If it is sealed so, its scans are fed from outside the graph
    /// and constrain nothing.
    pub fn new(graph: StreamFragmentGraph<O>) -> Self {
        Self {
            graph,
            upstream: Attachments::default(),
            downstream: Attachments::default(),
        }
    }

    /// Attaches each scan to the root fragment of the job that it reads, which must be in `jobs`.
    ///
    /// The edge is no-shuffle for a plain scan and for any scan of a source. Otherwise it hashes
    /// on the upstream's distribution key, or is simple if there is none.
    pub fn with_upstreams<'a>(
        mut self,
        jobs: impl IntoIterator<Item = &'a SealedGraph<O>>,
    ) -> Result<Self, Error>
    where
        O: 'a,
    {
        let jobs: BTreeMap<TableId, _> = jobs.into_iter().map(|job| (job.job().id, job)).collect();
        let mut attached = Attachments::default();
        for (fragment, scan) in self.graph.scans() {
            let job = scan.table;
            let upstream = jobs
                .get(&job)
                .ok_or(Error::MissingUpstream { fragment, job })?;
            let exchange = scan_exchange(fragment, scan, upstream.job())?;
            let (distribution, reason) = match exchange.dispatcher {
                Dispatcher::Simple => (Distribution::Singleton, Reason::SimpleEdge),
                _ => (upstream.root_distribution(), Reason::Reads(job)),
            };
            attached.requirements.push(Requirement {
                fragment,
                distribution,
                reason,
            });
            let upstream = upstream.root_fragment_id();
            let edge = StreamFragmentEdge {
                upstream,
                downstream: fragment,
                exchange,
            };
            attached.edges.push(ExternalEdge { job, edge });
        }
        self.upstream = attached;
        Ok(self)
    }

    /// Makes the graph the replacement of `old`, and takes over the readers of `old` in `jobs`.
    ///
    /// Each keeps its dispatcher, with columns remapped by id. It is an error to drop a column
    /// that a reader uses, attached or not, or to change the distribution key under a reader that
    /// is attached by no-shuffle. Pass all jobs above `old`, so that a cycle through them is
    /// found. After the switch, call [`SealedGraph::reattach`] on each reader.
    pub fn with_downstreams<'a>(
        mut self,
        old: &SealedGraph<O>,
        jobs: impl IntoIterator<Item = &'a SealedGraph<O>>,
    ) -> Result<Self, Error>
    where
        O: 'a,
    {
        let job = self.graph.job();
        let root = self
            .graph
            .table_fragment_id()
            .ok_or(Error::NoJobNode(job.kind))?;
        if (job.id, job.kind) != (old.job().id, old.job().kind) {
            return Err(job.malformed("must have the id and kind of the job that it replaces"));
        }
        let others = jobs.into_iter().map(|other| (other.job().id, other));
        let others: BTreeMap<TableId, _> = others.filter(|&(id, _)| id != job.id).collect();
        check_acyclic(&self.graph, &others)?;

        let remap = Remap {
            old: old.job(),
            new: job,
            positions: job.column_positions(),
        };
        let mut attached = Attachments::default();
        for (&reader_id, reader) in &others {
            for (fragment, scan) in reader
                .graph()
                .scans()
                .filter(|(_, scan)| scan.table == job.id)
            {
                remap.check_columns(reader.job(), fragment, scan)?;
            }
            for ExternalEdge { edge, .. } in
                reader.upstream_edges().iter().filter(|e| e.job == job.id)
            {
                if edge.upstream != old.root_fragment_id() {
                    return Err(
                        remap.unreadable(edge.downstream, "it is attached to another version")
                    );
                }
                if edge.exchange.is_no_shuffle() {
                    let distribution = reader.distribution(edge.downstream);
                    attached.requirements.push(Requirement {
                        fragment: root,
                        distribution: distribution.expect("an edge into a job ends inside it"),
                        reason: Reason::Feeds(reader_id),
                    });
                }
                let exchange = remap.exchange(reader.job(), edge)?;
                let edge = StreamFragmentEdge {
                    upstream: root,
                    downstream: edge.downstream,
                    exchange,
                };
                attached.edges.push(ExternalEdge {
                    job: reader_id,
                    edge,
                });
            }
        }
        self.downstream = attached;
        Ok(self)
    }

    /// Fixes the distribution of every fragment.
    ///
    /// A singleton operator or a simple edge requires a singleton. A table that is scanned, looked
    /// up or kept requires its vnode count, and so does a reader attached by no-shuffle.
    /// Requirements spread along no-shuffle edges in both directions, and a conflict is an error.
    /// A fragment with none gets the job's maximum parallelism.
    pub fn seal(self) -> Result<SealedGraph<O>, Error> {
        let external = self
            .upstream
            .requirements
            .into_iter()
            .chain(self.downstream.requirements);
        let distributions = distribution::resolve(&self.graph, external)?;
        SealedGraph::new(
            self.graph,
            distributions,
            self.upstream.edges,
            self.downstream.edges,
        )
    }
}

fn scan_exchange(
    fragment: FragmentId,
    scan: &Scan,
    upstream: &StreamingJob,
) -> Result<Exchange, Error> {
    let job = || upstream.name.clone();
    let unreadable = |problem| {
        Err(Error::UnreadableUpstream {
            fragment,
            job: job(),
            problem,
        })
    };
    let exchange = match (upstream.kind, scan.mode) {
        (JobKind::Sink, _) => return unreadable("it is a sink"),
        (JobKind::Source, ScanMode::Snapshot) => {
            return unreadable("a shared source has no snapshot to backfill from");
        }
        (JobKind::Source, _) | (_, ScanMode::Plain) => Exchange::no_shuffle(),
        _ if upstream.distribution_key.is_empty() => Exchange::single(),
        _ => Exchange::hash(upstream.distribution_key.iter().copied()),
    };
    let positions = upstream.column_positions();
    let position = |&column: &ColumnId| {
        let found = positions.get(&column).copied();
        found.ok_or_else(|| Error::MissingColumn {
            fragment,
            job: job(),
            column,
        })
    };
    let columns: Vec<usize> = scan
        .columns
        .iter()
        .map(position)
        .collect::<Result<_, _>>()?;
    Ok(exchange.with_output_columns(columns))
}

fn check_acyclic<O>(
    graph: &StreamFragmentGraph<O>,
    others: &BTreeMap<TableId, &SealedGraph<O>>,
) -> Result<(), Error> {
    let mut reached: BTreeSet<TableId> = graph.dependent_table_ids().clone();
    let mut pending: Vec<TableId> = reached.iter().copied().collect();
    while let Some(id) = pending.pop() {
        if id == graph.job().id {
            return Err(Error::JobCycle(graph.job().name.clone()));
        }
        if let Some(job) = others.get(&id) {
            pending.extend(
                job.graph()
                    .dependent_table_ids()
                    .iter()
                    .filter(|&&id| reached.insert(id)),
            );
        }
    }
    Ok(())
}

/// Carries what readers ask of a job over to its replacement.
struct Remap<'a> {
    old: &'a StreamingJob,
    new: &'a StreamingJob,
    positions: BTreeMap<ColumnId, usize>,
}

impl Remap<'_> {
    fn unreadable(&self, fragment: FragmentId, problem: &'static str) -> Error {
        Error::UnreadableUpstream {
            fragment,
            job: self.new.name.clone(),
            problem,
        }
    }

    fn in_use(column: &Column, reader: &StreamingJob) -> Error {
        Error::ColumnInUse {
            column: column.name.clone(),
            reader: reader.name.clone(),
        }
    }

    fn check_columns(
        &self,
        reader: &StreamingJob,
        fragment: FragmentId,
        scan: &Scan,
    ) -> Result<(), Error> {
        let Some(&column) = scan
            .columns
            .iter()
            .find(|id| !self.positions.contains_key(id))
        else {
            return Ok(());
        };
        Err(match self.old.columns.iter().find(|old| old.id == column) {
            Some(dropped) => Self::in_use(dropped, reader),
            None => Error::MissingColumn {
                fragment,
                job: self.new.name.clone(),
                column,
            },
        })
    }

    fn exchange(
        &self,
        reader: &StreamingJob,
        edge: &StreamFragmentEdge,
    ) -> Result<Exchange, Error> {
        let moved = |&index: &usize| {
            let beyond = || self.unreadable(edge.downstream, "its edge names an unknown column");
            let column = self.old.columns.get(index).ok_or_else(beyond)?;
            self.positions
                .get(&column.id)
                .copied()
                .ok_or_else(|| Self::in_use(column, reader))
        };
        let all_moved =
            |indices: &[usize]| indices.iter().map(moved).collect::<Result<Vec<_>, _>>();
        // Such a reader may keep state by that key, with no exchange to bring moved rows back.
        if edge.exchange.is_no_shuffle()
            && all_moved(&self.old.distribution_key)? != self.new.distribution_key
        {
            return Err(self.unreadable(edge.downstream, "it relies on the old distribution key"));
        }
        Ok(Exchange {
            dispatcher: edge.exchange.dispatcher,
            key_columns: all_moved(&edge.exchange.key_columns)?,
            output_columns: edge
                .exchange
                .output_columns
                .as_deref()
                .map(all_moved)
                .transpose()?,
        })
    }
}
