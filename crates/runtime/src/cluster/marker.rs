//! What each member stores with its part of an epoch.

use serde::{Deserialize, Serialize};
use sluicedb_graph::{Placement, Vnode, VnodeCount};
use sluicedb_store::{Batch, Snapshot};

use crate::Result;

pub(super) const MARKER_KEY: &[u8] = b"m";

/// This form is stored, as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Marker {
    pub(super) database: String,
    pub(super) process: usize,
    /// How many hold state.
    pub(crate) members: usize,
    /// The member of each vnode. The first, which is a singleton's only one, never leaves process 0.
    pub(super) owners: Placement,
    /// Counts the epochs that all members have taken part in.
    pub(super) epoch: u64,
    /// Tells the epoch from any other of its number, and names its snapshots.
    pub(super) stamp: u64,
}

impl Marker {
    pub(super) fn alone() -> Self {
        let owners = Placement::even(VnodeCount::DEFAULT, 1, None);
        Self {
            database: String::new(),
            process: 0,
            members: 1,
            owners,
            epoch: 0,
            stamp: 0,
        }
    }

    pub(crate) fn load(snapshot: &Snapshot) -> Result<Option<Self>> {
        Ok(snapshot
            .get(MARKER_KEY)?
            .map(|own| serde_json::from_slice(&own))
            .transpose()?)
    }

    pub(crate) fn to_batch(&self) -> Result<Batch> {
        let mut batch = Batch::new();
        batch.put(MARKER_KEY, serde_json::to_vec(self)?);
        Ok(batch)
    }

    pub(super) fn next(&self) -> Self {
        Self {
            epoch: self.epoch + 1,
            stamp: random(),
            ..self.clone()
        }
    }

    pub(super) fn owner(&self, vnode: usize) -> usize {
        self.owners
            .worker_of(Vnode((vnode % self.owners.vnode_count().get()) as u16))
    }
}

pub(super) fn random() -> u64 {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    high ^ low
}
