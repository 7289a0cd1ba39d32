//! Keeps the commits since a backup, so that the next can add them to it.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use sluicedb_xlog::Directory;

use super::{REPLICA, unusable};
use crate::Result;
use crate::error::refuse;

const EXTENSION: &str = "hold";
const NAME_BYTES_MAX: usize = 64;

/// A hold that would keep more lapses, so that a backup which nobody adds to can't fill the disk.
pub(super) const HELD_BYTES_MAX: u64 = 1 << 30;

/// One backup's claim on a journal: a file in it, with the version that the backup has reached.
pub struct Hold(PathBuf);

impl Hold {
    /// Neither reads nor writes.
    pub fn new(journal: &Path, backup: &str) -> Result<Self> {
        let is_plain = backup.bytes().all(|own| own.is_ascii_alphanumeric());
        if !is_plain || !(1..=NAME_BYTES_MAX).contains(&backup.len()) {
            return refuse(format!(
                "a backup's id is 1 to {NAME_BYTES_MAX} letters and digits"
            ));
        }
        Ok(Self(journal.join(backup).with_extension(EXTENSION)))
    }

    /// The version after which commits are kept. None if it has lapsed, or can't be read.
    pub fn version(&self) -> Option<u64> {
        fs::read_to_string(&self.0).ok()?.trim().parse().ok()
    }

    /// Durably keeps the commits after `version`, and lets go of those before.
    pub fn set(&self, version: u64) -> io::Result<()> {
        let draft = self.0.with_extension("new");
        let mut file = fs::File::create(&draft)?;
        writeln!(file, "{version}")?;
        file.sync_all()?;
        fs::rename(draft, &self.0)?;
        match self.0.parent().filter(|_| cfg!(unix)) {
            Some(journal) => fs::File::open(journal)?.sync_all(),
            None => Ok(()),
        }
    }
}

/// Lowers the version up to which the journal may go, and ends the holds that keep too much.
pub(super) fn lowest(journal: &Path, version: u64, bytes_max: u64) -> Result<u64> {
    let failed = |cause| unusable(format_args!("{}: {cause}", journal.display()));
    let mut holds = Vec::new();
    for entry in fs::read_dir(journal).map_err(failed)? {
        let hold = Hold(entry.map_err(failed)?.path());
        if hold.0.extension().is_some_and(|own| own == EXTENSION) {
            holds.extend(
                hold.version()
                    .filter(|own| *own < version)
                    .map(|own| (own, hold)),
            );
        }
    }
    if holds.is_empty() {
        return Ok(version);
    }
    let directory = Directory::open(journal).map_err(unusable)?;
    let mut lowest = version;
    for (held, hold) in holds {
        let kept = directory.xlogs().windows(2).filter(|pair| {
            let end = pair[1].header.vclock.get(REPLICA);
            held < end && end <= version
        });
        let is_too_much = kept.map(|pair| pair[0].size).sum::<u64>() > bytes_max;
        if !(is_too_much && fs::remove_file(&hold.0).is_ok()) {
            lowest = lowest.min(held);
        }
    }
    Ok(lowest)
}

#[cfg(test)]
mod tests {
    use sluicedb_xlog::{Dml, FileHeader, FileType, Request, WriteOptions};

    use super::*;
    use crate::journal::vclock;
    use crate::journal::writer::new_instance;

    #[test]
    fn a_hold_lapses_once_it_keeps_too_much() {
        let dir = tempfile::tempdir().unwrap();
        let header = FileHeader::new(FileType::Xlog, new_instance(), vclock(0));
        let mut log = WriteOptions::new().open_directory(&dir, &header).unwrap();
        for _ in 0..4 {
            let insert = Dml::new(512, Request::Insert { tuple: b"\x91\x07" });
            log.append(REPLICA, [insert.encode(&mut Vec::new())])
                .unwrap();
            log.rotate().unwrap();
        }
        let size = Directory::open(&dir).unwrap().xlogs()[3].size;
        let [old, new] = ["old", "new"].map(|name| Hold::new(dir.path(), name).unwrap());
        old.set(1).unwrap();
        new.set(3).unwrap();
        assert_eq!(lowest(dir.path(), 4, 4 * size).unwrap(), 1);
        assert_eq!(lowest(dir.path(), 4, 2 * size).unwrap(), 3);
        assert_eq!([old.version(), new.version()], [None, Some(3)]);
        assert_eq!(lowest(dir.path(), 2, 0).unwrap(), 2);
        assert!(Hold::new(dir.path(), "../out").is_err());
    }
}
