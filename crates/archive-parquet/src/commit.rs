//! Makes changes durable.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use sluicedb_archive::backend::Change;
use sluicedb_archive::{Error, Result};
use sluicedb_store::Batch;

use crate::buffer::{Buffered, Entry, Erasure};
use crate::engine::Engine;
use crate::files::Folder;
use crate::manifest::{Place, to_json};
use crate::state::{Database, Header, Stored};

struct Commit<'a> {
    engine: &'a Engine,
    place: Place<'a>,
    database: Database,
    batch: Batch,
    entries: Vec<Arc<Entry>>,
    dropped: Vec<Arc<Stored>>,
}

impl Engine {
    pub(crate) fn create_database(&self, tenant: &str) -> Result<()> {
        let _turn = self.committing.lock();
        if self.revision(tenant).is_some() {
            return Ok(());
        }
        // No commit takes less than a microsecond, so no earlier database has counted this far.
        let elapsed = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        let (revision, tables) = (elapsed.as_micros() as u64, BTreeMap::new());
        let mut batch = Batch::new();
        batch.put(Place(tenant).revision(), to_json(&revision)?);
        self.publish(tenant, batch, Some(Database { revision, tables }))
    }

    pub(crate) fn delete_database(&self, tenant: &str) -> Result<()> {
        let _turn = self.committing.lock();
        let Some(database) = self.database(tenant) else {
            return Ok(());
        };
        let mut batch = Batch::new();
        batch.remove_range(Place(tenant).all());
        self.publish(tenant, batch, None)?;
        database.tables.values().for_each(|own| unlist(own));
        Ok(())
    }

    pub(crate) fn commit(&self, tenant: &str, revision: u64, changes: Vec<Change>) -> Result<bool> {
        for change in &changes {
            if let Change::Write(table, ..) = change {
                self.make_room(tenant, &table.name)?;
            }
        }
        let _turn = self.committing.lock();
        let Some(database) = self.database(tenant).filter(|own| own.revision == revision) else {
            return Ok(false);
        };
        let mut commit = Commit {
            engine: self,
            place: Place(tenant),
            database,
            batch: Batch::new(),
            entries: Vec::new(),
            dropped: Vec::new(),
        };
        changes
            .into_iter()
            .try_for_each(|change| commit.apply(change))?;
        commit.database.revision += 1;
        commit
            .batch
            .put(commit.place.revision(), to_json(&commit.database.revision)?);
        // A commit that reports a failure may yet be found at the next opening.
        for file in commit
            .entries
            .iter()
            .filter_map(|entry| entry.file.as_ref())
        {
            file.set_listed(true);
        }
        self.publish(tenant, commit.batch, Some(commit.database))?;
        commit.dropped.iter().for_each(|own| unlist(own));
        Ok(true)
    }
}

fn unlist(stored: &Stored) {
    stored.folder.is_listed.store(false, Ordering::Relaxed);
}

impl Commit<'_> {
    fn apply(&mut self, change: Change) -> Result<()> {
        match change {
            Change::Record(key, Some(value)) => self.batch.put(self.place.record(&key), value),
            Change::Record(key, None) => self.batch.remove(self.place.record(&key)),
            Change::CreateTable(table) => {
                let header = Header {
                    id: self.engine.next_number(),
                    table: (*table).clone(),
                    shape: 0,
                    added: BTreeMap::new(),
                };
                let folder = Folder::new(&self.engine.root, self.place.0, &table.name, header.id);
                folder.create()?;
                self.batch
                    .put(self.place.header(header.id), to_json(&header)?);
                let stored = Arc::new(Stored::new(header, folder));
                self.database.tables.insert(table.name.clone(), stored);
            }
            Change::DropTable(name) => {
                if let Some(stored) = self.database.tables.remove(&name) {
                    self.batch.remove_range(self.place.table(stored.header.id));
                    self.dropped.push(stored);
                }
            }
            Change::AddColumn(name, column) => self.reshape(&name, |header| {
                header.added.insert(column.name.clone(), header.shape);
                header.table.columns.push(column);
            })?,
            Change::DropColumn(name, column) => self.reshape(&name, |header| {
                header.added.remove(&column);
                header.table.columns.retain(|own| own.name != column);
            })?,
            Change::Write(table, rows, mode) => {
                let shape = self.table(&table.name)?.header.shape;
                self.buffer(&table.name, Buffered::rows(rows, mode, shape))?;
            }
            Change::Erase(table, starts, entity) => {
                self.buffer(&table.name, Buffered::Erasure(Erasure { starts, entity }))?;
            }
            other => return Err(Error::Storage(format!("this backend can't do {other:?}"))),
        }
        Ok(())
    }

    fn table(&mut self, name: &str) -> Result<&mut Stored> {
        let stored = self.database.tables.get_mut(name);
        let stored = stored.ok_or_else(|| Error::NotFound(name.to_owned()))?;
        stored.check_sound().map(|()| Arc::make_mut(stored))
    }

    fn reshape(&mut self, name: &str, change: impl FnOnce(&mut Header)) -> Result<()> {
        let header = Arc::make_mut(&mut self.table(name)?.header);
        header.shape += 1;
        change(header);
        let (id, value) = (header.id, to_json(header)?);
        self.batch.put(self.place.header(id), value);
        Ok(())
    }

    fn buffer(&mut self, name: &str, change: Buffered) -> Result<()> {
        let number = self.engine.next_number();
        let stored = self.table(name)?;
        let (entry, value) = Entry::new(number, change, &stored.folder)?;
        let (entry, id) = (Arc::new(entry), stored.header.id);
        stored.buffer.push(entry.clone());
        stored.written = Instant::now();
        self.batch.put(self.place.entry(id, number), value);
        self.entries.push(entry);
        Ok(())
    }
}
