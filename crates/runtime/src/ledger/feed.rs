//! The newest commit for readers, and the commits that epochs have yet to cover.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use crossbeam_channel::Sender;
use parking_lot::Mutex;

use super::Tables;
use crate::definitions::Definitions;
use crate::input::{Changes, size_of_changes};
use crate::state::State;

/// Epochs follow at the latest after so many commits, even if none concerns them.
const COMMITS_LEFT_WAITING: usize = 256;

/// A commit that a transaction reads. While it is held, no epoch passes over it: one ends at it.
pub(crate) struct Pin {
    pub(crate) tables: Arc<Tables>,
    epoch: Mutex<Option<Arc<State>>>,
}

impl Pin {
    fn new(tables: Tables) -> Arc<Self> {
        Arc::new(Self {
            tables: Arc::new(tables),
            epoch: Mutex::default(),
        })
    }

    /// An epoch that covers just this commit, once there is one.
    pub(crate) fn epoch(&self) -> Option<Arc<State>> {
        self.epoch.lock().clone()
    }
}

/// The definitions that a commit left, and its changes.
pub(crate) type Followed = (Arc<Definitions>, Changes);

/// The commits that the next epoch is to cover.
pub(crate) struct Backlog {
    /// The last of them.
    pub(crate) tables: Arc<Tables>,
    /// Those up to this version are only in the journal.
    pub(crate) journalled: u64,
    /// The rest.
    pub(crate) commits: Vec<Followed>,
}

pub(crate) struct Feed {
    pub(crate) journal: Option<PathBuf>,
    bytes_max: usize,
    nudge: Sender<()>,
    inner: Mutex<Inner>,
}

struct Inner {
    newest: Arc<Pin>,
    /// Those that were held and had no epoch when a later commit came, oldest first.
    pins: VecDeque<(u64, Weak<Pin>)>,
    commits: VecDeque<(u64, Followed)>,
    bytes: usize,
    /// The last commit that is missing from `commits` though it may not have been taken.
    journalled: u64,
    /// The last commit that has been taken.
    taken: u64,
    /// Whether a subscriber hears of our own tables through epochs.
    is_eager: bool,
    is_trim_due: bool,
}

impl Feed {
    pub(super) fn new(
        tables: Tables,
        journal: Option<PathBuf>,
        bytes_max: usize,
        nudge: Sender<()>,
    ) -> Self {
        let inner = Inner {
            journalled: tables.version,
            taken: 0,
            newest: Pin::new(tables),
            pins: VecDeque::new(),
            commits: VecDeque::new(),
            bytes: 0,
            is_eager: false,
            is_trim_due: journal.is_some(),
        };
        Self {
            journal,
            bytes_max,
            nudge,
            inner: Mutex::new(inner),
        }
    }

    pub(crate) fn newest(&self) -> Arc<Tables> {
        self.inner.lock().newest.tables.clone()
    }

    pub(crate) fn pin(&self) -> Arc<Pin> {
        self.inner.lock().newest.clone()
    }

    /// Asks for an epoch.
    pub(crate) fn nudge(&self) {
        // A full channel has asked already.
        let _ = self.nudge.try_send(());
    }

    /// Asks for an epoch after every commit from now on.
    pub(crate) fn make_eager(&self) {
        self.inner.lock().is_eager = true;
    }

    /// Whether the journal has closed a file since this was last asked.
    pub(crate) fn take_trim(&self) -> bool {
        let mut inner = self.inner.lock();
        std::mem::take(&mut inner.is_trim_due)
    }

    pub(super) fn publish(
        &self,
        tables: Tables,
        commits: impl Iterator<Item = (u64, Followed)>,
        has_rotated: bool,
    ) {
        let mut inner = self.inner.lock();
        let definitions = tables.definitions.clone();
        let older = std::mem::replace(&mut inner.newest, Pin::new(tables));
        while (inner.pins.pop_back_if(|(_, pin)| pin.strong_count() == 0)).is_some() {}
        if Arc::strong_count(&older) > 1 && older.epoch.lock().is_none() {
            inner
                .pins
                .push_back((older.tables.version, Arc::downgrade(&older)));
        }
        inner.is_trim_due |= has_rotated;
        let mut is_due =
            inner.is_eager || has_rotated || !Arc::ptr_eq(&older.tables.definitions, &definitions);
        for (version, (own, changes)) in commits {
            is_due |= changes.iter().any(|(id, _)| definitions.feeds_epochs(*id));
            inner.bytes += size_of_changes(&changes);
            inner.commits.push_back((version, (own, changes)));
        }
        is_due |= inner.commits.len() >= COMMITS_LEFT_WAITING || inner.bytes >= self.bytes_max / 4;
        // The newest stays whatever its size: its writer has had it in memory anyway.
        while self.journal.is_some() && inner.bytes > self.bytes_max && inner.commits.len() > 1 {
            inner.journalled = inner.pop(u64::MAX).map_or(0, |(version, _)| version);
        }
        drop(inner);
        if is_due {
            self.nudge();
        }
    }

    /// Takes the commits after `covered`, up to the first that is pinned.
    pub(crate) fn take(&self, covered: u64) -> Backlog {
        let mut inner = self.inner.lock();
        let later = inner.pins.iter().filter(|(version, _)| *version > covered);
        let pinned = later.filter_map(|(_, pin)| pin.upgrade()).next();
        if pinned.is_some() {
            self.nudge();
        }
        let tables = pinned.as_ref().unwrap_or(&inner.newest).tables.clone();
        inner.taken = inner.taken.max(tables.version);
        let commits = std::iter::from_fn(|| inner.pop(tables.version));
        Backlog {
            commits: commits.map(|(_, commit)| commit).collect(),
            journalled: inner.journalled.clamp(covered, tables.version),
            tables,
        }
    }

    /// Lets commits be taken again, from the journal, since their epochs may have been lost.
    pub(crate) fn rewind(&self) {
        let mut inner = self.inner.lock();
        (inner.journalled, inner.is_trim_due) = (inner.journalled.max(inner.taken), true);
    }

    /// Hands a published epoch to the transactions that read the commit that it ends at.
    pub(crate) fn resolve_pins(&self, state: &Arc<State>) {
        let mut inner = self.inner.lock();
        let mut pins = vec![inner.newest.clone()];
        while let Some((_, pin)) = inner
            .pins
            .pop_front_if(|(version, _)| *version <= state.covered)
        {
            pins.extend(pin.upgrade());
        }
        for pin in pins
            .iter()
            .filter(|pin| pin.tables.version == state.covered)
        {
            *pin.epoch.lock() = Some(state.clone());
        }
    }
}

impl Inner {
    fn pop(&mut self, through: u64) -> Option<(u64, Followed)> {
        let commit = self
            .commits
            .pop_front_if(|(version, _)| *version <= through)?;
        self.bytes -= size_of_changes(&commit.1.1);
        Some(commit)
    }
}
