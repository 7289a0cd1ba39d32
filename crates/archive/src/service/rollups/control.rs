//! What an operator can tell a rollup.

use std::ops::Range;

use chrono::{DateTime, Utc};

use crate::error::not_allowed;
use crate::grid::Grid;
use crate::service::Archives;
use crate::service::catalog::{Progress, Work};
use crate::service::edit::Edit;
use crate::service::shape::Shape;
use crate::time::{self, ALWAYS};
use crate::{Job, JobState, Result};

impl Archives {
    /// Asks for the finished buckets that a range touches to be computed again, for all entities or
    /// for one. The next [tick](Self::tick) or [`settle`](Self::settle) does it.
    pub async fn recompute(
        &self,
        rollup: &str,
        range: Range<DateTime<Utc>>,
        entity: Option<&str>,
    ) -> Result<Job> {
        if entity.is_some_and(|own| own.contains('\0')) {
            return not_allowed("the id of an entity can't hold the character NUL");
        }
        self.edit(|edit| edit.request(rollup, time::span(&range), entity))
            .await
    }

    /// Asks for a recompute from the sources' earliest rows on. None if they have none.
    pub async fn backfill(&self, rollup: &str) -> Result<Option<Job>> {
        let catalog = self.catalog().await?;
        let mut firsts = Vec::new();
        for own in &catalog.activated(rollup)?.shape.rollup()?.0.sources {
            let table = &catalog.get(&own.archive)?.shape.table;
            firsts.extend(self.backend.earliest(table, own.span()).await?);
        }
        let Some(first) = firsts.into_iter().min() else {
            return Ok(None);
        };
        self.edit(|edit| edit.request(rollup, first..ALWAYS.end, None).map(Some))
            .await
    }

    /// Sets the watermark back to the start of the bucket that holds a time. The rows after it stay
    /// readable until ticks replace them.
    pub async fn rewind(&self, rollup: &str, to: DateTime<Utc>) -> Result<()> {
        self.edit(|edit| {
            let (progress, grid) = edit.running(rollup)?;
            let edge = grid.floor(time::micros(to));
            if edge > progress.watermark {
                let watermark = time::iso(progress.watermark);
                return not_allowed(format_args!(
                    "the watermark is at {watermark}, and only goes back"
                ));
            }
            progress.watermark = edge;
            if let Some(active) = &mut progress.job {
                active.automatic.remove(&(edge..i64::MAX));
                for work in &mut active.manual {
                    work.range.end = work.range.end.min(edge);
                }
            }
            edit.set_generation(rollup, edge..i64::MAX, None);
            edit.complete_idle_job(rollup)
        })
        .await
    }

    /// Lets the buckets that end at or before a time keep their rows. An earlier time than the
    /// present one does nothing.
    pub async fn freeze(&self, rollup: &str, until: DateTime<Utc>) -> Result<()> {
        self.edit(|edit| {
            let (progress, grid) = edit.running(rollup)?;
            progress.frozen_until = Some(time::micros(until)).max(progress.frozen_until);
            let waiting = progress.withdraw(&(i64::MIN..grid.floor(time::micros(until))));
            progress.stale.add(waiting);
            edit.complete_idle_job(rollup)
        })
        .await
    }

    /// Undoes that. The buckets that points have arrived for meanwhile are then computed again.
    pub async fn unfreeze(&self, rollup: &str) -> Result<()> {
        self.edit(|edit| {
            let progress = edit.running(rollup)?.0;
            progress.frozen_until = None;
            progress.carried_until = progress.watermark;
            Ok(())
        })
        .await
    }
}

impl Edit<'_> {
    pub(in crate::service) fn start_rollup(&mut self, shape: &Shape) -> Result<()> {
        let ((rollup, grid), id) = (shape.rollup()?, &shape.table.name);
        let watermark = match grid {
            Grid::Fixed { size, .. } => grid.floor(self.now - size),
            Grid::Calendar(..) => grid.floor(self.now),
        };
        let progress = self.progress(id)?;
        (progress.watermark, progress.carried_until) = (watermark, watermark);
        progress.open.add(Some(watermark..ALWAYS.end));
        if rollup.covers_history {
            self.active_job(id)?
                .automatic
                .add(Some(ALWAYS.start..watermark));
        }
        Ok(())
    }

    /// The progress of a rollup that has a table.
    fn running(&mut self, id: &str) -> Result<(&mut Progress, Grid)> {
        let archive = self.catalog.get(id)?;
        let grid = archive.shape.rollup()?.1;
        if !archive.shape.has_table() {
            archive.check_activated()?;
        }
        Ok((self.stamped(id)?, grid))
    }

    fn request(&mut self, id: &str, range: Range<i64>, entity: Option<&str>) -> Result<Job> {
        let archive = self.catalog.activated(id)?.clone();
        let buckets = archive.shape.rollup()?.1.widen(&range);
        let work = Work {
            range: buckets.start..buckets.end.min(archive.progress.watermark),
            entity: entity.map(str::to_owned),
        };
        let state = if range.is_empty() || work.range.is_empty() {
            JobState::Completed
        } else {
            let active = self.active_job(id)?;
            active.manual.push(work);
            match archive.progress.job {
                Some(_) => JobState::Coalesced(active.job.id),
                None => return Ok(active.job.clone()),
            }
        };
        let job = self.new_job(id, state);
        self.file_job(id, job.clone());
        Ok(job)
    }
}
