//! A block: entries in order, then the start of each as a little-endian u16, then their number.
//! An entry is the length of its key, the length of its value, its weight, its key and its value.

use std::ops::Range;

use sluicedb_store::Bytes;

use super::Entry;
use super::codec::{read_length, read_signed, write_number, write_signed};

/// A block ends with the first entry that takes it to this size, so every start fits a u16.
const BLOCK_BYTES: usize = 4096;

#[derive(Default)]
pub(super) struct BlockBuilder {
    bytes: Vec<u8>,
    starts: Vec<u16>,
    last: Located,
}

impl BlockBuilder {
    #[inline]
    pub(super) fn push(&mut self, entry: Entry<'_>) {
        debug_assert!(!self.is_full());
        self.starts.push(self.bytes.len() as u16);
        write_number(entry.key.len() as u64, &mut self.bytes);
        write_number(entry.value.len() as u64, &mut self.bytes);
        write_signed(entry.weight, &mut self.bytes);
        self.last = Located::new(
            self.bytes.len(),
            entry.key.len(),
            entry.value.len(),
            entry.weight,
        );
        self.bytes.extend_from_slice(entry.key);
        self.bytes.extend_from_slice(entry.value);
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.bytes.len() >= BLOCK_BYTES
    }

    #[inline]
    pub(super) fn last(&self) -> Option<Entry<'_>> {
        (!self.starts.is_empty()).then(|| self.last.entry(&self.bytes))
    }

    pub(super) fn finish(&mut self) -> Bytes {
        let count = self.starts.len() as u16;
        self.bytes.extend(
            self.starts
                .drain(..)
                .chain([count])
                .flat_map(u16::to_le_bytes),
        );
        let block = Bytes::copy_from_slice(&self.bytes);
        self.bytes.clear();
        block
    }
}

/// Where an entry lies in some bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Located {
    key_start: usize,
    value_start: usize,
    end: usize,
    pub(super) weight: i64,
}

impl Located {
    #[inline]
    pub(super) fn new(
        key_start: usize,
        key_length: usize,
        value_length: usize,
        weight: i64,
    ) -> Self {
        let value_start = key_start + key_length;
        Self {
            key_start,
            value_start,
            end: value_start + value_length,
            weight,
        }
    }

    #[inline]
    pub(super) fn entry(self, bytes: &[u8]) -> Entry<'_> {
        Entry {
            key: &bytes[self.key_start..self.value_start],
            value: &bytes[self.value()],
            weight: self.weight,
        }
    }

    #[inline]
    pub(super) fn value(self) -> Range<usize> {
        self.value_start..self.end
    }
}

/// A block being read. Its methods return `None` if it is damaged.
#[derive(Default)]
pub(super) struct Block {
    pub(super) bytes: Bytes,
    pub(super) count: usize,
    starts_at: usize,
}

impl Block {
    #[inline]
    pub(super) fn parse(bytes: Bytes) -> Option<Self> {
        let count = usize::from(u16::from_le_bytes(*bytes.last_chunk()?));
        let starts_at = bytes.len().checked_sub(2 * count + 2)?;
        (count > 0).then_some(Self {
            bytes,
            count,
            starts_at,
        })
    }

    #[inline]
    pub(super) fn locate(&self, index: usize) -> Option<Located> {
        let start = u16::from_le_bytes(
            *self
                .bytes
                .get(self.starts_at + 2 * index..)?
                .first_chunk()?,
        );
        let mut rest = self.bytes.get(usize::from(start)..self.starts_at)?;
        let (key_length, value_length) = (read_length(&mut rest)?, read_length(&mut rest)?);
        let weight = read_signed(&mut rest)?;
        (key_length.checked_add(value_length)? <= rest.len()).then(|| {
            Located::new(
                self.starts_at - rest.len(),
                key_length,
                value_length,
                weight,
            )
        })
    }

    /// The number of entries that come before the given key and value.
    #[inline]
    pub(super) fn rank(&self, key: &[u8], value: &[u8]) -> Option<usize> {
        let (mut low, mut high) = (0, self.count);
        while low < high {
            let middle = low.midpoint(high);
            let entry = self.locate(middle)?.entry(&self.bytes);
            if (entry.key, entry.value) < (key, value) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Some(low)
    }
}
