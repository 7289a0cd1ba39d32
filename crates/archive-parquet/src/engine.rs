//! What all tenants of a directory share.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use parking_lot::Mutex;
use sluicedb_archive::{Error, Result};
use sluicedb_store::{Batch, Durability, Store};

use crate::files;
use crate::flush::BUFFER_BYTES;
use crate::manifest;
use crate::state::{Database, Stored};

pub(crate) struct Engine {
    pub(crate) root: PathBuf,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) databases: Mutex<BTreeMap<String, Database>>,
    last_number: AtomicU64,
    pub(crate) buffer_bytes: AtomicUsize,
    /// Held from reading a database to replacing it.
    pub(crate) committing: Mutex<()>,
    /// Held by whoever changes slices.
    pub(crate) rewriting: Mutex<()>,
    /// The tables whose last rewrite failed.
    pub(crate) failing: Mutex<HashSet<u64>>,
}

pub(crate) fn store_error(error: sluicedb_store::Error) -> Error {
    use sluicedb_store::Error::{Damaged, LostCommits};
    match error {
        Damaged { .. } | LostCommits { .. } => Error::Damaged(error.to_string()),
        _ => Error::Storage(error.to_string()),
    }
}

impl Engine {
    pub(crate) fn open(root: PathBuf, store: Arc<dyn Store>) -> Result<Self> {
        let root = std::path::absolute(&root).map_err(files::io_error(&root))?;
        manifest::check_format(&*store, &root)?;
        let (databases, highest) = manifest::load(&store.snapshot().map_err(store_error)?, &root)?;
        let tables = || databases.values().flat_map(|own| own.tables.values());
        // Beside damage, or an older manifest, the files that are not listed may be the only copy.
        let is_whole = |own: &Arc<Stored>| {
            own.damage.is_none() && own.runs().all(|run| run.file.path.exists())
        };
        if tables().all(is_whole) {
            let mut listed: HashSet<&Path> = tables().map(|own| &*own.folder.path).collect();
            for stored in tables() {
                let buffered = stored.buffer.iter().filter_map(|entry| entry.file.as_ref());
                let all = stored.runs().map(|run| &run.file).chain(buffered);
                listed.extend(all.map(|file| &*file.path));
            }
            files::sweep(&root, &listed);
        }
        let highest = highest.max(files::highest_number(&root).unwrap_or(0));
        Ok(Self {
            root,
            store,
            databases: Mutex::new(databases),
            last_number: AtomicU64::new(highest),
            buffer_bytes: BUFFER_BYTES.into(),
            committing: Mutex::default(),
            rewriting: Mutex::default(),
            failing: Mutex::default(),
        })
    }

    pub(crate) fn buffer_bytes(&self) -> usize {
        self.buffer_bytes.load(Ordering::Relaxed)
    }

    /// For a table, a run or an entry.
    pub(crate) fn next_number(&self) -> u64 {
        self.last_number.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(crate) fn revision(&self, tenant: &str) -> Option<u64> {
        Some(self.databases.lock().get(tenant)?.revision)
    }

    pub(crate) fn database(&self, tenant: &str) -> Option<Database> {
        self.databases.lock().get(tenant).cloned()
    }

    pub(crate) fn table(&self, tenant: &str, name: &str) -> Result<Arc<Stored>> {
        let stored =
            (self.databases.lock().get(tenant)).and_then(|own| own.tables.get(name).cloned());
        let stored = stored.ok_or_else(|| Error::NotFound(name.to_owned()))?;
        stored.check_sound().map(|()| stored)
    }

    /// Those that are not damaged, each with its tenant.
    pub(crate) fn tables(&self) -> Vec<(String, Arc<Stored>)> {
        let mut all = Vec::new();
        for (tenant, database) in &*self.databases.lock() {
            let sound = database.tables.values().filter(|own| own.damage.is_none());
            all.extend(sound.map(|own| (tenant.clone(), own.clone())));
        }
        all
    }

    /// Commits a batch, and shows the database that it describes.
    pub(crate) fn publish(&self, tenant: &str, batch: Batch, next: Option<Database>) -> Result<()> {
        self.store
            .commit(batch, Durability::Synced)
            .map_err(store_error)?;
        let mut databases = self.databases.lock();
        match next {
            Some(next) => databases.insert(tenant.to_owned(), next),
            None => databases.remove(tenant),
        };
        Ok(())
    }
}
