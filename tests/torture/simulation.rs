//! The whole library, fjall and Parquet included, on a simulated disk.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rand::Rng;
use rand::rngs::StdRng;
use sluicedb::{Connection, Database, Outcome, Subscription};
use sluicedb_store::{Batch, Durability, Operation, Snapshot, Store, Version};

use crate::Result;
use crate::disk::{Disk, Fault};
use crate::life::{self, Client, Home, Stage, Tally};
use crate::model::TOTALS;

/// What the simulation must notice if it is planted.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(test), allow(dead_code, reason = "only tests plant one"))]
pub(crate) enum Bug {
    /// Files with this in their path are never synced.
    NoSyncOf(&'static str),
    /// An epoch's offsets are committed after its state.
    OffsetsApart,
}

struct Simulation {
    data: PathBuf,
    disk: Disk,
    bug: Option<Bug>,
}

pub(crate) fn run(seed: u64, crashes: u64, bug: Option<Bug>) -> Result<Tally> {
    let (home, unsynced) = match bug {
        Some(Bug::NoSyncOf(part)) => (Home::new(), Some(part)),
        _ => (Home::new(), None),
    };
    let mut stage = Simulation {
        data: home.data(),
        disk: Disk::mount(&home.disk(), unsynced),
        bug,
    };
    life::run(home, &mut stage, seed, crashes)
}

struct Embedded {
    connection: Connection,
    followed: Option<(Subscription, BTreeMap<Vec<i64>, i64>)>,
    database: Database,
}

impl Stage for Simulation {
    type Client = Embedded;

    fn open(&mut self, random: &mut StdRng) -> Result<Embedded> {
        let mut builder = Database::builder()
            .data_dir(&self.data)
            .memory_limit(1 << 20)
            .workers(random.random_range(1..=2));
        if let Some(Bug::OffsetsApart) = self.bug {
            builder = builder.wrap_epochs(|store| Arc::new(OffsetsApart(store)));
        }
        let database = builder.open().map_err(|cause| cause.to_string())?;
        Ok(Embedded {
            connection: database.connect(),
            followed: None,
            database,
        })
    }

    fn plan_fault(&mut self, is_starting: bool, random: &mut StdRng) {
        let faults = [
            Fault::PowerCut,
            Fault::PowerCut,
            Fault::OneFailure,
            Fault::LastingFailure,
        ];
        let successes = random.random_range(0..if is_starting { 50 } else { 150 });
        self.disk.plan(
            faults[random.random_range(0..faults.len())],
            successes,
            random.random(),
        );
    }

    fn has_fault_struck(&self) -> bool {
        self.disk.has_fault_struck()
    }

    fn end(&mut self, client: Option<Embedded>, random: &mut StdRng) {
        // Otherwise the next run sees what is not on the disk, and must not build on that.
        if !self.disk.has_fault_struck() || random.random() {
            self.disk.cut_power(random.random());
        }
        // A fault may make it fail.
        _ = client.map(|own| own.database.close());
        self.disk.recover();
    }
}

impl Client for Embedded {
    fn run(&mut self, statement: &str) -> Result<Vec<Vec<String>>> {
        let rows = self
            .connection
            .execute(statement)
            .and_then(|outcome| match outcome {
                Outcome::Rows(rows) => rows.into_text(),
                _ => Ok(Vec::new()),
            });
        let rows = rows.map_err(|cause| cause.to_string())?.into_iter();
        Ok(rows
            .map(|row| row.into_iter().map(Option::unwrap_or_default).collect())
            .collect())
    }

    fn followed_totals(&mut self) -> Result<Option<Vec<Vec<i64>>>> {
        self.follow().map(Some).map_err(|cause| cause.to_string())
    }
}

impl Embedded {
    fn follow(&mut self) -> sluicedb::Result<Vec<Vec<i64>>> {
        let (subscription, rows) = match &mut self.followed {
            Some(followed) => followed,
            none => {
                let query = format!(
                    "SUBSCRIBE TO (SELECT grp, items, total::bigint FROM ({TOTALS}) AS totals)"
                );
                none.insert((self.connection.subscribe(&query)?, BTreeMap::new()))
            }
        };
        loop {
            let update = match subscription.recv_timeout(Duration::ZERO) {
                Ok(Some(update)) => update,
                Ok(None) => break,
                // Truncating a table ends its subscriptions.
                Err(cause) if cause.kind() == sluicedb::ErrorKind::Stopped => {
                    self.followed = None;
                    return self.follow();
                }
                Err(cause) => return Err(cause),
            };
            for (row, diff) in update.deserialize::<(i64, i64, i64)>()? {
                *rows.entry(<[i64; 3]>::from(row).into()).or_default() += diff;
            }
        }
        rows.retain(|_, copies| *copies != 0);
        let copies =
            |(row, copies): (&Vec<i64>, &i64)| vec![row.clone(); copies.unsigned_abs() as usize];
        Ok(rows.iter().flat_map(copies).collect())
    }
}

/// A store of epochs that makes two commits of each.
struct OffsetsApart(Arc<dyn Store>);

type Stored<T> = sluicedb_store::Result<T>;

impl Store for OffsetsApart {
    fn commit(&self, batch: Batch, durability: Durability) -> Stored<Version> {
        let (mut state, mut offsets) = (Batch::new(), Batch::new());
        for operation in batch.operations().cloned() {
            match operation {
                Operation::Put(key, value) if key.starts_with(b"o") => offsets.put(key, value),
                Operation::Put(key, value) => state.put(key, value),
                Operation::Remove(key) => state.remove(key),
                Operation::RemoveRange(range) => state.remove_range(*range),
            }
        }
        self.0.commit(state, durability)?;
        self.0.commit(offsets, durability)
    }

    fn stage(&self, batch: Batch) -> Stored<()> {
        self.0.stage(batch)
    }

    fn discard_staged(&self) -> Stored<()> {
        self.0.discard_staged()
    }

    fn sync(&self) -> Stored<Version> {
        self.0.sync()
    }

    fn synced_version(&self) -> Version {
        self.0.synced_version()
    }

    fn snapshot(&self) -> Stored<Snapshot> {
        self.0.snapshot()
    }

    fn snapshot_at(&self, version: Version) -> Stored<Snapshot> {
        self.0.snapshot_at(version)
    }

    fn head(&self) -> Stored<Snapshot> {
        self.0.head()
    }

    fn retain_from(&self, version: Option<Version>) -> Stored<()> {
        self.0.retain_from(version)
    }

    fn retained_from(&self) -> Option<Version> {
        self.0.retained_from()
    }

    fn drop_above(&self, version: Version) -> Stored<()> {
        self.0.drop_above(version)
    }
}
