//! Group commit. The first writer to find nobody writing syncs all that waits, and publishes it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, Thread};

use parking_lot::{Mutex, MutexGuard};
use sluicedb_catalog::Change;
use sluicedb_flow::Pending;
use sluicedb_store::{Batch, Durability, Store};

use super::{Feed, Statistics, Tables};
use crate::bus::{Bus, Cursor, News};
use crate::definitions::Definitions;
use crate::health::Health;
use crate::input::Changes;
use crate::journal::{Encoded, Journal};
use crate::tables::{VERSION_KEY, write_numbers};
use crate::{Error, Result};

/// A commit that has its version, and waits for a sync.
pub(super) struct Queued {
    pub(super) version: u64,
    pub(super) encoded: Encoded,
    /// The head reads from these until they are dropped.
    pub(super) writes: Arc<Pending>,
    pub(super) redefined: Vec<Change>,
    pub(super) definitions: Arc<Definitions>,
    pub(super) changes: Changes,
    /// A replaced view whose difference is missing from them.
    pub(super) uncompared: Option<u32>,
    /// The transactional views that it gave a failing row, each with the error.
    pub(super) failing: Vec<(u32, Error)>,
}

/// The journal is not trimmed while one is held.
pub(crate) struct TrimPause;

pub(super) struct Log {
    queue: Mutex<Queue>,
    /// As in the queue, for a look that takes no lock.
    durable_version: AtomicU64,
    journal: Mutex<Option<Journal>>,
    trim_pause: Arc<TrimPause>,
    /// Held while commits become visible, so that a subscription starts wholly before or after.
    publishing: Mutex<()>,
    store: Arc<dyn Store>,
    feed: Arc<Feed>,
    bus: Arc<Bus>,
    health: Arc<Health>,
}

struct Queue {
    waiting: Vec<Queued>,
    /// Each with the version that it waits for.
    sleepers: Vec<(u64, Thread)>,
    is_writing: bool,
    /// The commits of the last sync.
    last_group: usize,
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
                sleepers: Vec::new(),
                is_writing: false,
                last_group: 0,
                durable,
            }),
            durable_version: AtomicU64::new(durable.version),
            journal: Mutex::new(journal),
            trim_pause: Arc::new(TrimPause),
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
        while self.durable_version.load(Ordering::Acquire) < version {
            let mut queue = self.queue.lock();
            if queue.durable.version >= version {
                break;
            } else if queue.is_writing {
                let own = thread::current();
                // Parking may end for no reason.
                queue.sleepers.retain(|(_, other)| other.id() != own.id());
                queue.sleepers.push((version, own));
                drop(queue);
                thread::park();
            } else if let Some(fault) = self.health.fault() {
                // Nobody will lead again.
                queue
                    .sleepers
                    .drain(..)
                    .for_each(|(_, sleeper)| sleeper.unpark());
                return Err(fault);
            } else {
                self.lead(queue)?;
            }
        }
        Ok(())
    }

    /// Writes all that waits. Then wakes those whom that served, and one more to write the rest.
    fn lead(&self, mut queue: MutexGuard<'_, Queue>) -> Result<()> {
        queue.is_writing = true;
        // Where writers outnumber cores, those that are ready to run can still join this sync.
        let mut gathered = 0;
        while queue.last_group > 1 && queue.waiting.len() > gathered {
            gathered = queue.waiting.len();
            MutexGuard::unlocked(&mut queue, thread::yield_now);
        }
        let group = std::mem::take(&mut queue.waiting);
        let (count, last) = (group.len(), group.last().map(|last| last.version));
        let written = MutexGuard::unlocked(&mut queue, || self.health.insist(|| self.write(group)));
        (queue.is_writing, queue.last_group) = (false, count);
        let mut served = u64::MAX;
        if let (Ok(()), Some(version)) = (&written, last) {
            queue.durable.commits += count as u64;
            queue.durable.syncs += 1;
            queue.durable.version = version;
            self.durable_version.store(version, Ordering::Release);
            served = version;
        }
        let mut woken: Vec<_> = queue
            .sleepers
            .extract_if(.., |(version, _)| *version <= served)
            .collect();
        woken.extend(queue.sleepers.pop());
        drop(queue);
        woken.into_iter().for_each(|(_, sleeper)| sleeper.unpark());
        written.inspect_err(|fault| self.bus.end(fault))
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
        match &mut *self.journal.lock() {
            Some(journal) if Arc::strong_count(&self.trim_pause) == 1 => journal.trim(version),
            _ => Ok(()),
        }
    }

    pub(super) fn pause_trimming(&self) -> Arc<TrimPause> {
        let _turn = self.journal.lock();
        self.trim_pause.clone()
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
            .map(|commit| (commit.version, (commit.definitions, commit.changes)));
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
            news.add_watched(&commit.changes, &watched, &commit.definitions);
            if let Some(view) = commit.uncompared.filter(|view| watched.contains(view)) {
                news.note_loss(view);
            }
            for (view, error) in &commit.failing {
                let above = commit.definitions.catalog.dependents([*view]);
                let failing = above.iter().map(|own| own.id).chain([*view]);
                news.troubles.extend(
                    failing
                        .filter(|id| watched.contains(id))
                        .map(|id| (id, error.clone())),
                );
            }
            if !commit.redefined.is_empty() {
                news.note_redefinitions(&watched, &older.catalog, &commit.definitions.catalog);
                older = commit.definitions.clone();
            }
            news
        };
        group.iter().map(news_of).collect()
    }
}
