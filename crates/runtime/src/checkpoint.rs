//! All that a copy of a database needs, from a running engine or from the files of a stopped one.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sluicedb_catalog::Catalog;
use sluicedb_store::Snapshot;
use sluicedb_xlog::Uuid;

use crate::cluster::{Marker, Spread};
use crate::error::refuse;
use crate::ledger::TrimPause;
use crate::shared::Shared;
use crate::tables::{VERSION_KEY, read_numbers};
use crate::{Hold, Result, journal, state};

/// Both stores, and the part of the journal that brings them up to one commit.
pub struct Checkpoint {
    /// The store of tables.
    pub tables: Snapshot,
    /// The store of epochs.
    pub epochs: Snapshot,
    /// The last commit that both stores have.
    pub start: u64,
    /// The last commit.
    pub version: u64,
    /// What tells this database from all others, also from those restored from it.
    pub database: Uuid,
    journal: PathBuf,
    _pause: Option<Arc<TrimPause>>,
}

impl Checkpoint {
    /// Reads and checks the whole journal, and changes nothing.
    pub fn of_stopped(tables: Snapshot, epochs: Snapshot, journal: &Path) -> Result<Self> {
        let [stored] = read_numbers(tables.get(VERSION_KEY)?)?;
        let covered = state::covered_by(&epochs)?;
        Ok(Self {
            version: journal::verify(journal, stored.max(covered))?,
            start: stored.min(covered),
            database: journal::instance(journal)?,
            journal: journal.to_owned(),
            tables,
            epochs,
            _pause: None,
        })
    }

    pub(crate) fn of_running(shared: &Shared) -> Result<Self> {
        let Some(journal) = shared.ledger.feed.journal.clone() else {
            return refuse("a database without a data directory can't be backed up");
        };
        // In this order: the journal then has all that the epoch lacks, and the commit is not behind it.
        let pause = shared.ledger.pause_trimming();
        let epochs = shared.state().snapshot.clone();
        let newest = shared.ledger.feed.newest();
        Ok(Self {
            tables: newest.snapshot.clone(),
            start: state::covered_by(&epochs)?,
            version: newest.version,
            database: journal::instance(&journal)?,
            journal,
            epochs,
            _pause: Some(pause),
        })
    }

    /// How many other members of a cluster hold state that it lacks.
    pub fn missing_members(&self) -> Result<usize> {
        let holders = Marker::load(&self.epochs)?.map_or(1, |own| own.members);
        Ok(holders.saturating_sub(Spread::members_of(&self.epochs)))
    }

    /// The claim of a backup on the journal.
    pub fn hold(&self, backup: &str) -> Result<Hold> {
        Hold::new(&self.journal, backup)
    }

    /// Whether the journal still has all commits after a version.
    pub fn reaches_back_to(&self, version: u64) -> bool {
        let first = journal::read(&self.journal, version, self.version).map(|mut own| own.next());
        version <= self.version && matches!(first, Ok(None | Some(Ok(_))))
    }

    /// Writes the commits after a version, for a [`RestoredJournal`](crate::RestoredJournal).
    pub fn export_journal(&self, after: u64, out: impl Write) -> Result<()> {
        journal::export(&self.journal, self.database, [after, self.version], out)
    }

    /// The definitions as of the last commit. It fails if a commit that recovery needs is missing.
    pub fn catalog(&self) -> Result<Catalog> {
        Catalog::load(&self.epochs)?;
        let mut catalog = Catalog::load(&self.tables)?;
        let [stored] = read_numbers(self.tables.get(VERSION_KEY)?)?;
        for entry in journal::read(&self.journal, self.start, self.version)? {
            let entry = entry?;
            if entry.version > stored {
                (entry.definitions.iter()).try_for_each(|change| catalog.apply(change))?;
            }
        }
        Ok(catalog)
    }
}
