//! Our own tables and their transactions, through SQL.

mod builds;
mod clock;
mod definitions;
mod hooks;
mod indexes;
mod ingestion;
mod kinds;
mod modes;
mod passing_time;
mod plain_views;
mod recovery;
mod replacing;
mod time_zones;
mod verifying;
mod views;
mod watermarks;
mod writes;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use sluicedb::{Builder, Connection, Database, Subscription};
use sluicedb_harness::DEADLINE;

use crate::support::sql::{Reference, assert_refused, database, sorted, text};

const MODES: [&str; 2] = ["deferred", "transactional"];

fn open(dir: &Path) -> Connection {
    Database::open(dir).unwrap().connect()
}

/// The next version's changes to a result of one integer, sorted.
#[track_caller]
fn next_changes(subscription: &mut Subscription) -> Vec<(i64, i64)> {
    let mut changes = Vec::new();
    loop {
        let update = subscription.recv_timeout(DEADLINE).unwrap().unwrap();
        changes.extend(update.deserialize::<i64>().unwrap());
        if update.is_last() {
            changes.sort_unstable();
            return changes;
        }
    }
}

/// A time that the test sets, in seconds since 1970.
#[derive(Clone, Default)]
struct Time(Arc<AtomicU64>);

impl Time {
    fn set(&self, seconds: u64) {
        self.0.store(seconds, Ordering::SeqCst);
    }

    fn builder(&self) -> Builder {
        let seconds = self.0.clone();
        Database::builder()
            .clock(move || UNIX_EPOCH + Duration::from_secs(seconds.load(Ordering::SeqCst)))
    }
}
