//! Computes the cells of a stretch that its changes can have reached.

use std::ops::Range;

use sluicedb_rows::{NULL_VALUE, PackedRows};

use super::calls::{Call, Calls, Method};
use super::folds::{Arguments, Folder};
use super::frames::{Frames, span_of};
use super::stretch::{Attempt, Side, Span, Stretch};
use super::whole::Summary;
use crate::encoded::value_at;
use crate::{FrameBound, Result};

/// New contents of one cell, for some neighbouring rows.
#[derive(Default)]
pub(super) struct Patch {
    first_row: usize,
    cells: PackedRows,
}

impl Patch {
    /// Carries running state from one side through the changed rows, and on until it is what it was.
    /// `step` is given a row and the state before it, which at the partition's end is empty.
    pub(super) fn run(
        stretch: &Stretch<'_>,
        cell: usize,
        from: Side,
        mut step: impl FnMut(usize, &[u8], &mut Vec<u8>) -> Result<()>,
    ) -> Attempt<Self> {
        let (Span { first, last }, length) = (stretch.changed, stretch.len());
        // Places count rows from that side.
        let (changed, row_at): (_, &dyn Fn(usize) -> usize) = match from {
            Side::Before => (first..last, &|place| place),
            Side::After => (length - last..length - first, &|place| length - 1 - place),
        };
        let old = |place: usize| stretch.rows[row_at(place)].cell(cell);
        let mut state = changed
            .start
            .checked_sub(1)
            .map_or(Ok(&[][..]), old)?
            .to_vec();
        let (mut cells, mut next) = (PackedRows::default(), Vec::new());
        for place in changed.start..length {
            next.clear();
            step(row_at(place), &state, &mut next)?;
            if place >= changed.end && next == old(place)? {
                break;
            }
            cells.push(&next, 1);
            std::mem::swap(&mut state, &mut next);
        }
        let patch = match from {
            Side::Before => Self {
                first_row: first,
                cells,
            },
            Side::After => {
                let mut reversed = PackedRows::default();
                (0..cells.len())
                    .rev()
                    .for_each(|at| reversed.push(cells.row(at), 1));
                Self {
                    first_row: last - cells.len(),
                    cells: reversed,
                }
            }
        };
        stretch.check(patch.widen(stretch.changed))?;
        Ok(patch)
    }

    pub(super) fn get(&self, row: usize) -> Option<&[u8]> {
        let at = row.checked_sub(self.first_row)?;
        (at < self.cells.len()).then(|| self.cells.row(at))
    }

    /// What a row's cell now has, if this is the patch of that cell.
    pub(super) fn cell<'a>(
        &'a self,
        stretch: &Stretch<'a>,
        cell: usize,
        row: usize,
    ) -> Result<&'a [u8]> {
        self.get(row)
            .map_or_else(|| stretch.rows[row].cell(cell), Ok)
    }

    pub(super) fn widen(&self, span: Span) -> Span {
        span.with(self.first_row)
            .with(self.first_row + self.cells.len())
    }
}

/// One patch for each cell.
pub(super) fn compute(
    calls: &Calls,
    stretch: &mut Stretch<'_>,
    summary: &Summary,
) -> Attempt<Vec<Patch>> {
    let mut patches: Vec<Patch> = (0..calls.cells).map(|_| Patch::default()).collect();
    let frames = Frames::new(calls, stretch, &mut patches)?;
    let (stretch, mut whole_results) = (&*stretch, summary.results());
    for (number, call) in calls.calls.iter().enumerate() {
        let rows = stretch.rows.iter().map(|row| row.columns);
        let arguments = Arguments::new(&calls.input, call.argument, rows)?;
        let reached = |changed: Span| reached(stretch, &frames, call, changed);
        let mut cells = PackedRows::default();
        let first_row = match &call.method {
            Method::Running { fold, from, cell } => {
                let mut folder = Folder::new(fold, &stretch.rows, &arguments)?;
                let patch = Patch::run(stretch, *cell, *from, |row, state, out| {
                    folder.step(row, state, out)
                })?;
                let (first_row, frames) = reached(patch.widen(stretch.changed))?;
                let state = |frame: &Range<usize>| match from {
                    _ if frame.is_empty() => Ok(&[][..]),
                    Side::Before => patch.cell(stretch, *cell, frame.end - 1),
                    Side::After => patch.cell(stretch, *cell, frame.start),
                };
                cells = fold.results(&frames.iter().map(state).collect::<Result<Vec<_>>>()?)?;
                patches[*cell] = patch;
                first_row
            }
            Method::Sliding(aggregation) => {
                let (first_row, frames) = reached(stretch.changed)?;
                cells = aggregation.slide(&arguments, &frames)?;
                first_row
            }
            Method::Whole(_) => {
                let result = whole_results.next().expect("each such call has a result");
                let span = match summary.has_new_results {
                    true => stretch.all(),
                    false => stretch.changed,
                };
                (span.first..span.last).for_each(|_| cells.push(result, 1));
                span.first
            }
            Method::Nth(place, default) => {
                let (first_row, frames) = reached(stretch.changed)?;
                for (mut frame, row) in frames.into_iter().zip(&stretch.rows[first_row..]) {
                    let value = match (frame.nth(place - 1), default) {
                        (Some(picked), _) => arguments.values[picked],
                        (None, Some(column)) => value_at(&calls.input, row.columns, *column)?,
                        (None, None) => NULL_VALUE,
                    };
                    cells.push(value, 1);
                }
                first_row
            }
            Method::Collect(collector) => {
                let (first_row, frames) = reached(stretch.changed)?;
                cells = collector.results(&calls.input, &stretch.rows, &frames)?;
                first_row
            }
            Method::Last => {
                let (first_row, frames) = reached(stretch.changed)?;
                for mut frame in frames {
                    cells.push(
                        frame
                            .next_back()
                            .map_or(NULL_VALUE, |last| arguments.values[last]),
                        1,
                    );
                }
                first_row
            }
        };
        patches[number] = Patch { first_row, cells };
    }
    Ok(patches)
}

/// The first of the rows whose result may depend on what has changed, and the frames of all of them.
///
/// Spans never move back from row to row. So unless an outermost row is among them, for which this
/// halts, no row outside the stretch is.
fn reached(
    stretch: &Stretch<'_>,
    frames: &Frames,
    call: &Call,
    changed: Span,
) -> Attempt<(usize, Vec<Range<usize>>)> {
    let (mut first_row, mut reached) = (None, Vec::new());
    for row in 0..stretch.len() {
        let frame = frames.of(stretch, call.frame, row);
        let mut span = span_of(call.frame, row, &frame);
        if let (Method::Nth(place, _), FrameBound::Unbounded) = (&call.method, call.frame.end) {
            span = span.with(frame.start.saturating_add(*place).min(stretch.len()));
        }
        if let Method::Collect(_) = call.method {
            span = span.with(frame.start).with(frame.end);
        }
        if span.touches(changed) {
            stretch.check(span)?;
            first_row.get_or_insert(row);
            reached.push(frame);
        }
    }
    Ok((first_row.unwrap_or(0), reached))
}
