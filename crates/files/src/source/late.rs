//! Decides row by row, in the order of the input, which rows are late.

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use serde::{Deserialize, Serialize};

/// This form is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Lateness {
    pub(super) watermark: Option<i64>,
    pub(super) late_rows: u64,
}

/// Rows in order, as ranges.
#[derive(Default)]
pub(super) struct LeftOut(pub(super) Vec<Range<usize>>);

impl LeftOut {
    pub(super) fn add(&mut self, row: usize) {
        match self.0.last_mut() {
            Some(last) if last.end == row => last.end += 1,
            _ => self.0.push(row..row + 1),
        }
    }
}

impl Lateness {
    /// The rows that are `bad`, which are in order and have no say, and those that are late. A row
    /// without a time is late, since no watermark could cover it.
    pub(super) fn judge(
        &mut self,
        times: &ArrayRef,
        delay_micros: i64,
        bad: impl Iterator<Item = usize>,
    ) -> LeftOut {
        let (mut left_out, mut bad) = (LeftOut::default(), bad.peekable());
        for (row, time) in times
            .as_primitive::<TimestampMicrosecondType>()
            .iter()
            .enumerate()
        {
            match time {
                _ if bad.next_if_eq(&row).is_some() => left_out.add(row),
                Some(time) if Some(time) >= self.watermark => {
                    self.watermark = self.watermark.max(Some(time.saturating_sub(delay_micros)));
                }
                _ => {
                    self.late_rows += 1;
                    left_out.add(row);
                }
            }
        }
        left_out
    }
}
