//! Group commit. The first writer to find nobody writing syncs all that waits, and publishes it.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};
use sluicedb_catalog::Change;
use sluicedb_flow::Pending;
use sluicedb_store::{Batch, Durability, Store};

use super::{Feed, Statistics, Tables};
use crate::Result;
use crate::bus::{Bus, Cursor, News};
use crate::definitions::Definitions;
use crate::health::Health;
use crate::input::Changes;
use crate::journal::{Encoded, Journal};
use crate::tables::{VERSION_KEY, write_numbers};

/// A commit that has its version, and waits for a sync.
pub(super) struct Queued {
    pub(super) version: u64,
    pub(super) encoded: Encoded,
    /// The head reads from these until they are dropped.
    pub(super) writes: Arc<Pending>,
    pub(super) redefined: Vec<Change>,
    pub(super) definitions: Arc<Definitions>,
    pub(super) changes: Changes,
}

pub(super) struct Log {
    queue: Mutex<Queue>,
    was_written: Condvar,
    journal: Mutex<Option<Journal>>,
    /// Held while commits become visible, so that a subscription starts wholly before or after.
    publishing: Mutex<()>,
    store: Arc<dyn Store>,
    feed: Arc<Feed>,
    bus: Arc<Bus>,
    health: Arc<Health>,
}

struct Queue {
    waiting: Vec<Queued>,
    is_writing: bool,
    durable: Statistics,
}

impl Log {
    pub(super) fn new(
        journal: Option<Journal>,
        store: Arc<dyn Store>,
        feed: Arc<Feed>,
        bus: Arc<Bus>,
        health: Arc<Health>,
    ) -> Self {
        let durable = Statistics {
            version: feed.newest().version,
            ..Statistics::default()
        };
        Self {
            queue: Mutex::new(Queue {
                waiting: Vec::new(),
                is_writing: false,
                durable,
            }),
            was_written: Condvar::new(),
            journal: Mutex::new(journal),
            publishing: Mutex::default(),
            store,
            feed,
            bus,
            health,
        }
    }

    pub(super) fn enqueue(&self, commit: Queued) {
        self.queue.lock().waiting.push(commit);
    }

    /// Returns once a queued commit is durable and visible.
    pub(super) fn await_durable(&self, version: u64) -> Result<()> {
        let mut queue = self.queue.lock();
        while queue.durable.version < version {
            if queue.is_writing {
                self.was_written.wait(&mut queue);
                continue;
            }
            self.health.fault().map_or(Ok(()), Err)?;
            let group = std::mem::take(&mut queue.waiting);
            let (count, last) = (
                group.len(),
                group.last().map_or(version, |last| last.version),
            );
            queue.is_writing = true;
            let write = || self.health.insist(|| self.write(group));
            let written = MutexGuard::unlocked(&mut queue, write);
            queue.is_writing = false;
            self.was_written.notify_all();
            written.inspect_err(|fault| self.bus.end(fault))?;
            queue.durable = Statistics {
                commits: queue.durable.commits + count as u64,
                syncs: queue.durable.syncs + 1,
                version: last,
            };
        }
        Ok(())
    }

    pub(super) fn watch(&self, relations: Vec<u32>) -> (Arc<Tables>, Cursor) {
        let _publishing = self.publishing.lock();
        let newest = self.feed.newest();
        let cursor = self.bus.watch(relations, newest.version);
        (newest, cursor)
    }

    pub(super) fn trim(&self, version: u64) -> Result<()> {
        // The store is otherwise left to the journal's protection.
        self.store.sync()?;
        (self.journal.lock().as_mut()).map_or(Ok(()), |journal| journal.trim(version))
    }

    pub(super) fn statistics(&self) -> Statistics {
        self.queue.lock().durable
    }

    pub(super) fn close(&self) -> Result<()> {
        let Some(journal) = self.journal.lock().take() else {
            return Ok(());
        };
        self.store.sync()?;
        journal.close()
    }

    fn write(&self, group: Vec<Queued>) -> Result<()> {
        let Some(last) = group.last() else {
            return Ok(());
        };
        let (durability, has_rotated) = match &mut *self.journal.lock() {
            Some(journal) => {
                let encoded = group.iter().map(|commit| &commit.encoded);
                (Durability::Buffered, journal.append(encoded)?)
            }
            None => (Durability::Synced, false),
        };
        let mut batch = Batch::new();
        for commit in &group {
            batch.append(commit.writes.to_batch());
            commit
                .redefined
                .iter()
                .for_each(|change| change.write(&mut batch));
        }
        batch.put(VERSION_KEY, write_numbers(&[last.version]));
        self.store.commit(batch, durability)?;
        let tables = Tables {
            version: last.version,
            snapshot: self.store.snapshot()?,
            definitions: last.definitions.clone(),
        };
        let _publishing = self.publishing.lock();
        let news = self.news_of(&group);
        let commits = group
            .into_iter()
            .map(|commit| (commit.version, commit.changes));
        self.feed.publish(tables, commits, has_rotated);
        self.bus.publish(news);
        Ok(())
    }

    fn news_of(&self, group: &[Queued]) -> Vec<News> {
        let watched = self.bus.watched();
        if watched.is_empty() {
            return Vec::new();
        }
        let mut older = self.feed.newest().definitions.clone();
        let news_of = |commit: &Queued| {
            let mut news = News {
                version: commit.version,
                ..News::default()
            };
            news.add_watched(&commit.changes, &watched);
            if !commit.redefined.is_empty() {
                news.note_redefinitions(&watched, &older.catalog, &commit.definitions.catalog);
                older = commit.definitions.clone();
            }
            news
        };
        group.iter().map(news_of).collect()
    }
}
