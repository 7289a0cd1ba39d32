//! A backup's directory.
//!
//! | Name | Holds |
//! |---|---|
//! | `sluicedb-backup` | The backup's id, by which a database keeps commits for it. It is also the lock |
//! | `points/`, a number | A [`Point`] as a line of JSON, and then a line with the SHA-256 of that |
//! | `chunks/` | The [`Chunks`] of all points |

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::chunks::{Chunks, name_of};
use super::files::{self, cannot};
use super::parts::{FORMAT, Header};
use crate::{Error, Result};

const MARKER: &str = "sluicedb-backup";
const POINTS: &str = "points";
const CHUNKS: &str = "chunks";

#[derive(Serialize, Deserialize)]
pub(super) struct Point {
    #[serde(flatten)]
    pub(super) header: Header,
    /// The names of each part's chunks.
    pub(super) parts: BTreeMap<String, Vec<String>>,
}

/// It is locked while this lives: against everyone for a writer, and against writers for a reader.
pub(super) struct Repository {
    pub(super) path: PathBuf,
    pub(super) id: String,
    pub(super) chunks: Chunks,
    lock: File,
}

pub(super) fn is_backup(path: &Path) -> bool {
    path.join(MARKER).exists()
}

pub(super) fn check_format(json: &[u8], path: &Path) -> Result<()> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    match serde_json::from_slice(json) {
        Ok(Versioned { format }) if format > FORMAT => Err(Error::storage(format_args!(
            "{}: this release knows backups up to format {FORMAT}, not {format}; use a newer release",
            path.display()
        ))),
        _ => Ok(()),
    }
}

impl Repository {
    pub(super) fn read(path: &Path) -> Result<Self> {
        if !is_backup(path) {
            return Err(Error::invalid(format_args!(
                "there is no backup in {}",
                path.display()
            )));
        }
        Self::open(path, File::try_lock_shared)
    }

    /// Creates it in a folder that is empty or missing.
    pub(super) fn write(path: &Path) -> Result<Self> {
        if !is_backup(path) {
            let is_foreign = |name: &String| !name.starts_with(MARKER) && name != "lost+found";
            if files::names_in(path)?.iter().any(is_foreign) {
                return Err(Error::invalid(format_args!(
                    "{} is neither empty nor a backup",
                    path.display()
                )));
            }
            files::create_folder(path)?;
            let id = format!("{}\n", uuid::Uuid::new_v4().simple());
            files::write_whole(&path.join(MARKER), id.as_bytes())?;
            files::sync_folder(path)?;
        }
        let repository = Self::open(path, File::try_lock)?;
        [POINTS, CHUNKS]
            .iter()
            .try_for_each(|own| files::create_folder(&path.join(own)))?;
        Ok(repository)
    }

    fn open(path: &Path, try_lock: fn(&File) -> Result<(), TryLockError>) -> Result<Self> {
        let marker = path.join(MARKER);
        let id = fs::read(&marker).map_err(cannot("read", &marker))?;
        let lock = File::open(&marker).map_err(cannot("read", &marker))?;
        try_lock(&lock).map_err(|refusal| match refusal {
            TryLockError::WouldBlock => Error::storage(format_args!(
                "the backup in {} is in use by another backup, restore or check",
                path.display()
            )),
            TryLockError::Error(cause) => cannot("lock", &marker)(cause),
        })?;
        Ok(Self {
            path: path.to_owned(),
            // Any change to it is just another id.
            id: name_of(&id)[..32].to_owned(),
            chunks: Chunks(path.join(CHUNKS)),
            lock,
        })
    }

    /// Oldest first.
    pub(super) fn numbers(&self) -> Result<Vec<u64>> {
        let names = files::names_in(&self.path.join(POINTS))?;
        let mut numbers: Vec<u64> = names.iter().filter_map(|own| own.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    pub(super) fn points(&self) -> Result<Vec<Point>> {
        self.numbers()?
            .into_iter()
            .map(|number| self.point(number))
            .collect()
    }

    pub(super) fn point(&self, number: u64) -> Result<Point> {
        let path = self.path_of(number);
        let bytes = fs::read(&path).map_err(cannot("read", &path))?;
        let damaged = || {
            Error::storage(format_args!(
                "{} is damaged; remove it to use the other points",
                path.display()
            ))
        };
        let json = bytes
            .split(|byte| *byte == b'\n')
            .next()
            .unwrap_or_default();
        if bytes != sealed(json) {
            return Err(damaged());
        }
        check_format(json, &path)?;
        serde_json::from_slice(json).map_err(|_| damaged())
    }

    /// Its chunks must have been put. It is durable on return.
    pub(super) fn add(&self, point: &Point) -> Result<()> {
        files::sync_folder(&self.chunks.0)?;
        let number = self.numbers()?.last().map_or(1, |last| last + 1);
        let json = serde_json::to_vec(point).map_err(Error::storage)?;
        files::write_whole(&self.path_of(number), &sealed(&json))?;
        files::sync_folder(&self.path.join(POINTS))
    }

    pub(super) fn lacks_points(&self) -> Error {
        Error::storage(format_args!(
            "no backup to {} has finished",
            self.path.display()
        ))
    }

    fn path_of(&self, number: u64) -> PathBuf {
        self.path.join(POINTS).join(format!("{number:06}"))
    }
}

impl Drop for Repository {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is being started shares the descriptor.
        _ = self.lock.unlock();
    }
}

fn sealed(json: &[u8]) -> Vec<u8> {
    [json, b"\n", name_of(json).as_bytes(), b"\n"].concat()
}
