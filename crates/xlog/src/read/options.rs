//! How to read a file, and what a reader reports besides its rows.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use super::input::Input;
use crate::error::InFile;
use crate::{Error, Limits, Reader, Result};

/// Settings for a [`Reader`].
#[derive(Debug, Clone, Default)]
pub struct ReadOptions {
    pub(super) limits: Limits,
    pub(super) salvage: bool,
    pub(super) threads: usize,
}

impl ReadOptions {
    /// The default limits, no salvage and one thread.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the largest input accepted.
    #[must_use]
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Goes on after damage, at the next block that has a good checksum.
    ///
    /// Transactions are lost that way, so look at [`Reader::skipped`]. A bad file header and a
    /// failure to read are still errors.
    #[must_use]
    pub fn salvage(mut self, salvage: bool) -> Self {
        self.salvage = salvage;
        self
    }

    /// Lets [`Reader::verify`] and [`Reader::pass_stretches`] use this many threads, up to 8.
    ///
    /// With more than one they read 4 MiB ahead. Results and errors stay the same.
    #[must_use]
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// Opens a file and reads its header.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Reader<File>> {
        let path = path.as_ref();
        let mut reader =
            Reader::start(File::open(path).in_file(path)?, Some(path), self).in_file(path)?;
        reader.rewind = Some(Input::reread);
        Ok(reader)
    }

    /// Reads the header from any source, such as a slice. The source needs no buffering.
    pub fn read<R: Read>(&self, source: R) -> Result<Reader<R>> {
        Reader::start(source, None, self)
    }
}

/// How a file that is not damaged ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// With the end marker.
    Closed,
    /// After a whole transaction, with no end marker: its writer is running, or was killed.
    Open,
    /// With part of a block or of a transaction, which Tarantool's recovery ignores too.
    Torn {
        /// Where the block that holds the start of the unfinished part is.
        offset: u64,
    },
}

/// What salvage passed over.
#[derive(Debug)]
#[non_exhaustive]
pub struct Skipped {
    /// The bytes of the file that were skipped. Where rows in a block with a good checksum were
    /// skipped, the range holds that whole block.
    pub bytes: Range<u64>,
    /// The encoded size, before compression, of the rows skipped in blocks with a good checksum.
    pub row_bytes: usize,
    /// What was wrong.
    pub cause: Error,
}
