//! The runs of one vnode: which there are, when they merge, and how they are stored.
//!
//! A manifest is the next run id, then for each run, oldest first: its entries, its removals, and
//! either 0 and its only block, or its number of blocks, its id and its bytes.

use sluicedb_store::Bytes;

use super::cache::RunToken;
use super::codec::{read_bytes, read_length, read_number, write_bytes, write_number};
use super::entries::Entries;
use super::keys::{Origin, Place};
use super::run::{Blocks, Run, RunBuilder, RunIndex, RunSize};
use super::sweep::Swept;
use crate::{FlowTransaction, Result};

/// The newest run lives in the manifest up to this size, so that a small change is one write.
const INLINE_BYTES: u64 = 1024;
/// With this many runs, a merge is not put off.
const MOST_RUNS: usize = 24;
/// No real id or total of sizes comes near this, and below it their arithmetic cannot overflow.
const NUMBER_MAX: u64 = 1 << 56;

#[derive(Default)]
pub(super) struct Manifest {
    next_run_id: u64,
    /// Oldest first. Those in memory come last.
    pub(super) runs: Vec<Run>,
    pub(super) swept: Swept,
}

impl Manifest {
    /// Reads enough for a scan. Lookups need [`Self::load_indexes`] too.
    pub(super) fn load(place: Place, origin: Origin<'_>) -> Result<Self> {
        match origin.get(place, &place.manifest_key())? {
            Some(bytes) => Self::from_bytes(&bytes).ok_or_else(|| place.damaged()),
            None => Ok(Self::default()),
        }
    }

    pub(super) fn load_indexes(&mut self, place: Place, origin: Origin<'_>) -> Result<()> {
        for run in &mut self.runs {
            if let Blocks::Stored { id, count, .. } = run.blocks {
                let index = RunIndex::from_bytes(&origin.require(place, &place.index_key(id))?);
                run.index = index
                    .filter(|index| index.block_count() == count)
                    .ok_or_else(|| place.damaged())?;
            }
        }
        Ok(())
    }

    /// Merges what is due and writes what is new. Merges of stored runs are paid from `budget_bytes`.
    pub(super) fn persist(
        &mut self,
        place: Place,
        transaction: &mut FlowTransaction,
        builder: &mut RunBuilder,
        budget_bytes: &mut u64,
    ) -> Result<()> {
        let first_in_memory = self.runs.partition_point(Run::is_stored);
        let mut first = first_in_memory;
        if *budget_bytes > 0 || self.runs.len() >= MOST_RUNS {
            first = first.min(self.first_outweighed(place.vnode));
            let rewritten = self.runs[first..first_in_memory]
                .iter()
                .map(|run| run.size.bytes)
                .sum();
            *budget_bytes = budget_bytes.saturating_sub(rewritten);
        }
        if self.runs.len() - first > 1 {
            self.merge_from(first, place, transaction, builder)?;
        }
        self.store_newest(place, transaction);
        match self.runs.is_empty() {
            true => transaction.state_remove(place.layout.node, &place.manifest_key()),
            false => {
                transaction.state_set(place.layout.node, &place.manifest_key(), self.to_bytes())
            }
        }
        Ok(())
    }

    /// The oldest run that the runs after it outweigh, or have largely cancelled, or whose cancelled
    /// entries have cost readers more than a merge does.
    fn first_outweighed(&self, vnode: usize) -> usize {
        // 2 to 3 times. Vnodes fill alike, and must not all merge in the same batch.
        let sixteenths = 32 + vnode as u64 * 7 % 17;
        let (mut first, mut newer) = (self.runs.len(), RunSize::default());
        for (at, run) in self.runs.iter().enumerate().rev() {
            let cancelled = at == 0 && 2 * newer.removals >= run.size.entries;
            let is_in_the_way = run.wasted_reads.get() >= 2 * (run.size.entries + newer.entries);
            if cancelled || is_in_the_way || 16 * newer.bytes >= sixteenths * run.size.bytes {
                first = at;
            }
            newer.bytes += run.size.bytes;
            newer.entries += run.size.entries;
            newer.removals += run.size.removals;
        }
        first
    }

    fn merge_from(
        &mut self,
        first: usize,
        place: Place,
        transaction: &mut FlowTransaction,
        builder: &mut RunBuilder,
    ) -> Result<()> {
        let mut entries =
            Entries::all(place, Origin::Transaction(transaction), &self.runs[first..])?;
        if first > 0 {
            entries.keep_tombstones();
        }
        while let Some(entry) = entries.next_entry()? {
            builder.push(entry);
        }
        drop(entries);
        self.replace_from(first, builder.finish(), place, transaction);
        Ok(())
    }

    /// Puts at most one run in place of those from `first` on.
    pub(super) fn replace_from(
        &mut self,
        first: usize,
        merged: Option<Run>,
        place: Place,
        transaction: &mut FlowTransaction,
    ) {
        for run in self.runs.drain(first..) {
            if let Blocks::Stored { id, count, token } = run.blocks {
                transaction.state_remove(place.layout.node, &place.index_key(id));
                for block in 0..count {
                    transaction.state_remove(place.layout.node, &place.block_key(id, block));
                    transaction.cache.remove(token, block);
                }
            }
        }
        self.runs.extend(merged);
    }

    fn store_newest(&mut self, place: Place, transaction: &mut FlowTransaction) {
        let Some(run) = self
            .runs
            .last_mut()
            .filter(|run| run.size.bytes > INLINE_BYTES)
        else {
            return;
        };
        let Blocks::InMemory(blocks) = &run.blocks else {
            return;
        };
        let (id, token) = (self.next_run_id, RunToken::unique());
        self.next_run_id += 1;
        transaction.state_set(
            place.layout.node,
            &place.index_key(id),
            run.index.to_bytes(),
        );
        for (number, block) in blocks.iter().enumerate() {
            transaction.state_set(
                place.layout.node,
                &place.block_key(id, number),
                block.clone(),
            );
            transaction.cache.insert(token, number, block.clone());
        }
        run.blocks = Blocks::Stored {
            id,
            count: blocks.len(),
            token,
        };
    }

    fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        write_number(self.next_run_id, &mut out);
        for run in &self.runs {
            write_number(run.size.entries, &mut out);
            write_number(run.size.removals, &mut out);
            match &run.blocks {
                Blocks::InMemory(blocks) => {
                    assert_eq!(blocks.len(), 1, "only a small run stays in the manifest");
                    write_number(0, &mut out);
                    write_bytes(&blocks[0], &mut out);
                }
                Blocks::Stored { id, count, .. } => {
                    for number in [*count as u64, *id, run.size.bytes] {
                        write_number(number, &mut out);
                    }
                }
            }
        }
        out
    }

    fn from_bytes(mut input: &[u8]) -> Option<Self> {
        let input = &mut input;
        let mut manifest = Self {
            next_run_id: read_number(input)?,
            ..Self::default()
        };
        while !input.is_empty() {
            let (entries, removals) = (read_number(input)?, read_number(input)?);
            let (blocks, bytes) = match read_length(input)? {
                0 => {
                    let block = read_bytes(input)?;
                    (
                        Blocks::InMemory(vec![Bytes::copy_from_slice(block)]),
                        block.len() as u64,
                    )
                }
                count => (
                    Blocks::Stored {
                        id: read_number(input)?,
                        count,
                        token: RunToken::unique(),
                    },
                    read_number(input)?,
                ),
            };
            manifest.runs.push(Run {
                blocks,
                size: RunSize {
                    bytes,
                    entries,
                    removals,
                },
                index: RunIndex::default(),
                wasted_reads: Default::default(),
            });
        }
        manifest.is_possible().then_some(manifest)
    }

    fn is_possible(&self) -> bool {
        let total = (self.runs.iter())
            .flat_map(|run| [run.size.bytes, run.size.entries, run.size.removals])
            .fold(self.next_run_id, u64::saturating_add);
        let would_be_overwritten =
            |run: &Run| matches!(run.blocks, Blocks::Stored { id, .. } if id >= self.next_run_id);
        total <= NUMBER_MAX && !self.runs.iter().any(would_be_overwritten)
    }
}
