//! Commits on their way into a backup, and back.

use std::fs;
use std::io::{Read, Write};
use std::path::Path;
use std::time::SystemTime;

use sluicedb_pipe::{Cutoff, Until};
use sluicedb_xlog::{
    DirectoryWriter, FileHeader, FileType, Follower, Reader, Uuid, WriteOptions, Writer,
};

use super::writer::{FILE_BYTES, new_instance, unwritable};
use super::{REPLICA, damaged, unusable, vclock};
use crate::{Error, Result};

/// Writes the commits after one version and up to another as one xlog. The writer may go on meanwhile.
pub(crate) fn export(
    dir: &Path,
    instance: Uuid,
    [after, through]: [u64; 2],
    out: impl Write,
) -> Result<()> {
    let failed = |cause: sluicedb_xlog::Error| Error::Fault(cause.to_string());
    let header = FileHeader::new(FileType::Xlog, instance, vclock(after));
    let mut copy: Writer<_> =
        (WriteOptions::new().compression(None).write(out, &header)).map_err(failed)?;
    if after < through {
        let mut follower = Follower::open(dir, vclock(after)).map_err(unusable)?;
        while follower.vclock().get(REPLICA) < through {
            let Some(commit) = follower.poll().map_err(unusable)? else {
                let (path, end) = (follower.path().unwrap_or(dir), follower.position().offset);
                return Err(damaged(
                    path,
                    end,
                    format_args!("it ends before version {through}"),
                ));
            };
            copy.copy_transaction(&commit).map_err(failed)?;
        }
    }
    copy.finish().map(drop).map_err(failed)
}

/// The last commit to restore.
#[derive(Clone, Copy, Debug)]
pub enum Limit {
    /// The last whose version is at most this.
    Version(u64),
    /// The last before the first that was made later than this.
    Time(SystemTime),
}

/// A new journal, which is put together from exported commits. It belongs to no earlier database.
pub struct RestoredJournal(DirectoryWriter);

impl RestoredJournal {
    /// Makes the directory, for the commits after a version.
    pub fn create(dir: &Path, after: u64) -> Result<Self> {
        fs::create_dir(dir).map_err(unwritable)?;
        let header = FileHeader::new(FileType::Xlog, new_instance(), vclock(after));
        let options = WriteOptions::new().compression(None).file_bytes(FILE_BYTES);
        options
            .open_directory(dir, &header)
            .map(Self)
            .map_err(unwritable)
    }

    /// Adds those commits of an export that it lacks.
    pub fn append(&mut self, export: impl Read, limit: Option<Limit>) -> Result<()> {
        let unreadable = |cause: sluicedb_xlog::Error| Error::Fault(cause.to_string());
        let mut export = Reader::new(export).map_err(unreadable)?;
        let mut cutoff = limit.map(|limit| match limit {
            Limit::Version(version) => Cutoff::new(Until::from(vclock(version))),
            Limit::Time(time) => Cutoff::new(Until::from(time)),
        });
        while let Some(commit) = export.next_transaction().map_err(unreadable)? {
            let next = self.0.vclock().get(REPLICA) + 1;
            if commit.last().lsn < next {
                continue;
            } else if commit.first().lsn != next {
                return Err(Error::Fault(format!(
                    "the backup lacks the commit after version {}",
                    next - 1
                )));
            } else if cutoff
                .as_mut()
                .is_some_and(|own| !own.includes(&commit, self.0.vclock()))
            {
                break;
            }
            self.0.copy_transaction(&commit).map_err(unwritable)?;
        }
        Ok(())
    }

    /// Makes it durable.
    pub fn finish(self) -> Result<()> {
        self.0.finish().map(drop).map_err(unwritable)
    }
}
