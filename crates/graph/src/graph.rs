//! One job's fragments, with global ids.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize, Serializer};

use crate::error::{FORMAT, check_format};
use crate::tables::check_table_ids;
use crate::topology::Topology;
use crate::{
    Error, Flag, Fragment, FragmentId, IdAllocator, JobKind, Node, StreamFragmentEdge,
    StreamFragmentGraphProto, StreamingJob, TableId, VnodeCount,
};

/// The fragments and edges of one job, checked and with global ids.
///
/// The default graph is empty. It answers every question, and cannot be sealed.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Stored<O>")]
pub struct StreamFragmentGraph<O> {
    stored: Stored<O>,
    topology: Topology,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Stored<O> {
    format: u32,
    job: StreamingJob,
    dependent_table_ids: BTreeSet<TableId>,
    parallelism: Option<usize>,
    max_parallelism: VnodeCount,
    fragments: Vec<Fragment<O>>,
}

impl<O> StreamFragmentGraph<O> {
    /// Checks `proto` and replaces its local ids: first the fragments', then the tables'.
    ///
    /// `ids` advances only on success. It must not yield the id of `job`, or of a table that the
    /// job reads.
    pub fn new(
        ids: &mut IdAllocator,
        proto: StreamFragmentGraphProto<O>,
        job: &StreamingJob,
    ) -> Result<Self, Error> {
        let mut fragments = proto.fragments;
        if fragments.is_empty() {
            return Err(Error::NoJobNode(job.kind));
        }
        Topology::sort(&mut fragments)?;
        let local_tables = fragments.iter().flat_map(Fragment::state_tables);
        check_table_ids(local_tables.map(|table| table.id))?;

        let mut advanced = ids.clone();
        let mut global_ids = BTreeMap::new();
        for fragment in &mut fragments {
            let id = FragmentId(advanced.allocate()?);
            global_ids.insert(fragment.id, id);
            fragment.id = id;
            for edge in fragment.incoming_edges_mut() {
                (edge.upstream, edge.downstream) = (global_ids[&edge.upstream], id);
            }
        }
        for table in fragments.iter_mut().flat_map(Fragment::state_tables_mut) {
            table.id = TableId(advanced.allocate()?);
        }

        let graph = Self::try_from(Stored {
            format: FORMAT,
            job: job.clone(),
            dependent_table_ids: proto.dependent_table_ids,
            parallelism: proto.parallelism,
            max_parallelism: VnodeCount::new(proto.max_parallelism)?,
            fragments,
        })?;
        *ids = advanced;
        Ok(graph)
    }

    /// The job that the graph computes.
    pub fn job(&self) -> &StreamingJob {
        &self.stored.job
    }

    /// The fragments, each after all its upstreams. The last holds the job node.
    pub fn fragments(&self) -> &[Fragment<O>] {
        &self.stored.fragments
    }

    /// The fragment with this id.
    pub fn fragment(&self, id: FragmentId) -> Option<&Fragment<O>> {
        self.position(id)
            .map(|position| &self.fragments()[position])
    }

    /// The fragment that holds the job node. Only the empty graph has none.
    pub fn table_fragment_id(&self) -> Option<FragmentId> {
        self.fragments().last().map(Fragment::id)
    }

    /// The fragment that receives DML, if any.
    pub fn dml_fragment_id(&self) -> Option<FragmentId> {
        self.dml_fragment_ids().next()
    }

    /// The relations that the job scans, looks up or was said to depend on.
    pub fn dependent_table_ids(&self) -> &BTreeSet<TableId> {
        &self.stored.dependent_table_ids
    }

    /// The most workers that a fragment may use, if the user limited that.
    pub fn specified_parallelism(&self) -> Option<NonZeroUsize> {
        self.stored.parallelism.and_then(NonZeroUsize::new)
    }

    /// The vnode count of fragments that nothing else constrains.
    pub fn max_parallelism(&self) -> usize {
        self.stored.max_parallelism.get()
    }

    /// The edges out of a fragment within this job, by receiver. Empty for an unknown id.
    pub fn get_downstreams(&self, id: FragmentId) -> &BTreeMap<FragmentId, StreamFragmentEdge> {
        self.topology.downstreams(id)
    }

    /// The edges into a fragment within this job, by sender. Empty for an unknown id.
    pub fn get_upstreams(&self, id: FragmentId) -> &BTreeMap<FragmentId, StreamFragmentEdge> {
        self.topology.upstreams(id)
    }

    pub(crate) fn position(&self, id: FragmentId) -> Option<usize> {
        self.topology.position(id)
    }

    pub(crate) fn default_vnode_count(&self) -> VnodeCount {
        self.stored.max_parallelism
    }

    pub(crate) fn operators(&self) -> impl Iterator<Item = &Node<O>> {
        self.fragments().iter().flat_map(Fragment::operators)
    }

    /// The operators, in the order of [`Self::operators`].
    pub(crate) fn operators_mut(&mut self) -> impl Iterator<Item = &mut Node<O>> {
        self.stored
            .fragments
            .iter_mut()
            .flat_map(Fragment::operators_mut)
    }

    fn dml_fragment_ids(&self) -> impl Iterator<Item = FragmentId> {
        let receives_dml = |fragment: &&Fragment<O>| fragment.operators().any(|n| n.has(Flag::Dml));
        self.fragments()
            .iter()
            .filter(receives_dml)
            .map(Fragment::id)
    }

    fn check(&self) -> Result<(), Error> {
        let job = self.job();
        job.check()?;
        let max = self.max_parallelism();
        if let Some(parallelism) = self.stored.parallelism
            && !(1..=max).contains(&parallelism)
        {
            return Err(Error::InvalidParallelism { parallelism, max });
        }
        if !self.fragments().is_empty() {
            self.check_job_node()?;
        }
        let mut dml = self.dml_fragment_ids();
        if let (Some(first), Some(second)) = (dml.next(), dml.next()) {
            return Err(Error::TwoDmlFragments(first, second));
        }
        if matches!(job.kind, JobKind::Table | JobKind::Source)
            && self.operators().any(|node| node.has(Flag::Scan))
        {
            return Err(job.malformed("is a table or source, and cannot scan another job"));
        }
        if self.dependent_table_ids().contains(&job.id) {
            return Err(Error::JobCycle(job.name.clone()));
        }
        self.check_internal_table_ids(self.state_tables().map(|table| table.id))
    }

    fn check_job_node(&self) -> Result<(), Error> {
        let kind = self.job().kind;
        let wanted = match kind {
            JobKind::View | JobKind::Table => Flag::Materialize,
            JobKind::Source => Flag::Source,
            JobKind::Sink => Flag::Sink,
        };
        let mut claims = self.fragments().iter().flat_map(|fragment| {
            let flags = fragment.operators().flat_map(Node::flags);
            flags
                .filter(|&flag| flag == wanted || matches!(flag, Flag::Materialize | Flag::Sink))
                .map(|flag| (fragment.id, flag))
        });
        let job_fragment = match (claims.next(), claims.next()) {
            (Some((first, _)), Some((second, _))) => return Err(Error::TwoJobNodes(first, second)),
            (Some((fragment, flag)), None) if flag == wanted => fragment,
            _ => return Err(Error::NoJobNode(kind)),
        };
        let mut ids = self.fragments().iter().map(Fragment::id);
        match ids.find(|&id| id != job_fragment && self.get_downstreams(id).is_empty()) {
            Some(fragment) => Err(Error::MalformedFragment {
                fragment,
                problem: "does not feed the job node",
            }),
            None => Ok(()),
        }
    }
}

impl<O> TryFrom<Stored<O>> for StreamFragmentGraph<O> {
    type Error = Error;

    fn try_from(mut stored: Stored<O>) -> Result<Self, Error> {
        check_format(stored.format)?;
        let topology = Topology::sort(&mut stored.fragments)?;
        let operators = stored.fragments.iter().flat_map(Fragment::operators);
        stored
            .dependent_table_ids
            .extend(operators.flat_map(Node::read_tables));
        let graph = Self { stored, topology };
        graph.check()?;
        Ok(graph)
    }
}

impl<O: Serialize> Serialize for StreamFragmentGraph<O> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.stored.serialize(serializer)
    }
}

impl<O> Default for StreamFragmentGraph<O> {
    fn default() -> Self {
        let stored = Stored {
            format: FORMAT,
            job: StreamingJob::default(),
            dependent_table_ids: BTreeSet::new(),
            parallelism: None,
            max_parallelism: VnodeCount::DEFAULT,
            fragments: Vec::new(),
        };
        Self {
            stored,
            topology: Topology::default(),
        }
    }
}
