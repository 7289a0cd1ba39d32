//! Writes what a unit holds as one run, or as several slices if it is too much for one.

use std::slice;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use arrow_array::{ArrayRef, RecordBatch};
use sluicedb_archive::Result;

use crate::files::Folder;
use crate::merge::Merged;
use crate::read::Unit;
use crate::run::Run;

/// A slice is read whole, so it is split well before twice either of these.
const SLICE_ROWS: usize = 1 << 18;
const SLICE_BYTES: usize = 32 << 20;

/// How many slices some rows fill.
pub(crate) fn fill(rows: usize, bytes: usize) -> f64 {
    (rows as f64 / SLICE_ROWS as f64).max(bytes as f64 / SLICE_BYTES as f64)
}

/// Each run with the first time of its slice. Only the key is ever in memory whole.
pub(crate) fn write(
    unit: &Unit,
    may_split: bool,
    folder: &Arc<Folder>,
    next_number: impl Fn() -> u64,
) -> Result<Vec<(i64, Arc<Run>)>> {
    let table = &unit.header.table;
    let key = &table.names()[..table.key().len()];
    let batches = unit.batches(key, &[])?;
    let merged = unit.merge(&batches, &[]);
    if merged.len() == 0 {
        return Ok(Vec::new());
    }
    let column = |merged: &Merged, batches: &[RecordBatch], place: usize| {
        let arrays: Vec<ArrayRef> = batches
            .iter()
            .map(|own| own.column(place).clone())
            .collect();
        merged.column(batches[0].schema_ref().field(place).name(), &arrays)
    };
    let write = |merged: &Merged| {
        let keys = (0..key.len()).map(|place| column(merged, &batches, place));
        let keys = RecordBatch::try_new(batches[0].schema(), keys.collect::<Result<_>>()?)?;
        Run::write(&unit.header, folder, next_number(), &keys, |name| {
            column(merged, &unit.batches(slice::from_ref(name), &[])?, 0)
        })
    };

    let sizes = unit.runs.iter().map(|run| run.listing.decoded_bytes);
    let bytes: usize = sizes
        .chain(unit.entries.iter().map(|entry| entry.bytes))
        .sum();
    let bytes_each = bytes / batches.iter().map(RecordBatch::num_rows).sum::<usize>();
    let parts = fill(merged.len(), merged.len() * bytes_each).round() as usize;
    if parts < 2 || !may_split {
        return Ok(vec![(unit.starts.start, write(&merged)?)]);
    }
    let starts = column(&merged, &batches, 0)?;
    let starts = starts.as_primitive::<TimestampMicrosecondType>().values();
    let edges = [
        &[unit.starts.start],
        &cuts(starts, parts)[..],
        &[unit.starts.end],
    ]
    .concat();
    let part = |edge: &[i64]| {
        let own = merged.part(|row| (edge[0]..edge[1]).contains(&starts[row]));
        Ok((edge[0], write(&own)?))
    };
    edges.windows(2).map(part).collect()
}

/// Times that divide some into about equal parts, of which none is empty.
fn cuts(starts: &[i64], parts: usize) -> Vec<i64> {
    let mut starts = starts.to_vec();
    let places = (0..parts)
        .map(|part| starts.len() * part / parts)
        .collect::<Vec<usize>>();
    let mut cuts: Vec<i64> = places
        .iter()
        .map(|&place| *starts.select_nth_unstable(place).1)
        .collect();
    cuts.dedup();
    cuts.split_off(1)
}
