//! A run: sorted entries in blocks, with an index that finds the block of a key.

use std::cell::Cell;

use sluicedb_store::Bytes;

use super::Entry;
use super::block::{Block, BlockBuilder, Located};
use super::cache::RunToken;
use super::codec::{read_bytes, read_length, read_number, write_bytes, write_number};
use super::filter::{Filter, KeyHash};
use super::first_bytes;
use super::keys::{Origin, Place};
use crate::Result;

pub(super) struct Run {
    pub(super) blocks: Blocks,
    pub(super) size: RunSize,
    pub(super) index: RunIndex,
    /// How often an entry was read only to find that a newer run cancels it. It is not stored.
    pub(super) wasted_reads: Cell<u64>,
}

pub(super) enum Blocks {
    /// New, or small enough to live in the manifest.
    InMemory(Vec<Bytes>),
    Stored {
        id: u64,
        count: usize,
        token: RunToken,
    },
}

#[derive(Clone, Copy, Default)]
pub(super) struct RunSize {
    pub(super) bytes: u64,
    pub(super) entries: u64,
    /// The entries that are there to cancel older ones.
    pub(super) removals: u64,
}

impl Run {
    pub(super) fn is_stored(&self) -> bool {
        matches!(self.blocks, Blocks::Stored { .. })
    }

    #[inline]
    pub(super) fn block_count(&self) -> usize {
        match &self.blocks {
            Blocks::InMemory(blocks) => blocks.len(),
            Blocks::Stored { count, .. } => *count,
        }
    }

    #[inline]
    pub(super) fn note_wasted_read(&self) {
        self.wasted_reads.set(self.wasted_reads.get() + 1);
    }

    /// Where the entries from a key and value on begin: a block's number, that block, and a place in it.
    #[inline]
    pub(super) fn seek(
        &self,
        place: Place,
        origin: Origin<'_>,
        key: &[u8],
        value: &[u8],
    ) -> Result<(usize, Block, usize)> {
        let number = self.index.first_block(key, value);
        let block = self.block(place, origin, number, true)?;
        let index = block.rank(key, value).ok_or_else(|| place.damaged())?;
        Ok((number, block, index))
    }

    /// Reads a block, and caches it if it is `likely_needed_again`.
    #[inline]
    pub(super) fn block(
        &self,
        place: Place,
        origin: Origin<'_>,
        number: usize,
        likely_needed_again: bool,
    ) -> Result<Block> {
        let bytes = match (&self.blocks, origin) {
            (Blocks::InMemory(blocks), _) => blocks[number].clone(),
            (Blocks::Stored { id, .. }, Origin::Snapshot(_)) => {
                origin.require(place, &place.block_key(*id, number))?
            }
            (Blocks::Stored { id, token, .. }, Origin::Transaction(transaction)) => {
                match transaction.cache.get(*token, number) {
                    Some(bytes) => bytes,
                    None => {
                        let bytes = origin.require(place, &place.block_key(*id, number))?;
                        if likely_needed_again {
                            // A copy, since the store's bytes may hold on to a larger buffer.
                            transaction.cache.insert(
                                *token,
                                number,
                                Bytes::copy_from_slice(&bytes),
                            );
                        }
                        bytes
                    }
                }
            }
        };
        Block::parse(bytes).ok_or_else(|| place.damaged())
    }
}

/// What an index needs of a key.
#[derive(Clone, Copy)]
pub(super) struct Sought {
    start: u64,
    hash: KeyHash,
}

impl Sought {
    #[inline]
    pub(super) fn of(key: &[u8]) -> Self {
        Self {
            start: first_bytes(key),
            hash: KeyHash::of(key),
        }
    }
}

/// The default rules nothing out and points at the first block, which suits a scan or a single block.
#[derive(Default)]
pub(super) struct RunIndex {
    filter: Filter,
    /// The first bytes of its least and its greatest key. Where keys rise, they rule a run out sooner than the filter.
    span: Option<[u64; 2]>,
    /// For each block but the first, a key and value above the block before and not above this one.
    bounds: Vec<Located>,
    bound_bytes: Vec<u8>,
}

impl RunIndex {
    #[inline]
    pub(super) fn may_hold(&self, sought: Sought) -> bool {
        self.span
            .is_none_or(|[least, greatest]| (least..=greatest).contains(&sought.start))
            && self.filter.may_hold(sought.hash)
    }

    /// The block in which to start looking for entries from the given key and value on.
    #[inline]
    pub(super) fn first_block(&self, key: &[u8], value: &[u8]) -> usize {
        self.bounds.partition_point(|bound| {
            let bound = bound.entry(&self.bound_bytes);
            (bound.key, bound.value) <= (key, value)
        })
    }

    pub(super) fn block_count(&self) -> usize {
        self.bounds.len() + 1
    }

    fn push_bound(&mut self, key: &[u8], value: &[u8]) {
        self.bounds.push(Located::new(
            self.bound_bytes.len(),
            key.len(),
            value.len(),
            0,
        ));
        self.bound_bytes.extend_from_slice(key);
        self.bound_bytes.extend_from_slice(value);
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for end in self.span.unwrap_or([0, u64::MAX]) {
            write_number(end, &mut out);
        }
        write_number(self.bounds.len() as u64, &mut out);
        for bound in &self.bounds {
            let bound = bound.entry(&self.bound_bytes);
            write_bytes(bound.key, &mut out);
            write_bytes(bound.value, &mut out);
        }
        self.filter.write(&mut out);
        out
    }

    pub(super) fn from_bytes(mut input: &[u8]) -> Option<Self> {
        let span = Some([read_number(&mut input)?, read_number(&mut input)?]);
        let mut index = Self {
            span,
            ..Self::default()
        };
        for _ in 0..read_length(&mut input)? {
            index.push_bound(read_bytes(&mut input)?, read_bytes(&mut input)?);
        }
        index.filter = Filter::read(input)?;
        Some(index)
    }
}

/// Makes runs from entries in order. Its buffers serve one run after another.
#[derive(Default)]
pub(super) struct RunBuilder {
    block: BlockBuilder,
    hashes: Vec<KeyHash>,
    blocks: Vec<Bytes>,
    size: RunSize,
    index: RunIndex,
}

impl RunBuilder {
    #[inline]
    pub(super) fn push(&mut self, entry: Entry<'_>) {
        if self.block.is_full() {
            self.start_block(entry);
        }
        if self.size.entries == 0 {
            self.index.span = Some([first_bytes(entry.key); 2]);
        }
        let hash = KeyHash::of(entry.key);
        if self.hashes.last() != Some(&hash) {
            self.hashes.push(hash);
        }
        self.block.push(entry);
        self.size.entries += 1;
        self.size.removals += u64::from(entry.weight <= 0);
    }

    /// Bounds are cut as short as they can be, so that large rows don't make a large index.
    fn start_block(&mut self, first: Entry<'_>) {
        match self.block.last() {
            Some(last) if last.key == first.key => self
                .index
                .push_bound(first.key, shortest_above(last.value, first.value)),
            Some(last) => self
                .index
                .push_bound(shortest_above(last.key, first.key), &[]),
            None => return,
        }
        self.blocks.push(self.block.finish());
    }

    /// `None` if there were no entries.
    pub(super) fn finish(&mut self) -> Option<Run> {
        let greatest = first_bytes(self.block.last()?.key);
        self.index.span = self.index.span.map(|[least, _]| [least, greatest]);
        self.blocks.push(self.block.finish());
        self.size.bytes = self.blocks.iter().map(|block| block.len() as u64).sum();
        self.index.filter = Filter::of(&self.hashes);
        self.hashes.clear();
        Some(Run {
            blocks: Blocks::InMemory(std::mem::take(&mut self.blocks)),
            size: std::mem::take(&mut self.size),
            index: std::mem::take(&mut self.index),
            wasted_reads: Cell::default(),
        })
    }
}

/// The shortest prefix of `high` that is above `low`.
fn shortest_above<'a>(low: &[u8], high: &'a [u8]) -> &'a [u8] {
    let shared = low.iter().zip(high).take_while(|(a, b)| a == b).count();
    &high[..high.len().min(shared + 1)]
}
