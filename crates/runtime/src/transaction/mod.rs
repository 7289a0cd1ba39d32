//! One of our own transactions: a snapshot, and writes that stay in memory until it commits.

mod commit;
mod ddl;
mod dictionary;
mod reads;
mod ring;
mod rows;
mod rules;
mod statements;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use sluicedb_catalog::{Catalog, ROOT_ID};
use sluicedb_store::{Bytes, KEY_BYTES_MAX, Snapshot};

pub use self::commit::Committed;
pub use self::ddl::{NewPlainView, NewSource, NewView};
use crate::definitions::Definitions;
use crate::hooks::Hooks;
use crate::ledger::{Pin, Proposal};
use crate::shared::Shared;
use crate::state::State;
use crate::tables::{Write, owner_of};
use crate::{Error, Result};

/// Dropping it rolls it back. A method that fails may have done part of its work: go back to a
/// [savepoint](Self::savepoint), or drop it.
pub struct Transaction {
    shared: Arc<Shared>,
    hooks: Hooks,
    pin: Arc<Pin>,
    /// The newest epoch when it began, which may end before or after its commit.
    epoch: Arc<State>,
    /// With what epochs have found, and with its own changes.
    definitions: Arc<Definitions>,
    proposal: Proposal,
    /// Its snapshot with these transactional views brought up to its writes, until the next write.
    preview: Option<(BTreeSet<u32>, Snapshot)>,
    statement: u64,
    /// The keys that the current statement has reported as taken.
    reported: HashSet<Bytes>,
    started_micros: i64,
    /// The oldest commit that it may read in place of its own.
    oldest_accepted: Option<u64>,
    read_version: u64,
    reservation: Option<Reservation>,
    /// Who owns what it creates.
    author: u32,
}

/// A point to which a transaction can go back, any number of times.
#[derive(Clone)]
pub struct Savepoint {
    definitions: Arc<Definitions>,
    proposal: Proposal,
}

/// Keeps all other transactions from committing.
struct Reservation(Arc<Shared>);

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.ledger.release();
    }
}

impl Transaction {
    pub(crate) fn begin(shared: &Arc<Shared>, is_alone: bool) -> Result<Self> {
        Hooks::refuse_reentry(&shared.settings)?;
        let reserve = || {
            shared
                .ledger
                .reserve()
                .map(|()| Reservation(shared.clone()))
        };
        let reservation = is_alone.then(reserve).transpose()?;
        // In this order, so that an epoch which ends at the commit is either this one or is pinned.
        let (pin, epoch) = (shared.ledger.feed.pin(), shared.state());

        Ok(Self {
            hooks: Hooks::new(&shared.settings),
            definitions: shared.combine(&pin.tables.definitions, &epoch),
            proposal: Proposal::new(pin.tables.clone()),
            preview: None,
            statement: 0,
            reported: HashSet::new(),
            started_micros: shared.settings.now_micros(),
            oldest_accepted: None,
            read_version: 0,
            author: ROOT_ID,
            shared: shared.clone(),
            reservation,
            pin,
            epoch,
        })
    }

    /// The definitions as it sees them. It is the same `Arc` for as long as they stay the same.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.definitions.catalog.clone()
    }

    /// Sets the user who owns what it creates. At first that is root.
    pub fn set_author(&mut self, user: u32) {
        self.author = user;
    }

    /// Whether it has anything to commit.
    pub fn has_changes(&self) -> bool {
        !self.proposal.is_empty()
    }

    /// When it began, in microseconds since 1970.
    pub fn started_micros(&self) -> i64 {
        self.started_micros
    }

    /// Marks this point, and begins a new statement.
    pub fn savepoint(&mut self) -> Savepoint {
        self.statement += 1;
        self.reported.clear();
        Savepoint {
            definitions: self.definitions.clone(),
            proposal: self.proposal.clone(),
        }
    }

    /// Undoes all since one of its savepoints.
    pub fn rollback_to(&mut self, savepoint: &Savepoint) {
        self.definitions = savepoint.definitions.clone();
        self.proposal = savepoint.proposal.clone();
        self.preview = None;
    }

    /// The store of tables with its writes. Views are as they were.
    fn snapshot(&self) -> Snapshot {
        self.proposal.writes.over(&self.proposal.base.snapshot)
    }

    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        match self.proposal.writes.get(key) {
            Some(write) => Ok(write.value.clone()),
            None => Ok(self.proposal.base.snapshot.get(key)?),
        }
    }

    /// `current` is what [`Self::get`] gives for the key.
    fn put(&mut self, key: Bytes, current: Option<Bytes>, value: Option<Bytes>) -> Result<()> {
        if key.len() > KEY_BYTES_MAX {
            let table = self.definitions.catalog.tables[&owner_of(&key).0].full_name();
            return Err(Error::TooLarge(format!(
                "a key of \"{table}\" takes {} bytes, and the limit is {KEY_BYTES_MAX}",
                key.len()
            )));
        }
        let writes = &mut self.proposal.writes;
        let write = Write {
            seen: writes
                .get(&key)
                .map_or(current, |earlier| earlier.seen.clone()),
            statement: self.statement,
            value,
        };
        writes.set(key, write);
        self.preview = None;
        let limit = self.shared.settings.transaction_bytes;
        if writes.bytes() > limit {
            return Err(Error::TooLarge(format!(
                "the transaction's writes take more than the limit of {} MiB; commit them in parts, or raise the memory limit",
                limit >> 20
            )));
        }
        Ok(())
    }
}
