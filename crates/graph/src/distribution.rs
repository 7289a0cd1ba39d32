//! Deciding each fragment's vnode count.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::groups::connected_groups;
use crate::{
    Dispatcher, Error, Flag, Fragment, FragmentId, StreamFragmentGraph, TableId, VnodeCount,
};

/// How a fragment's rows and state are divided.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "VnodeCount", into = "VnodeCount")]
pub enum Distribution {
    /// One vnode, on one worker.
    Singleton,
    /// Two or more vnodes, by the hash of a key.
    Hash(VnodeCount),
}

impl Distribution {
    /// The number of vnodes, which is 1 for a singleton.
    pub fn vnode_count(self) -> VnodeCount {
        match self {
            Self::Singleton => VnodeCount::ONE,
            Self::Hash(count) => count,
        }
    }
}

impl From<VnodeCount> for Distribution {
    fn from(count: VnodeCount) -> Self {
        if count == VnodeCount::ONE {
            Self::Singleton
        } else {
            Self::Hash(count)
        }
    }
}

impl From<Distribution> for VnodeCount {
    fn from(distribution: Distribution) -> Self {
        distribution.vnode_count()
    }
}

impl fmt::Display for Distribution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Singleton => f.write_str("singleton"),
            Self::Hash(count) => write!(f, "hashed over {count} vnodes"),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Reason {
    SingletonOperator,
    SimpleEdge,
    Reads(TableId),
    Keeps(TableId),
    Feeds(TableId),
    Sealed,
}

/// A distribution that a fragment must have.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Requirement {
    pub(crate) fragment: FragmentId,
    pub(crate) distribution: Distribution,
    pub(crate) reason: Reason,
}

impl Requirement {
    /// The reason, as a clause in a sentence about `subject`.
    fn explain(&self, subject: FragmentId) -> String {
        let who = if self.fragment == subject {
            "it".to_owned()
        } else {
            format!("fragment {}, joined to it by no-shuffle,", self.fragment)
        };
        match self.reason {
            Reason::SingletonOperator => format!("{who} has a singleton operator"),
            Reason::SimpleEdge => format!("{who} receives a simple edge"),
            Reason::Reads(table) => format!("{who} reads table {table}"),
            Reason::Keeps(table) => format!("{who} keeps state table {table}"),
            Reason::Feeds(job) => format!("{who} feeds job {job} by no-shuffle"),
            Reason::Sealed => format!("{who} was sealed so"),
        }
    }
}

/// The distribution of each fragment, in order, given the requirements from outside the graph.
pub(crate) fn resolve<O>(
    graph: &StreamFragmentGraph<O>,
    external: impl IntoIterator<Item = Requirement>,
) -> Result<Vec<Distribution>, Error> {
    let position = |id| {
        graph
            .position(id)
            .expect("edges and requirements name own fragments")
    };
    let fragments = graph.fragments();
    let mut requirements: Vec<_> = fragments.iter().map(own_requirements).collect();
    for requirement in external {
        requirements[position(requirement.fragment)].push(requirement);
    }
    let links = fragments
        .iter()
        .flat_map(Fragment::incoming_edges)
        .filter(|edge| edge.exchange.is_no_shuffle())
        .map(|edge| (position(edge.upstream), position(edge.downstream)));

    let mut distributions = vec![graph.default_vnode_count().into(); fragments.len()];
    for group in connected_groups(fragments.len(), links) {
        let mut all = group.iter().flat_map(|&member| &requirements[member]);
        let Some(first) = all.next() else { continue };
        if let Some(second) = all.find(|other| other.distribution != first.distribution) {
            return Err(Error::ConflictingDistribution {
                fragment: second.fragment,
                required: second.distribution,
                reason: second.explain(second.fragment),
                other: first.distribution,
                other_reason: first.explain(second.fragment),
            });
        }
        for &member in &group {
            distributions[member] = first.distribution;
        }
    }
    Ok(distributions)
}

fn own_requirements<O>(fragment: &Fragment<O>) -> Vec<Requirement> {
    let mut found = Vec::new();
    let mut require = |count: VnodeCount, reason| {
        found.push(Requirement {
            fragment: fragment.id,
            distribution: count.into(),
            reason,
        });
    };
    if fragment
        .incoming_edges()
        .any(|edge| edge.exchange.dispatcher == Dispatcher::Simple)
    {
        require(VnodeCount::ONE, Reason::SimpleEdge);
    }
    for node in fragment.operators() {
        if node.has(Flag::Singleton) {
            require(VnodeCount::ONE, Reason::SingletonOperator);
        }
        for &(table, count) in &node.lookups {
            require(count, Reason::Reads(table));
        }
        for table in node.state_tables() {
            if let Some(count) = table.kept_vnode_count {
                require(count, Reason::Keeps(table.id));
            }
        }
    }
    found
}
