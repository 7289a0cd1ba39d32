//! Bounds on what a file can make a reader do.

use crate::block::PAYLOAD_BYTES_MAX;
use crate::msgpack::NESTING_MAX;

/// The largest input that a reader accepts.
///
/// The default sizes admit all that Tarantool can write. Memory is taken as bytes arrive, never
/// on the word of a length field. A file's text header is limited to 64 KiB.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    pub(crate) block_bytes: usize,
    pub(crate) decoded_bytes: usize,
    pub(crate) nesting: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            block_bytes: PAYLOAD_BYTES_MAX,
            decoded_bytes: PAYLOAD_BYTES_MAX,
            nesting: NESTING_MAX,
        }
    }
}

impl Limits {
    /// Limits a block's payload as stored. The default, 2 GiB, is also the format's maximum.
    #[must_use]
    pub fn block_bytes(mut self, limit: usize) -> Self {
        self.block_bytes = limit.min(PAYLOAD_BYTES_MAX);
        self
    }

    /// Limits a decompressed payload, and a transaction that spans blocks. The default is 2 GiB.
    #[must_use]
    pub fn decoded_bytes(mut self, limit: usize) -> Self {
        self.decoded_bytes = limit;
        self
    }

    /// Limits the depth of arrays and maps in a row, counting the body itself. The default is 1024.
    #[must_use]
    pub fn nesting(mut self, limit: u32) -> Self {
        self.nesting = limit;
        self
    }
}
