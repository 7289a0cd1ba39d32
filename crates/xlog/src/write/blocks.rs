//! Gathers encoded rows into blocks.

use std::io;

use zstd::zstd_safe::{self, CCtx};

use super::WriteOptions;
use crate::block::{FIXHEADER_BYTES, Fixheader, checksum};

/// Bytes that are ready to be written, followed by the block that is being filled.
#[derive(Default)]
pub(super) struct Blocks {
    buffer: Vec<u8>,
    /// Where the open block starts, with room left for its header.
    open: Option<usize>,
    compressor: Option<CCtx<'static>>,
    compressed: Vec<u8>,
}

impl Blocks {
    /// The number of bytes held.
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.buffer.len()
    }

    /// The size of the open block's payload.
    #[inline]
    pub(super) fn payload_len(&self) -> usize {
        self.open
            .map_or(0, |start| self.buffer.len() - start - FIXHEADER_BYTES)
    }

    /// The buffer, to append rows to.
    #[inline]
    pub(super) fn rows(&mut self) -> &mut Vec<u8> {
        if self.open.is_none() {
            self.open = Some(self.buffer.len());
            self.buffer.extend_from_slice(&[0; FIXHEADER_BYTES]);
        }
        &mut self.buffer
    }

    /// The buffer, when no block is open.
    #[inline]
    pub(super) fn ready(&mut self) -> &mut Vec<u8> {
        assert!(self.open.is_none(), "a block is still open");
        &mut self.buffer
    }

    /// Adds a whole block, if none is open and less than `limit` bytes are then held.
    #[inline]
    pub(super) fn append_within(&mut self, block: &[u8], limit: usize) -> bool {
        let fits = self.open.is_none() && self.buffer.len() + block.len() < limit;
        if fits {
            self.buffer.extend_from_slice(block);
        }
        fits
    }

    /// Closes the open block, if there is one.
    #[inline]
    pub(super) fn close(&mut self, options: &WriteOptions) -> io::Result<()> {
        self.open
            .take()
            .map_or(Ok(()), |start| self.seal(start, options))
    }

    fn seal(&mut self, start: usize, options: &WriteOptions) -> io::Result<()> {
        let payload_start = start + FIXHEADER_BYTES;
        let payload = &self.buffer[payload_start..];
        if payload.is_empty() {
            self.buffer.truncate(start);
            return Ok(());
        }
        let mut is_compressed = false;
        if let Some(level) = options.compression_level
            && payload.len() >= options.compress_from_bytes
        {
            self.compressed.clear();
            self.compressed
                .try_reserve(zstd_safe::compress_bound(payload.len()))?;
            let compressor = self.compressor.get_or_insert_with(CCtx::create);
            let len = compressor.compress(&mut self.compressed, payload, level);
            let len = len.map_err(|code| io::Error::other(zstd_safe::get_error_name(code)))?;
            is_compressed = len < payload.len();
        }
        if is_compressed {
            self.buffer.truncate(payload_start);
            self.buffer.extend_from_slice(&self.compressed);
        }
        let payload = &self.buffer[payload_start..];
        let header = Fixheader {
            is_compressed,
            payload_len: u32::try_from(payload.len())
                .expect("the writer limits a payload to 2 GiB"),
            checksum: checksum(0, payload),
        };
        self.buffer[start..payload_start].copy_from_slice(&header.encode());
        Ok(())
    }
}
