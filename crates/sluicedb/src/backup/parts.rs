//! The parts in which a database is sent, each as a row of chunks.
//!
//! | Part | Holds |
//! |---|---|
//! | `header` | A [`Header`] as JSON. It comes first |
//! | `journal` | The commits as one xlog |
//! | `store:` and a path | Each entry: the lengths of its key and value in 4 bytes, big-endian, and then both |
//! | `file:` and a path | The file |
//! | `folder:` and a path | Nothing |
//!
//! Paths are within the data directory, and have `/` between their names.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Component, Path};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sluicedb_store::{Batch, Durability, KeyRange, Snapshot, Store};
use xxhash_rust::xxh3::xxh3_64;

use super::chunks::CHUNK_BYTES_MAX;
use crate::{Error, Result};

pub(super) const HEADER: &str = "header";
pub(super) const JOURNAL: &str = "journal";
pub(super) const STORE: &str = "store";
pub(super) const FILE: &str = "file";
pub(super) const FOLDER: &str = "folder";

/// The format of a backup, and of what is sent for one.
pub(super) const FORMAT: u32 = 1;

const CHUNK_BYTES_MEAN: u64 = 512 << 10;
const BATCH_BYTES: usize = 8 << 20;

/// Takes a part's name, and its next chunk.
pub(super) type Taker<'a> = &'a mut dyn FnMut(&str, &[u8]) -> Result<()>;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Header {
    pub(super) format: u32,
    pub(super) database: String,
    pub(super) time: SystemTime,
    /// The last commit.
    pub(super) version: u64,
    /// The last commit that both stores have.
    pub(super) start: u64,
    /// The version of the point before, if the journal has all commits since.
    pub(super) follows: Option<u64>,
    pub(super) warnings: Vec<String>,
}

pub(super) fn name(kind: &str, path: impl AsRef<Path>) -> String {
    let names: Vec<_> = path
        .as_ref()
        .iter()
        .map(|own| own.to_string_lossy())
        .collect();
    format!("{kind}:{}", names.join("/"))
}

/// The kind and the path, unless that leads out of the data directory.
pub(super) fn parse(name: &str) -> Option<(&str, &Path)> {
    let (kind, path) = name.split_once(':')?;
    let is_inside = (Path::new(path).components()).all(|own| matches!(own, Component::Normal(_)));
    (is_inside && !path.is_empty()).then_some((kind, Path::new(path)))
}

/// Cuts one part into chunks.
pub(super) struct Cutter<'a, 'b> {
    name: &'a str,
    take: Taker<'b>,
    chunk: Vec<u8>,
    /// Kept whole, since `Write` can't pass it on.
    refusal: Option<Error>,
}

impl<'a, 'b> Cutter<'a, 'b> {
    /// Sends all that `fill` writes, as at least one chunk.
    pub(super) fn send(
        name: &'a str,
        take: Taker<'b>,
        fill: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let mut cutter = Self {
            name,
            take,
            chunk: Vec::new(),
            refusal: None,
        };
        let filled = fill(&mut cutter);
        cutter.refusal.take().map_or(filled, Err)?;
        cutter.cut()
    }

    pub(super) fn push(&mut self, bytes: &[u8]) -> Result<()> {
        let mut rest = bytes;
        while let Some(fitting) = rest.split_off(..CHUNK_BYTES_MAX - self.chunk.len()) {
            self.chunk.extend_from_slice(fitting);
            self.cut()?;
        }
        self.chunk.extend_from_slice(rest);
        Ok(())
    }

    /// Keys decide where chunks end, so a change to some entries leaves the other chunks as they were.
    pub(super) fn push_entries(&mut self, snapshot: &Snapshot) -> Result<()> {
        for entry in snapshot.range(KeyRange::all()) {
            let (key, value) = entry.map_err(Error::storage)?;
            let lengths = [&key, &value].map(|own| (own.len() as u32).to_be_bytes());
            [lengths.as_flattened(), &key, &value]
                .into_iter()
                .try_for_each(|own| self.push(own))?;
            if xxh3_64(&key) % CHUNK_BYTES_MEAN < (key.len() + value.len()) as u64 {
                self.cut()?;
            }
        }
        Ok(())
    }

    fn cut(&mut self) -> Result<()> {
        (self.take)(self.name, &self.chunk)?;
        self.chunk.clear();
        Ok(())
    }
}

impl Write for Cutter<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.push(bytes) {
            Ok(()) => Ok(bytes.len()),
            Err(refusal) => Err(io::Error::other(self.refusal.insert(refusal).clone())),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Durably puts the entries of a part into a store.
pub(super) fn load_entries(part: impl Read, store: &dyn Store) -> Result<()> {
    let (mut part, mut batch, mut bytes) = (BufReader::new(part), Batch::new(), 0);
    while let Some([key, value]) = read_entry(&mut part).map_err(Error::storage)? {
        bytes += key.len() + value.len();
        batch.put(key, value);
        if bytes >= BATCH_BYTES {
            (store.commit(std::mem::take(&mut batch), Durability::Buffered))
                .map_err(Error::storage)?;
            bytes = 0;
        }
    }
    store
        .commit(batch, Durability::Synced)
        .map(drop)
        .map_err(Error::storage)
}

fn read_entry(part: &mut impl BufRead) -> io::Result<Option<[Vec<u8>; 2]>> {
    if part.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut lengths = [[0; 4]; 2];
    part.read_exact(lengths.as_flattened_mut())?;
    let mut entry = lengths.map(|own| vec![0; u32::from_be_bytes(own) as usize]);
    entry.iter_mut().try_for_each(|own| part.read_exact(own))?;
    Ok(Some(entry))
}
