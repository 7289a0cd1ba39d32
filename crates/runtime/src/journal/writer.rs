//! Opens the journal, appends to it and trims it.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use sluicedb_xlog::{
    Directory, DirectoryWriter, FileHeader, FileType, Reader, Uuid, Verified, WriteOptions,
};

use super::{BLOCK_BYTES_MAX, Encoded, REPLICA, damaged, holds, unusable, vclock};
use crate::{Error, Result};

/// The size from which a file is closed. The journal is trimmed by whole files.
pub(super) const FILE_BYTES: u64 = 16 << 20;

/// The journal's one writer. Dropping it unclosed is like a crash.
pub(crate) struct Journal {
    log: DirectoryWriter,
    dir: PathBuf,
}

impl Journal {
    /// Opens a journal that must be sound and reach version `reached`, or creates one for version 0.
    ///
    /// A torn tail is dropped; a journal that is refused stays as it is. Writing goes on in a new
    /// file, unless the last one has no commits, so the files before it are there to be trimmed.
    /// Files that end by version `stored` are only held for backups, and are not read.
    pub(crate) fn open(dir: &Path, [stored, reached]: [u64; 2]) -> Result<Self> {
        if reached == 0 {
            create(dir).map_err(|cause| unusable(format_args!("{}: {cause}", dir.display())))?;
        }
        let directory = Directory::open(dir).map_err(unusable)?;
        check(&directory, [stored, reached])?;
        let instance = directory.instance().unwrap_or_else(new_instance);
        let log = WriteOptions::new()
            .compression(None)
            .preallocate(true)
            // Blocks and files end only at a sync, so that a power cut can tear only the last block.
            .block_bytes(usize::MAX)
            .file_bytes(u64::MAX)
            .open_directory(
                dir,
                &FileHeader::new(FileType::Xlog, instance, vclock(reached)),
            )
            .map_err(unusable)?;
        let dir = dir.to_owned();
        Ok(Self { log, dir })
    }

    /// The version of the last commit.
    pub(crate) fn version(&self) -> u64 {
        self.log.vclock().get(REPLICA)
    }

    /// Makes commits durable, with one write and one sync if they fit in a block. Returns whether
    /// that filled and closed a file.
    ///
    /// After an error, any first part of them may be in the journal when it is opened again.
    pub(crate) fn append<'a>(
        &mut self,
        commits: impl Iterator<Item = &'a Encoded>,
    ) -> Result<bool> {
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        let mut unsynced = 0;
        for commit in commits {
            if unsynced + commit.size() > BLOCK_BYTES_MAX {
                self.log.sync().map_err(unwritable)?;
                unsynced = 0;
            }
            unsynced += commit.size();
            self.log
                .append(REPLICA, commit.rows(now.as_secs_f64()))
                .map_err(unwritable)?;
        }
        if unsynced > 0 {
            self.log.sync().map_err(unwritable)?;
        }
        let is_full = self.log.file_size() >= FILE_BYTES;
        if is_full {
            self.log.rotate().map_err(unwritable)?;
        }
        Ok(is_full)
    }

    /// Removes the closed files that have nothing after `version`, and nothing that a backup holds.
    pub(crate) fn trim(&mut self, version: u64) -> Result<()> {
        let version = holds::lowest(&self.dir, version, holds::HELD_BYTES_MAX)?;
        self.log
            .remove_before(&vclock(version))
            .map(drop)
            .map_err(unwritable)
    }

    /// Marks the end of the last file.
    pub(crate) fn close(self) -> Result<()> {
        self.log.finish().map(drop).map_err(unwritable)
    }
}

/// Makes sure that the directory is there, also after a power cut.
fn create(dir: &Path) -> io::Result<()> {
    fs::create_dir_all(dir)?;
    if cfg!(unix) {
        File::open(dir.join(".."))?.sync_all()?;
    }
    Ok(())
}

/// Refuses what opening would, and changes nothing. Returns the version of the last commit.
pub(crate) fn verify(dir: &Path, reached: u64) -> Result<u64> {
    check(&Directory::open(dir).map_err(unusable)?, [0, reached])
}

/// What tells this database's files from another's.
pub(crate) fn instance(dir: &Path) -> Result<Uuid> {
    let instance = Directory::open(dir).map_err(unusable)?.instance();
    instance.ok_or_else(|| unusable(format_args!("{} has no files", dir.display())))
}

/// Reads every file with commits after `stored`, since the writer looks only at the last.
fn check(directory: &Directory, [stored, reached]: [u64; 2]) -> Result<u64> {
    let mut before: Option<(Verified, &Path, u64)> = None;
    let files = directory.xlogs();
    let begun = files.partition_point(|own| own.header.vclock.get(REPLICA) < stored);
    for file in &files[begun.saturating_sub(1)..] {
        let mut reader = Reader::open(&file.path).map_err(unusable)?;
        let verified = reader.verify().map_err(unusable)?;
        if let Some((before, path, end)) = &before {
            verified.check_follows(before).map_err(|cause| {
                damaged(
                    path,
                    *end,
                    format_args!("{} does not follow: {cause}", file.path.display()),
                )
            })?;
        }
        before = Some((verified, &file.path, reader.offset()));
    }
    let expected = format_args!("but the database has reached version {reached}");
    match before {
        Some((last, path, end)) if last.vclock.get(REPLICA) < reached => {
            let version = last.vclock.get(REPLICA);
            Err(damaged(
                path,
                end,
                format_args!("it ends at version {version}, {expected}"),
            ))
        }
        None if reached > 0 => Err(unusable(format_args!(
            "{} has no files, {expected}",
            directory.path().display()
        ))),
        last => Ok(last.map_or(0, |(last, ..)| last.vclock.get(REPLICA))),
    }
}

/// A random UUID, which tells one database's files from another's.
pub(super) fn new_instance() -> Uuid {
    let random = || RandomState::new().hash_one(SystemTime::now());
    // The version and the variant take six of the bits.
    Uuid::from_u64_pair(random() & !0xf000 | 0x4000, random() >> 2 | 1 << 63)
}

pub(super) fn unwritable(cause: impl std::fmt::Display) -> Error {
    Error::Fault(format!("the journal can't be written: {cause}"))
}
