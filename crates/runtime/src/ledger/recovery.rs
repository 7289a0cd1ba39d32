//! Brings the store of tables up to the journal. No hook fires.

use std::path::Path;
use std::sync::Arc;

use sluicedb_catalog::{Catalog, Table};
use sluicedb_flow::{BlockCache, FlowTransaction, Params};
use sluicedb_store::{Durability, Store};

use super::Tables;
use super::apply::{Applier, Commit};
use super::views::{Gates, Views};
use crate::definitions::Definitions;
use crate::journal::{self, Entry, Journal};
use crate::tables::{VERSION_KEY, read_numbers, write_numbers};
use crate::{Error, Result, Settings, Storage};

pub(super) fn recover(
    storage: &Storage,
    covered: u64,
    settings: &Arc<Settings>,
    cache: &BlockCache,
) -> Result<(Tables, Option<Journal>)> {
    let snapshot = storage.tables.snapshot()?;
    let [version] = read_numbers(snapshot.get(VERSION_KEY)?)?;
    let definitions = Definitions::new(Catalog::load(&snapshot)?, &Definitions::default())?;
    drop(snapshot);
    let params = Params::new(storage.tables.clone()).cache(cache.clone());
    let mut replay = Replay {
        store: &*storage.tables,
        settings,
        applier: Applier::new(params, settings, Gates::Recorded(Vec::new())),
        definitions: Arc::new(definitions),
        version,
    };
    let journal = storage.journal.as_ref().map(|dir| replay.run(dir, covered));
    let journal = journal.transpose()?;
    if replay.version < covered {
        return Err(Error::Fault(format!(
            "the tables end at version {}, but the views have had version {covered}",
            replay.version
        )));
    }
    let tables = Tables {
        version: replay.version,
        snapshot: storage.tables.snapshot()?,
        definitions: replay.definitions,
    };
    Ok((tables, journal))
}

struct Replay<'a> {
    store: &'a dyn Store,
    settings: &'a Arc<Settings>,
    applier: Applier,
    definitions: Arc<Definitions>,
    version: u64,
}

impl Replay<'_> {
    fn run(&mut self, dir: &Path, covered: u64) -> Result<Journal> {
        let journal = Journal::open(dir, [self.version.min(covered), self.version.max(covered)])?;
        for entry in journal::read(dir, self.version, journal.version())? {
            let entry = entry?;
            let version = entry.version;
            self.apply(entry).map_err(|cause| {
                Error::Fault(format!(
                    "can't recover the commit with version {version}: {cause}"
                ))
            })?;
        }
        Ok(journal)
    }

    fn apply(&mut self, mut entry: Entry) -> Result<()> {
        let older = self.definitions.clone();
        self.definitions = older.changed_by(&entry.definitions)?;
        let tables = &self.definitions.catalog.tables;
        let rows = entry.rows(|id| tables.get(&id).map(|table| Table::row_types(table)))?;
        let commit = Commit {
            notes: std::mem::take(&mut entry.notes),
            rows: (rows.into_iter().map(|(id, rows)| (id, Arc::new(rows)))).collect(),
        };
        let is_gated = !entry.replacements.is_empty();
        if is_gated {
            self.set_gates(Gates::Recorded(entry.replacements));
        }
        let mut stage =
            |flow: &mut FlowTransaction| Ok(self.store.stage(flow.hand_off()?.to_batch())?);
        let definitions = [&older, &self.definitions];
        self.applier
            .apply(&commit, definitions, self.version + 1, &mut stage)?;
        if is_gated {
            self.set_gates(Gates::Recorded(Vec::new()));
        }
        let mut batch = self.applier.flow.hand_off()?.to_batch();
        entry
            .definitions
            .iter()
            .for_each(|change| change.write(&mut batch));
        batch.put(VERSION_KEY, write_numbers(&[entry.version]));
        self.store.commit(batch, Durability::Buffered)?;
        self.version = entry.version;
        Ok(())
    }

    fn set_gates(&mut self, gates: Gates) {
        self.applier.views = Views::new(self.settings.clone(), gates);
    }
}
