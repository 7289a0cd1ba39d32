//! Reads the values of one key from the greater to the less.

use smallvec::SmallVec;

use super::Entry;
use super::block::{Block, Located};
use super::keys::{Origin, Place};
use super::run::{Run, Sought};
use crate::Result;

/// A position in one run.
struct Cursor<'a> {
    run: &'a Run,
    block_number: usize,
    block: Block,
    index: usize,
    current: Located,
    /// It moves back before its entry is used.
    spent: bool,
}

impl Cursor<'_> {
    fn entry(&self) -> Entry<'_> {
        self.current.entry(&self.block.bytes)
    }

    /// False if there is no earlier entry of `key`.
    fn move_back(&mut self, place: Place, origin: Origin<'_>, key: &[u8]) -> Result<bool> {
        if self.index == 0 {
            if self.block_number == 0 {
                return Ok(false);
            }
            self.block_number -= 1;
            self.block = self.run.block(place, origin, self.block_number, true)?;
            self.index = self.block.count;
        }
        self.index -= 1;
        self.current = (self.block.locate(self.index)).ok_or_else(|| place.damaged())?;
        Ok(self.entry().key == key)
    }
}

/// Entries of one key in a table of [`super::Merge::Sum`], in descending order.
pub struct EntriesBackward<'a> {
    place: Place,
    origin: Origin<'a>,
    key: &'a [u8],
    /// Oldest run first.
    cursors: SmallVec<[Cursor<'a>; 4]>,
}

impl<'a> EntriesBackward<'a> {
    pub(super) fn new(
        place: Place,
        origin: Origin<'a>,
        runs: &'a [Run],
        key: &'a [u8],
        below_value: &[u8],
    ) -> Result<Self> {
        let (sought, mut cursors) = (Sought::of(key), SmallVec::new());
        for run in runs.iter().filter(|run| run.index.may_hold(sought)) {
            let (block_number, block, index) = run.seek(place, origin, key, below_value)?;
            cursors.push(Cursor {
                run,
                block_number,
                block,
                index,
                current: Located::default(),
                spent: true,
            });
        }
        Ok(Self {
            place,
            origin,
            key,
            cursors,
        })
    }

    /// The next lesser entry, or `None` at the start.
    pub fn next_entry(&mut self) -> Result<Option<Entry<'_>>> {
        loop {
            for at in (0..self.cursors.len()).rev() {
                let cursor = &mut self.cursors[at];
                if std::mem::take(&mut cursor.spent)
                    && !cursor.move_back(self.place, self.origin, self.key)?
                {
                    self.cursors.remove(at);
                }
            }
            let cursors = &mut self.cursors;
            // Of equals, this is the last that is looked at: that of the oldest run.
            let greatest = (0..cursors.len()).rev();
            let Some(greatest) = greatest.max_by_key(|&at| cursors[at].entry().value) else {
                return Ok(None);
            };
            let mut weight: i64 = 0;
            for at in greatest..cursors.len() {
                if cursors[at].entry().value == cursors[greatest].entry().value {
                    weight = weight.wrapping_add(cursors[at].current.weight);
                    cursors[at].spent = true;
                }
            }
            if weight != 0 {
                let entry = self.cursors[greatest].entry();
                return Ok(Some(Entry { weight, ..entry }));
            }
            cursors[greatest].run.note_wasted_read();
        }
    }
}
