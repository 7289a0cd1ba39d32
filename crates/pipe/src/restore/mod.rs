//! Writes a directory that holds a journal's state at a point in its past.

mod limbo;
mod walk;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use sluicedb_xlog::{Directory, Entry, FileHeader, Transaction, VClock, Writer};

use self::limbo::Voids;
use self::walk::Walk;
use crate::Until;
use crate::files::{Meter, Raw, convert_file};
use crate::schema::Spaces;
use crate::staging::{Staging, refuse_existing};
use crate::{Error, Progress, Report, Result};

/// Writes a directory from which Tarantool starts as it was at a point in the past.
///
/// It holds the newest snapshot that is not after the point, and the whole transactions from there
/// to the point, less those that were rolled back or are still undecided. The log is read beyond
/// the point for as long as an earlier transaction awaits its fate, and a row that confirms one is
/// kept. Rows keep their LSNs.
///
/// Vinyl spaces are restored from the log alone, so they need a snapshot from before their creation.
#[derive(Debug, Clone)]
#[must_use]
pub struct Restore {
    until: Until,
    snap_dir: Option<PathBuf>,
}

/// What a [`Restore`] wrote.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Restored {
    /// The snapshot that it started from.
    pub snapshot: PathBuf,
    /// The position of the result.
    pub vclock: VClock,
    /// The number of transactions written after the snapshot.
    pub transactions: u64,
    /// The number of transactions before the point that were rolled back or are undecided.
    pub unconfirmed: u64,
    /// Whether the log is known to get as far as the point.
    pub is_reached: bool,
}

impl Restore {
    /// A restore to a [`VClock`], a [`SystemTime`](std::time::SystemTime) or an [`Until`].
    pub fn new(until: impl Into<Until>) -> Self {
        Self {
            until: until.into(),
            snap_dir: None,
        }
    }

    /// Says where the snapshots are, if not beside the xlogs.
    pub fn snap_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.snap_dir = Some(path.into());
        self
    }

    /// Reads the directory `source`, which may be in use, and writes `destination`, which must not
    /// exist. `progress` is called often, and can stop the run.
    pub fn run(
        &self,
        source: impl AsRef<Path>,
        destination: impl AsRef<Path>,
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Restored> {
        let (source, destination) = (source.as_ref(), destination.as_ref());
        refuse_existing(destination)?;
        let snapshots = self.snap_dir.as_deref().unwrap_or(source);
        let (snapshot, spaces) = self.find_snapshot(snapshots, source)?;
        let start = || Walk::new(source, snapshots, &snapshot.header, &spaces, &self.until);
        let (mut first, mut second) = (start()?, start()?);
        let meter = &mut Meter::new(snapshot.size + 2 * first.bytes_left()?, &mut progress);
        let staging = Staging::create(destination)?;
        let path = staging.path().join(snapshot.header.file_name());
        convert_file(
            &snapshot.path,
            &path,
            &mut Raw,
            meter,
            &mut Report::default(),
        )?;

        // A first reading learns each transaction's fate, so that none has to be held in memory.
        first.run(u64::MAX, meter, |_, _, _| Ok(()))?;
        let (count, is_reached, read) = (first.count(), first.is_reached(), first.vclock().clone());
        let mut voids = Voids::new(first.into_voids());
        let mut log = Log {
            directory: staging.path(),
            vclock: snapshot.header.vclock.clone(),
            file: None,
        };
        let (mut transactions, mut unconfirmed) = (0, 0);
        second.run(count, meter, |transaction, header, number| {
            let is_void = voids.hold(transaction, number);
            if is_void && transaction.rows().any(|row| row.row_type.is_dml()) {
                unconfirmed += 1;
                return Ok(());
            }
            transactions += 1;
            log.write(transaction, header)
        })?;
        if (second.count(), second.vclock()) != (count, &read) {
            let cause = crate::error::refusal("the log lost rows while it was read".to_owned());
            return Err(cause.in_file(source).into());
        }
        let vclock = log.finish()?;
        meter.advance(0)?;
        staging.publish()?;
        Ok(Restored {
            snapshot: snapshot.path,
            vclock,
            transactions,
            unconfirmed,
            is_reached,
        })
    }

    fn find_snapshot(&self, snapshots: &Path, logs: &Path) -> Result<(Entry, Spaces)> {
        let directory = Directory::open_readable(snapshots)?;
        let mut older = directory.snapshots().iter().rev();
        let Some(newest) = older.find(|entry| self.until.is_after(entry, logs)) else {
            return Err(Error::NoSnapshot {
                directory: snapshots.to_owned(),
                until: self.until.clone(),
            });
        };
        let spaces = Spaces::of_snapshot(&newest.path)?;
        if spaces.vinyl.is_empty() {
            return Ok((newest.clone(), spaces));
        }
        // A snapshot lacks vinyl's data, but the log has all of it from a space's creation on.
        let logs = Directory::open_readable(logs)?;
        for entry in older.filter(|entry| logs.locate_vclock(&entry.header.vclock).is_some()) {
            let spaces = Spaces::of_snapshot(&entry.path)?;
            if spaces.vinyl.is_empty() {
                return Ok((entry.clone(), spaces));
            }
        }
        Err(Error::Vinyl {
            snapshot: newest.path.clone(),
            spaces: spaces.vinyl,
        })
    }
}

/// The restored xlogs: one for each source file that has rows to give, as each names its writer's
/// version. Each starts where the one before it ends.
struct Log<'a> {
    directory: &'a Path,
    vclock: VClock,
    /// The open file, and the signature of its source.
    file: Option<(Writer, u64)>,
}

impl Log<'_> {
    fn write(
        &mut self,
        transaction: &Transaction<'_>,
        source: &FileHeader,
    ) -> sluicedb_xlog::Result<()> {
        let signature = source.vclock.sum();
        let writer = match &mut self.file {
            Some((writer, open)) if *open == signature => writer,
            file => {
                let mut header = source.clone();
                (header.vclock, header.prev_vclock) = (self.vclock.clone(), None);
                if let Some((previous, _)) = file.take() {
                    header.prev_vclock = Some(previous.header().vclock.clone());
                    previous.finish()?;
                }
                let writer = Writer::create(self.directory.join(header.file_name()), &header)?;
                &mut file.insert((writer, signature)).0
            }
        };
        transaction.rows().for_each(|row| self.vclock.advance(&row));
        writer.copy_transaction(transaction)
    }

    fn finish(self) -> sluicedb_xlog::Result<VClock> {
        self.file.map(|(writer, _)| writer.finish()).transpose()?;
        Ok(self.vclock)
    }
}
