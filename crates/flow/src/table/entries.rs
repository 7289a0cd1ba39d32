//! Reads several runs as one.

use std::cmp::Ordering;

use sluicedb_store::Bytes;
use smallvec::SmallVec;

use super::block::{Block, Located};
use super::keys::{Origin, Place};
use super::run::{Run, Sought};
use super::{Entry, Head, Merge};
use crate::Result;

/// A position in one run.
struct Cursor<'a> {
    run: &'a Run,
    block_number: usize,
    block: Block,
    index: usize,
    current: Located,
    head: Head,
    /// Its entry has been returned, so it moves on before the next.
    spent: bool,
}

impl<'a> Cursor<'a> {
    #[inline]
    fn entry(&self) -> Entry<'_> {
        self.current.entry(&self.block.bytes)
    }

    #[inline]
    fn new(run: &'a Run, block_number: usize, block: Block, index: usize) -> Self {
        Self {
            run,
            block_number,
            block,
            index,
            current: Located::default(),
            head: Head::default(),
            spent: false,
        }
    }

    /// Finds the entry at `index`, in the next block if need be. False if there is none of `only_key`.
    #[inline]
    fn settle(
        &mut self,
        place: Place,
        origin: Origin<'_>,
        only_key: Option<&[u8]>,
    ) -> Result<bool> {
        if self.index == self.block.count {
            if self.block_number + 1 == self.run.block_count() {
                return Ok(false);
            }
            self.block_number += 1;
            self.block = self
                .run
                .block(place, origin, self.block_number, only_key.is_some())?;
            self.index = 0;
        }
        self.current = self
            .block
            .locate(self.index)
            .ok_or_else(|| place.damaged())?;
        match only_key {
            Some(key) => Ok(self.entry().key == key),
            None => {
                self.head = self.entry().head(place.layout.merge);
                Ok(true)
            }
        }
    }
}

/// Entries of a state table in order, read one at a time.
pub struct Entries<'a> {
    place: Place,
    origin: Origin<'a>,
    /// Oldest run first.
    cursors: SmallVec<[Cursor<'a>; 4]>,
    only_key: Option<&'a [u8]>,
    keeps_tombstones: bool,
}

impl<'a> Entries<'a> {
    #[inline]
    fn empty(place: Place, origin: Origin<'a>, only_key: Option<&'a [u8]>) -> Self {
        Self {
            place,
            origin,
            cursors: SmallVec::new(),
            only_key,
            keeps_tombstones: false,
        }
    }

    pub(super) fn all(place: Place, origin: Origin<'a>, runs: &'a [Run]) -> Result<Self> {
        let mut entries = Self::empty(place, origin, None);
        for run in runs {
            entries.add(Cursor::new(run, 0, run.block(place, origin, 0, false)?, 0))?;
        }
        Ok(entries)
    }

    pub(super) fn from_key(
        place: Place,
        origin: Origin<'a>,
        runs: &'a [Run],
        key: &[u8],
    ) -> Result<Self> {
        let mut entries = Self::empty(place, origin, None);
        for run in runs {
            entries.add(Self::seek(place, origin, run, key, &[])?)?;
        }
        Ok(entries)
    }

    #[inline]
    pub(super) fn of_key(
        place: Place,
        origin: Origin<'a>,
        runs: &'a [Run],
        key: &'a [u8],
        from_value: &[u8],
    ) -> Result<Self> {
        let mut entries = Self::empty(place, origin, Some(key));
        let sought = Sought::of(key);
        for run in runs.iter().filter(|run| run.index.may_hold(sought)) {
            entries.add(Self::seek(place, origin, run, key, from_value)?)?;
        }
        Ok(entries)
    }

    /// The value of a key under [`Merge::Latest`], without a look at runs older than its own.
    #[inline]
    pub(super) fn latest(
        place: Place,
        origin: Origin<'a>,
        runs: &'a [Run],
        key: &[u8],
    ) -> Result<Option<Bytes>> {
        let sought = Sought::of(key);
        for run in runs.iter().rev().filter(|run| run.index.may_hold(sought)) {
            let mut cursor = Self::seek(place, origin, run, key, &[])?;
            if cursor.settle(place, origin, Some(key))? {
                let (mut bytes, value) = (cursor.block.bytes, cursor.current.value());
                bytes.truncate(value.end);
                bytes::Buf::advance(&mut bytes, value.start);
                return Ok((cursor.current.weight != 0).then_some(bytes));
            }
        }
        Ok(None)
    }

    /// For a merge that leaves out older runs, where a removal still has something to hide.
    pub(super) fn keep_tombstones(&mut self) {
        self.keeps_tombstones = self.place.layout.merge == Merge::Latest;
    }

    #[inline]
    fn seek(
        place: Place,
        origin: Origin<'_>,
        run: &'a Run,
        key: &[u8],
        value: &[u8],
    ) -> Result<Cursor<'a>> {
        let (number, block, index) = run.seek(place, origin, key, value)?;
        Ok(Cursor::new(run, number, block, index))
    }

    #[inline]
    fn add(&mut self, mut cursor: Cursor<'a>) -> Result<()> {
        if cursor.settle(self.place, self.origin, self.only_key)? {
            self.cursors.push(cursor);
        }
        Ok(())
    }

    /// The next entry, or `None` at the end.
    #[inline]
    pub fn next_entry(&mut self) -> Result<Option<Entry<'_>>> {
        loop {
            self.move_spent_cursors()?;
            let Some((newest, weight)) = self.take_least() else {
                return Ok(None);
            };
            if weight != 0 || self.keeps_tombstones {
                return Ok(Some(Entry {
                    weight,
                    ..self.cursors[newest].entry()
                }));
            }
            if let Some(oldest) = self.cursors.iter().find(|cursor| cursor.spent) {
                oldest.run.note_wasted_read();
            }
        }
    }

    #[inline]
    fn move_spent_cursors(&mut self) -> Result<()> {
        for at in (0..self.cursors.len()).rev() {
            let cursor = &mut self.cursors[at];
            if std::mem::take(&mut cursor.spent) {
                cursor.index += 1;
                if !cursor.settle(self.place, self.origin, self.only_key)? {
                    self.cursors.remove(at);
                }
            }
        }
        Ok(())
    }

    /// Spends every cursor at the least entry. Returns the newest of them, and the combined weight.
    #[inline]
    fn take_least(&mut self) -> Option<(usize, i64)> {
        let merge = self.place.layout.merge;
        let cursors = self.cursors.as_mut_slice();
        let (mut least, mut weight) = (0, cursors.first()?.current.weight);
        let mut tied: bool = false;
        for at in 1..cursors.len() {
            let (this, best) = (&cursors[at], &cursors[least]);
            match this
                .head
                .cmp(&best.head)
                .then_with(|| merge.compare(this.entry(), best.entry()))
            {
                Ordering::Greater => continue,
                Ordering::Less => {
                    weight = this.current.weight;
                    if std::mem::take(&mut tied) {
                        cursors[..at]
                            .iter_mut()
                            .for_each(|cursor| cursor.spent = false);
                    }
                }
                Ordering::Equal => {
                    weight = merge.combine(weight, this.current.weight);
                    cursors[least].spent = true;
                    tied = true;
                }
            }
            least = at;
        }
        cursors[least].spent = true;
        Some((least, weight))
    }
}
