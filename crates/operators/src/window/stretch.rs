//! Neighbouring rows of a partition, as they are after a step.
//!
//! A *gap* is a place between rows: gap `n` lies before row `n`.

use sluicedb_flow::{Entry, Shard};
use sluicedb_rows::{DamagedRow, PackedRows};

use super::stored::{AFTER_COPIES, StoredRow};
use crate::Error;

/// So many rows on each side of a change are read at first. They are enough for a `lag` or a running sum.
const FIRST_REACH: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Before,
    After,
}

/// Why a stretch could not be computed.
pub(super) enum Halt {
    /// More rows must be read.
    Needs(Side),
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

pub(super) type Attempt<T> = Result<T, Halt>;

/// Which stored rows a stretch has: so many on each side of its first change.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    pub(super) first_change: usize,
    rows: [usize; 2],
}

impl Reach {
    pub(super) const ALL: Self = Self {
        first_change: 0,
        rows: [usize::MAX; 2],
    };

    pub(super) fn around(first_change: usize) -> Self {
        Self {
            first_change,
            rows: [FIRST_REACH; 2],
        }
    }

    pub(super) fn widen(&mut self, side: Side) {
        self.rows[side as usize] = self.rows[side as usize].saturating_mul(2);
    }

    /// In place of two that overlap. It is twice as long, so that rows are not computed again and again.
    pub(super) fn joined(self, later: Self) -> Self {
        let all = self.rows.into_iter().chain(later.rows);
        let after = all.fold(0, usize::saturating_add).saturating_mul(2);
        Self {
            first_change: self.first_change,
            rows: [self.rows[0].max(later.rows[0]), after],
        }
    }

    /// The stored rows in order, and for each side whether the partition may have more.
    pub(super) fn read(
        self,
        shard: Shard<'_>,
        changes: &[Entry<'_>],
    ) -> crate::Result<(PackedRows, [bool; 2])> {
        let change = changes[self.first_change];
        let middle = [change.value, AFTER_COPIES].concat();
        let (mut before, mut rows) = (PackedRows::default(), PackedRows::default());
        let mut entries = shard.values_below(change.key, &middle)?;
        while before.len() < self.rows[0]
            && let Some(entry) = entries.next_entry()?
        {
            before.push(entry.value, 1);
        }
        (0..before.len())
            .rev()
            .for_each(|at| rows.push(before.row(at), 1));
        let mut entries = shard.values(change.key, &middle)?;
        while rows.len() - before.len() < self.rows[1]
            && let Some(entry) = entries.next_entry()?
        {
            rows.push(entry.value, 1);
        }
        let read = [before.len(), rows.len() - before.len()];
        Ok((rows, [0, 1].map(|side| read[side] == self.rows[side])))
    }
}

/// The gaps from `first` to `last`, both included.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) first: usize,
    pub(super) last: usize,
}

impl Span {
    pub(super) fn of_row(row: usize) -> Self {
        Self {
            first: row,
            last: row + 1,
        }
    }

    pub(super) fn with(self, gap: usize) -> Self {
        Self {
            first: self.first.min(gap),
            last: self.last.max(gap),
        }
    }

    pub(super) fn touches(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

pub(super) struct Stretch<'a> {
    pub(super) rows: Vec<StoredRow<'a>>,
    pub(super) removed: Vec<&'a [u8]>,
    /// How many of the changes lie in it.
    pub(super) changes: usize,
    /// Rows have come or gone only here.
    pub(super) changed: Span,
    is_open: [bool; 2],
}

impl<'a> Stretch<'a> {
    /// Applies to some stored rows those of the changes that lie among them, as the first one does.
    pub(super) fn new(
        stored: &'a PackedRows,
        changes: &[Entry<'a>],
        is_open: [bool; 2],
    ) -> Attempt<Self> {
        let stored = stored.iter().map(|(row, _)| StoredRow::parse(row));
        let mut stored = (stored.collect::<crate::Result<Vec<_>>>()?.into_iter()).peekable();
        let mut stretch = Self {
            rows: Vec::new(),
            removed: Vec::new(),
            changes: 0,
            changed: Span {
                first: usize::MAX,
                last: 0,
            },
            is_open,
        };
        for change in changes {
            while let Some(row) = stored.next_if(|row| row.ordered <= change.value) {
                stretch.rows.push(row);
            }
            if stored.peek().is_none() && is_open[Side::After as usize] {
                break;
            }
            stretch.apply(change)?;
        }
        stretch.rows.extend(stored);
        if stretch.changes == 0 {
            return Err(DamagedRow.into());
        }
        stretch.check(stretch.changed)?;
        Ok(stretch)
    }

    /// `rows` ends with the last copy of the changed row, if it has any. Copies come and go there.
    fn apply(&mut self, change: &Entry<'a>) -> Attempt<()> {
        let is_copy = |row: &StoredRow<'_>| row.ordered == change.value;
        for _ in change.weight..0 {
            let Some(row) = self.rows.pop_if(|row| is_copy(row)) else {
                break;
            };
            self.removed.push(row.bytes);
        }
        self.changed = self.changed.with(self.rows.len());
        let last = self.rows.last().filter(|row| is_copy(row));
        let copies = last.map_or(0, |row| row.copy + 1);
        for added in 0..change.weight {
            self.rows
                .push(StoredRow::new(change.value, copies + added)?);
        }
        self.changed = self.changed.with(self.rows.len());
        self.changes += 1;
        Ok(())
    }

    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn all(&self) -> Span {
        Span {
            first: 0,
            last: self.len(),
        }
    }

    /// Halts if a span reaches an end beyond which there may be rows.
    pub(super) fn check(&self, span: Span) -> Attempt<()> {
        match self.is_open {
            [true, _] if span.first == 0 => Err(Halt::Needs(Side::Before)),
            [_, true] if span.last == self.len() => Err(Halt::Needs(Side::After)),
            _ => Ok(()),
        }
    }
}
