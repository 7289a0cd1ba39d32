//! Everything that is the same for all backends.

mod batch;
mod bins;
mod catalog;
mod computed;
mod edit;
mod formulas;
mod ingest;
mod inspect;
mod lifecycle;
mod measures;
mod points;
mod read;
mod repository;
mod retention;
mod rollups;
mod rules;
mod shape;
mod transfer;
mod upkeep;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;

use self::catalog::Catalog;
use self::edit::Edit;
use crate::backend::Backend;
use crate::{Error, Result, time};

const PATIENCE_SECONDS: u64 = 60;

/// One tenant's archives. Most operations are those of [`Repository`](crate::Repository).
///
/// Clones share everything. Several processes may use one server's archives at once.
#[derive(Clone)]
pub struct Archives {
    backend: Arc<dyn Backend>,
    clock: Arc<dyn Fn() -> DateTime<Utc> + Send + Sync>,
    known: Arc<Mutex<Option<Arc<Catalog>>>>,
    /// The backend refuses a commit that another has overtaken. Taking turns saves the repeats.
    writing: Arc<tokio::sync::Mutex<()>>,
}

impl Archives {
    /// The archives in a backend.
    pub fn new(backend: impl Backend) -> Self {
        Self {
            backend: Arc::new(backend),
            clock: Arc::new(Utc::now),
            known: Arc::default(),
            writing: Arc::default(),
        }
    }

    /// Reads the time from this clock, not from the system's.
    #[must_use]
    pub fn with_clock(mut self, clock: impl Fn() -> DateTime<Utc> + Send + Sync + 'static) -> Self {
        self.clock = Arc::new(clock);
        self
    }

    /// The name of the tenant.
    pub fn tenant(&self) -> &str {
        self.backend.tenant()
    }

    pub(crate) fn now(&self) -> i64 {
        (self.clock)()
            .timestamp_micros()
            .clamp(time::VALID.start, time::VALID.end)
    }

    /// The archives as of the latest commit. None without a database.
    async fn catalog_if_any(&self) -> Result<Option<Arc<Catalog>>> {
        let Some(revision) = self.backend.revision().await? else {
            return Ok(None);
        };
        let known = self.known.lock().clone();
        if known.as_ref().is_some_and(|own| own.revision == revision) {
            return Ok(known);
        }
        let Some((revision, records)) = self.backend.records().await? else {
            return Ok(None);
        };
        let loaded = Arc::new(Catalog::load(revision, &records, known.as_deref())?);
        *self.known.lock() = Some(loaded.clone());
        Ok(Some(loaded))
    }

    async fn catalog(&self) -> Result<Arc<Catalog>> {
        let catalog = self.catalog_if_any().await?;
        catalog.ok_or_else(|| Error::NoDatabase(self.tenant().to_owned()))
    }

    async fn begin(&self) -> Result<Edit<'_>> {
        let turn = self.writing.lock().await;
        let base = self.catalog().await?;
        Ok(Edit::new(turn, base, self.now(), self.backend.formulas()))
    }

    /// False if another commit came first, and the edit must be made again.
    async fn commit(&self, mut edit: Edit<'_>) -> Result<bool> {
        let revision = edit.base.revision;
        let Some((changes, next)) = edit.finish()? else {
            return Ok(true);
        };
        let is_done = self.backend.commit(revision, changes).await?;
        if is_done {
            *self.known.lock() = Some(Arc::new(next));
        }
        Ok(is_done)
    }

    async fn edit<T>(&self, mut work: impl FnMut(&mut Edit<'_>) -> Result<T>) -> Result<T> {
        let patience = Patience::new(PATIENCE_SECONDS);
        loop {
            let mut edit = self.begin().await?;
            let outcome = work(&mut edit)?;
            if patience.with(self.commit(edit).await).await? {
                return Ok(outcome);
            }
        }
    }
}

/// Until when a commit is tried again while its table is busy. Other writers go on in the pauses.
struct Patience(Instant);

impl Patience {
    fn new(seconds: u64) -> Self {
        Self(Instant::now() + Duration::from_secs(seconds))
    }

    async fn with(&self, commit: Result<bool>) -> Result<bool> {
        match commit {
            Err(Error::Busy(_)) if Instant::now() < self.0 => {
                tokio::time::sleep(Duration::from_secs(1)).await;
                Ok(false)
            }
            other => other,
        }
    }
}

impl fmt::Debug for Archives {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("Archives");
        shown
            .field("tenant", &self.tenant())
            .finish_non_exhaustive()
    }
}
