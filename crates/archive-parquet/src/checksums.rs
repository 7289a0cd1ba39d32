//! Reads a file in blocks whose checksums the manifest holds. Parquet's writer adds none itself.

use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use parquet::errors::Result;
use parquet::file::reader::{ChunkReader, Length};

use crate::run::Run;

const BLOCK_BYTES: usize = 16 << 10;

pub(crate) fn of(bytes: &[u8]) -> Vec<u32> {
    bytes.chunks(BLOCK_BYTES).map(crc32c::crc32c).collect()
}

#[derive(Clone)]
pub(crate) struct Checked {
    run: Arc<Run>,
    open: Arc<Mutex<Open>>,
}

struct Open {
    file: fs::File,
    /// The last blocks that were read, and where they begin. The next page mostly begins in them.
    last: (usize, Bytes),
}

impl Checked {
    pub(crate) fn open(run: Arc<Run>) -> io::Result<Self> {
        let file = fs::File::open(&run.file.path)?;
        let last = (0, Bytes::new());
        let open = Arc::new(Mutex::new(Open { file, last }));
        Ok(Self { run, open })
    }

    fn bytes(&self, start: usize, length: usize) -> io::Result<Bytes> {
        let (listing, mut open) = (&self.run.listing, self.open.lock());
        let end = start.saturating_add(length);
        if end > listing.bytes {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if start < open.last.0 || end > open.last.0 + open.last.1.len() {
            let first = start / BLOCK_BYTES;
            let from = first * BLOCK_BYTES;
            let mut blocks = vec![0; end.next_multiple_of(BLOCK_BYTES).min(listing.bytes) - from];
            open.file.seek(SeekFrom::Start(from as u64))?;
            open.file.read_exact(&mut blocks)?;
            if !listing.checksums[first..].starts_with(&of(&blocks)) {
                return Err(io::Error::other(format!(
                    "wrong checksum after byte {from}"
                )));
            }
            open.last = (from, blocks.into());
        }
        Ok(open.last.1.slice(start - open.last.0..end - open.last.0))
    }
}

impl Length for Checked {
    fn len(&self) -> u64 {
        self.run.listing.bytes as u64
    }
}

impl ChunkReader for Checked {
    type T = Rest;

    fn get_read(&self, start: u64) -> Result<Rest> {
        Ok(Rest(self.clone(), start as usize))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        Ok(self.bytes(start as usize, length)?)
    }
}

/// A file from some place on.
pub(crate) struct Rest(Checked, usize);

impl Read for Rest {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer
            .len()
            .min(self.0.run.listing.bytes.saturating_sub(self.1));
        self.0
            .bytes(self.1, length)?
            .copy_to_slice(&mut buffer[..length]);
        self.1 += length;
        Ok(length)
    }
}
