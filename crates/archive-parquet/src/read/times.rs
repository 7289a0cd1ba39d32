//! Which times a table has rows for.

use std::ops::Range;
use std::sync::Arc;

use futures::TryStreamExt;
use hashbrown::HashSet;
use sluicedb_archive::Result;
use sluicedb_archive::backend::{Keys, Selection};

use super::unit::{Unit, with_key};
use super::{blocking, each};
use crate::state::{Extent, Stored};

pub(crate) async fn count_times(
    stored: &Stored,
    selection: Selection,
    at_most: usize,
) -> Result<usize> {
    let mut counts = each(Unit::all(stored, &selection), 1, move |unit| {
        let rows = unit.read(&selection, &with_key(&selection, []))?;
        Ok(Keys::of(&rows)
            .starts
            .iter()
            .collect::<HashSet<&i64>>()
            .len())
    });
    let mut total = 0;
    while total < at_most
        && let Some(count) = counts.try_next().await?
    {
        total += count;
    }
    Ok(total.min(at_most))
}

/// That of the rows themselves, where the manifest can't tell.
async fn exact_extent(unit: Unit) -> Result<Option<Extent>> {
    blocking(move || {
        let selection = Selection::new(Arc::new(unit.header.table.clone()), unit.starts.clone());
        let rows = unit.read(&selection, &with_key(&selection, []))?;
        let keys = Keys::of(&rows);
        Ok((rows.num_rows() > 0).then(|| Extent::of(keys.starts, keys.ends)))
    })
    .await
}

pub(crate) async fn earliest(stored: &Stored, within: Range<i64>) -> Result<Option<i64>> {
    for unit in Unit::within(stored, &within) {
        let listed = unit.extents().map(|own| own.first_start).min();
        if !unit.has_erasure() && listed >= Some(unit.starts.start) {
            return Ok(listed);
        } else if let Some(extent) = exact_extent(unit).await? {
            return Ok(Some(extent.first_start));
        }
    }
    Ok(None)
}

pub(crate) async fn newest(stored: &Stored) -> Result<Option<i64>> {
    let mut newest = None;
    for unit in Unit::within(stored, &(i64::MIN..i64::MAX))
        .into_iter()
        .rev()
    {
        let listed = unit.extents().map(|own| own.last_end).max();
        // A write in the buffer may reach into other slices, and be erased there.
        let is_exact = !unit.has_erasure() && unit.extents().all(|own| own.is_within(&unit.starts));
        if listed > newest {
            let own = if is_exact {
                listed
            } else {
                exact_extent(unit).await?.map(|own| own.last_end)
            };
            newest = newest.max(own);
        }
    }
    Ok(newest)
}
