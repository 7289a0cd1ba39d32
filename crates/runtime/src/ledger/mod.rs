//! Puts commits in order, brings transactional views along, and makes both durable.
//!
//! Commits take turns at the *head*, which is ahead of the store by those that wait for a sync.
//! Readers see only what has been synced.

mod apply;
mod built_in;
mod counters;
mod feed;
mod log;
mod proposal;
mod recovery;
mod views;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crossbeam_channel::Sender;
use parking_lot::{Condvar, Mutex, MutexGuard};
use sluicedb_flow::{BlockCache, FlowTransaction, Params};
use sluicedb_store::{Snapshot, Store};

use self::apply::{Applier, Commit};
pub(crate) use self::built_in::{Arrivals, micros_of};
pub(crate) use self::counters::Counters;
pub(crate) use self::feed::{Feed, Pin};
pub(crate) use self::log::TrimPause;
use self::log::{Log, Queued};
pub(crate) use self::proposal::Proposal;
use self::views::Gates;
use crate::bus::{Bus, Cursor};
use crate::definitions::Definitions;
use crate::health::Health;
use crate::hooks::Hooks;
use crate::journal::{self, Record};
use crate::{Error, Result, Settings, Storage};

/// Definitions, our own tables and transactional views, as one commit left them.
pub(crate) struct Tables {
    pub(crate) version: u64,
    pub(crate) snapshot: Snapshot,
    pub(crate) definitions: Arc<Definitions>,
}

/// What has been committed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Statistics {
    /// The commits since the engine was opened.
    pub commits: u64,
    /// The syncs that made them durable.
    pub syncs: u64,
    /// The version of the last commit.
    pub version: u64,
}

pub(crate) struct Ledger {
    pub(crate) feed: Arc<Feed>,
    /// What commits changed, for subscribers.
    pub(crate) bus: Arc<Bus>,
    pub(crate) counters: Counters,
    head: Mutex<Head>,
    /// Signals that a transaction is no longer alone.
    was_released: Condvar,
    log: Log,
    store: Arc<dyn Store>,
    settings: Arc<Settings>,
    health: Arc<Health>,
    cache: BlockCache,
}

struct Head {
    version: u64,
    definitions: Arc<Definitions>,
    applier: Applier,
    /// The last commit that wrote each table, since the start.
    changed_at: HashMap<u32, u64>,
    /// Whether one transaction keeps all others from committing.
    is_reserved: bool,
}

impl Ledger {
    /// Recovers from the journal, which must reach the commit that epochs have `covered`.
    pub(crate) fn open(
        storage: &Storage,
        covered: u64,
        settings: &Arc<Settings>,
        health: &Arc<Health>,
        cache: &BlockCache,
        nudge: Sender<()>,
    ) -> Result<Self> {
        let (tables, journal) = recovery::recover(storage, covered, settings, cache)?;
        let (store, bus) = (
            storage.tables.clone(),
            Arc::new(Bus::new(settings.retention_bytes)),
        );
        let head = Head {
            version: tables.version,
            definitions: tables.definitions.clone(),
            applier: live_applier(&store, settings, cache, &bus),
            changed_at: HashMap::new(),
            is_reserved: false,
        };
        let cached_bytes = 4 * settings.epoch_bytes;
        let feed = Arc::new(Feed::new(
            tables,
            storage.journal.clone(),
            cached_bytes,
            nudge,
        ));
        Ok(Self {
            log: Log::new(
                journal,
                store.clone(),
                feed.clone(),
                bus.clone(),
                health.clone(),
            ),
            counters: Counters::default(),
            head: Mutex::new(head),
            was_released: Condvar::new(),
            settings: settings.clone(),
            health: health.clone(),
            cache: cache.clone(),
            feed,
            bus,
            store,
        })
    }

    /// Keeps others from committing until [`Self::release`], and waits for those that have.
    pub(crate) fn reserve(&self) -> Result<()> {
        let mut head = self.take_turn(false)?;
        head.is_reserved = true;
        let version = head.version;
        drop(head);
        (self.log.await_durable(version)).inspect_err(|_| self.release())
    }

    pub(crate) fn release(&self) {
        self.head.lock().is_reserved = false;
        self.was_released.notify_all();
    }

    /// Returns the commit's version once it is durable and visible.
    pub(crate) fn commit(&self, proposal: &Proposal, has_reserved: bool) -> Result<u64> {
        let own = proposal.to_commit()?;
        let mut head = self.take_turn(has_reserved)?;
        let outcome = self.health.watch(|| self.append(&mut head, proposal, own));
        let version = head.version;
        drop(head);
        if matches!(outcome, Ok(()) | Err(Error::Conflict(_))) {
            // After a conflict too: a retry that began before the winner shows would lose again.
            self.log.await_durable(version)?;
        }
        outcome.map(|()| version)
    }

    /// The transaction's snapshot with its writes, and with what they do to some transactional views.
    /// Those must include all views beneath them.
    pub(crate) fn preview(&self, proposal: &Proposal, views: &BTreeSet<u32>) -> Result<Snapshot> {
        let base = &proposal.base;
        let params = Params::at(base.snapshot.clone()).cache(self.cache.clone());
        let gates = Gates::Hooks(Hooks::new(&self.settings).without_post_events());
        let mut applier = Applier::new(params, &self.settings, gates);
        let (mut commit, stamp) = (proposal.to_commit()?, base.version + 1);
        let [older, newer] = [None, proposal.definitions.as_ref()].map(|own| {
            let mut narrowed = Definitions::clone(own.unwrap_or(&base.definitions));
            narrowed
                .catalog_mut()
                .views
                .retain(|id, _| views.contains(id));
            Arc::new(narrowed)
        });
        let catalogs = [&*older.catalog, &*newer.catalog];
        commit.rows.extend(built_in::changes(
            &applier.flow,
            proposal,
            catalogs,
            || self.settings.now_micros(),
        )?);
        applier.apply(&commit, [&older, &newer], stamp, &mut |_| Ok(()))?;
        Ok(applier.flow.snapshot()?)
    }

    /// The newest commit, and a place among the news just after it.
    pub(crate) fn watch(&self, relations: Vec<u32>) -> (Arc<Tables>, Cursor) {
        self.log.watch(relations)
    }

    /// Frees the journal up to a commit that a durable epoch covers.
    pub(crate) fn trim(&self, covered: u64) -> Result<()> {
        self.log.trim(covered)
    }

    pub(crate) fn pause_trimming(&self) -> Arc<TrimPause> {
        self.log.pause_trimming()
    }

    pub(crate) fn statistics(&self) -> Statistics {
        self.log.statistics()
    }

    /// Finishes the commits under way. The engine must be marked as closed already.
    pub(crate) fn close(&self) -> Result<()> {
        let version = self.head.lock().version;
        self.was_released.notify_all();
        self.log.await_durable(version)?;
        self.log.close()
    }

    fn take_turn(&self, has_reserved: bool) -> Result<MutexGuard<'_, Head>> {
        let mut head = self.head.lock();
        self.health.check()?;
        while head.is_reserved && !has_reserved {
            self.was_released.wait(&mut head);
            self.health.check()?;
        }
        Ok(head)
    }

    fn append(&self, head: &mut Head, proposal: &Proposal, mut commit: Commit) -> Result<()> {
        proposal.check_against(head)?;
        let definitions = proposal
            .definitions
            .as_ref()
            .unwrap_or(&head.definitions)
            .clone();
        commit.notes.extend(
            self.counters
                .notes(&proposal.counters, &definitions.catalog),
        );
        let catalogs = [&*head.definitions.catalog, &*definitions.catalog];
        commit.rows.extend(built_in::changes(
            &head.applier.flow,
            proposal,
            catalogs,
            || self.settings.now_micros(),
        )?);
        if proposal.is_tick && commit.rows.is_empty() {
            return Ok(());
        }
        let mut has_staged = false;
        let queued = self.compute(head, &commit, definitions, &mut has_staged);
        let queued = queued.or_else(|error| {
            head.applier.abort();
            if has_staged {
                self.store.discard_staged()?;
                head.applier = live_applier(&self.store, &self.settings, &self.cache, &self.bus);
            }
            Err(error)
        })?;
        head.version = queued.version;
        head.definitions = queued.definitions.clone();
        let tables = commit
            .rows
            .iter()
            .map(|(table, _)| (*table, queued.version));
        head.changed_at.extend(tables);
        self.log.enqueue(queued);
        Ok(())
    }

    fn compute(
        &self,
        head: &mut Head,
        commit: &Commit,
        definitions: Arc<Definitions>,
        has_staged: &mut bool,
    ) -> Result<Queued> {
        let (older, last) = (&head.definitions, head.version);
        let mut stage = |flow: &mut FlowTransaction| {
            // Whatever commits next publishes what is staged, so that must be this one.
            self.log.await_durable(last)?;
            *has_staged = true;
            Ok(self.store.stage(flow.hand_off()?.to_batch())?)
        };
        let applied = head
            .applier
            .apply(commit, [older, &definitions], last + 1, &mut stage)?;
        let redefined = match Arc::ptr_eq(older, &definitions) {
            true => Vec::new(),
            false => definitions.catalog.changes_since(&older.catalog)?,
        };
        // Recovery computes a view's changes again, but an epoch that is behind can't.
        let is_journalled =
            |id: u32| definitions.catalog.tables.contains_key(&id) || definitions.feeds_epochs(id);
        let typed: Vec<_> = (applied.changes.iter())
            .filter(|(id, _)| is_journalled(*id))
            .filter_map(|(id, rows)| Some((*id, definitions.row_types(*id)?, rows)))
            .collect();
        let encoded = journal::encode(&Record {
            definitions: &redefined,
            rows: (typed
                .iter()
                .map(|(id, types, rows)| (*id, &types[..], &***rows)))
            .collect(),
            notes: &commit.notes,
            replacements: &applied.replacements,
        })?;
        Ok(Queued {
            version: last + encoded.row_count(),
            writes: head.applier.flow.hand_off()?,
            changes: applied.changes,
            uncompared: applied.uncompared,
            failing: applied.failing,
            encoded,
            redefined,
            definitions,
        })
    }
}

fn live_applier(
    store: &Arc<dyn Store>,
    settings: &Arc<Settings>,
    cache: &BlockCache,
    bus: &Arc<Bus>,
) -> Applier {
    let params = Params::new(store.clone()).cache(cache.clone());
    Applier {
        live: Some((bus.clone(), settings.transaction_bytes)),
        ..Applier::new(params, settings, Gates::Hooks(Hooks::new(settings)))
    }
}
