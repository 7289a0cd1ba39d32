//! Streams and pages of rows.

use std::future::ready;
use std::sync::Arc;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_ord::sort::{SortColumn, SortOptions, lexsort_to_indices};
use arrow_select::concat::concat_batches;
use arrow_select::take::take_record_batch;
use futures::{StreamExt, TryStreamExt};
use sluicedb_archive::backend::{Keys, Scan, Select, Selection};
use sluicedb_archive::{Batches, Result};

use super::filter::comparable;
use super::unit::{Unit, with_key};
use super::{THREADS, blocking, each};
use crate::state::{Stored, column};

/// Ordered rows are copied out in batches of this many, so that a slice is not held twice.
const ORDERED_ROWS: usize = 32_768;

pub(crate) fn scan(stored: &Stored, scan: Scan) -> Result<Batches<'static>> {
    let header = stored.header.clone();
    header.table.schema_of(&scan.columns)?;
    let units = Unit::all(stored, &scan.selection);
    let (readers, limit) = scan
        .limit
        .map_or((*THREADS, usize::MAX), |limit| (1, limit));
    let batches = if scan.is_ordered {
        let needed = with_key(&scan.selection, &scan.columns);
        let sorted = each(units, readers, move |unit| {
            let rows = unit.read(&scan.selection, &needed)?;
            let keys = Keys::of(&rows);
            let mut order: Vec<u32> = (0..rows.num_rows() as u32).collect();
            order.sort_by_key(|&row| (keys.starts[row as usize], keys.ends[row as usize]));
            Ok((rows, UInt32Array::from(order)))
        });
        let columns = Arc::new(scan.columns);
        let batches = sorted.map_ok(move |(rows, order)| {
            let (header, columns) = (header.clone(), columns.clone());
            futures::stream::iter((0..order.len()).step_by(ORDERED_ROWS)).map(move |first| {
                let part = order.slice(first, ORDERED_ROWS.min(order.len() - first));
                header.project(&take_record_batch(&rows, &part)?, header.shape, &columns)
            })
        });
        batches.try_flatten().boxed()
    } else {
        each(units, readers, move |unit| {
            unit.read(&scan.selection, &scan.columns)
        })
    };
    let batches = batches.try_filter(|rows| ready(rows.num_rows() > 0));
    let limited = futures::stream::try_unfold((batches, limit), |(mut batches, left)| async move {
        let rows = if left > 0 {
            batches.try_next().await?
        } else {
            None
        };
        Ok(rows.map(|rows| {
            let count = rows.num_rows().min(left);
            (rows.slice(0, count), (batches, left - count))
        }))
    });
    Ok(limited.fuse().boxed())
}

async fn counts(units: &[Unit], selection: &Selection) -> Result<Vec<usize>> {
    let listed = |unit: &Unit| Some(unit.only_run(selection)?.listing.rows);
    let unknown: Vec<Unit> = units
        .iter()
        .filter(|own| listed(own).is_none())
        .cloned()
        .collect();
    let own = selection.clone();
    let counted = each(unknown, *THREADS, move |unit| {
        Ok(unit.read(&own, &[])?.num_rows())
    });
    let mut counted = counted.try_collect::<Vec<usize>>().await?.into_iter();
    Ok(units
        .iter()
        .filter_map(|unit| listed(unit).or_else(|| counted.next()))
        .collect())
}

pub(crate) async fn count_all(stored: &Stored) -> Result<usize> {
    let selection = Selection::new(Arc::new(stored.header.table.clone()), i64::MIN..i64::MAX);
    Ok(counts(&Unit::all(stored, &selection), &selection)
        .await?
        .iter()
        .sum())
}

pub(crate) async fn select(stored: &Stored, select: Select) -> Result<(RecordBatch, u64)> {
    let (header, select) = (stored.header.clone(), Arc::new(select));
    let units = Unit::all(stored, &select.selection);
    let counts = counts(&units, &select.selection).await?;
    let total = counts.iter().sum::<usize>() as u64;
    let mut units: Vec<(Unit, usize)> = units.into_iter().zip(counts).collect();
    let mut page = select.page.clone();
    units.retain(|&(_, count)| count > 0 && !page.is_empty());
    // In the order of time, only the slices that hold the page are read.
    if let Some((first, descends)) = select.order.first()
        && first == header.table.key()[0]
    {
        if *descends {
            units.reverse();
        }
        let (mut before, mut skipped) = (0, 0);
        units.retain(|&(_, count)| {
            let own = before..before + count;
            before = own.end;
            skipped += if own.end <= page.start { count } else { 0 };
            own.start < page.end && own.end > page.start
        });
        page = page.start - skipped..page.end - skipped;
    }

    let sort_keys = select.order.iter().map(|(name, _)| name);
    let needed = with_key(&select.selection, sort_keys.chain(&select.columns));
    let (schema, own, end) = (header.table.schema_of(&needed)?, select.clone(), page.end);
    let units = units.into_iter().map(|(unit, _)| unit).collect();
    let mut firsts = each(units, *THREADS, move |unit| {
        first_rows(&unit.read(&own.selection, &needed)?, &own.order, end)
    });
    let (mut held, mut is_done) = (Vec::new(), false);
    while !is_done {
        let next = firsts.try_next().await?;
        is_done = next.is_none();
        held.extend(next);
        if is_done || held.iter().map(RecordBatch::num_rows).sum::<usize>() / 2 > end {
            let (schema, own) = (schema.clone(), select.clone());
            let merge = move || first_rows(&concat_batches(&schema, &held)?, &own.order, end);
            held = vec![blocking(merge).await?];
        }
    }
    let skipped = page.start.min(held[0].num_rows());
    let rows = held[0].slice(skipped, held[0].num_rows() - skipped);
    Ok((header.project(&rows, header.shape, &select.columns)?, total))
}

fn first_rows(rows: &RecordBatch, order: &[(String, bool)], count: usize) -> Result<RecordBatch> {
    if rows.num_rows() == 0 {
        return Ok(rows.clone());
    }
    let mut keys = Vec::new();
    for (name, descends) in order {
        keys.push(SortColumn {
            values: comparable(column(rows, name)?),
            options: Some(SortOptions::new(*descends, *descends)),
        });
    }
    Ok(take_record_batch(
        rows,
        &lexsort_to_indices(&keys, Some(count))?,
    )?)
}
