//! Reads and writes packs. Each is a row of entries: a header, a key and a value.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, IoSlice, Write};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::stored::HEADER_BYTES;
use super::{PackId, Pointer, Stored};
use crate::disk::directory::{cannot, damaged, sync_directory};
use crate::{Error, KEY_BYTES_MAX, Result, VALUE_BYTES_MAX};

const OPEN_FILES_MAX: usize = 128;
/// Three slices each stay within what one system call takes.
const ENTRIES_PER_WRITE: usize = 256;

pub(in crate::disk) struct PackFiles {
    folder: PathBuf,
    open: Mutex<BTreeMap<PackId, Arc<File>>>,
}

impl PackFiles {
    pub(in crate::disk) fn new(folder: PathBuf) -> Self {
        let open = Mutex::default();
        Self { folder, open }
    }

    pub(super) fn path(&self, pack: PackId) -> PathBuf {
        self.folder.join(pack.to_string())
    }

    /// Each pack that is there, with its length.
    pub(super) fn list(&self) -> Result<BTreeMap<PackId, u64>> {
        let listed = || {
            let mut packs = BTreeMap::new();
            for entry in fs::read_dir(&self.folder)? {
                let entry = entry?;
                if let Some(pack) = entry.file_name().to_str().and_then(|own| own.parse().ok()) {
                    packs.insert(pack, fs::metadata(entry.path())?.len());
                }
            }
            io::Result::Ok(packs)
        };
        match listed() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(BTreeMap::new()),
            other => other.map_err(cannot("list", &self.folder)),
        }
    }

    pub(in crate::disk) fn remove(&self, pack: PackId) -> Result<()> {
        self.open.lock().remove(&pack);
        let path = self.path(pack);
        fs::remove_file(&path).map_err(cannot("remove", &path))
    }

    /// The value that fjall's bytes stand for.
    pub(in crate::disk) fn value_of(&self, mut stored: Bytes) -> Result<Bytes> {
        match Stored::decode(&stored) {
            Some(Stored::Inline) => {
                stored.advance(1);
                Ok(stored)
            }
            Some(Stored::Packed(pointer)) if pointer.length <= VALUE_BYTES_MAX as u64 => {
                let value = self.read(pointer.pack, pointer.position, pointer.length as usize)?;
                match xxh3_64(&value) == pointer.checksum {
                    true => Ok(value.into()),
                    false => {
                        Err(self.damage(pointer.pack, pointer.position, "has a wrong checksum"))
                    }
                }
            }
            _ => Err(damaged(
                self.folder.clone(),
                "a pointer into it is malformed",
            )),
        }
    }

    fn damage(&self, pack: PackId, position: u64, fault: &str) -> Error {
        damaged(
            self.path(pack),
            format!("the value at byte {position} {fault}"),
        )
    }

    fn read(&self, pack: PackId, position: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        match self
            .file(pack)
            .and_then(|file| read_at(&file, &mut bytes, position))
        {
            Ok(()) => Ok(bytes),
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof
                ) =>
            {
                Err(self.damage(pack, position, "is missing"))
            }
            Err(error) => Err(cannot("read", &self.path(pack))(error)),
        }
    }

    fn file(&self, pack: PackId) -> io::Result<Arc<File>> {
        let mut open = self.open.lock();
        if let Some(file) = open.get(&pack) {
            return Ok(Arc::clone(file));
        }
        if open.len() >= OPEN_FILES_MAX {
            open.pop_first();
        }
        let file = Arc::new(File::open(self.path(pack))?);
        open.insert(pack, Arc::clone(&file));
        Ok(file)
    }
}

#[cfg(unix)]
fn read_at(file: &File, bytes: &mut [u8], position: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, position)
}

#[cfg(windows)]
fn read_at(file: &File, bytes: &mut [u8], position: u64) -> io::Result<()> {
    match std::os::windows::fs::FileExt::seek_read(file, bytes, position)? == bytes.len() {
        true => Ok(()),
        false => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

/// The pack that is being written.
pub(in crate::disk) struct Appender {
    pub(in crate::disk) pack: PackId,
    pub(in crate::disk) length: u64,
    path: PathBuf,
    file: File,
}

impl Appender {
    pub(in crate::disk) fn create(files: &PackFiles, pack: PackId) -> Result<Self> {
        if !files.folder.exists() {
            fs::create_dir(&files.folder).map_err(cannot("create", &files.folder))?;
        }
        let path = files.path(pack);
        let file = File::create_new(&path).map_err(cannot("create", &path))?;
        path.ancestors()
            .skip(1)
            .take(2)
            .try_for_each(sync_directory)?;
        Ok(Self {
            pack,
            length: 0,
            path,
            file,
        })
    }

    /// Writes keys with their values durably. After an error it must not be used again.
    pub(in crate::disk) fn append(&mut self, entries: &[(&[u8], &[u8])]) -> Result<Vec<Pointer>> {
        let mut pointers = Vec::with_capacity(entries.len());
        for part in entries.chunks(ENTRIES_PER_WRITE) {
            let header = |(key, value): &(&[u8], &[u8])| {
                [key, value].map(|own| (own.len() as u32).to_be_bytes())
            };
            let (headers, mut slices): (Vec<_>, _) =
                (part.iter().map(header).collect(), Vec::new());
            for (header, &(key, value)) in headers.iter().zip(part) {
                slices.extend([header.as_flattened(), key, value].map(IoSlice::new));
                let position = self.length + (HEADER_BYTES + key.len()) as u64;
                self.length = position + value.len() as u64;
                pointers.push(Pointer {
                    pack: self.pack,
                    position,
                    length: value.len() as u64,
                    checksum: xxh3_64(value),
                });
            }
            write_all(&mut self.file, &mut slices).map_err(cannot("write", &self.path))?;
        }
        self.file.sync_data().map_err(cannot("sync", &self.path))?;
        Ok(pointers)
    }
}

fn write_all(file: &mut File, mut slices: &mut [IoSlice<'_>]) -> io::Result<()> {
    while !slices.is_empty() {
        match file.write_vectored(slices) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => IoSlice::advance_slices(&mut slices, written),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Goes through the entries of a pack, without reading their values.
pub(in crate::disk) struct Walk {
    pub(in crate::disk) pack: PackId,
    pub(in crate::disk) position: u64,
    pub(in crate::disk) end: u64,
}

impl Walk {
    /// The next key, and the position of its value.
    pub(in crate::disk) fn next(&mut self, files: &PackFiles) -> Result<Option<(Vec<u8>, u64)>> {
        if self.position >= self.end {
            return Ok(None);
        }
        let header = files.read(self.pack, self.position, HEADER_BYTES)?;
        let [key_length, value_length] =
            [0, 1].map(|at| u32::from_be_bytes(header.as_chunks().0[at]));
        if key_length as usize > KEY_BYTES_MAX {
            return Err(files.damage(self.pack, self.position, "has a wrong header"));
        }
        let key_at = self.position + HEADER_BYTES as u64;
        let (key, value_at) = (
            files.read(self.pack, key_at, key_length as usize)?,
            key_at + u64::from(key_length),
        );
        self.position = value_at + u64::from(value_length);
        Ok(Some((key, value_at)))
    }
}
