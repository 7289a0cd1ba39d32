//! Placing the fragments of sealed jobs on workers.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

use crate::error::{FORMAT, check_format};
use crate::groups::connected_groups;
use crate::{Error, FragmentId, Placement, SealedGraph, TableId, Vnode, VnodeCount};

/// The placement of every fragment of some jobs on 1 to 32,768 workers.
///
/// A fragment runs on as many workers as there are, up to its vnode count and its job's
/// parallelism, and their shares differ by at most one vnode. Fragments joined by no-shuffle
/// edges have one placement, also across jobs; the job with the lowest id sets its parallelism.
///
/// To move few vnodes on a restart, store the schedule and [`rescale`](Self::rescale) it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Schedule {
    format: u32,
    workers: usize,
    /// Sorted by fragment id.
    fragments: Vec<(Member, Placement)>,
}

#[derive(Deserialize)]
struct Unchecked {
    format: u32,
    workers: usize,
    fragments: Vec<(Member, Placement)>,
}

/// What scheduling needs to know of a fragment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Member {
    id: FragmentId,
    job: TableId,
    is_root: bool,
    parallelism: Option<NonZeroUsize>,
    vnode_count: VnodeCount,
    tables: BTreeSet<TableId>,
    /// Its no-shuffle upstreams within the job.
    follows: Vec<FragmentId>,
    /// The jobs whose root is a no-shuffle upstream. A job's id outlasts a replace; its root's doesn't.
    follows_jobs: Vec<TableId>,
}

/// Where a fragment is before it is placed.
enum Start {
    Unplaced,
    Movable(Placement),
    Fixed(Placement),
}

/// A vnode that has another owner than before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VnodeMove {
    /// The fragment.
    pub fragment: FragmentId,
    /// The vnode.
    pub vnode: Vnode,
    /// The worker that owned it.
    pub from: usize,
    /// The worker that owns it.
    pub to: usize,
}

impl Schedule {
    /// Places `jobs`, given in any order, afresh.
    pub fn new<'a, O: 'a>(
        workers: usize,
        jobs: impl IntoIterator<Item = &'a SealedGraph<O>>,
    ) -> Result<Self, Error> {
        let members = jobs.into_iter().flat_map(members_of);
        Self::place(
            workers,
            members.map(|member| (member, Start::Unplaced)).collect(),
        )
    }

    /// Places one more job, and moves no other.
    ///
    /// It takes the place of a job with the same id, and then its state tables stay on their
    /// workers where that is possible. It is an error if its no-shuffle edges join jobs that are
    /// placed differently; [`new`](Self::new) places such jobs alike.
    pub fn add<O>(&mut self, job: &SealedGraph<O>) -> Result<(), Error> {
        let replaced = self
            .fragments
            .iter()
            .filter(|(member, _)| member.job == job.job().id);
        let homes: BTreeMap<TableId, &Placement> = replaced
            .flat_map(|(member, placement)| member.tables.iter().map(move |&id| (id, placement)))
            .collect();
        let mut members = self.fixed_except(job.job().id);
        for member in members_of(job) {
            let mut known = member.tables.iter().filter_map(|id| homes.get(id).copied());
            let home = known.find(|home| home.vnode_count() == member.vnode_count);
            members.push((
                member,
                home.cloned().map_or(Start::Unplaced, Start::Movable),
            ));
        }
        *self = Self::place(self.workers, members)?;
        Ok(())
    }

    /// Forgets a job, unless another is attached to it by no-shuffle.
    pub fn remove(&mut self, job: TableId) -> Result<(), Error> {
        *self = Self::place(self.workers, self.fixed_except(job))?;
        Ok(())
    }

    /// The schedule for `workers` workers that moves the fewest vnodes. Workers keep their
    /// numbers, so those that leave are the highest.
    pub fn rescale(&self, workers: usize) -> Result<Self, Error> {
        let members = self.fragments.iter().cloned();
        Self::place(
            workers,
            members
                .map(|(member, old)| (member, Start::Movable(old)))
                .collect(),
        )
    }

    /// The number of workers.
    pub fn workers(&self) -> usize {
        self.workers
    }

    /// The placement of a fragment.
    pub fn placement(&self, fragment: FragmentId) -> Option<&Placement> {
        let position = self
            .fragments
            .binary_search_by_key(&fragment, |(member, _)| member.id);
        position.ok().map(|position| &self.fragments[position].1)
    }

    /// Every placement, by ascending fragment id.
    pub fn placements(&self) -> impl Iterator<Item = (FragmentId, &Placement)> {
        self.fragments
            .iter()
            .map(|(member, placement)| (member.id, placement))
    }

    /// The vnodes that have another owner than in `earlier`, for fragments that are in both.
    pub fn moves_since(&self, earlier: &Self) -> Vec<VnodeMove> {
        let mut moves = Vec::new();
        for (fragment, new) in self.placements() {
            let Some(old) = earlier.placement(fragment) else {
                continue;
            };
            for vnode in new.vnode_count().min(old.vnode_count()).vnodes() {
                let (from, to) = (old.worker_of(vnode), new.worker_of(vnode));
                if from != to {
                    moves.push(VnodeMove {
                        fragment,
                        vnode,
                        from,
                        to,
                    });
                }
            }
        }
        moves
    }

    fn fixed_except(&self, job: TableId) -> Vec<(Member, Start)> {
        let others = self
            .fragments
            .iter()
            .filter(|(member, _)| member.job != job);
        others
            .cloned()
            .map(|(member, placement)| (member, Start::Fixed(placement)))
            .collect()
    }

    fn place(workers: usize, mut members: Vec<(Member, Start)>) -> Result<Self, Error> {
        VnodeCount::new(workers).map_err(|_| Error::InvalidWorkerCount(workers))?;
        members.sort_by_key(|(member, _)| member.id);
        let mut fragments = Vec::with_capacity(members.len());
        for group in connected_groups(members.len(), no_shuffle_links(&members)?) {
            let group: Vec<_> = group
                .into_iter()
                .map(|position| &members[position])
                .collect();
            let placement = place_group(workers, &group)?;
            fragments.extend(
                group
                    .iter()
                    .map(|(member, _)| (member.clone(), placement.clone())),
            );
        }
        fragments.sort_by_key(|(member, _)| member.id);
        Ok(Self {
            format: FORMAT,
            workers,
            fragments,
        })
    }
}

impl TryFrom<Unchecked> for Schedule {
    type Error = Error;

    fn try_from(stored: Unchecked) -> Result<Self, Error> {
        check_format(stored.format)?;
        let mut members = Vec::new();
        for (member, placement) in stored.fragments {
            let misplaced = placement
                .workers()
                .last()
                .is_some_and(|&last| last >= stored.workers);
            if misplaced || placement.vnode_count() != member.vnode_count {
                let problem = "does not have each of its vnodes on one of the workers";
                return Err(Error::MalformedFragment {
                    fragment: member.id,
                    problem,
                });
            }
            members.push((member, Start::Fixed(placement)));
        }
        Self::place(stored.workers, members)
    }
}

fn members_of<O>(job: &SealedGraph<O>) -> impl Iterator<Item = Member> {
    let mut followed_jobs: BTreeMap<FragmentId, Vec<TableId>> = BTreeMap::new();
    for external in job.upstream_edges() {
        if external.edge.exchange.is_no_shuffle() {
            followed_jobs
                .entry(external.edge.downstream)
                .or_default()
                .push(external.job);
        }
    }
    job.distributed_fragments()
        .map(move |(fragment, distribution)| Member {
            id: fragment.id,
            job: job.job().id,
            is_root: fragment.id == job.root_fragment_id(),
            parallelism: job.graph().specified_parallelism(),
            vnode_count: distribution.vnode_count(),
            tables: job.state_table_ids(fragment.id),
            follows: fragment
                .incoming_edges()
                .filter(|edge| edge.exchange.is_no_shuffle())
                .map(|edge| edge.upstream)
                .collect(),
            follows_jobs: followed_jobs.remove(&fragment.id).unwrap_or_default(),
        })
}

/// The no-shuffle edges, as pairs of positions in `members`.
fn no_shuffle_links(members: &[(Member, Start)]) -> Result<Vec<(usize, usize)>, Error> {
    let (mut positions, mut roots) = (BTreeMap::new(), BTreeMap::new());
    for (position, (member, _)) in members.iter().enumerate() {
        if positions.insert(member.id, position).is_some() {
            return Err(Error::DuplicateFragment(member.id));
        }
        if member.is_root && roots.insert(member.job, position).is_some() {
            return Err(Error::DuplicateTable(member.job));
        }
    }
    let mut links = Vec::new();
    for (position, (member, _)) in members.iter().enumerate() {
        let fragment = member.id;
        for upstream in &member.follows {
            let problem = "receives from a fragment that does not exist";
            let missing = Error::MalformedFragment { fragment, problem };
            links.push((*positions.get(upstream).ok_or(missing)?, position));
        }
        for &job in &member.follows_jobs {
            links.push((
                *roots
                    .get(&job)
                    .ok_or(Error::MissingUpstream { fragment, job })?,
                position,
            ));
        }
    }
    Ok(links)
}

/// The one placement of fragments that are joined by no-shuffle edges.
fn place_group(workers: usize, group: &[&(Member, Start)]) -> Result<Placement, Error> {
    let members = || group.iter().map(|(member, _)| member);
    let leader = members()
        .min_by_key(|member| member.job)
        .expect("a group has a member");
    if let Some(other) = members().find(|member| member.vnode_count != leader.vnode_count) {
        return Err(Error::ConflictingPlacement(leader.id, other.id));
    }

    let mut fixed = group.iter().filter_map(|(member, start)| match start {
        Start::Fixed(placement) => Some((member.id, placement)),
        _ => None,
    });
    if let Some((first, placement)) = fixed.next() {
        return match fixed.find(|&(_, other)| other != placement) {
            Some((second, _)) => Err(Error::ConflictingPlacement(first, second)),
            None => Ok(placement.clone()),
        };
    }

    let previous = group.iter().find_map(|(_, start)| match start {
        Start::Movable(placement) => Some(placement),
        _ => None,
    });
    let wanted = leader.parallelism.map_or(workers, NonZeroUsize::get);
    let actors = wanted.min(workers).min(leader.vnode_count.get());
    // Jobs that use only some workers start at different ones, so that they do not pile up.
    let preferred = if actors < workers {
        leader.job.0 as usize % workers
    } else {
        0
    };
    Ok(Placement::balanced(
        leader.vnode_count,
        actors,
        workers,
        preferred,
        previous,
    ))
}
