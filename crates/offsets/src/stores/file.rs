//! Offsets in one JSON file.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use crate::{Offset, OffsetBatch, OffsetError, OffsetResult, OffsetStore};

/// Offsets in one JSON file, which each commit replaces whole and durably. Clones share it.
///
/// Beside `NAME` it keeps `NAME.lock`, which shuts out a second opener, and briefly `NAME.tmp`.
#[derive(Clone, Debug)]
pub struct FileOffsetStore {
    inner: Arc<Inner>,
}

#[derive(Debug)]
struct Inner {
    path: PathBuf,
    offsets: RwLock<HashMap<String, Offset>>,
    /// Held during a commit. After a failed directory sync, it is why all later ones are refused.
    failure: Mutex<Option<OffsetError>>,
    lock: File,
}

impl FileOffsetStore {
    /// Opens the file, creating its directory if need be. A missing or empty file holds no offsets.
    pub fn new(path: impl AsRef<Path>) -> OffsetResult<Self> {
        let path = std::path::absolute(&path).map_err(io_at(path.as_ref()))?;
        create_directory(directory_of(&path))?;
        let lock = lock(&path)?;
        let offsets = match fs::read(&path) {
            Ok(json) if json.trim_ascii().is_empty() => HashMap::new(),
            Ok(json) => serde_json::from_slice(&json).map_err(|error| {
                let path = path.display();
                OffsetError::Serialization(format!("cannot decode the offsets in {path}: {error}"))
            })?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => HashMap::new(),
            Err(error) => return Err(io_at(&path)(error)),
        };
        let inner = Inner {
            path,
            offsets: RwLock::new(offsets),
            failure: Mutex::default(),
            lock,
        };
        Ok(Self {
            inner: Arc::new(inner),
        })
    }

    /// The absolute path of the file.
    pub fn path(&self) -> &Path {
        &self.inner.path
    }

    fn replace(
        &self,
        change: impl FnOnce(&mut HashMap<String, Offset>) -> OffsetResult<()>,
    ) -> OffsetResult<()> {
        let path = self.path();
        let mut failure = self.inner.failure.lock();
        if let Some(failure) = &*failure {
            return Err(failure.clone());
        }
        let mut offsets = self.inner.offsets.read().clone();
        change(&mut offsets)?;
        let json = serde_json::to_vec_pretty(&offsets.iter().collect::<BTreeMap<_, _>>()).map_err(
            |error| OffsetError::Serialization(format!("cannot encode offsets: {error}")),
        )?;

        let temporary = with_suffix(path, ".tmp");
        File::create(&temporary)
            .and_then(|mut file| file.write_all(&json).and_then(|()| file.sync_all()))
            .map_err(io_at(&temporary))?;
        fs::rename(&temporary, path).map_err(io_at(path))?;
        if let Err(error) = sync_directory(directory_of(path)) {
            let refusal = failure.insert(error);
            return Err(OffsetError::OutcomeUnknown(format!(
                "the commit may or may not be on disk; reopen the offsets: {refusal}"
            )));
        }
        *self.inner.offsets.write() = offsets;
        Ok(())
    }
}

impl OffsetStore for FileOffsetStore {
    fn get(&self, source: &str) -> OffsetResult<Option<Offset>> {
        Ok(self.inner.offsets.read().get(source).cloned())
    }

    fn get_all(&self) -> OffsetResult<HashMap<String, Offset>> {
        Ok(self.inner.offsets.read().clone())
    }

    fn commit_batch(&self, batch: OffsetBatch) -> OffsetResult<()> {
        self.replace(|offsets| batch.apply_to(offsets))
    }

    fn clear_all(&self) -> OffsetResult<()> {
        self.replace(|offsets| {
            offsets.clear();
            Ok(())
        })
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is being started shares the descriptor.
        _ = self.lock.unlock();
    }
}

fn lock(path: &Path) -> OffsetResult<File> {
    let lock_path = with_suffix(path, ".lock");
    let file = File::create(&lock_path).map_err(io_at(&lock_path))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(OffsetError::Lock(format!(
            "{} is already open, in this or another process; close that one first",
            path.display()
        ))),
        Err(TryLockError::Error(error)) => Err(io_at(&lock_path)(error)),
    }
}

/// Creates a directory and its missing parents so that they survive a power cut.
fn create_directory(directory: &Path) -> OffsetResult<()> {
    let missing: Vec<_> = directory
        .ancestors()
        .take_while(|path| !path.exists())
        .collect();
    fs::create_dir_all(directory).map_err(io_at(directory))?;
    missing
        .into_iter()
        .try_for_each(|created| sync_directory(directory_of(created)))
}

fn sync_directory(directory: &Path) -> OffsetResult<()> {
    // Only Unix can open a directory as a file.
    if cfg!(unix) {
        File::open(directory)
            .and_then(|file| file.sync_all())
            .map_err(io_at(directory))?;
    }
    Ok(())
}

fn directory_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn io_at(path: &Path) -> impl FnOnce(io::Error) -> OffsetError {
    move |error| OffsetError::Io {
        path: path.to_owned(),
        cause: Arc::new(error),
    }
}
