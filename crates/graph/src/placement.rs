//! Which worker owns each vnode of a fragment.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use crate::{Distribution, Error, Vnode, VnodeCount, vnode_of};

/// The owner of each vnode of a fragment. Workers are numbered from 0. Cloning is cheap.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Vec<u16>")]
pub struct Placement {
    vnode_count: VnodeCount,
    owners: Arc<[u16]>,
}

impl Placement {
    /// The fragment's distribution.
    pub fn distribution(&self) -> Distribution {
        self.vnode_count.into()
    }

    /// The fragment's vnode count, which is 1 for a singleton.
    #[inline]
    pub fn vnode_count(&self) -> VnodeCount {
        self.vnode_count
    }

    /// The worker that owns `vnode`. A singleton's only vnode is `Vnode(0)`.
    ///
    /// # Panics
    ///
    /// If `vnode` is not below [`vnode_count`](Self::vnode_count).
    #[inline]
    pub fn worker_of(&self, vnode: Vnode) -> usize {
        usize::from(self.owners[vnode.index()])
    }

    /// The worker that owns the [vnode of](vnode_of) `key`.
    #[inline]
    pub fn worker_of_key(&self, key: &[u8]) -> usize {
        self.worker_of(vnode_of(key, self.vnode_count))
    }

    /// The vnodes that `worker` owns, in ascending order.
    pub fn vnodes_of(&self, worker: usize) -> impl Iterator<Item = Vnode> {
        self.vnode_count
            .vnodes()
            .filter(move |&vnode| self.worker_of(vnode) == worker)
    }

    /// The workers that own a vnode, and so run an actor of the fragment.
    pub fn workers(&self) -> BTreeSet<usize> {
        self.owners
            .iter()
            .map(|&owner| usize::from(owner))
            .collect()
    }

    /// Spreads the vnodes evenly over `workers`, and leaves as many as possible where `previous` has
    /// them. Vnode 0 goes to worker 0, unless `previous` has it elsewhere.
    ///
    /// # Panics
    ///
    /// Unless there are 1 to `vnode_count` workers, or if `previous` has fewer vnodes.
    #[doc(hidden)]
    pub fn even(vnode_count: VnodeCount, workers: usize, previous: Option<&Self>) -> Self {
        assert!(
            (1..=vnode_count.get()).contains(&workers),
            "worker count out of range"
        );
        Self::balanced(vnode_count, workers, workers, 0, previous)
    }

    /// Turns a placement on one process of `workers` workers into one on several such processes,
    /// whose workers are numbered process by process.
    ///
    /// `processes` has the process of each vnode, and repeats if it has fewer. On each, the workers
    /// that are used here take turns. So state stays on its process whatever the plan or `workers`.
    ///
    /// # Panics
    ///
    /// If a worker's number would pass 65,535.
    #[doc(hidden)]
    pub fn across(&self, processes: &Self, workers: usize) -> Self {
        let used: Vec<usize> = self.workers().into_iter().collect();
        let mut turns = BTreeMap::<usize, usize>::new();
        let owner = |&process: &u16| {
            let turn = turns.entry(process.into()).or_default();
            let worker = usize::from(process) * workers + used[*turn % used.len()];
            *turn += 1;
            u16::try_from(worker).expect("worker count out of range")
        };
        let owners = processes.owners.iter().cycle().take(self.owners.len());
        Self {
            vnode_count: self.vnode_count,
            owners: owners.map(owner).collect(),
        }
    }

    /// Spreads the vnodes evenly over `actors` of the `workers`, and leaves as many as possible
    /// where `previous` has them. Among equal workers, those from `preferred` on come first.
    pub(crate) fn balanced(
        vnode_count: VnodeCount,
        actors: usize,
        workers: usize,
        preferred: usize,
        previous: Option<&Self>,
    ) -> Self {
        let mut owners: Vec<Option<usize>> = vnode_count
            .vnodes()
            .map(|vnode| {
                previous
                    .map(|old| old.worker_of(vnode))
                    .filter(|&owner| owner < workers)
            })
            .collect();
        let mut held = vec![0usize; workers];
        for &owner in owners.iter().flatten() {
            held[owner] += 1;
        }

        // A worker keeps the lesser of what it holds and its quota, so the most stay when the
        // largest quotas go to the largest holders.
        let mut ranking: Vec<usize> = (0..workers).map(|i| (preferred + i) % workers).collect();
        ranking.sort_by_key(|&worker| Reverse(held[worker]));
        let (share, spare) = (vnode_count.get() / actors, vnode_count.get() % actors);
        let mut room = vec![0; workers];
        for (rank, &worker) in ranking[..actors].iter().enumerate() {
            room[worker] = share + usize::from(rank < spare);
        }

        for owner in &mut owners {
            match *owner {
                Some(worker) if room[worker] > 0 => room[worker] -= 1,
                _ => *owner = None,
            }
        }
        let mut vacancies =
            (0..workers).flat_map(|worker| std::iter::repeat_n(worker, room[worker]));
        let fill = |owner: Option<usize>| {
            owner
                .or_else(|| vacancies.next())
                .expect("the quotas add up to the vnode count") as u16
        };
        Self {
            vnode_count,
            owners: owners.into_iter().map(fill).collect(),
        }
    }
}

impl TryFrom<Vec<u16>> for Placement {
    type Error = Error;

    /// Takes the owner of each vnode, in order.
    fn try_from(owners: Vec<u16>) -> Result<Self, Error> {
        Ok(Self {
            vnode_count: VnodeCount::new(owners.len())?,
            owners: owners.into(),
        })
    }
}

impl Serialize for Placement {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.owners[..].serialize(serializer)
    }
}
