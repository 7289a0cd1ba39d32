//! The parts of a data directory, which are of use only together.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;

use sluicedb_runtime::{Engine, Storage};
use sluicedb_store::FjallStore;

use crate::{Error, ErrorKind, Result};

pub(crate) const TABLES: &str = "tables";
pub(crate) const EPOCHS: &str = "epochs";
pub(crate) const JOURNAL: &str = "journal";
/// All that a member other than process 0 has.
pub(crate) const MEMBER: &str = "member";
const PARTS: [&str; 3] = [TABLES, EPOCHS, JOURNAL];
/// An empty file, made after the parts and before the first commit. It tells a lost part from one
/// that a crash kept from being created.
const CREATED: &str = "created";
/// An empty file that is there while a restore writes the parts.
const RESTORING: &str = "restoring";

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
    let open_store = |part: &str| open_store(&dir.join(part), memory_limit);
    refuse_member(dir)?;
    refuse_half_restored(dir)?;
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

/// Opens or creates the only store of a member other than process 0.
pub(crate) fn open_member(dir: &Path, memory_limit: u64) -> Result<FjallStore> {
    if dir.join(RESTORING).exists() || PARTS.iter().any(|part| has(dir, part)) {
        return Err(Error::invalid(format_args!(
            "{} holds a database, so only process 0 can use it",
            dir.display()
        )));
    }
    open_store(&dir.join(MEMBER), memory_limit)
}

pub(crate) fn is_member(dir: &Path) -> bool {
    dir.join(MEMBER).is_dir()
}

fn refuse_member(dir: &Path) -> Result<()> {
    match is_member(dir) {
        true => Err(Error::invalid(format_args!(
            "{} holds only one member's part of a cluster; the database is with process 0",
            dir.display()
        ))),
        false => Ok(()),
    }
}

fn open_store(path: &Path, memory_limit: u64) -> Result<FjallStore> {
    let buffer_bytes = (memory_limit / 32).clamp(WRITE_BUFFER_BYTES_MIN, WRITE_BUFFER_BYTES_MAX);
    let options = FjallStore::options()
        .cache_bytes(memory_limit / 64)
        .write_buffer_bytes(buffer_bytes);
    options.open(path).map_err(Error::storage)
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

/// Fails unless there is a database, with all its parts.
pub(crate) fn require_whole(dir: &Path) -> Result<()> {
    refuse_member(dir)?;
    refuse_half_restored(dir)?;
    if !dir.join(CREATED).exists() && !PARTS.iter().any(|part| has(dir, part)) {
        return Err(Error::invalid(format_args!(
            "there is no database in {}",
            dir.display()
        )));
    }
    require_parts(dir)
}

pub(crate) fn require_parts(dir: &Path) -> Result<()> {
    PARTS.iter().try_for_each(|part| require(dir, part))
}

fn refuse_half_restored(dir: &Path) -> Result<()> {
    match dir.join(RESTORING).exists() {
        true => Err(Error::storage(format_args!(
            "a restore to {} has not finished; if none is running, remove the directory and restore again",
            dir.display()
        ))),
        false => Ok(()),
    }
}

/// Fails if another restore has begun.
pub(crate) fn mark_restoring(dir: &Path) -> io::Result<()> {
    File::create_new(dir.join(RESTORING))?.sync_all()?;
    sync(dir)
}

pub(crate) fn mark_restored(dir: &Path) -> io::Result<()> {
    sync(dir)?;
    fs::rename(dir.join(RESTORING), dir.join(CREATED))?;
    sync(dir)
}

/// Removes what a restore has written.
pub(crate) fn undo_restore(dir: &Path, is_new: bool) -> io::Result<()> {
    let written = PARTS
        .iter()
        .chain([&crate::archives::DIRECTORY])
        .map(|own| dir.join(own));
    written
        .filter(|own| own.exists())
        .try_for_each(fs::remove_dir_all)?;
    fs::remove_file(dir.join(RESTORING))?;
    if is_new { fs::remove_dir(dir) } else { Ok(()) }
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
    sync(dir)
}

fn sync(dir: &Path) -> io::Result<()> {
    // Only Unix can open a directory as a file.
    if cfg!(unix) {
        File::open(dir.join("."))?.sync_all()?;
    }
    Ok(())
}
