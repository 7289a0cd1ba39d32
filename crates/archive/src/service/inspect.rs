//! What is told about archives.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::Archives;
use super::catalog::{Archive, Catalog};
use crate::time::{self, ALWAYS, moment, moments};
use crate::{Coverage, Result, RollupStatus, Stats, Status, Transition};

impl Archives {
    /// An archive as it is now.
    pub async fn status(&self, archive: &str) -> Result<Status> {
        let catalog = self.catalog().await?;
        status(&catalog, catalog.get(archive)?)
    }

    /// All archives, in the order of their ids.
    pub async fn list(&self) -> Result<Vec<Status>> {
        let catalog = self.catalog_if_any().await?.unwrap_or_default();
        let archives = catalog.archives.values();
        archives.map(|own| status(&catalog, own)).collect()
    }

    /// The latest 100 changes of an archive's state, oldest first, also after it has been deleted.
    pub async fn audit_trail(&self, archive: &str) -> Result<Vec<Transition>> {
        let catalog = self.catalog().await?;
        let history = catalog.histories.get(archive);
        Ok(history.map(|own| own.audit.clone()).unwrap_or_default())
    }

    /// An archive, then all rollups above it, breadth first. It is empty for an unknown id.
    pub async fn family_coverage(&self, archive: &str) -> Result<Vec<Coverage>> {
        let catalog = self.catalog_if_any().await?.unwrap_or_default();
        let mut family: Vec<&Arc<Archive>> = catalog.archives.get(archive).into_iter().collect();
        let mut coverages = Vec::new();
        while let Some(&member) = family.get(coverages.len()) {
            coverages.push(Coverage {
                status: status(&catalog, member)?,
                range: self.range_of(member).await?,
            });
            for rollup in catalog.dependents(member.id()) {
                if family.iter().all(|own| own.id() != rollup.id()) {
                    family.push(rollup);
                }
            }
        }
        Ok(coverages)
    }

    pub(super) async fn earliest_of(&self, archive: &Archive) -> Result<Option<i64>> {
        if !archive.shape.has_table() {
            return Ok(None);
        }
        let kept = archive.kept_from(self.now())..ALWAYS.end;
        self.backend.earliest(&archive.shape.table, kept).await
    }

    pub(super) async fn range_of(
        &self,
        archive: &Archive,
    ) -> Result<Option<(DateTime<Utc>, DateTime<Utc>)>> {
        let Some(first) = self.earliest_of(archive).await? else {
            return Ok(None);
        };
        let last = self.backend.newest(&archive.shape.table).await?;
        Ok(last.map(|last| (moment(first), moment(last))))
    }

    pub(super) async fn find(&self, id: &str) -> Result<Option<Arc<Archive>>> {
        let catalog = self.catalog_if_any().await?;
        Ok(catalog.and_then(|own| own.archives.get(id).cloned()))
    }

    pub(super) async fn stats_of(&self, ids: &[&str]) -> Result<BTreeMap<String, Stats>> {
        let mut all = BTreeMap::new();
        for &id in ids {
            let stats = match self.find(id).await?.filter(|own| own.shape.has_table()) {
                Some(archive) => self.backend.stats(&archive.shape.table).await?,
                None => Stats::default(),
            };
            all.insert(id.to_owned(), stats);
        }
        Ok(all)
    }
}

fn status(catalog: &Catalog, archive: &Archive) -> Result<Status> {
    let shape = &archive.shape;
    let is_running = shape.has_table() && shape.rollup().is_ok();
    Ok(Status {
        definition: shape.definition().clone(),
        state: archive.state(),
        schema: shape.projection(&shape.readable_names())?.1,
        retention: shape.definition().retention_micros.map(time::duration),
        computed: shape.description.computed.clone(),
        rollup: is_running.then(|| rollup_status(catalog, archive)),
    })
}

fn rollup_status(catalog: &Catalog, archive: &Archive) -> RollupStatus {
    let progress = &archive.progress;
    let history = catalog
        .histories
        .get(archive.id())
        .cloned()
        .unwrap_or_default();
    let finished = |spans: Vec<Range<i64>>| spans.iter().map(moments).collect();
    let mut dirty = progress.stale.clone();
    dirty.add(progress.taken.iter());
    let mut jobs = history.jobs.clone();
    jobs.extend(progress.job.as_ref().map(|own| own.job.clone()));
    jobs.sort_by_key(|own| own.id);
    let generations = history.generations.iter();
    RollupStatus {
        watermark: moment(progress.watermark),
        frozen_until: progress.frozen_until.map(moment),
        dirty: finished(dirty.within(&(i64::MIN..progress.watermark))),
        left_out: finished(progress.left_out.iter().collect()),
        generations: generations
            .map(|(range, id)| (moments(range), *id))
            .collect(),
        jobs,
    }
}
