//! Where the bins of a downsampling query begin.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;

use super::Archives;
use super::shape::Shape;
use crate::backend::{Aggregate, Selection, WINDOW_END, WINDOW_START};
use crate::error::invalid_query;
use crate::grid::Grid;
use crate::limits::RESULT_ROWS_MAX;
use crate::query::Cut;
use crate::time::{self, ALWAYS, SECOND};
use crate::{Bins, Error, Result};

impl Archives {
    /// The start of each bin, then the end of the last.
    pub(super) async fn edges(
        &self,
        shape: &Shape,
        selection: &Selection,
        range: Range<i64>,
        Bins(cut): Bins,
    ) -> Result<Vec<i64>> {
        if range.is_empty() {
            return invalid_query("downsampling needs an end after its start");
        } else if matches!(cut, Cut::Count(0) | Cut::Width(0)) {
            return invalid_query("downsampling needs at least one bin, with a width");
        }
        let length = range.end - range.start;
        if let Ok((_, grid)) = shape.rollup() {
            return on_grid(grid, &range, cut, length as f64 / grid.usual_size() as f64);
        }
        if shape.table.is_windowed {
            let windows = self.windows(selection).await?;
            let mut starts: Vec<i64> = windows.iter().map(|own| own.start).collect();
            starts.dedup();
            if let Some(grid) = grid_of(&windows) {
                return on_grid(grid, &range, cut, starts.len() as f64);
            }
            if let (Cut::Count(count), Some(end)) = (cut, windows.iter().map(|own| own.end).max()) {
                let step = per_bin(starts.len() as f64, count);
                return Ok(starts.into_iter().step_by(step).chain([end]).collect());
            }
        }
        let width = match cut {
            Cut::Width(width) => width.min(length),
            Cut::Count(count) => {
                let at_most = count.min(RESULT_ROWS_MAX + 1);
                let count = match self.backend.count_times(selection.clone(), at_most).await? {
                    0 => at_most,
                    times => times,
                };
                length.unsigned_abs().div_ceil(count as u64 * SECOND as u64) as i64 * SECOND
            }
        };
        check_count(length.unsigned_abs().div_ceil(width.unsigned_abs()))?;
        let starts = range.clone().step_by(width as usize);
        Ok(starts.chain([range.end]).collect())
    }

    /// The distinct windows of a selection, in order.
    async fn windows(&self, selection: &Selection) -> Result<Vec<Range<i64>>> {
        let found = self.backend.aggregate(Aggregate {
            selection: selection.clone(),
            edges: vec![ALWAYS.start, ALWAYS.end],
            groups: vec![WINDOW_START.to_owned(), WINDOW_END.to_owned()],
            measures: Vec::new(),
            carry: None,
            rows_max: RESULT_ROWS_MAX,
        });
        let found = found.await?;
        let [starts, ends] = [1, 2].map(|place| {
            let times = found
                .column(place)
                .as_primitive::<TimestampMicrosecondType>();
            times.values().iter().copied()
        });
        let mut windows: Vec<Range<i64>> =
            starts.zip(ends).map(|(start, end)| start..end).collect();
        windows.sort_unstable_by_key(|own| own.start);
        Ok(windows)
    }
}

/// The grid of which all these windows are buckets, if there is one.
fn grid_of(windows: &[Range<i64>]) -> Option<Grid> {
    let first = windows.first()?;
    let grid = Grid::Fixed {
        size: first.end - first.start,
        origin: first.start,
    };
    (windows.iter().all(|own| grid.bucket(own.start) == *own)).then_some(grid)
}

fn per_bin(windows: f64, bins: usize) -> usize {
    ((windows / bins as f64).round() as usize).max(1)
}

fn on_grid(grid: Grid, range: &Range<i64>, cut: Cut, windows: f64) -> Result<Vec<i64>> {
    let size = grid.usual_size();
    let step = match cut {
        Cut::Count(count) => per_bin(windows, count),
        Cut::Width(width) if width % size == 0 => (width / size) as usize,
        Cut::Width(width) => {
            return invalid_query(format_args!(
                "bins of {} would split the archive's windows",
                time::spelled(width)
            ));
        }
    };
    let whole = grid.widen(range);
    check_count(grid.count(&whole).div_ceil(step as u64))?;
    let starts: Vec<i64> = match grid {
        Grid::Fixed { .. } => whole
            .clone()
            .step_by(step.saturating_mul(size as usize))
            .collect(),
        Grid::Calendar(..) => {
            let edges = grid
                .edges_from(whole.start)
                .take_while(|&own| own < whole.end);
            edges.step_by(step).collect()
        }
    };
    Ok(starts.into_iter().chain([whole.end]).collect())
}

fn check_count(bins: u64) -> Result<()> {
    match bins > RESULT_ROWS_MAX as u64 {
        true => Err(Error::TooManyRows(RESULT_ROWS_MAX)),
        false => Ok(()),
    }
}
