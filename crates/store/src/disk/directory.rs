//! The files beside fjall's and the packs: `lock`, `format` and `synced`.

use std::fs::{self, File, TryLockError};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::layout::Step;
use crate::{Error, Result, Version};

const FORMAT: u32 = 2;
const FORMAT_LABEL: &str = "sluicedb-store format ";
pub(super) const FORMAT_FILE: &str = "format";
pub(super) const LOCK_FILE: &str = "lock";
/// Exists only while a store is being created, and becomes [`FORMAT_FILE`] at the end.
const CREATING_FILE: &str = "format.new";
const SYNCED_FILE: &str = "synced";
const FJALL_DIRECTORY: &str = "fjall";
const PACKS_DIRECTORY: &str = "packs";

/// A store's directory, locked for as long as this value lives.
pub(super) struct Directory {
    path: PathBuf,
    lock: File,
}

impl Directory {
    /// Locks the directory and checks its format. If it holds no store yet, `create` is called to
    /// make fjall's files; a crash before that is over leaves no store.
    pub(super) fn open(path: &Path, create: impl FnOnce(&Path) -> Result<()>) -> Result<Self> {
        let path = std::path::absolute(path).map_err(cannot("find", path))?;
        fs::create_dir_all(&path).map_err(cannot("create", &path))?;

        let lock_path = path.join(LOCK_FILE);
        let lock = File::create(&lock_path).map_err(cannot("create", &lock_path))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(Error::InUse { path }),
            Err(TryLockError::Error(error)) => return Err(cannot("lock", &lock_path)(error)),
        }
        let directory = Self { path, lock };
        let format_path = directory.path.join(FORMAT_FILE);
        match fs::read(&format_path) {
            Ok(text) => directory.check_format(&text)?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => directory.create(create)?,
            Err(error) => return Err(cannot("read", &format_path)(error)),
        }
        // An earlier run may have ended between a rename and its sync, and we are about to build on it.
        sync_tree(&directory.path)?;
        directory
            .path
            .ancestors()
            .skip(1)
            .try_for_each(sync_ancestor)?;
        Ok(directory)
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn fjall_path(&self) -> PathBuf {
        self.path.join(FJALL_DIRECTORY)
    }

    pub(super) fn packs_path(&self) -> PathBuf {
        self.path.join(PACKS_DIRECTORY)
    }

    fn check_format(&self, text: &[u8]) -> Result<()> {
        let line = str::from_utf8(text)
            .ok()
            .and_then(|text| text.lines().next());
        match line.and_then(|line| line.strip_prefix(FORMAT_LABEL)?.parse().ok()) {
            Some(FORMAT) => Ok(()),
            Some(found) if found > FORMAT => Err(Error::NewerFormat {
                path: self.path.clone(),
                found,
                supported: FORMAT,
            }),
            _ => Err(damaged(
                self.path.join(FORMAT_FILE),
                "it names no format of this store",
            )),
        }
    }

    fn create(&self, create_fjall: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let (creating, fjall) = (self.path.join(CREATING_FILE), self.fjall_path());
        let synced = self.path.join(SYNCED_FILE);
        if !creating.exists() && (fjall.exists() || synced.exists() || self.packs_path().exists()) {
            let detail = "it is missing, though other files of a store are there";
            return Err(damaged(self.path.join(FORMAT_FILE), detail));
        }
        write_synced(&creating, format!("{FORMAT_LABEL}{FORMAT}\n").as_bytes())?;
        sync_directory(&self.path)?;
        if fjall.exists() {
            fs::remove_dir_all(&fjall).map_err(cannot("remove", &fjall))?;
        }
        create_fjall(&fjall)?;
        // fjall does not sync the names of all folders that it makes.
        sync_tree(&fjall)?;
        let mut slots = Synced::default().encode();
        slots.resize(2 * SLOT_BYTES, 0);
        write_synced(&synced, &slots)?;
        sync_directory(&self.path)?;
        fs::rename(&creating, self.path.join(FORMAT_FILE)).map_err(cannot("rename", &creating))?;
        sync_directory(&self.path)
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is being started shares the descriptor.
        _ = self.lock.unlock();
    }
}

/// The last step that is known to be on disk, and its version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Synced {
    pub(super) step: Step,
    pub(super) version: Version,
}

impl Synced {
    fn encode(self) -> Vec<u8> {
        let mut record = [self.step.to_be_bytes(), self.version.get().to_be_bytes()].concat();
        record.extend(crc32fast::hash(&record).to_be_bytes());
        record
    }

    fn decode(slot: &[u8]) -> Option<Self> {
        let (step, rest) = slot.split_first_chunk()?;
        let synced = Self {
            step: u64::from_be_bytes(*step),
            version: Version::new(u64::from_be_bytes(*rest.first_chunk()?)),
        };
        slot.starts_with(&synced.encode()).then_some(synced)
    }
}

/// Two records take turns, a page apart, so that a torn write spares one.
const SLOT_BYTES: usize = 4096;

/// Records each sync outside fjall, which takes a damaged journal for one that ends early.
///
/// A record is written only after the sync that it reports, so whichever one reaches the disk is
/// true, and it needs no sync of its own. After a power cut it may be some seconds old, and damage
/// to the commits of those seconds would pass for a torn tail.
pub(super) struct SyncedFile {
    file: File,
    next_slot: usize,
}

impl SyncedFile {
    pub(super) fn open(directory: &Directory) -> Result<(Self, Synced)> {
        let path = directory.path.join(SYNCED_FILE);
        let slots = fs::read(&path).map_err(cannot("read", &path))?;
        let records = slots
            .chunks(SLOT_BYTES)
            .take(2)
            .map(Synced::decode)
            .zip(0..);
        let Some((Some(synced), slot)) = records.max() else {
            return Err(damaged(path, "neither of its records has a good checksum"));
        };
        let file = File::options()
            .write(true)
            .open(&path)
            .map_err(cannot("open", &path))?;
        let mut own = Self {
            file,
            next_slot: 1 - slot,
        };
        // The other may be torn on the disk, and must be whole before this one is written over.
        (own.record(synced).and_then(|()| own.sync())).map_err(cannot("write", &path))?;
        Ok((own, synced))
    }

    pub(super) fn record(&mut self, synced: Synced) -> io::Result<()> {
        self.file
            .seek(SeekFrom::Start((self.next_slot * SLOT_BYTES) as u64))?;
        self.next_slot = 1 - self.next_slot;
        self.file.write_all(&synced.encode())
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}

fn write_synced(path: &Path, contents: &[u8]) -> Result<()> {
    File::create(path)
        .and_then(|mut file| file.write_all(contents).and_then(|()| file.sync_all()))
        .map_err(cannot("write", path))
}

pub(super) fn sync_directory(path: &Path) -> Result<()> {
    // Only Unix can open a directory as a file.
    if cfg!(unix) {
        File::open(path)
            .and_then(|file| file.sync_all())
            .map_err(cannot("sync", path))?;
    }
    Ok(())
}

/// One that can't be read, or whose file system can't sync, is none that we have made.
fn sync_ancestor(path: &Path) -> Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
    match File::open(path).and_then(|own| own.sync_all()) {
        Err(error)
            if !matches!(
                error.kind(),
                InvalidInput | PermissionDenied | ReadOnlyFilesystem
            ) =>
        {
            Err(cannot("sync", path)(error))
        }
        _ => Ok(()),
    }
}

fn sync_tree(path: &Path) -> Result<()> {
    for entry in fs::read_dir(path).map_err(cannot("list", path))? {
        let inner = entry.map_err(cannot("list", path))?.path();
        if inner.is_dir() {
            sync_tree(&inner)?;
        }
    }
    sync_directory(path)
}

pub(super) fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| Error::Backend {
        action: format!("{verb} {}", path.display()),
        cause: Arc::new(error),
    }
}

pub(super) fn damaged(path: PathBuf, detail: impl Into<String>) -> Error {
    Error::Damaged {
        path,
        detail: detail.into(),
    }
}
