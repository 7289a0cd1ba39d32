//! Cuts rows into what they add to each bin.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, DurationMicrosecondArray, Float64Array, Int64Array, RecordBatch,
    StructArray, UInt32Array,
};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_cast::cast;
use arrow_schema::{DataType, Field, Fields};
use arrow_select::filter::filter_record_batch;
use arrow_select::nullif::nullif;
use arrow_select::take::take_record_batch;
use sluicedb_archive::backend::{Aggregate, Keys, Measure, MeasureKind};
use sluicedb_archive::{Condition, Result};

use super::groups::Partials;
use crate::read::filter::{comparable, meets};
use crate::state::column;

/// A row that holds across very many bins is folded in parts of this many.
const PIECES_MAX: usize = 1 << 19;

/// Finds the bin of a time, quickly if it is that of the last one. -1 is before the first.
struct Bins<'a> {
    edges: &'a [i64],
    last: usize,
}

impl Bins<'_> {
    fn of(&mut self, time: i64) -> i64 {
        if !matches!(self.edges.get(self.last..), Some(&[start, end, ..]) if start <= time && time < end)
        {
            match self.edges.partition_point(|&edge| edge <= time) {
                0 => return -1,
                after => self.last = after - 1,
            }
        }
        self.last as i64
    }
}

/// Each row counts whole, in the bin that holds it.
pub(super) fn whole(plan: &Aggregate, rows: &RecordBatch, partials: &mut Partials) -> Result<()> {
    let (keys, edges) = (Keys::of(rows), &plan.edges[..]);
    let mut finder = Bins { edges, last: 0 };
    let mut bins: Vec<i64> = keys.starts.iter().map(|&start| finder.of(start)).collect();
    let is_inside = BooleanBuffer::collect_bool(bins.len(), |row| {
        bins[row] >= 0
            && edges
                .get(bins[row] as usize + 1)
                .is_some_and(|&end| keys.ends[row] <= end)
    });
    if is_inside.count_set_bits() < bins.len() {
        bins = is_inside.set_indices().map(|row| bins[row]).collect();
    }
    let rows = filter_record_batch(rows, &BooleanArray::new(is_inside, None))?;
    let mut weights = Vec::new();
    if plan.measures.iter().any(|own| own.kind.is_weighted()) {
        let keys = Keys::of(&rows);
        weights.extend(
            keys.starts
                .iter()
                .zip(keys.ends)
                .map(|(start, end)| end - start),
        );
    }
    add(plan, &rows, bins, &weights, None, partials)
}

/// Each row holds from its time until the given one. With `are_counted`, the measures that are not
/// weighted see it in the bin of its time.
pub(super) fn held(
    plan: &Aggregate,
    rows: &RecordBatch,
    untils: &[i64],
    are_counted: bool,
    partials: &mut Partials,
) -> Result<()> {
    let edges = &plan.edges[..];
    let reach = plan.carry.and_then(|carry| carry.reach).unwrap_or(i64::MAX);
    let mut finder = Bins { edges, last: 0 };
    let mut pieces: Vec<(u32, i64, i64, bool)> = Vec::new();
    let mut fold = |pieces: &mut Vec<(u32, i64, i64, bool)>| {
        let (places, bins, weights, is_carried): (Vec<u32>, Vec<i64>, Vec<i64>, Vec<bool>) =
            pieces.drain(..).collect();
        let rows = take_record_batch(rows, &UInt32Array::from(places))?;
        add(
            plan,
            &rows,
            bins,
            &weights,
            Some(&is_carried.into()),
            partials,
        )
    };
    for (row, (&time, &until)) in Keys::of(rows).starts.iter().zip(untils).enumerate() {
        let own_bin = finder.of(time);
        for (bin, edge) in (own_bin.max(0)..).zip(edges[own_bin.max(0) as usize..].windows(2)) {
            let is_counted = are_counted && bin == own_bin;
            let weight = until.min(edge[1]) - time.max(edge[0]);
            if !is_counted && (weight <= 0 || edge[0] - time > reach) {
                break;
            }
            pieces.push((row as u32, bin, weight, !is_counted));
            if pieces.len() == PIECES_MAX {
                fold(&mut pieces)?;
            }
        }
    }
    fold(&mut pieces)
}

fn add(
    plan: &Aggregate,
    rows: &RecordBatch,
    bins: Vec<i64>,
    weights: &[i64],
    is_carried: Option<&BooleanArray>,
    partials: &mut Partials,
) -> Result<()> {
    if bins.is_empty() {
        return Ok(());
    }
    let mut keys: Vec<ArrayRef> = vec![Arc::new(Int64Array::from(bins))];
    for name in &plan.groups {
        keys.push(comparable(column(rows, name)?));
    }
    let mut inputs = Vec::new();
    for measure in &plan.measures {
        inputs.push(match (measure.kind.is_weighted(), is_carried) {
            (true, _) => weighted(plan, measure, rows, weights)?,
            (false, Some(is_carried)) => nullif(&plain(plan, measure, rows)?, is_carried)?,
            (false, None) => plain(plan, measure, rows)?,
        });
    }
    partials.add(&keys, &inputs)
}

/// What is folded for a measure. For first and last that is the key, and then the value.
fn plain(plan: &Aggregate, measure: &Measure, rows: &RecordBatch) -> Result<ArrayRef> {
    let values = column(rows, &measure.column)?;
    Ok(match &measure.kind {
        MeasureKind::Sum => cast(values, &measure.result.to_arrow())?,
        MeasureKind::First(guard) | MeasureKind::Last(guard) => {
            let key = &rows.columns()[..plan.selection.table.key().len()];
            let arrays = [key, std::slice::from_ref(values)].concat();
            let field = |(place, own): (usize, &ArrayRef)| {
                Field::new(place.to_string(), own.data_type().clone(), true)
            };
            let fields: Fields = arrays.iter().enumerate().map(field).collect();
            let guard = guard.as_ref().map(|name| column(rows, name)).transpose()?;
            let counts = guard.map(|own| own.as_primitive::<Int64Type>().iter());
            let nulls = counts.map(|own| own.map(|count| count > Some(0)).collect::<NullBuffer>());
            Arc::new(StructArray::try_new(fields, arrays, nulls)?)
        }
        _ => values.clone(),
    })
}

fn weighted(
    plan: &Aggregate,
    measure: &Measure,
    rows: &RecordBatch,
    weights: &[i64],
) -> Result<ArrayRef> {
    let values = column(rows, &measure.column)?;
    let mut counts =
        BooleanBuffer::collect_bool(values.len(), |row| weights[row] > 0 && values.is_valid(row));
    if let MeasureKind::DurationOf(state) = &measure.kind {
        let column_type = plan.selection.table.column(&measure.column)?.column_type;
        counts &= &meets(values, column_type, &Condition::Equal(state.clone()))?;
    }
    let nulls = Some(NullBuffer::new(counts));
    if measure.kind != MeasureKind::Integral {
        return Ok(Arc::new(DurationMicrosecondArray::new(
            weights.to_vec().into(),
            nulls,
        )));
    }
    let values = cast(values, &DataType::Float64)?;
    let values = values
        .as_primitive::<Float64Type>()
        .values()
        .iter()
        .zip(weights);
    let products = values.map(|(value, &weight)| value * weight as f64);
    Ok(Arc::new(Float64Array::new(products.collect(), nulls)))
}
