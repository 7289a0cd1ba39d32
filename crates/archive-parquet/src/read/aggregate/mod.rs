//! Aggregates. Each slice is folded by itself, and the partial results are folded again.
//!
//! Where values are carried, slices are taken from the newest back: an entity's last row in one holds
//! until its first row in the later ones.

mod fold;
mod groups;
mod pieces;

use std::sync::Arc;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_select::take::take_record_batch;
use futures::TryStreamExt;
use hashbrown::{HashMap, HashSet};
use sluicedb_archive::Result;
use sluicedb_archive::backend::{Aggregate, Keys, MeasureKind};

use self::groups::Partials;
use super::unit::{Unit, with_key};
use super::{THREADS, blocking, each};
use crate::state::Stored;

/// Each entity's last row in a slice, and the time of its first.
struct Borders {
    lasts: RecordBatch,
    first_times: Vec<i64>,
}

pub(crate) async fn aggregate(stored: &Stored, plan: Aggregate) -> Result<RecordBatch> {
    let mut units = Unit::all(stored, &plan.selection);
    if plan.carry.is_some() {
        units.reverse();
        drop_superseded(&mut units, &plan);
    }
    let named = plan.measures.iter().flat_map(|own| match &own.kind {
        MeasureKind::First(guard) | MeasureKind::Last(guard) => [Some(&own.column), guard.as_ref()],
        _ => [Some(&own.column), None],
    });
    let columns = with_key(&plan.selection, plan.groups.iter().chain(named.flatten()));
    let plan = Arc::new(plan);
    let own = plan.clone();
    let mut folded = each(units, *THREADS, move |unit| {
        fold_slice(&own, &unit.read(&own.selection, &columns)?)
    });

    let (mut all, mut next_times) = (Partials::new(plan.clone()), HashMap::<String, i64>::new());
    while let Some((partials, borders)) = folded.try_next().await? {
        let plan = plan.clone();
        (all, next_times) = blocking(move || {
            all.append(partials)?;
            if let Some(Borders { lasts, first_times }) = borders {
                let entities = Keys::of(&lasts).entities.iter().flatten().zip(first_times);
                let untils = entities.map(|(entity, first)| {
                    std::mem::replace(next_times.entry_ref(entity).or_insert(i64::MAX), first)
                });
                pieces::held(
                    &plan,
                    &lasts,
                    &untils.collect::<Vec<i64>>(),
                    false,
                    &mut all,
                )?;
            }
            Ok((all, next_times))
        })
        .await?;
    }
    blocking(move || all.finish()).await
}

fn fold_slice(plan: &Arc<Aggregate>, rows: &RecordBatch) -> Result<(Partials, Option<Borders>)> {
    let mut partials = Partials::new(plan.clone());
    if plan.carry.is_none() {
        pieces::whole(plan, rows, &mut partials)?;
        return Ok((partials, None));
    }
    let keys = Keys::of(rows);
    let (mut untils, mut lasts, mut first_times) = (keys.starts.to_vec(), Vec::new(), Vec::new());
    let mut first = 0;
    for (row, until) in untils.iter_mut().enumerate() {
        let next = row + 1;
        if next < rows.num_rows() && keys.entities.value(next) == keys.entities.value(row) {
            *until = keys.starts[next];
        } else {
            lasts.push(row as u32);
            first_times.push(keys.starts[first]);
            first = next;
        }
    }
    pieces::held(plan, rows, &untils, true, &mut partials)?;
    let lasts = take_record_batch(rows, &UInt32Array::from(lasts))?;
    Ok((partials, Some(Borders { lasts, first_times })))
}

/// Before the first bin only each entity's last row counts. So a slice there is not read if a later
/// one has just the same entities, which saves nearly all of a long look-back.
fn drop_superseded(newest_first: &mut Vec<Unit>, plan: &Aggregate) {
    let mut seen = HashSet::new();
    newest_first.retain(|unit| {
        let is_before = unit.extents().all(|own| own.last_start < plan.edges[0]);
        if !is_before || unit.has_erasure() || !plan.selection.filters.is_empty() {
            return true;
        }
        let sets = || unit.runs.iter().map(|run| run.listing.entities);
        let is_needed = !unit.entries.is_empty() || sets().any(|own| !seen.contains(&own));
        if unit
            .runs
            .iter()
            .all(|run| run.listing.extent.is_within(&unit.starts))
        {
            seen.extend(sets());
        }
        is_needed
    });
}
