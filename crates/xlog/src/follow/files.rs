//! How a follower picks its first file and moves on to the next.

use std::fs;
use std::path::PathBuf;

use super::watch::{Watch, is_same_file};
use super::{Follower, OpenFile};
use crate::directory::{check_instance, check_link, check_type, open_named};
use crate::error::InFile;
use crate::{Ending, Error, ErrorKind, FileType, Reader, Result, VClock};

impl Follower {
    /// Looks at the directories and the open file. Returns whether any may have changed.
    pub(super) fn refresh(&mut self) -> Result<bool> {
        // Snapshots come first, so that the xlogs listed hold all that the snapshots listed do.
        let mut changed = self
            .snapshot_listing
            .as_mut()
            .map_or(Ok(false), |list| list.refresh())?;
        changed |= self.listing.refresh()?;
        if let Some(file) = &mut self.file {
            let metadata = file.reader.get_ref().metadata().in_file(&*file.path)?;
            file.size = metadata.len();
            changed |= file.watch.may_have_changed(&metadata);
        }
        Ok(changed)
    }

    pub(super) fn prepare_last_read(&mut self) -> Result<()> {
        let Some(file) = &mut self.file else {
            return Ok(());
        };
        file.check_size(file.size)?;
        file.reader.reread()
    }

    /// Opens the file that holds the first row wanted. Returns false if there is none yet.
    pub(super) fn open_first(&mut self) -> Result<bool> {
        let mut signatures = self.listing.names.xlogs.clone();
        if self.options.start.is_some() {
            signatures.reverse();
        }
        if self.only.is_some() {
            signatures = vec![0];
        }
        let mut oldest = None;
        for signature in signatures {
            let Some(reader) = self.open_xlog(signature)? else {
                continue;
            };
            if self.options.start.is_none() || self.covers(&reader.header().vclock) {
                self.enter(reader);
                return Ok(true);
            }
            oldest = Some(reader);
        }
        match oldest {
            Some(reader) => Err(self.collected(&reader)),
            None => self.check_snapshots().map(|()| false),
        }
    }

    /// Moves on from a file that is read to its end. Returns false if there is nowhere to go yet.
    pub(super) fn open_next(&mut self) -> Result<bool> {
        let Some(file) = &self.file else {
            return self.open_first();
        };
        if file.is_replaced()? {
            let Some(reader) = self.open_xlog(file.signature)? else {
                return file.check_size(0).map(|()| false);
            };
            return self.enter_replacement(reader).map(|()| true);
        }
        let later = self
            .listing
            .names
            .xlogs
            .iter()
            .filter(|later| **later > file.signature);
        if self.only.is_some() {
            let is_closed = file.has_blocks() && file.reader.ending() == Some(Ending::Closed);
            let is_listed = file
                .path
                .ends_with(FileType::Xlog.file_name(file.signature));
            self.is_finished = is_closed || (is_listed && later.count() > 0);
            return Ok(false);
        }
        for &signature in later {
            if let Some(reader) = self.open_xlog(signature)? {
                self.check_successor(file, &reader)?;
                self.enter(reader);
                return Ok(true);
            }
        }
        self.check_snapshots().map(|()| false)
    }

    /// Returns `None` for a file that has no header yet, or was collected since the listing.
    fn open_xlog(&self, signature: u64) -> Result<Option<Reader>> {
        let opened = match &self.only {
            Some(path) => self.options.read.open(path),
            None => open_named(
                &self.listing.path,
                FileType::Xlog,
                signature,
                &self.options.read,
            ),
        };
        match opened {
            Ok(reader) => {
                check_type(&reader, FileType::Xlog)?;
                check_instance(&reader, self.options.instance)?;
                Ok(Some(reader))
            }
            Err(error) if matches!(error.kind(), ErrorKind::IncompleteHeader) => Ok(None),
            Err(error) if error.is_not_found() && self.only.is_none() => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn check_successor(&self, file: &OpenFile, next: &Reader) -> Result<()> {
        let clocks = || {
            (
                Box::new(self.log_vclock.clone()),
                Box::new(next.header().vclock.clone()),
            )
        };
        if !self.log_vclock.is_within(&next.header().vclock) {
            let (reached, start) = clocks();
            return Err(ErrorKind::Diverged {
                reached,
                next: start,
            })
            .in_file(next.path());
        }
        if self.covers(&next.header().vclock) {
            return Ok(());
        }
        let link = check_link(file.reader.header(), next.header());
        let is_linked = link.is_ok() && next.header().prev_vclock.is_some();
        if !is_linked && !self.listing.names.xlogs.contains(&file.signature) {
            return Err(self.collected(next));
        }
        if self.options.allow_gaps {
            return link.in_file(next.path());
        }
        let (reached, start) = clocks();
        Err(ErrorKind::Gap {
            reached,
            next: start,
        })
        .in_file(next.path())
    }

    /// Fails if a snapshot is ahead of a log that has been read to its end.
    fn check_snapshots(&mut self) -> Result<()> {
        let listing = self.snapshot_listing.as_ref().unwrap_or(&self.listing);
        let newest = listing.names.snapshots.last().copied();
        let has_position = self.file.is_some() || self.options.start.is_some();
        let applies = has_position && self.only.is_none() && !self.options.allow_gaps;
        let Some(signature) = newest.filter(|_| applies && newest != self.covered_snapshot) else {
            return Ok(());
        };
        let snapshot =
            match open_named(&listing.path, FileType::Snap, signature, &self.options.read) {
                Err(error) if error.is_not_found() => return Ok(()),
                opened => opened?,
            };
        check_instance(&snapshot, self.options.instance)?;
        if !self.covers(&snapshot.header().vclock) {
            return Err(self.collected(&snapshot));
        }
        self.covered_snapshot = newest;
        Ok(())
    }

    /// Whether no row before `vclock` is still wanted.
    fn covers(&self, vclock: &VClock) -> bool {
        if self.is_skipping_local {
            vclock.without_local().is_within(&self.vclock)
        } else {
            vclock.is_within(&self.vclock)
        }
    }

    fn collected(&self, first_left: &Reader) -> Error {
        let wanted = Box::new(self.vclock.clone());
        let available = Box::new(first_left.header().vclock.clone());
        Error::from(ErrorKind::Collected { wanted, available }).in_file(first_left.path())
    }

    /// Starts over in a new file of the same name. The rows already returned are skipped.
    ///
    /// A restarted writer may replace a file that has no rows, and a copying tool any file.
    fn enter_replacement(&mut self, reader: Reader) -> Result<()> {
        if let Some(file) = &self.file {
            file.check_size(reader.get_ref().metadata().in_file(&*file.path)?.len())?;
            if reader.header().vclock != file.reader.header().vclock {
                self.check_successor(file, &reader)?;
            }
        }
        self.enter(reader);
        Ok(())
    }

    fn enter(&mut self, reader: Reader) {
        let header = reader.header();
        self.options.instance = Some(header.instance);
        self.log_vclock = header.vclock.clone();
        self.vclock.merge(&header.vclock);
        self.file = Some(OpenFile {
            path: reader.path().map(PathBuf::from).unwrap_or_default(),
            signature: header.vclock.sum(),
            header_len: reader.offset(),
            size: 0,
            watch: Watch::default(),
            reader,
        });
    }
}

impl OpenFile {
    fn has_blocks(&self) -> bool {
        self.reader.consumed() > self.header_len
    }

    /// Fails if a file of this size cannot hold the blocks that were read.
    fn check_size(&self, size: u64) -> Result<()> {
        if self.has_blocks() && size < self.reader.consumed() {
            return Err(ErrorKind::Shrunk { size }).in_file(&*self.path);
        }
        Ok(())
    }

    fn is_replaced(&self) -> Result<bool> {
        let open = self.reader.get_ref().metadata().in_file(&*self.path)?;
        Ok(fs::metadata(&self.path).is_ok_and(|named| !is_same_file(&open, &named)))
    }
}
