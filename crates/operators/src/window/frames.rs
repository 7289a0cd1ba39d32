//! Where each row's frame lies in a stretch. Neither end of a frame ever moves back from row to row.

use std::ops::Range;

use sluicedb_rows::{PackedRows, write_canonical};

use super::calls::Calls;
use super::results::Patch;
use super::stretch::{Attempt, Side, Span, Stretch};
use crate::encoded::value_at;
use crate::order::write_part;
use crate::{Frame, FrameBound, FrameUnits, SortKey};

pub(super) struct Frames {
    /// The gaps before each set of peers, and the last gap.
    peer_starts: Vec<usize>,
    peer_set_of_row: Vec<usize>,
    /// For each column that bounds a range, each row's bound as a sort key.
    bounds: Vec<(usize, PackedRows)>,
}

impl Frames {
    /// Also patches the cells of the bounds. Rows whose bound has moved then count as changed.
    pub(super) fn new(
        calls: &Calls,
        stretch: &mut Stretch<'_>,
        patches: &mut [Patch],
    ) -> Attempt<Self> {
        let mut frames = Self {
            peer_starts: Vec::new(),
            peer_set_of_row: Vec::new(),
            bounds: Vec::new(),
        };
        if (calls.calls.iter()).any(|call| call.frame.units != FrameUnits::Rows) {
            for (at, row) in stretch.rows.iter().enumerate() {
                if at == 0 || row.sort_key != stretch.rows[at - 1].sort_key {
                    frames.peer_starts.push(at);
                }
                frames.peer_set_of_row.push(frames.peer_starts.len() - 1);
            }
            frames.peer_starts.push(stretch.len());
        }
        for &(key, cell) in &calls.bounds {
            let (bounds, patch) = bounds_of(calls, stretch, key, cell)?;
            stretch.changed = patch.widen(stretch.changed);
            patches[cell] = patch;
            frames.bounds.push((key.column, bounds));
        }
        Ok(frames)
    }

    /// A row's frame, as far as it lies in the stretch. Its end may be less than its start.
    pub(super) fn of(&self, stretch: &Stretch<'_>, frame: Frame, row: usize) -> Range<usize> {
        let [start, end] = [(frame.start, Side::Before), (frame.end, Side::After)]
            .map(|(bound, side)| self.gap(stretch, frame.units, bound, side, row));
        start..end
    }

    fn gap(
        &self,
        stretch: &Stretch<'_>,
        units: FrameUnits,
        bound: FrameBound,
        side: Side,
        row: usize,
    ) -> usize {
        let is_end = side == Side::After;
        let offset = match bound {
            FrameBound::Unbounded => return if is_end { stretch.len() } else { 0 },
            FrameBound::Current => 0,
            FrameBound::Offset(offset) => offset,
            FrameBound::Value(column) => {
                let bounds = self.bounds.iter().find(|(own, _)| *own == column);
                let bound = bounds.expect("each bound has a cell").1.row(row);
                return (stretch.rows).partition_point(|own| {
                    own.sort_key < bound || is_end && own.sort_key == bound
                });
            }
        };
        let moved = |from: usize, most: usize| {
            let to = offset.saturating_add((from + usize::from(is_end)) as i64);
            to.clamp(0, most as i64) as usize
        };
        match units {
            FrameUnits::Rows => moved(row, stretch.len()),
            FrameUnits::Range | FrameUnits::Groups => {
                self.peer_starts[moved(self.peer_set_of_row[row], self.peer_starts.len() - 1)]
            }
        }
    }
}

/// The gaps on which it depends where a row's frame lies.
pub(super) fn span_of(frame: Frame, row: usize, rows: &Range<usize>) -> Span {
    let ends = [(frame.start, rows.start), (frame.end, rows.end)].into_iter();
    let moving = ends.filter(|(bound, _)| *bound != FrameBound::Unbounded);
    moving.fold(Span::of_row(row), |span, (_, gap)| span.with(gap))
}

/// A later row can have an earlier bound: a month before March 31 at 1:00 is less than a month before
/// March 30 at 2:00. As in PostgreSQL the frame then stays where it is, and the row's cell has the bound
/// that holds. Otherwise the cell is empty.
fn bounds_of(
    calls: &Calls,
    stretch: &Stretch<'_>,
    key: SortKey,
    cell: usize,
) -> Attempt<(PackedRows, Patch)> {
    let (mut own, mut bound) = (PackedRows::default(), Vec::new());
    for row in &stretch.rows {
        let value = value_at(&calls.input, row.columns, key.column)?;
        bound.clear();
        write_part(&key, &mut bound, |out| {
            write_canonical(calls.input[key.column], value, out)
        })?;
        own.push(&bound, 1);
    }
    let patch = Patch::run(stretch, cell, Side::Before, |row, held, out| {
        let before = row
            .checked_sub(1)
            .map_or(&[][..], |before| own.row(before).max(held));
        if before > own.row(row) {
            out.extend_from_slice(before);
        }
        Ok(())
    })?;
    let mut bounds = PackedRows::default();
    for row in 0..stretch.len() {
        bounds.push(own.row(row).max(patch.cell(stretch, cell, row)?), 1);
    }
    Ok((bounds, patch))
}
