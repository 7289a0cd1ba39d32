//! The parts of a data directory, which are of use only together.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;

use sluicedb_runtime::{Engine, Storage};
use sluicedb_store::FjallStore;

use crate::{Error, ErrorKind, Result};

const TABLES: &str = "tables";
const EPOCHS: &str = "epochs";
const JOURNAL: &str = "journal";
/// An empty file, made after the parts and before the first commit. It tells a lost part from one
/// that a crash kept from being created.
const CREATED: &str = "created";
/// The single store of a format that is no longer read.
const OLD_STORE: &str = "store";

/// With less, a store does little but merge tiny files.
const WRITE_BUFFER_BYTES_MIN: u64 = 1 << 20;
/// What it holds is replayed at a restart.
const WRITE_BUFFER_BYTES_MAX: u64 = 64 << 20;

/// Opens or creates the stores in `dir`, and has `start` open the journal.
pub(crate) fn open(
    dir: &Path,
    memory_limit: u64,
    start: impl FnOnce(Storage) -> Result<Engine>,
) -> Result<Engine> {
    let open_store = |part: &str| {
        let options = FjallStore::options()
            .cache_bytes(memory_limit / 64)
            .write_buffer_bytes(
                (memory_limit / 32).clamp(WRITE_BUFFER_BYTES_MIN, WRITE_BUFFER_BYTES_MAX),
            );
        let store = options.open(dir.join(part));
        store.map_err(|error| Error::new(ErrorKind::Storage, error))
    };
    if dir.join(OLD_STORE).join("format").exists() {
        let message = format!(
            "the database in {} has an earlier format, which this release does not read; create it again in another directory",
            dir.display()
        );
        return Err(Error::new(ErrorKind::Storage, message));
    }
    // The tables are created first, so nothing else is ever there without them.
    if dir.join(CREATED).exists() || has(dir, EPOCHS) || has(dir, JOURNAL) {
        require(dir, TABLES)?;
    }
    // Their lock keeps a second process away from the rest.
    let tables = open_store(TABLES)?;
    let is_created = dir.join(CREATED).exists();
    if is_created || has(dir, JOURNAL) {
        require(dir, EPOCHS)?;
    }
    if is_created {
        require(dir, JOURNAL)?;
    }
    let engine = start(Storage {
        epochs: Arc::new(open_store(EPOCHS)?),
        tables: Arc::new(tables),
        journal: Some(dir.join(JOURNAL)),
    })?;
    if !is_created {
        mark_created(dir).map_err(|cause| {
            let message = format!("cannot create {}: {cause}", dir.join(CREATED).display());
            Error::new(ErrorKind::Storage, message)
        })?;
    }
    Ok(engine)
}

/// One that can't be listed counts as there: opening it reports why.
fn has(dir: &Path, part: &str) -> bool {
    match fs::read_dir(dir.join(part)) {
        Ok(mut entries) => entries.next().is_some(),
        Err(cause) => !matches!(
            cause.kind(),
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
        ),
    }
}

fn require(dir: &Path, part: &str) -> Result<()> {
    if has(dir, part) {
        return Ok(());
    }
    let message = format!(
        "{} is missing or empty, though the database in {} had it; restore the whole directory from a copy",
        dir.join(part).display(),
        dir.display()
    );
    Err(Error::new(ErrorKind::Storage, message))
}

fn mark_created(dir: &Path) -> io::Result<()> {
    File::create(dir.join(CREATED))?.sync_all()?;
    // Only Unix can open a directory as a file.
    if cfg!(unix) {
        File::open(dir.join("."))?.sync_all()?;
    }
    Ok(())
}
