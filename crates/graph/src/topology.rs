//! The edges between a job's fragments, checked and indexed.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Error, Fragment, FragmentId, StreamFragmentEdge};

/// A fragment's edges, by the fragment at their other end.
pub(crate) type Edges = BTreeMap<FragmentId, StreamFragmentEdge>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Entry {
    position: usize,
    upstreams: Edges,
    downstreams: Edges,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Topology {
    entries: BTreeMap<FragmentId, Entry>,
}

static NO_EDGES: Edges = Edges::new();

impl Topology {
    /// Indexes `fragments` and sorts them upstream first, then by id.
    pub(crate) fn sort<O>(fragments: &mut [Fragment<O>]) -> Result<Self, Error> {
        let mut entries = BTreeMap::new();
        for fragment in &*fragments {
            if entries.insert(fragment.id, Entry::default()).is_some() {
                return Err(Error::DuplicateFragment(fragment.id));
            }
        }
        let mut topology = Self { entries };
        for edge in fragments.iter().flat_map(Fragment::incoming_edges) {
            topology.insert(edge)?;
        }
        topology.assign_positions()?;
        fragments.sort_by_cached_key(|fragment| topology.position(fragment.id));
        Ok(topology)
    }

    fn insert(&mut self, edge: &StreamFragmentEdge) -> Result<(), Error> {
        let sender = self
            .entries
            .get_mut(&edge.upstream)
            .ok_or(Error::MalformedFragment {
                fragment: edge.downstream,
                problem: "receives from a fragment that does not exist",
            })?;
        if sender
            .downstreams
            .insert(edge.downstream, edge.clone())
            .is_some()
        {
            return Err(Error::DuplicateEdge(edge.upstream, edge.downstream));
        }
        let receiver = self.entries.entry(edge.downstream).or_default();
        receiver.upstreams.insert(edge.upstream, edge.clone());
        Ok(())
    }

    fn assign_positions(&mut self) -> Result<(), Error> {
        let mut waiting: BTreeMap<FragmentId, usize> = self
            .entries
            .iter()
            .map(|(&id, entry)| (id, entry.upstreams.len()))
            .collect();
        let mut ready: BTreeSet<FragmentId> = waiting
            .iter()
            .filter(|(_, count)| **count == 0)
            .map(|(&id, _)| id)
            .collect();
        while let Some(id) = ready.pop_first() {
            let position = self.entries.len() - waiting.len();
            waiting.remove(&id);
            let entry = self.entries.entry(id).or_default();
            entry.position = position;
            for downstream in entry.downstreams.keys() {
                let count = waiting
                    .get_mut(downstream)
                    .expect("it waits for this fragment");
                *count -= 1;
                if *count == 0 {
                    ready.insert(*downstream);
                }
            }
        }

        // What is left lies on a cycle or downstream of one, so walking upstream finds the cycle.
        let Some(mut id) = waiting.keys().next().copied() else {
            return Ok(());
        };
        let mut walked = BTreeSet::new();
        while walked.insert(id) {
            let blocker = self
                .upstreams(id)
                .keys()
                .find(|id| waiting.contains_key(id));
            id = *blocker.expect("a waiting fragment has a waiting upstream");
        }
        Err(Error::Cycle(id))
    }

    pub(crate) fn position(&self, id: FragmentId) -> Option<usize> {
        self.entries.get(&id).map(|entry| entry.position)
    }

    pub(crate) fn upstreams(&self, id: FragmentId) -> &Edges {
        self.entries
            .get(&id)
            .map_or(&NO_EDGES, |entry| &entry.upstreams)
    }

    pub(crate) fn downstreams(&self, id: FragmentId) -> &Edges {
        self.entries
            .get(&id)
            .map_or(&NO_EDGES, |entry| &entry.downstreams)
    }
}
