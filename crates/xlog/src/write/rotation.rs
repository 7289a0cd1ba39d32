//! Writes a log as a chain of files.

use std::borrow::Borrow;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use super::target::{TEMPORARY_SUFFIX, sync_directory};
use crate::block::END_MARKER;
use crate::directory::{Names, check_instance, open_named};
use crate::error::InFile;
use crate::{
    Directory, Ending, ErrorKind, FileHeader, FileType, ReadOptions, Result, Row, SyncMode,
    Transaction, VClock, WriteOptions, Writer,
};

/// Writes a live log to a directory, and starts a new xlog whenever one is full.
///
/// Each file has its final name from its header on, so a [`Follower`](crate::Follower) sees a
/// transaction once it is flushed. A crash keeps whole transactions only, in order: all that were
/// flushed if the process died, and all that were synced if the power failed. Dropping the writer
/// unfinished is like a crash.
#[derive(Debug)]
pub struct DirectoryWriter {
    path: PathBuf,
    writer: Writer<File>,
    _lock: Lock,
}

impl DirectoryWriter {
    /// Starts or continues the log in an existing directory, with the default [`WriteOptions`].
    ///
    /// `header` is the pattern for each file, and its vclock is where a new log starts. An existing
    /// log must be of the same instance and reach that vclock; it goes on in a new file, after its
    /// last whole transaction. On Unix the directory is locked the way Tarantool locks it.
    pub fn open(path: impl AsRef<Path>, header: &FileHeader) -> Result<Self> {
        WriteOptions::new().open_directory(path, header)
    }

    pub(super) fn start(path: &Path, header: &FileHeader, options: &WriteOptions) -> Result<Self> {
        if header.file_type != FileType::Xlog {
            return Err(ErrorKind::InvalidInput(
                "a directory's log is made of xlogs",
            ))
            .in_file(path);
        }
        let lock = Lock::take(path).in_file(path)?;
        let header = continuation(path, header, options)?;
        remove_temporary_files(path).in_file(path)?;
        // A file named after the end of the log has no rows, so nothing is lost with it.
        let writer = start_file(path, &header, &options.clone().overwrite(true))?;
        Ok(Self {
            path: path.to_owned(),
            writer,
            _lock: lock,
        })
    }

    /// The position after the last transaction written.
    pub fn vclock(&self) -> &VClock {
        &self.writer.vclock
    }

    /// The header of the file being written.
    pub fn header(&self) -> &FileHeader {
        self.writer.header()
    }

    /// The size of the file being written, as [`Writer::size`] counts it.
    pub fn file_size(&self) -> u64 {
        self.writer.size()
    }

    /// Writes rows as one transaction from `replica_id`, and gives each row the next LSN.
    ///
    /// [Local](Row::is_local) rows are counted in component 0 instead.
    pub fn append<'a, I>(&mut self, replica_id: u32, rows: I) -> Result<()>
    where
        I: IntoIterator<Item: Borrow<Row<'a>>, IntoIter: Clone>,
    {
        let mut lsns = [self.vclock().get(0), self.vclock().get(replica_id)];
        self.write_transaction(rows.into_iter().map(move |row| {
            let row = row.borrow();
            let replica_id = if row.is_local() { 0 } else { replica_id };
            let lsn = &mut lsns[usize::from(replica_id != 0)];
            *lsn += 1;
            row.at(replica_id, *lsn)
        }))
    }

    /// Writes rows that have their LSNs, as [`Writer::write_transaction`] does.
    pub fn write_transaction<'a, I>(&mut self, rows: I) -> Result<()>
    where
        I: IntoIterator<Item: Borrow<Row<'a>>, IntoIter: Clone>,
    {
        self.rotate_if_full()?;
        self.writer.write_transaction(rows)
    }

    /// Writes a transaction that was read, as [`Writer::copy_transaction`] does.
    pub fn copy_transaction(&mut self, transaction: &Transaction<'_>) -> Result<()> {
        self.rotate_if_full()?;
        self.writer.copy_transaction(transaction)
    }

    /// Hands all that was written to the operating system.
    pub fn flush(&mut self) -> Result<()> {
        self.writer.flush()
    }

    /// Flushes, and waits until the file being written is on disk. Earlier files are there
    /// already, unless the mode is [`SyncMode::Never`].
    pub fn sync(&mut self) -> Result<()> {
        self.writer.flush_and_sync(true)
    }

    /// Closes the file being written and starts the next, unless it has no rows.
    pub fn rotate(&mut self) -> Result<()> {
        let mut header = self.header().clone();
        if header.vclock == *self.vclock() {
            return Ok(());
        }
        header.prev_vclock = Some(std::mem::replace(&mut header.vclock, self.vclock().clone()));
        self.writer.close()?;
        // Nothing may follow the end marker if the next file cannot be started.
        self.writer.is_poisoned = true;
        let options = self.writer.options.clone().overwrite(false);
        self.writer = start_file(&self.path, &header, &options)?;
        Ok(())
    }

    /// Removes the closed xlogs that hold no row after `vclock`, and returns their number.
    pub fn remove_before(&mut self, vclock: &VClock) -> Result<usize> {
        let signatures = Names::read(&self.path)?.xlogs;
        let mut removed = 0;
        for (&signature, &next) in signatures.iter().zip(signatures.iter().skip(1)) {
            let next = open_named(&self.path, FileType::Xlog, next, &ReadOptions::new())?;
            if !next.header().vclock.is_within(vclock) {
                break;
            }
            let path = self.path.join(FileType::Xlog.file_name(signature));
            fs::remove_file(&path).in_file(&*path)?;
            // One at a time, so that a power cut cannot leave a hole in the chain.
            if self.writer.options.sync != SyncMode::Never {
                sync_directory(&self.path).in_file(&*self.path)?;
            }
            removed += 1;
        }
        Ok(removed)
    }

    /// Closes the file being written, and returns the position of the log's end.
    pub fn finish(mut self) -> Result<VClock> {
        self.writer.close()?;
        Ok(self.writer.vclock)
    }

    fn rotate_if_full(&mut self) -> Result<()> {
        if self.writer.size() >= self.writer.options.file_bytes {
            self.rotate()
        } else {
            Ok(())
        }
    }
}

fn start_file(directory: &Path, header: &FileHeader, options: &WriteOptions) -> Result<Writer> {
    let mut writer = options.create(directory.join(header.file_name()), header)?;
    writer.publish()?;
    if let Some(target) = &mut writer.target {
        target.zeros_end = options.preallocate.then_some(writer.written);
    }
    Ok(writer)
}

/// The header of the file that continues the directory's log.
fn continuation(path: &Path, pattern: &FileHeader, options: &WriteOptions) -> Result<FileHeader> {
    let mut header = pattern.clone();
    header.set_preallocated(options.preallocate);
    let directory = Directory::open(path)?;
    let read = ReadOptions::new().limits(options.limits);
    if let Some(last) = directory.xlogs().last().or(directory.snapshots().last()) {
        check_instance(&read.open(&last.path)?, Some(pattern.instance))?;
    }
    if let Some(last) = directory.xlogs().last() {
        let mut reader = read.open(&last.path)?;
        header.vclock = last.header.vclock.clone();
        while let Some(transaction) = reader.next_transaction()? {
            let advanced = header.vclock.advance_in_order(transaction.rows());
            advanced.map_err(|error| transaction.locate(error))?;
        }
        if !pattern.vclock.is_within(&header.vclock) {
            let (reached, wanted) = (Box::new(header.vclock), Box::new(pattern.vclock.clone()));
            return Err(ErrorKind::Behind { reached, wanted }).in_file(&*last.path);
        }
        header.prev_vclock = match header.vclock == last.header.vclock {
            true => last.header.prev_vclock.clone(),
            false => Some(last.header.vclock.clone()),
        };
        if last.header.is_preallocated() {
            let marker = if reader.ending() == Some(Ending::Closed) {
                END_MARKER.len()
            } else {
                0
            };
            cut(&last.path, reader.consumed() + marker as u64).in_file(&*last.path)?;
        }
        // The next file's header vouches for these rows, which may still be only in memory.
        if options.sync != SyncMode::Never {
            reader.get_ref().sync_data().in_file(&*last.path)?;
        }
    }
    // The index leaves out a last file without a header. It is harmless only at the log's end.
    match Names::read(path)?.xlogs.pop() {
        Some(signature) if signature > header.vclock.sum() => Err(ErrorKind::IncompleteHeader)
            .in_file(&*path.join(FileType::Xlog.file_name(signature))),
        _ => Ok(header),
    }
}

/// Removes what follows the first `size` bytes of a file, and leaves one that has no more alone.
fn cut(path: &Path, size: u64) -> io::Result<()> {
    if fs::metadata(path)?.len() > size {
        File::options().write(true).open(path)?.set_len(size)?;
    }
    Ok(())
}

/// Removes the files that a crash left with no more than a header and without their names.
fn remove_temporary_files(directory: &Path) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name();
        let after_signature = name.to_str().and_then(|name| name.get(20..)).unwrap_or("");
        if after_signature.starts_with(".xlog.") && after_signature.ends_with(TEMPORARY_SUFFIX) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

#[derive(Debug)]
struct Lock(Option<File>);

impl Lock {
    fn take(directory: &Path) -> io::Result<Self> {
        if !cfg!(unix) {
            return Ok(Self(None));
        }
        let file = File::open(directory)?;
        match file.try_lock() {
            Ok(()) => Ok(Self(Some(file))),
            Err(TryLockError::WouldBlock) => Err(io::Error::new(
                io::ErrorKind::ResourceBusy,
                "another writer has the directory",
            )),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a process that another thread forks shares the handle.
        if let Some(file) = &self.0 {
            let _ = file.unlock();
        }
    }
}
