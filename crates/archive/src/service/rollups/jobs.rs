//! The one active job of a rollup, and what it leaves behind.

use std::ops::Range;

use super::chunk::Chunk;
use crate::service::catalog::{ActiveJob, SPANS_MAX, Work};
use crate::service::edit::Edit;
use crate::spans::Spans;
use crate::{Job, JobState, Result};

const JOBS_KEPT: usize = 32;

impl ActiveJob {
    pub(super) fn next(&self) -> Option<Work> {
        let entity = None;
        let automatic = self.automatic.first().map(|range| Work { range, entity });
        automatic.or_else(|| self.manual.first().cloned())
    }
}

impl Edit<'_> {
    pub(super) fn new_job(&mut self, id: &str, state: JobState) -> Job {
        let history = self.history(id);
        history.last_job += 1;
        Job {
            id: history.last_job,
            state,
            rows: 0,
            windows: 0,
            error: None,
        }
    }

    /// A new one must be given work.
    pub(super) fn active_job(&mut self, id: &str) -> Result<&mut ActiveJob> {
        let active = self.progress(id)?.job.take().unwrap_or_else(|| ActiveJob {
            job: self.new_job(id, JobState::Pending),
            automatic: Spans::default(),
            manual: Vec::new(),
        });
        Ok(self.progress(id)?.job.insert(active))
    }

    pub(super) fn advance_job(&mut self, id: &str, chunk: &Chunk) -> Result<()> {
        let grid = self.catalog.get(id)?.shape.rollup()?.1;
        let active = self.active_job(id)?;
        active.job.state = JobState::Running;
        active.job.rows += chunk.rows();
        active.job.windows += grid.count(&chunk.computed);
        match active.manual.first_mut() {
            Some(work) if active.automatic.is_empty() => work.range.start = chunk.work.range.end,
            _ => active.automatic.remove(&chunk.work.range),
        }
        let generation = active.job.id;
        self.set_generation(id, chunk.computed.clone(), Some(generation));
        self.complete_idle_job(id)
    }

    pub(in crate::service) fn complete_idle_job(&mut self, id: &str) -> Result<()> {
        let done = self.progress(id)?.job.take_if(|active| {
            active.manual.retain(|work| !work.range.is_empty());
            active.next().is_none()
        });
        if let Some(active) = done {
            let state = JobState::Completed;
            self.file_job(
                id,
                Job {
                    state,
                    ..active.job
                },
            );
        }
        Ok(())
    }

    /// What writes have outdated is marked again, for a later job.
    pub(in crate::service) fn fail_job(&mut self, id: &str, reason: &str) -> Result<()> {
        let progress = self.stamped(id)?;
        if let Some(active) = progress.job.take() {
            progress.stale.add(active.automatic.iter());
            let (state, error) = (JobState::Failed, Some(reason.to_owned()));
            self.file_job(
                id,
                Job {
                    state,
                    error,
                    ..active.job
                },
            );
        }
        Ok(())
    }

    pub(super) fn file_job(&mut self, id: &str, job: Job) {
        let jobs = &mut self.history(id).jobs;
        jobs.push(job);
        jobs.drain(..jobs.len().saturating_sub(JOBS_KEPT));
    }

    /// A generation that reaches out of the range keeps what lies outside.
    pub(in crate::service) fn set_generation(
        &mut self,
        id: &str,
        range: Range<i64>,
        generation: Option<u64>,
    ) {
        if range.is_empty() {
            return;
        }
        let generations = &mut self.history(id).generations;
        let outside = generations.drain(..).flat_map(|(own, generation)| {
            let parts = [
                own.start..own.end.min(range.start),
                own.start.max(range.end)..own.end,
            ];
            parts.map(|part| (part, generation))
        });
        *generations = outside.filter(|(own, _)| !own.is_empty()).collect();
        match (generations.last_mut(), generation) {
            (Some((last, own)), Some(new)) if *own == new && last.end == range.start => {
                last.end = range.end;
            }
            (_, new) => generations.extend(new.map(|new| (range, new))),
        }
        generations.drain(..generations.len().saturating_sub(SPANS_MAX));
    }
}
