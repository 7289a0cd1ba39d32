//! A file that is written under a temporary name, and gets its own in one step.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process;
use std::thread::{self, JoinHandle};

use super::{SyncMode, WriteOptions};
use crate::block::PREALLOCATED_BYTES;

pub(super) const TEMPORARY_SUFFIX: &str = ".inprogress";

/// How much may be written before the disk is set to work on it.
const WRITE_BACK_BYTES: u64 = 4 << 20;

/// Removes the file when it is dropped before being published.
#[derive(Debug)]
pub(super) struct Target {
    pub(super) path: PathBuf,
    temporary: Option<PathBuf>,
    file: File,
    overwrite: bool,
    is_durable: bool,
    is_name_synced: bool,
    /// A sync that runs while more is written, and the size at which it began.
    write_back: Option<JoinHandle<io::Result<()>>>,
    written_back: u64,
    /// Where the zeros ahead of the blocks end, if the file gets any.
    pub(super) zeros_end: Option<u64>,
}

impl Target {
    pub(super) fn create(path: &Path, options: &WriteOptions) -> io::Result<(Self, File)> {
        if !options.overwrite {
            refuse_existing(path)?;
        }
        let (temporary, file) = create_beside(path)?;
        let target = Self {
            path: path.to_owned(),
            temporary: Some(temporary),
            file,
            overwrite: options.overwrite,
            is_durable: options.sync != SyncMode::Never,
            is_name_synced: false,
            write_back: None,
            written_back: 0,
            zeros_end: None,
        };
        let file = target.file.try_clone()?;
        Ok((target, file))
    }

    /// Syncs a growing file in the background, so that little is left to wait for at its end.
    pub(super) fn write_back(&mut self, size: u64) -> io::Result<()> {
        let is_due = self.is_durable
            && self.temporary.is_some()
            && size >= self.written_back + WRITE_BACK_BYTES;
        if is_due && self.write_back.as_ref().is_none_or(JoinHandle::is_finished) {
            self.await_write_back()?;
            let file = self.file.try_clone()?;
            // Without a thread, the last sync just has more to do.
            self.write_back = thread::Builder::new().spawn(move || file.sync_data()).ok();
            self.written_back = size;
        }
        Ok(())
    }

    /// Adds zeros after the last `len` bytes written, if those have used up the ones before.
    pub(super) fn preallocate(&mut self, size: u64, len: usize) -> io::Result<()> {
        // Zeros that only a few writes would use cost more than they save.
        if self.zeros_end.is_some_and(|end| end < size) && len < PREALLOCATED_BYTES / 8 {
            // Without them, as on a disk that is nearly full, syncs are only slower.
            let _ = self.file.write_all(&vec![0; PREALLOCATED_BYTES]);
            self.file.seek(SeekFrom::Start(size))?;
            self.zeros_end = Some(size + PREALLOCATED_BYTES as u64);
        }
        Ok(())
    }

    /// Removes the zeros after `size` bytes, and adds no more.
    pub(super) fn cut_zeros(&mut self, size: u64) -> io::Result<()> {
        self.zeros_end
            .take()
            .map_or(Ok(()), |_| self.file.set_len(size))
    }

    /// The system reports a failed write to one sync only, so no outcome may be passed over.
    fn await_write_back(&mut self) -> io::Result<()> {
        match self.write_back.take().map(JoinHandle::join) {
            Some(outcome) => outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            None => Ok(()),
        }
    }

    fn sync_data(&mut self) -> io::Result<()> {
        self.file.sync_data()?;
        self.await_write_back()
    }

    /// Makes the contents durable, and the name if the file has one.
    pub(super) fn sync(&mut self) -> io::Result<()> {
        self.sync_data()?;
        self.sync_name()
    }

    /// Gives the file its name, unless it has it already.
    pub(super) fn publish(&mut self) -> io::Result<()> {
        if self.is_durable {
            self.sync_data()?;
        }
        if let Some(temporary) = &self.temporary {
            if self.overwrite {
                fs::rename(temporary, &self.path)?;
            } else if fs::hard_link(temporary, &self.path).is_ok() {
                // Unlike renaming, linking cannot replace a file that has appeared meanwhile.
                fs::remove_file(temporary)?;
            } else {
                refuse_existing(&self.path)?;
                fs::rename(temporary, &self.path)?;
            }
            self.temporary = None;
        }
        if self.is_durable {
            self.sync_name()
        } else {
            Ok(())
        }
    }

    pub(super) fn discard(&mut self) -> io::Result<()> {
        self.temporary.take().map_or(Ok(()), fs::remove_file)
    }

    fn sync_name(&mut self) -> io::Result<()> {
        if self.temporary.is_none() && !self.is_name_synced {
            sync_directory(crate::directory::parent_of(&self.path))?;
            self.is_name_synced = true;
        }
        Ok(())
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        // Readers ignore a temporary file, so one that stays does no harm.
        let _ = self.discard();
    }
}

pub(super) fn sync_directory(path: &Path) -> io::Result<()> {
    if cfg!(unix) {
        File::open(path)?.sync_all()
    } else {
        Ok(())
    }
}

fn refuse_existing(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(_) => Err(io::Error::new(
            io::ErrorKind::AlreadyExists,
            "the file exists already",
        )),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}

/// Creates a file under a name that no other writer has.
fn create_beside(path: &Path) -> io::Result<(PathBuf, File)> {
    let mut attempt = 0u64;
    loop {
        let mut name = path.as_os_str().to_owned();
        name.push(format!(".{}-{attempt}{TEMPORARY_SUFFIX}", process::id()));
        match File::create_new(&name) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
            created => return Ok((name.into(), created?)),
        }
    }
}
