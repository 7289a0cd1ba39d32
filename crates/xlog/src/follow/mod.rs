//! Follows a log while it is written.

mod files;
mod options;
mod stream;
mod watch;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use serde::{Deserialize, Serialize};

pub use self::options::FollowOptions;
pub use self::stream::TransactionStream;
use self::watch::{Listing, Watch};
use crate::directory::Names;
use crate::error::InFile;
use crate::{ErrorKind, FileHeader, FileType, Reader, Result, Transaction, VClock};

/// A place in a directory's xlogs. Later places compare greater.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Position {
    /// The number in the file's name.
    pub signature: u64,
    /// The byte offset in that file.
    pub offset: u64,
}

/// Returns each whole transaction of a live log once, in order.
///
/// It goes on through rotation and through the writer's crashes and restarts. Whatever would lose
/// or repeat a row is an error. An error moves nothing, so the next poll reports it again unless
/// the files were put right. Synchronous transactions are returned as they are logged, which is
/// before they are confirmed.
#[derive(Debug)]
pub struct Follower {
    options: FollowOptions,
    listing: Listing,
    snapshot_listing: Option<Listing>,
    /// The one file to follow, if not the whole directory.
    only: Option<PathBuf>,
    file: Option<OpenFile>,
    /// The start, advanced by all that was read.
    vclock: VClock,
    /// The position of the log itself after the last row read.
    log_vclock: VClock,
    /// Whether a foreign start is still ahead, so that local rows are taken as covered.
    is_skipping_local: bool,
    /// The newest snapshot known to hold nothing that was missed.
    covered_snapshot: Option<u64>,
    /// Whether the last poll returned a transaction.
    has_transaction: bool,
    /// Whether the last poll found nothing.
    is_idle: bool,
    is_finished: bool,
}

#[derive(Debug)]
struct OpenFile {
    reader: Reader,
    path: PathBuf,
    signature: u64,
    header_len: u64,
    /// The size when the file was last looked at.
    size: u64,
    watch: Watch,
}

impl Follower {
    /// Follows the xlogs of a directory from the first row that `after` does not cover.
    pub fn open(directory: impl AsRef<Path>, after: VClock) -> Result<Self> {
        FollowOptions::new().after(after).open(directory)
    }

    fn start(directory: &Path, only: Option<&Path>, options: &FollowOptions) -> Result<Self> {
        let mut follower = Self {
            options: options.clone(),
            listing: Listing::new(directory),
            snapshot_listing: options.snap_dir.as_deref().map(Listing::new),
            only: only.map(Path::to_owned),
            file: None,
            vclock: options.start.clone().unwrap_or_default(),
            log_vclock: VClock::new(),
            is_skipping_local: options.is_start_foreign,
            covered_snapshot: None,
            has_transaction: false,
            is_idle: false,
            is_finished: false,
        };
        follower.twice(|follower| follower.refresh().and_then(|_| follower.open_first()))?;
        Ok(follower)
    }

    /// The next transaction, or `None` if all that the log held at the call has been returned.
    ///
    /// It never waits for the writer. On a quiet log it costs two `stat` calls.
    #[inline]
    pub fn poll(&mut self) -> Result<Option<Transaction<'_>>> {
        let found = self.twice(|follower| follower.advance(None))?;
        Ok(self.current(found))
    }

    /// As [`Self::poll`], but returns `None` too once [`Self::position`] has reached `end`.
    ///
    /// With an `end` from [`Self::end`], `None` means that all that was there at that moment has
    /// been returned, however fast the log grows.
    #[inline]
    pub fn poll_until(&mut self, end: Position) -> Result<Option<Transaction<'_>>> {
        let found = self.twice(|follower| follower.advance(Some(end)))?;
        Ok(self.current(found))
    }

    /// Waits for the next transaction. Returns `None` after `timeout`, which may be
    /// [`Duration::MAX`], or when a single file [is finished](Self::is_finished).
    pub fn wait(&mut self, timeout: Duration) -> Result<Option<Transaction<'_>>> {
        let mut began = None;
        while !self.twice(|follower| follower.advance(None))? {
            let left = timeout.saturating_sub(began.get_or_insert_with(Instant::now).elapsed());
            if left.is_zero() || self.is_finished {
                return Ok(None);
            }
            thread::sleep(left.min(self.options.poll_interval));
        }
        Ok(self.current(true))
    }

    /// The transaction that the last poll returned, and the header of its file.
    ///
    /// Unlike the poll's own result it borrows the follower only to read, so the other accessors
    /// can be used beside it.
    #[inline]
    #[doc(hidden)]
    pub fn last_transaction(&self) -> Option<(Transaction<'_>, &FileHeader)> {
        let reader = &self.file.as_ref().filter(|_| self.has_transaction)?.reader;
        Some((reader.current(), reader.header()))
    }

    /// The position to resume from: the start, advanced by every transaction returned.
    #[inline]
    pub fn vclock(&self) -> &VClock {
        &self.vclock
    }

    /// The position of the log itself after the last row read.
    ///
    /// If it is behind [`Self::vclock`] when a poll finds nothing, the log has not reached the
    /// start: this is a lagging replica, or a server that lost rows.
    pub fn log_vclock(&self) -> &VClock {
        &self.log_vclock
    }

    /// The header of the file being read, once there is one.
    #[inline]
    pub fn header(&self) -> Option<&FileHeader> {
        self.file.as_ref().map(|file| file.reader.header())
    }

    /// The path of the file being read, once there is one.
    pub fn path(&self) -> Option<&Path> {
        self.file.as_ref().map(|file| &*file.path)
    }

    /// The place before which every transaction has been returned or skipped.
    ///
    /// It moves a block at a time, and stays before an end marker or a torn tail.
    #[inline]
    pub fn position(&self) -> Position {
        self.file
            .as_ref()
            .map_or_else(Position::default, |file| Position {
                signature: file.signature,
                offset: file.reader.offset(),
            })
    }

    /// The present end of the log, for [`Self::poll_until`].
    ///
    /// [`Self::position`] may never reach it, since it includes an end marker or a torn tail.
    pub fn end(&self) -> Result<Position> {
        // Even with no file, the end lies after the start, so that a poll looks for lost rows.
        let mut end = Position {
            signature: 0,
            offset: 1,
        };
        if self.only.is_none() {
            // A snapshot beyond all xlogs stands for rows that were there and are collected.
            let listing = self.snapshot_listing.as_ref().unwrap_or(&self.listing);
            let newest = Names::read(&listing.path)?.snapshots.pop();
            if let Some(signature) = newest.filter(|newest| *newest > self.vclock.sum()) {
                end.signature = signature;
            }
        }
        Ok(self.sizes()?.into_iter().fold(end, Position::max))
    }

    /// How many bytes of the log are not read yet. An end marker or a torn tail that a poll has
    /// seen does not count.
    pub fn lag_bytes(&self) -> Result<u64> {
        let mut read = self.position();
        if let Some(file) = self.file.as_ref().filter(|_| self.is_idle) {
            read.offset = read.offset.max(file.size);
        }
        let unread = |end: &Position| match end.signature == read.signature {
            true => end.offset.saturating_sub(read.offset),
            false => end.offset,
        };
        Ok(self.sizes()?.iter().map(unread).sum())
    }

    /// Whether a single file has been read to its end, and will not grow. A directory never is.
    ///
    /// That is so when a later xlog is beside it, or it has rows and an end marker. Tarantool
    /// reopens a closed file that has no rows.
    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// The ends of the file being read and of those after it.
    fn sizes(&self) -> Result<Vec<Position>> {
        let mut ends = Vec::new();
        if let Some(file) = &self.file {
            // The name may be gone, or lead to a file that has replaced the open one.
            let open = file.reader.get_ref().metadata().in_file(&*file.path)?.len();
            let named = fs::metadata(&file.path).map_or(0, |metadata| metadata.len());
            ends.push(Position {
                signature: file.signature,
                offset: open.max(named),
            });
        }
        if self.only.is_none() {
            let current = self.file.as_ref().map(|file| file.signature);
            for signature in Names::read(&self.listing.path)?.xlogs {
                if Some(signature) > current {
                    let path = self.listing.path.join(FileType::Xlog.file_name(signature));
                    let offset = match fs::metadata(&path) {
                        Err(error) if error.kind() == io::ErrorKind::NotFound => 0,
                        metadata => metadata.in_file(&*path)?.len(),
                    };
                    ends.push(Position { signature, offset });
                }
            }
        }
        Ok(ends)
    }

    #[inline(always)]
    fn current(&self, found: bool) -> Option<Transaction<'_>> {
        self.file
            .as_ref()
            .filter(|_| found)
            .map(|file| file.reader.current())
    }

    /// Neither a listing nor a long read is atomic, so a fault counts only if a fresh look finds it.
    #[inline(always)]
    fn twice(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<bool>) -> Result<bool> {
        let mut is_retry = false;
        loop {
            let outcome = attempt(self);
            if outcome.is_ok() {
                return outcome;
            }
            self.forget()?;
            if std::mem::replace(&mut is_retry, true) {
                return outcome;
            }
        }
    }

    #[cold]
    fn forget(&mut self) -> Result<()> {
        self.is_idle = false;
        self.listing.invalidate();
        self.file
            .as_mut()
            .map_or(Ok(()), |file| file.reader.reread())
    }

    fn advance(&mut self, end: Option<Position>) -> Result<bool> {
        self.has_transaction = false;
        loop {
            if end.is_some_and(|end| self.position() >= end) {
                return Ok(false);
            }
            if self.is_idle || !self.read()? {
                // Listing comes before the last read: a file is complete once it has a successor.
                if !self.refresh()? && self.is_idle {
                    return Ok(false);
                }
                self.is_idle = false;
                self.prepare_last_read()?;
                if !self.read()? {
                    if self.open_next()? {
                        continue;
                    }
                    self.is_idle = true;
                    return Ok(false);
                }
            }
            if self.admit()? {
                self.has_transaction = true;
                return Ok(true);
            }
        }
    }

    #[inline]
    fn read(&mut self) -> Result<bool> {
        self.file
            .as_mut()
            .map_or(Ok(false), |file| file.reader.advance())
    }

    /// Moves the clocks past the transaction just read. Returns false if the start covers it.
    #[inline]
    fn admit(&mut self) -> Result<bool> {
        let Some(OpenFile { reader, .. }) = &mut self.file else {
            return Ok(false);
        };
        if self.is_skipping_local && self.vclock.is_within(&self.log_vclock) {
            self.is_skipping_local = false;
        }
        let transaction = reader.current();
        let admitted =
            is_new(&transaction, &self.vclock, self.is_skipping_local).and_then(|is_new| {
                self.log_vclock.advance_in_order(transaction.rows())?;
                Ok(is_new)
            });
        match admitted {
            Ok(is_new) => {
                transaction.rows().for_each(|row| self.vclock.advance(&row));
                Ok(is_new)
            }
            Err(error) => {
                let error = transaction.locate(error);
                reader.put_back();
                Err(error)
            }
        }
    }
}

/// Whether a transaction lies after `start`. Its local rows decide only if it has no others.
#[inline(always)]
fn is_new(transaction: &Transaction<'_>, start: &VClock, skip_local: bool) -> Result<bool> {
    // Rows that are local and rows that are replicated, each as (covered, all).
    let mut counts = [(0, 0); 2];
    for row in transaction.rows() {
        let (covered, all) = &mut counts[usize::from(row.replica_id != 0)];
        *covered += usize::from(start.covers(&row) || skip_local && row.replica_id == 0);
        *all += 1;
    }
    let [local, replicated] = counts;
    match if replicated.1 > 0 { replicated } else { local } {
        (0, _) => Ok(true),
        (covered, all) if covered == all => Ok(false),
        _ => Err(ErrorKind::InsideTransaction {
            tsn: transaction.tsn(),
        }
        .into()),
    }
}
