//! Keeps rollups right.
//!
//! A write to a source marks its buckets as stale in the same commit. A pass takes the marks, gives
//! the finished buckets to a job, moves the watermark on, and renews provisional rows. All of that is
//! done in chunks, which are computed while inserts go on and then committed with their progress.

mod chunk;
mod control;
mod jobs;
mod stale;

use std::ops::Range;

use self::chunk::{Chunk, Pace};
use super::Archives;
use super::catalog::{Archive, Catalog, Work};
use super::edit::Edit;
use super::shape::Shape;
use crate::error::not_allowed;
use crate::{Error, Result, Rollup, time};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Task {
    Job,
    Finish { until: i64 },
    Renew,
}

impl Task {
    fn next(self, catalog: &Catalog, archive: &Archive) -> Result<Option<Work>> {
        let progress = &archive.progress;
        let range = match self {
            Self::Job => return Ok(progress.job.as_ref().and_then(|own| own.next())),
            Self::Renew => progress.open.first(),
            Self::Finish { mut until } => {
                let (rollup, grid) = archive.shape.rollup()?;
                for own in &rollup.sources {
                    let (source, span) = (catalog.get(&own.archive)?, own.span());
                    if source.shape.rollup().is_ok() && source.progress.watermark < span.end {
                        until = until.min(grid.floor(source.progress.watermark).max(span.start));
                    }
                }
                Some(progress.watermark..until).filter(|own| !own.is_empty())
            }
        };
        let entity = None;
        Ok(range.map(|range| Work { range, entity }))
    }

    fn record(self, edit: &mut Edit<'_>, id: &str, chunk: &Chunk) -> Result<()> {
        let progress = edit.progress(id)?;
        match self {
            Self::Job => return edit.advance_job(id, chunk),
            Self::Finish { .. } => progress.watermark = chunk.work.range.end,
            Self::Renew => {}
        }
        progress.open.remove(&chunk.work.range);
        Ok(())
    }
}

impl Archives {
    /// One pass, which finishes at most so many buckets.
    pub(super) async fn mend(&self, id: &str, buckets_max: Option<usize>) -> Result<()> {
        let now = self.now();
        self.take_stale(id, now).await?;
        let mut pace = Pace::default();
        if let Err(error) = self.work_off(id, Task::Job, &mut pace).await {
            if !matches!(error, Error::NotActivated(..) | Error::NotFound(_)) {
                // If the note fails too, the job goes on at the next pass.
                self.edit(|edit| edit.fail_job(id, &error.to_string()))
                    .await
                    .ok();
            }
            return Err(error);
        }
        let catalog = self.catalog().await?;
        let archive = catalog.activated(id)?;
        let (rollup, grid) = archive.shape.rollup()?;
        let mut until = grid.floor(now - rollup.lag_micros);
        if let Some(count) = buckets_max {
            // Frozen buckets take no work, so they don't count.
            let from = archive.progress.watermark.max(archive.frozen_edge());
            until = until.min(grid.edges_from(from).nth(count).unwrap_or(until));
        }
        self.work_off(id, Task::Finish { until }, &mut pace).await?;
        self.work_off(id, Task::Renew, &mut pace).await
    }

    async fn work_off(&self, id: &str, task: Task, pace: &mut Pace) -> Result<()> {
        loop {
            let catalog = self.catalog().await?;
            let archive = catalog.activated(id)?;
            let Some(work) = task.next(&catalog, archive)? else {
                return Ok(());
            };
            if let Some(chunk) = self.compute(&catalog, archive, work, pace).await? {
                self.edit(|edit| match edit.apply(id, &chunk)? {
                    true => task.record(edit, id, &chunk),
                    false => Ok(()),
                })
                .await?;
            }
        }
    }

    pub(super) async fn one_bucket(
        &self,
        source: &str,
        id: &str,
        bucket: Range<i64>,
    ) -> Result<u64> {
        loop {
            let catalog = self.catalog().await?;
            let archive = catalog.activated(id)?;
            let (rollup, grid) = archive.shape.rollup()?;
            let (start, end) = (time::iso(bucket.start), time::iso(bucket.end));
            if grid.bucket(bucket.start) != bucket {
                let buckets = &rollup.buckets;
                return not_allowed(format_args!("{start} to {end} is no bucket of {buckets}"));
            }
            if !archive
                .shape
                .span_of(source)
                .is_some_and(|own| own.contains(&bucket.start))
            {
                return not_allowed(format_args!(
                    "\"{id}\" does not take {start} from \"{source}\""
                ));
            }
            let work = Work {
                range: bucket.clone(),
                entity: None,
            };
            if let Some(chunk) = self
                .compute(&catalog, archive, work, &mut Pace::default())
                .await?
                && self.edit(|edit| edit.apply(id, &chunk)).await?
            {
                return Ok(chunk.rows());
            }
        }
    }
}

impl Archive {
    /// The buckets before this are frozen.
    pub(super) fn frozen_edge(&self) -> i64 {
        match (self.shape.rollup(), self.progress.frozen_until) {
            (Ok((_, grid)), Some(until)) => grid.floor(until),
            _ => i64::MIN,
        }
    }

    /// The start of the first bucket in a span that is still to be computed.
    pub(super) fn first_unsettled(&self, span: &Range<i64>) -> i64 {
        let progress = &self.progress;
        let mut waiting = progress.stale.clone();
        waiting.add(progress.taken.iter());
        if let Some(job) = &progress.job {
            waiting.add(
                job.automatic
                    .iter()
                    .chain(job.manual.iter().map(|own| own.range.clone())),
            );
        }
        waiting.remove(&(i64::MIN..self.frozen_edge()));
        for sealed in progress.sealed.iter() {
            waiting.remove(&sealed);
        }
        let first = waiting.within(span).first().map(|own| own.start);
        first.unwrap_or(i64::MAX).min(progress.watermark)
    }
}

impl Rollup {
    /// How far it looks back, if it carries the values of this source from bucket to bucket.
    pub(super) fn carry_from(&self, source: &Shape) -> Option<i64> {
        let is_weighted = self
            .aggregations
            .iter()
            .any(|own| own.function.is_time_weighted());
        (is_weighted && !source.table.is_windowed).then_some(self.look_back_micros)
    }
}
