//! The sum that SluiceDB's sink takes over every column of a result.

use std::sync::Mutex;

use xxhash_rust::xxh3::xxh3_64;

static TOTAL: Mutex<(i64, u64)> = Mutex::new((0, 0));

pub(crate) fn total() -> (i64, u64) {
    *TOTAL.lock().expect("nothing panics under it")
}

/// Adds rows with their weights.
pub(crate) fn add(rows: impl Iterator<Item = (Row, i64)>) {
    let (count, sum) = rows.fold((0, 0_u64), |(count, sum), (row, weight)| {
        (
            count + weight,
            sum.wrapping_add(row.0.wrapping_mul(weight.cast_unsigned())),
        )
    });
    let mut total = TOTAL.lock().expect("nothing panics under it");
    *total = (total.0 + count, total.1.wrapping_add(sum));
}

/// The hash of a row's values so far.
#[derive(Default)]
pub(crate) struct Row(u64);

impl Row {
    fn with(self, bytes: &[u8]) -> Self {
        Self(
            (self.0 ^ xxh3_64(bytes))
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                .rotate_left(29),
        )
    }

    /// Integers, or times in microseconds.
    pub(crate) fn numbers<const N: usize>(self, values: [i64; N]) -> Self {
        (values.iter()).fold(self, |row, own| row.with(&own.to_le_bytes()))
    }

    pub(crate) fn texts<const N: usize>(self, values: [&str; N]) -> Self {
        (values.iter()).fold(self, |row, own| row.with(own.as_bytes()))
    }

    pub(crate) fn sum(self, value: i64) -> Self {
        self.with(&i128::from(value).to_le_bytes())
    }

    /// Of positive numbers, rounded to 16 decimals.
    pub(crate) fn average(self, sum: i64, count: i64) -> Self {
        let (units, count) = (i128::from(sum) * 10_i128.pow(16), i128::from(count));
        self.with(&((2 * units + count) / (2 * count)).to_le_bytes())
    }
}
