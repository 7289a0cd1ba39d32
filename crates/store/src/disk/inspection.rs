//! Reads a store without changing it.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use bytes::Bytes;
use tempfile::TempDir;

use super::FjallStore;
use super::directory::{FORMAT_FILE, LOCK_FILE, cannot};
use super::integrity::unreadable;
use crate::{Direction, Entries, Error, KeyRange, Result, Snapshot, Store, View};

/// A file in one of these is never written again once a store has been closed.
const FOLDERS_OF_FINISHED_FILES: [&str; 2] = ["tables", "packs"];

/// A closed [`FjallStore`], as its next opener will find it. None of its files is changed.
///
/// Recovery happens in the temporary folder, which takes a copy of the store's small files and of
/// its recent writes. The store can't be opened until this and its snapshots are dropped.
pub struct Inspection(Arc<Mirror>);

struct Mirror {
    newest: Snapshot,
    store: FjallStore,
    places: Places,
    _lock: Option<Lock>,
}

struct Places {
    original: PathBuf,
    scratch: TempDir,
}

struct Lock(File);

impl Inspection {
    /// Fails as opening the store would, and also if there is none.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let original = std::path::absolute(&path).map_err(cannot("find", path.as_ref()))?;
        let lock = Lock::take(&original)?;
        let format = original.join(FORMAT_FILE);
        fs::metadata(&format).map_err(unreadable(&format))?;
        let mut scratch = tempfile::Builder::new();
        #[cfg(unix)]
        scratch.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let scratch = (scratch.prefix("sluicedb-").tempdir())
            .map_err(cannot("write to", &std::env::temp_dir()))?;
        mirror(&original, scratch.path(), false)?;
        let places = Places { original, scratch };
        let store = FjallStore::open(&places.scratch).map_err(|error| places.explain(error))?;
        Ok(Self(Arc::new(Mirror {
            newest: store.snapshot()?,
            store,
            places,
            _lock: lock,
        })))
    }

    /// Reads the newest version.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::new(self.0.newest.version(), self.0.clone())
    }

    /// Reads all that is stored and checks it. Returns the size of the newest keys and values.
    pub fn verify(&self) -> Result<u64> {
        let checked = self.0.store.writer.lock().check_files();
        checked.map_err(|error| self.0.places.explain(error))?;
        let entries = self.snapshot().range(KeyRange::all());
        (entries.map(|entry| entry.map(|(key, value)| (key.len() + value.len()) as u64))).sum()
    }
}

impl fmt::Debug for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Inspection")
            .field(&self.0.places.original)
            .finish()
    }
}

impl View for Mirror {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        self.newest
            .get(key)
            .map_err(|error| self.places.explain(error))
    }

    fn scan(self: Arc<Self>, range: KeyRange, direction: Direction) -> Entries {
        let entries = self.newest.scan(range, direction);
        Box::new(entries.map(move |entry| entry.map_err(|error| self.places.explain(error))))
    }
}

impl Places {
    /// Names the original of any file that an error names.
    fn explain(&self, mut error: Error) -> Error {
        match &mut error {
            Error::NewerFormat { path, .. }
            | Error::LostCommits { path, .. }
            | Error::Damaged { path, .. } => {
                if let Ok(inside) = path.strip_prefix(&self.scratch) {
                    *path = self.original.iter().chain(inside).collect();
                }
            }
            Error::Backend { action, .. } => {
                let [scratch, original] =
                    [self.scratch.path(), &self.original].map(Path::to_string_lossy);
                *action = action.replace(&*scratch, &original);
            }
            _ => {}
        }
        error
    }
}

impl Lock {
    /// None if there is no file to lock, and so no opener.
    fn take(store: &Path) -> Result<Option<Self>> {
        let path = store.join(LOCK_FILE);
        let file = match File::open(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other.map_err(cannot("open", &path))?,
        };
        match file.try_lock_shared() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Err(Error::InUse {
                path: store.to_owned(),
            }),
            Err(TryLockError::Error(cause)) => Err(cannot("lock", &path)(cause)),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is being started shares the descriptor.
        _ = self.0.unlock();
    }
}

/// Links the finished files of a folder, and copies the rest.
fn mirror(from: &Path, to: &Path, are_finished: bool) -> Result<()> {
    for entry in fs::read_dir(from).map_err(cannot("list", from))? {
        let name = entry.map_err(cannot("list", from))?.file_name();
        let (from, to) = (from.join(&name), to.join(&name));
        if from.is_dir() {
            fs::create_dir(&to).map_err(cannot("create", &to))?;
            mirror(
                &from,
                &to,
                FOLDERS_OF_FINISHED_FILES.iter().any(|own| name == *own),
            )?;
        } else {
            let mirrored = if are_finished {
                link(&from, &to)
            } else {
                copy(&from, &to)
            };
            mirrored.map_err(cannot("make a temporary copy of", &from))?;
        }
    }
    Ok(())
}

/// Unlike `fs::copy`, it gives a file that can be written whatever the original's mode.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    io::copy(&mut File::open(from)?, &mut File::create(to)?).map(drop)
}

#[cfg(not(unix))]
use self::copy as link;

#[cfg(unix)]
fn link(from: &Path, to: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(from, to)
}
