//! The work that nobody asks for.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::Archives;
use super::catalog::{Archive, Catalog};
use crate::{Error, Result, Rollup, State};

const TICK: Duration = Duration::from_secs(30);
const BUCKETS_PER_TICK: usize = 60;

impl Archives {
    /// Ticks every 30 seconds, for ever, and tells `report` of each failure. Spawn it once.
    pub async fn run(&self, mut report: impl FnMut(Option<&str>, &Error)) {
        loop {
            match self.tick().await {
                Ok(failures) => failures
                    .iter()
                    .for_each(|(id, error)| report(Some(id), error)),
                Err(error) => report(None, &error),
            }
            tokio::time::sleep(TICK).await;
        }
    }

    /// Ends backfills, runs jobs, finishes up to 60 buckets of each rollup, renews its provisional
    /// rows, and drops expired rows. An archive that fails stops no other, and is returned.
    pub async fn tick(&self) -> Result<Vec<(String, Error)>> {
        let catalog = self.catalog_if_any().await?.unwrap_or_default();
        let order = sources_first(&catalog, catalog.archives.keys().map(String::as_str));
        let mut failures = Vec::new();
        let mut note = |archive: &Archive, outcome: Result<()>| match outcome {
            // A rollup waits for its source, and an archive may have gone meanwhile.
            Ok(()) | Err(Error::NotActivated(..) | Error::NotFound(_)) => {}
            Err(error) => failures.push((archive.id().to_owned(), error)),
        };
        for archive in &order {
            note(archive, self.end_backfills(archive).await);
            note(archive, self.update(archive, Some(BUCKETS_PER_TICK)).await);
        }
        for archive in &order {
            note(archive, self.expire(archive, false).await);
        }
        Ok(failures)
    }

    /// Brings a rollup and its sources wholly up to date. It then has every point that was
    /// inserted before the call. This costs little when there is nothing to do.
    pub async fn settle(&self, archive: &str) -> Result<()> {
        let catalog = self.catalog().await?;
        catalog.activated(archive)?;
        for own in sources_first(&catalog, [archive].into_iter()) {
            self.update(&own, None).await?;
        }
        Ok(())
    }

    /// Moves an archive's buffered rows to where they stay.
    pub async fn flush(&self, archive: &str) -> Result<()> {
        let catalog = self.catalog().await?;
        (self
            .backend
            .compact(&catalog.activated(archive)?.shape.table, false))
        .await
    }

    /// Drops the expired rows that no rollup needs, and frees the space of overwritten ones.
    pub async fn compact(&self, archive: &str) -> Result<()> {
        let catalog = self.catalog().await?;
        let archive = catalog.activated(archive)?;
        self.expire(archive, true).await?;
        self.backend.compact(&archive.shape.table, true).await
    }

    async fn end_backfills(&self, archive: &Archive) -> Result<()> {
        for column in archive.progress.backfills.keys() {
            match self.continue_backfill(archive.id(), column, 0).await {
                Ok(()) | Err(Error::UnknownColumn(_) | Error::Busy(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn update(&self, archive: &Archive, buckets_max: Option<usize>) -> Result<()> {
        if archive.shape.rollup().is_ok() {
            let _turn = archive.mending.lock().await;
            self.mend(archive.id(), buckets_max).await?;
        }
        Ok(())
    }
}

/// The activated among these archives and all that feed them.
fn sources_first<'a>(
    catalog: &'a Catalog,
    ids: impl Iterator<Item = &'a str>,
) -> Vec<Arc<Archive>> {
    let mut waiting: Vec<(&str, bool)> = ids.map(|id| (id, false)).collect();
    let (mut order, mut seen) = (Vec::new(), BTreeSet::new());
    while let Some((id, is_fed)) = waiting.pop() {
        let Some(archive) = catalog
            .archives
            .get(id)
            .filter(|own| own.state() == State::Activated)
        else {
            continue;
        };
        if is_fed {
            order.push(archive.clone());
        } else if seen.insert(id) {
            waiting.push((id, true));
            let sources = archive
                .shape
                .definition()
                .rollup
                .iter()
                .flat_map(Rollup::source_ids);
            waiting.extend(sources.map(|source| (source, false)));
        }
    }
    order
}
