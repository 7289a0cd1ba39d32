//! One state of a directory, for copying and checking.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use sluicedb_archive::{Error, Result};
use sluicedb_store::Snapshot;

use crate::engine::{Engine, store_error};
use crate::state::{Database, Stored};
use crate::{DATA, checksums, files, manifest};

/// A manifest and the files that it names, which stay for as long as this lives.
///
/// A copy of the directory is a store in `manifest` with the same entries, and those files.
#[doc(hidden)]
pub struct Checkpoint {
    manifest: Snapshot,
    root: PathBuf,
    _kept: Vec<Database>,
}

impl Checkpoint {
    /// That of a directory which is not open, given the contents of its `manifest`. Nothing is changed.
    pub fn of_closed(directory: impl AsRef<Path>, manifest: Snapshot) -> Self {
        Self {
            manifest,
            root: directory.as_ref().join(DATA),
            _kept: Vec::new(),
        }
    }

    pub(crate) fn of(engine: &Engine) -> Result<Self> {
        let _turn = engine.committing.lock();
        Ok(Self {
            manifest: engine.store.snapshot().map_err(store_error)?,
            root: engine.root.clone(),
            _kept: engine.databases.lock().values().cloned().collect(),
        })
    }

    /// The entries of the manifest.
    pub fn manifest(&self) -> &Snapshot {
        &self.manifest
    }

    /// Each file's path within the directory, and its contents if they are sound. A folder comes before
    /// its files, without contents.
    pub fn files(&self) -> Result<impl Iterator<Item = Result<(PathBuf, Option<Vec<u8>>)>>> {
        // Loading reads and checks the files of the buffer.
        let (databases, _) = manifest::load(&self.manifest, &self.root)?;
        let tables = databases
            .into_values()
            .flat_map(|own| own.tables.into_values());
        Ok(tables.flat_map(|stored| listed(&stored)).map(|listed| {
            let (path, contents) = listed?.read()?;
            let inside = path.strip_prefix(&self.root).unwrap_or(&path);
            Ok((Path::new(DATA).join(inside), contents))
        }))
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Checkpoint").field(&self.root).finish()
    }
}

enum Listed {
    Folder(PathBuf),
    Buffer(PathBuf),
    Run(PathBuf, Vec<u32>),
}

fn listed(stored: &Stored) -> Vec<Result<Listed>> {
    let folder = Listed::Folder(stored.folder.path.clone());
    let buffered = stored.buffer.iter().filter_map(|entry| entry.file.as_ref());
    let runs = (stored.runs())
        .map(|run| Listed::Run(run.file.path.clone(), run.listing.checksums.clone()));
    let files = buffered
        .map(|file| Listed::Buffer(file.path.clone()))
        .chain(runs);
    let first = stored
        .damage
        .clone()
        .map_or(Ok(folder), |reason| Err(Error::Damaged(reason)));
    [first].into_iter().chain(files.map(Ok)).collect()
}

impl Listed {
    fn read(self) -> Result<(PathBuf, Option<Vec<u8>>)> {
        let (path, expected) = match self {
            Self::Folder(path) => return Ok((path, None)),
            Self::Buffer(path) => (path, None),
            Self::Run(path, checksums) => (path, Some(checksums)),
        };
        let bytes = fs::read(&path).map_err(files::io_error(&path))?;
        match expected.is_none_or(|own| own == checksums::of(&bytes)) {
            true => Ok((path, Some(bytes))),
            false => Err(files::damaged(&path, "wrong checksum")),
        }
    }
}
