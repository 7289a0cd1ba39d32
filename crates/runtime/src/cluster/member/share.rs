//! A member's store. It keeps the epoch before its newest, since process 0 may not have committed that.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use sluicedb_cluster::Roster;
use sluicedb_store::{Batch, Durability, KeyRange, Snapshot, Store};

use crate::Result;
use crate::cluster::Marker;
use crate::cluster::messages::End;
use crate::error::refuse;

pub(super) struct Share {
    pub(super) store: Arc<dyn Store>,
    roster: Arc<Roster>,
    /// None while it is empty.
    database: Mutex<Option<String>>,
    /// By their stamps.
    snapshots: Mutex<HashMap<u64, Snapshot>>,
}

impl Share {
    pub(super) fn open(store: Arc<dyn Store>, roster: Arc<Roster>) -> Result<Self> {
        let (marker, process) = (Marker::load(&store.snapshot()?)?, roster.process());
        if let Some(stored) = marker
            .as_ref()
            .map(|own| own.process)
            .filter(|own| *own != process)
        {
            return refuse(format!(
                "the data directory is that of process {stored}, not {process}"
            ));
        }
        Ok(Self {
            database: Mutex::new(marker.map(|own| own.database)),
            snapshots: Mutex::default(),
            store,
            roster,
        })
    }

    fn name(&self) -> String {
        self.roster.name(self.roster.process())
    }

    pub(super) fn refusal_of(&self, database: &str) -> Option<String> {
        let own = self.database.lock().clone().filter(|own| own != database)?;
        Some(format!(
            "{} belongs to the database {own}, not to {database}; give it its own directory, or an empty one if it is new",
            self.name()
        ))
    }

    /// Goes back to process 0's last epoch.
    pub(super) fn return_to(&self, theirs: &Marker) -> Result<()> {
        self.store.discard_staged()?;
        let mut own = Marker::load(&self.store.snapshot()?)?;
        let is_current = |own: &Marker| (own.epoch, own.stamp) == (theirs.epoch, theirs.stamp);
        let is_holder = self.roster.process() < theirs.members;
        if let Some(before) = self.store.retained_from().filter(|_| {
            own.as_ref()
                .is_some_and(|own| own.epoch == theirs.epoch + 1)
        }) {
            // Nothing is dropped for a process 0 that turns out to have another past.
            let older = Marker::load(&self.store.snapshot_at(before)?)?;
            if !is_holder || older.as_ref().is_some_and(is_current) {
                self.store.drop_above(before)?;
                own = older;
            }
        }
        let (name, epoch) = (self.name(), theirs.epoch);
        match &own {
            None if is_holder => {
                return refuse(format!(
                    "{name} has an empty directory, but should hold its part of epoch {epoch}; give it its own, or restore a backup"
                ));
            }
            Some(own) if own.epoch > epoch || is_holder && !is_current(own) => {
                return refuse(format!(
                    "{name} is at epoch {}, which does not go with epoch {epoch} of member 0, so one has a directory from another time; restore a backup",
                    own.epoch
                ));
            }
            _ => {}
        }
        *self.database.lock() = own.map(|own| own.database);
        self.snapshots
            .lock()
            .insert(theirs.stamp, self.store.snapshot()?);
        Ok(())
    }

    pub(super) fn save(&self, mut batch: Batch, end: End, stamps: &[u64]) -> Result<()> {
        self.snapshots.lock().retain(|own, _| stamps.contains(own));
        // Process 0 sends nothing before it has committed the last epoch.
        self.store
            .retain_from(Some(self.store.snapshot()?.version()))?;
        let (stamp, snapshot) = match end {
            End::Stage => return Ok(self.store.stage(batch)?),
            End::Discard => return Ok(self.store.discard_staged()?),
            End::Hold(stamp) => (
                stamp,
                self.store.stage(batch).and_then(|()| self.store.head())?,
            ),
            End::Commit(marker) => {
                let marker = Marker {
                    process: self.roster.process(),
                    ..marker
                };
                batch.append(marker.to_batch()?);
                self.store.commit(batch, Durability::Synced)?;
                *self.database.lock() = Some(marker.database);
                (marker.stamp, self.store.snapshot()?)
            }
        };
        self.snapshots.lock().insert(stamp, snapshot);
        Ok(())
    }

    pub(super) fn snapshot(&self, stamp: u64) -> Result<Snapshot> {
        let found = self.snapshots.lock().get(&stamp).cloned();
        found.map_or_else(
            || {
                refuse(format!(
                    "{} has been restarted since this transaction began; run it again",
                    self.name()
                ))
            },
            Ok,
        )
    }

    /// Leaves the directory free for any cluster.
    pub(super) fn retire(&self) -> Result<()> {
        let mut batch = Batch::new();
        batch.remove_range(KeyRange::all());
        self.snapshots.lock().clear();
        self.store.retain_from(None)?;
        Ok(self.store.commit(batch, Durability::Synced).map(drop)?)
    }
}
