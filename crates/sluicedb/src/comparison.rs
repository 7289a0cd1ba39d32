//! Compares two multisets of rows in little memory.
//!
//! A first reading adds the hashes of one side to a fixed number of sums, and takes those of the other
//! away. Only if a sum is left are both read again, for the rows of a few such sums.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use datafusion::arrow::array::ArrayRef;
use sluicedb_rows::RowEncoder;

use crate::{Result, TextColumn};

const SUMS: usize = 1 << 18;
const SUMS_EXAMINED: usize = 10;
const SHOWN_CHARACTERS: usize = 300;

/// Shows all rows of both sides, a batch at a time, with 1 for one side and -1 for the other.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(&[ArrayRef], i64) -> Result<()>;

/// Some rows as text, each with how many more copies the first side has. None if the sides are equal.
pub(crate) fn differences(
    mut read: impl FnMut(Visit<'_>) -> Result<()>,
) -> Result<Option<Vec<(String, i64)>>> {
    let (hasher, mut sums) = (RandomState::new(), vec![0_u64; SUMS]);
    read(&mut |columns, sign| {
        for (sum, hash) in hashes(&hasher, columns) {
            sums[sum] = sums[sum].wrapping_add(hash.wrapping_mul(sign.cast_unsigned()));
        }
        Ok(())
    })?;
    let examined: Vec<usize> = (0..SUMS)
        .filter(|&at| sums[at] != 0)
        .take(SUMS_EXAMINED)
        .collect();
    if examined.is_empty() {
        return Ok(None);
    }
    let mut rows: BTreeMap<u64, (String, i64)> = BTreeMap::new();
    read(&mut |columns, sign| {
        let texts = columns
            .iter()
            .map(TextColumn::new)
            .collect::<Result<Vec<_>>>()?;
        for (row, (sum, hash)) in hashes(&hasher, columns).into_iter().enumerate() {
            if examined.contains(&sum) {
                rows.entry(hash)
                    .or_insert_with(|| (shown(&texts, row), 0))
                    .1 += sign;
            }
        }
        Ok(())
    })?;
    let mut rows: Vec<_> = rows
        .into_values()
        .filter(|(_, copies)| *copies != 0)
        .collect();
    rows.sort();
    rows.truncate(2 * SUMS_EXAMINED);
    Ok(Some(rows))
}

/// Each row's sum, and its hash. Values that are equal, as 0 and -0 are, hash alike.
fn hashes(hasher: &RandomState, columns: &[ArrayRef]) -> Vec<(usize, u64)> {
    let (encoder, mut encoded) = (RowEncoder::canonical(columns), Vec::new());
    let hash = |row: usize| {
        encoded.clear();
        encoder.encode(row, &mut encoded);
        // The hash is odd, so that no number of copies adds up to nothing.
        (
            hasher.hash_one((0, &encoded)) as usize % SUMS,
            hasher.hash_one((1, &encoded)) | 1,
        )
    };
    (0..columns.first().map_or(0, |column| column.len()))
        .map(hash)
        .collect()
}

fn shown(columns: &[TextColumn], row: usize) -> String {
    let value = |column: &TextColumn| {
        let mut text = String::new();
        if !column.write(row, &mut text) {
            text.push_str("NULL");
        }
        text
    };
    let mut text = columns.iter().map(value).collect::<Vec<_>>().join(", ");
    if let Some((end, _)) = text.char_indices().nth(SHOWN_CHARACTERS) {
        text.replace_range(end.., "…");
    }
    text
}
