//! Turns the marks that writes leave into work.

use std::collections::BTreeSet;
use std::mem;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;

use crate::backend::{Aggregate, ENTITY, MeasureKind, Selection, TS};
use crate::limits::RESULT_ROWS_MAX;
use crate::service::Archives;
use crate::service::catalog::{Archive, Catalog, SPANS_MAX};
use crate::service::edit::Edit;
use crate::service::measures::measure;
use crate::service::shape::Shape;
use crate::spans::Spans;
use crate::time::overlap;
use crate::{ColumnType, Result};

/// The sources whose values a rollup carries from bucket to bucket, each with its span.
fn carried<'a>(catalog: &'a Catalog, archive: &Archive) -> Result<Vec<(&'a Shape, Range<i64>)>> {
    let rollup = archive.shape.rollup()?.0;
    let mut sources = Vec::new();
    for own in &rollup.sources {
        let source = &*catalog.get(&own.archive)?.shape;
        sources.extend(rollup.carry_from(source).map(|_| (source, own.span())));
    }
    Ok(sources)
}

impl Archives {
    pub(super) async fn take_stale(&self, id: &str, now: i64) -> Result<()> {
        let catalog = self.catalog().await?;
        let archive = catalog.activated(id)?;
        let progress = &archive.progress;
        let (_, grid) = archive.shape.rollup()?;
        let carries = !carried(&catalog, archive)?.is_empty();
        if progress
            .stale
            .within(&(archive.frozen_edge()..i64::MAX))
            .is_empty()
            && progress.taken.is_empty()
            && !(carries && progress.carried_until < grid.bucket(now).end)
        {
            return Ok(());
        }
        self.edit(|edit| {
            edit.take_stale(id, now, carries)?;
            match carries {
                true => Ok(()),
                false => edit.share_out(id, Spans::default(), now),
            }
        })
        .await?;
        loop {
            let catalog = self.catalog().await?;
            let archive = catalog.activated(id)?;
            if archive.progress.taken.is_empty() {
                return Ok(());
            }
            let mut reached = Spans::default();
            for (source, span) in carried(&catalog, archive)? {
                for range in archive.progress.taken.within(&span) {
                    let end = self.carried_to(&archive.shape, source, &range, now).await?;
                    reached.add([overlap(&(range.end..end), &span)]);
                }
            }
            self.edit(
                |edit| match edit.progress(id)?.stamp == archive.progress.stamp {
                    true => edit.share_out(id, reached.clone(), now),
                    false => Ok(()),
                },
            )
            .await?;
        }
    }

    /// The end of the last bucket that a row of this range is carried into.
    async fn carried_to(
        &self,
        shape: &Shape,
        source: &Shape,
        range: &Range<i64>,
        now: i64,
    ) -> Result<i64> {
        let (rollup, grid) = shape.rollup()?;
        let farthest = grid.ceil(range.end + rollup.look_back_micros);
        let newest = self
            .backend
            .newest(&source.table)
            .await?
            .unwrap_or(range.end);
        let held = self
            .first_rows(source, range.clone(), &BTreeSet::new())
            .await?;
        let mut held: BTreeSet<String> = held.into_iter().map(|(entity, _)| entity).collect();
        let (mut end, mut from, mut step) = (range.end, range.end, grid.usual_size());
        while !held.is_empty() && from < farthest && from <= newest {
            let to = farthest.min(from + step);
            for (entity, next) in self.first_rows(source, from..to, &held).await? {
                held.remove(&entity);
                end = end.max(grid.ceil(next));
            }
            (from, step) = (to, step * 2);
        }
        Ok(match held.is_empty() {
            true => end,
            false => end.max(farthest.min(grid.bucket(now).end)),
        })
    }

    /// The first time in a range of each of these entities, or of all.
    async fn first_rows(
        &self,
        source: &Shape,
        range: Range<i64>,
        entities: &BTreeSet<String>,
    ) -> Result<Vec<(String, i64)>> {
        let found = self.backend.aggregate(Aggregate {
            edges: vec![range.start, range.end],
            selection: Selection {
                entities: entities.iter().cloned().collect(),
                ..Selection::new(source.table.clone(), range)
            },
            groups: vec![ENTITY.to_owned()],
            measures: vec![measure(MeasureKind::Min, TS, ColumnType::TimestampTz)],
            carry: None,
            rows_max: RESULT_ROWS_MAX,
        });
        let found = found.await?;
        let entities = found.column(1).as_string::<i32>().iter().flatten();
        let times = found.column(2).as_primitive::<TimestampMicrosecondType>();
        Ok(entities
            .map(str::to_owned)
            .zip(times.values().iter().copied())
            .collect())
    }
}

impl Edit<'_> {
    /// Marks on frozen buckets stay until those thaw.
    fn take_stale(&mut self, id: &str, now: i64, carries: bool) -> Result<()> {
        let archive = self.catalog.activated(id)?.clone();
        let (rollup, grid) = archive.shape.rollup()?;
        let thawed = archive.frozen_edge()..i64::MAX;
        let progress = self.stamped(id)?;
        progress.taken.add(progress.stale.within(&thawed));
        progress.stale.remove(&thawed);
        if carries {
            let unfinished = grid.floor(now - rollup.lag_micros).max(progress.watermark);
            let begun = unfinished.max(progress.carried_until)..grid.bucket(now).end;
            progress.carried_until = progress.carried_until.max(begun.end);
            progress.open.add([begun]);
        }
        Ok(())
    }

    /// Gives the taken buckets, and those that their values reach, to a job or to be renewed.
    fn share_out(&mut self, id: &str, mut buckets: Spans, now: i64) -> Result<()> {
        let shape = self.catalog.get(id)?.shape.clone();
        let (rollup, grid) = shape.rollup()?;
        let progress = self.stamped(id)?;
        buckets.add(mem::take(&mut progress.taken).iter());
        let (watermark, spans_max) = (progress.watermark, progress.spans_max());
        let reach = rollup
            .reach_micros
            .map_or(i64::MIN, |reach| grid.floor(now - reach));
        progress.open.add(buckets.within(&(watermark..i64::MAX)));
        progress
            .left_out
            .add(buckets.within(&(i64::MIN..reach.min(watermark))));
        progress.left_out.widen_to(SPANS_MAX);
        let finished = buckets.within(&(reach..watermark));
        if !finished.is_empty() {
            let automatic = &mut self.active_job(id)?.automatic;
            automatic.add(finished);
            automatic.widen_to(spans_max);
        }
        Ok(())
    }
}
