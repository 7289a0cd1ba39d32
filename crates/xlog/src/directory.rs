//! An index of the xlogs and snapshots in a directory.

use std::fs;
use std::path::{Path, PathBuf};

use uuid::Uuid;

use crate::error::InFile;
use crate::{Error, ErrorKind, FileHeader, FileType, Reader, Result, VClock};

/// A file in a [`Directory`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Entry {
    /// The file's path.
    pub path: PathBuf,
    /// The number in the file's name, which is the sum of its vclock.
    pub signature: u64,
    /// The file's size in bytes when the directory was read.
    pub size: u64,
    /// The file's header.
    pub header: FileHeader,
}

/// The headers of the xlogs and snapshots that a directory held when it was opened.
#[derive(Debug, Clone)]
pub struct Directory {
    path: PathBuf,
    xlogs: Vec<Entry>,
    snapshots: Vec<Entry>,
}

impl Directory {
    /// Reads the header of each `.xlog` and `.snap` file.
    ///
    /// All must come from one instance and be named after their vclocks. A last xlog whose header
    /// is not written yet is left out, as are `.inprogress` files and all other names.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref(), false)
    }

    /// As [`Self::open`], but leaves out a file whose header can't be read, unless it is the
    /// newest of its type.
    ///
    /// A [`Follower`](crate::Follower) still fails if it needs the rows of such a file.
    pub fn open_readable(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref(), true)
    }

    fn read(path: &Path, skips_damaged: bool) -> Result<Self> {
        let names = Names::read(path)?;
        let mut instance = None;
        let mut read_entries = |file_type: FileType, signatures: &[u64]| {
            let mut entries = Vec::with_capacity(signatures.len());
            for &signature in signatures {
                let is_newest = signatures.last() == Some(&signature);
                let may_be_new = file_type == FileType::Xlog && is_newest;
                let reader = match open_named(path, file_type, signature, &Default::default()) {
                    Ok(reader) => reader,
                    // The server collects old files at any moment.
                    Err(error) if error.is_not_found() => continue,
                    Err(error)
                        if may_be_new && matches!(error.kind(), ErrorKind::IncompleteHeader) =>
                    {
                        continue;
                    }
                    Err(_) if skips_damaged && !is_newest => continue,
                    Err(error) => return Err(error),
                };
                check_instance(&reader, instance)?;
                instance = Some(reader.header().instance);
                let path = path.join(file_type.file_name(signature));
                let size = reader.get_ref().metadata().in_file(&*path)?.len();
                entries.push(Entry {
                    path,
                    signature,
                    size,
                    header: reader.header().clone(),
                });
            }
            Ok(entries)
        };
        let snapshots = read_entries(FileType::Snap, &names.snapshots)?;
        let xlogs = read_entries(FileType::Xlog, &names.xlogs)?;
        Ok(Self {
            path: path.to_owned(),
            xlogs,
            snapshots,
        })
    }

    /// The directory's path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The instance that wrote the files, if there are any.
    pub fn instance(&self) -> Option<Uuid> {
        self.xlogs
            .first()
            .or(self.snapshots.first())
            .map(|entry| entry.header.instance)
    }

    /// The xlogs, oldest first.
    pub fn xlogs(&self) -> &[Entry] {
        &self.xlogs
    }

    /// The snapshots, oldest first.
    pub fn snapshots(&self) -> &[Entry] {
        &self.snapshots
    }

    /// The newest snapshot that holds nothing past `vclock`.
    pub fn snapshot_at(&self, vclock: &VClock) -> Option<&Entry> {
        self.snapshots
            .iter()
            .rfind(|entry| entry.header.vclock <= *vclock)
    }

    /// The xlog to start from to read all rows after `vclock`, or `None` if some are gone.
    pub fn locate_vclock(&self, vclock: &VClock) -> Option<&Entry> {
        self.xlogs
            .iter()
            .rfind(|entry| entry.header.vclock <= *vclock)
    }

    /// The xlog that holds a row if it has been written, or `None` if the row is gone.
    pub fn locate_lsn(&self, replica_id: u32, lsn: u64) -> Option<&Entry> {
        // A header's vclock is the position before the file, so an equal LSN is in an earlier one.
        self.xlogs
            .iter()
            .rfind(|entry| entry.header.vclock.get(replica_id) < lsn)
    }

    /// Checks, from the headers alone, that each xlog follows the one before it.
    ///
    /// A file that lost its last rows shows only in reading it, as a [`Follower`](crate::Follower)
    /// does.
    pub fn check_chain(&self) -> Result<()> {
        for (before, entry) in self.xlogs.iter().zip(self.xlogs.iter().skip(1)) {
            check_link(&before.header, &entry.header).in_file(&*entry.path)?;
        }
        Ok(())
    }
}

/// The signatures in a directory's file names, in ascending order.
#[derive(Debug, Default)]
pub(crate) struct Names {
    pub(crate) xlogs: Vec<u64>,
    pub(crate) snapshots: Vec<u64>,
}

impl Names {
    pub(crate) fn read(directory: &Path) -> Result<Self> {
        let mut names = Self::default();
        for entry in fs::read_dir(directory).in_file(directory)? {
            let name = entry.in_file(directory)?.file_name();
            let Some((digits, extension)) = name.to_str().and_then(|name| name.split_once('.'))
            else {
                continue;
            };
            let is_signature =
                digits.len() == 20 && digits.bytes().all(|byte| byte.is_ascii_digit());
            match (digits.parse(), extension) {
                (Ok(signature), "xlog") if is_signature => names.xlogs.push(signature),
                (Ok(signature), "snap") if is_signature => names.snapshots.push(signature),
                _ => {}
            }
        }
        names.xlogs.sort_unstable();
        names.snapshots.sort_unstable();
        Ok(names)
    }
}

/// The directory that holds a file.
pub(crate) fn parent_of(path: &Path) -> &Path {
    let parent = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}

/// Opens a file of a directory, and checks that its header agrees with its name.
pub(crate) fn open_named(
    directory: &Path,
    file_type: FileType,
    signature: u64,
    options: &crate::ReadOptions,
) -> Result<Reader> {
    let reader = options.open(directory.join(file_type.file_name(signature)))?;
    check_type(&reader, file_type)?;
    let sum = reader.header().vclock.sum();
    if sum != signature {
        return Err(ErrorKind::WrongName { sum }).in_file(reader.path());
    }
    Ok(reader)
}

pub(crate) fn check_type(reader: &Reader, expected: FileType) -> Result<()> {
    match reader.header().file_type {
        found if found == expected => Ok(()),
        found => Err(ErrorKind::WrongFileType { expected, found }).in_file(reader.path()),
    }
}

pub(crate) fn check_instance(reader: &Reader, expected: Option<Uuid>) -> Result<()> {
    let found = reader.header().instance;
    match expected {
        Some(expected) if expected != found => {
            Err(ErrorKind::WrongInstance { expected, found }).in_file(reader.path())
        }
        _ => Ok(()),
    }
}

pub(crate) fn check_link(before: &FileHeader, next: &FileHeader) -> Result<()> {
    let found = || Box::new(before.vclock.clone());
    if let Some(expected) = next
        .prev_vclock
        .as_ref()
        .filter(|prev| **prev != before.vclock)
    {
        let expected = Box::new(expected.clone());
        return Err(Error::from(ErrorKind::BrokenChain {
            expected,
            found: found(),
        }));
    }
    if !before.vclock.is_within(&next.vclock) {
        return Err(ErrorKind::Diverged {
            reached: found(),
            next: Box::new(next.vclock.clone()),
        }
        .into());
    }
    Ok(())
}
