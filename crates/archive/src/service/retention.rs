//! Drops old rows, and keeps their rollups.
//!
//! A row is hidden as soon as it is too old. It is dropped only when every rollup has it for good,
//! and those buckets are sealed in the same commit, so that no recompute empties them.

use std::time::Duration;

use super::Archives;
use super::catalog::Archive;
use super::edit::Edit;
use super::rules::check_retention;
use crate::Result;
use crate::backend::Change;
use crate::time::{self, ALWAYS};

/// A tick lets expired rows gather for this part of the retention, since each drop rewrites a file.
const SLACK_PARTS: i64 = 64;

impl Archives {
    /// Sets or removes the age at which an archive's rows are dropped.
    pub async fn set_retention(&self, archive: &str, age: Option<Duration>) -> Result<()> {
        self.edit(|edit| {
            let age = age.map(time::length);
            let shape = edit.describe(archive, |own| own.definition.retention_micros = age)?;
            check_retention(shape.definition())
        })
        .await
    }

    pub(super) async fn expire(&self, archive: &Archive, is_exact: bool) -> Result<()> {
        let Some(age) = archive.shape.definition().retention_micros else {
            return Ok(());
        };
        let slack = if is_exact { 0 } else { age / SLACK_PARTS };
        let expired = ALWAYS.start..archive.kept_from(self.now()) - slack;
        let Some(oldest) = self.backend.earliest(&archive.shape.table, expired).await? else {
            return Ok(());
        };
        self.edit(|edit| edit.expire(archive.id(), oldest + slack))
            .await
    }
}

impl Edit<'_> {
    /// Does nothing unless the rows up to `worthwhile` can go.
    fn expire(&mut self, id: &str, worthwhile: i64) -> Result<()> {
        let catalog = self.catalog.clone();
        let archive = catalog.get(id)?;
        let kept_from = archive.kept_from(self.now);
        let (mut needed_from, mut seals) = (kept_from, Vec::new());
        for dependent in catalog.dependents(id).filter(|own| own.shape.has_table()) {
            let (rollup, grid) = dependent.shape.rollup()?;
            let span = dependent.shape.span_of(id).unwrap_or_default();
            let done = dependent.first_unsettled(&span).min(grid.floor(kept_from));
            if done < span.end {
                let look_back = rollup.carry_from(&archive.shape).unwrap_or(0);
                needed_from = needed_from.min(span.start.max(done - look_back));
            }
            seals.push((dependent.id(), span.start..done.min(span.end)));
        }
        if needed_from > worthwhile {
            for (rollup, buckets) in seals {
                self.stamped(rollup)?.sealed.add([buckets]);
            }
            self.progress(id)?.expired_before = Some(kept_from);
            let table = archive.shape.table.clone();
            (self.changes).push(Change::Erase(table, ALWAYS.start..needed_from, None));
        }
        Ok(())
    }
}
