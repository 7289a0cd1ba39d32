//! The archives' part in a backup, a restore and a check.

use std::fs;
use std::path::{Path, PathBuf};

use sluicedb_catalog::{Catalog, Ddl, Name};
use sluicedb_store::{Inspection, Snapshot};

use super::ledger::{self, Ledger, Location};
use super::{DIRECTORY, Keeper, MANIFEST, listed, storage};
use crate::{Error, Result};

/// The ledger and the local archives, as they belong with one commit.
pub(crate) struct Checkpoint {
    ledger: Ledger,
    local: sluicedb_archive_parquet::Checkpoint,
    /// If the database is stopped.
    pub(crate) inspection: Option<Inspection>,
}

impl Keeper {
    /// The archives' is the later one: points that a sink sends again do no harm, but a gap would.
    pub(crate) fn checkpoint(&self) -> Result<(sluicedb_runtime::Checkpoint, Option<Checkpoint>)> {
        let of_engine = || self.engine.checkpoint().map_err(Error::of_engine);
        let first = of_engine()?;
        let Some(open) = self.if_open() else {
            return match *self.state.lock() {
                super::State::Closed => Err(Error::closed()),
                _ => Ok((first, None)),
            };
        };
        let _turn = open.defining.lock();
        let engine = of_engine()?;
        let archives = Checkpoint {
            ledger: open.ledger.lock().clone(),
            local: open.local.checkpoint().map_err(storage)?,
            inspection: None,
        };
        Ok((engine, Some(archives)))
    }

    /// Finishes a restore.
    pub(super) fn drop_abandoned(&self, ledger: &Ledger) -> Result<()> {
        for (table, _) in listed(&self.engine.catalog()).filter(|(_, id)| ledger.is_abandoned(id)) {
            let drop = Ddl::Drop {
                kind: table.object_kind(),
                names: vec![Name {
                    namespace: Some(table.namespace.clone()),
                    name: table.name.clone(),
                }],
                if_exists: true,
                cascade: true,
            };
            let mut transaction = self.engine.begin_alone().map_err(Error::of_engine)?;
            transaction.define(drop).map_err(Error::of_engine)?;
            transaction.commit().map_err(Error::of_engine)?;
        }
        Ok(())
    }
}

impl Checkpoint {
    /// None if the database in `data` has no archives.
    pub(crate) fn of_stopped(data: &Path) -> Result<Option<Self>> {
        let directory = data.join(DIRECTORY);
        let ledger = Ledger::load(Some(&directory))?;
        if ledger.ids().next().is_none() && ledger.abandoned.is_empty() {
            return Ok(None);
        }
        let inspection = Inspection::open(directory.join(MANIFEST)).map_err(storage)?;
        Ok(Some(Self {
            local: sluicedb_archive_parquet::Checkpoint::of_closed(
                directory,
                inspection.snapshot(),
            ),
            inspection: Some(inspection),
            ledger,
        }))
    }

    /// Fails unless the archives in `data` belong with the catalog of a commit.
    pub(crate) fn check_ledger(data: &Path, catalog: &Catalog, version: u64) -> Result<()> {
        Ledger::load(Some(&data.join(DIRECTORY)))?.check_against(catalog, version)
    }

    pub(crate) fn manifest(&self) -> &Snapshot {
        self.local.manifest()
    }

    /// Each file with its contents and each folder without, by their paths in the data directory.
    pub(crate) fn files(&self) -> Result<impl Iterator<Item = Result<(PathBuf, Option<Vec<u8>>)>>> {
        let ledger = (PathBuf::from(ledger::FILE), Some(self.ledger.to_bytes()?));
        let all = [Ok(ledger)]
            .into_iter()
            .chain(self.local.files().map_err(storage)?);
        Ok(all.map(|own| {
            let (path, contents) = own.map_err(storage)?;
            Ok((Path::new(DIRECTORY).join(path), contents))
        }))
    }

    /// The names of those whose rows are elsewhere.
    pub(crate) fn on_servers(&self, catalog: &Catalog) -> impl Iterator<Item = String> {
        listed(catalog)
            .filter(|(_, id)| matches!(self.ledger.get(id), Some(Location::Postgres { .. })))
            .map(|(table, _)| table.full_name())
    }
}

/// Has the next opening drop the archives that a restored catalog has and its ledger lacks. Returns
/// their names.
pub(crate) fn abandon_missing(data: &Path, catalog: &Catalog) -> Result<Vec<String>> {
    let directory = data.join(DIRECTORY);
    let mut ledger = Ledger::load(Some(&directory))?;
    let (names, ids): (Vec<_>, Vec<_>) = listed(catalog)
        .filter(|(_, id)| ledger.get(id).is_none())
        .map(|(table, id)| (table.full_name(), id.to_owned()))
        .unzip();
    if !ids.is_empty() {
        fs::create_dir_all(&directory).map_err(storage)?;
        // A ledger is never there without the store.
        sluicedb_store::FjallStore::open(directory.join(MANIFEST)).map_err(storage)?;
        ledger.abandoned = ids;
        ledger.change(|_| {})?;
    }
    Ok(names)
}
