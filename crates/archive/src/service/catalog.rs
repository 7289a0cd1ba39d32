//! What is recorded about a tenant's archives.
//!
//! Each has three JSON records, so that an insert rewrites only the smallest: `archive/<id>` holds
//! its [`Description`], `progress/<id>` its [`Progress`], and `history/<id>` its [`History`].

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::shape::{Description, Shape};
use crate::spans::Spans;
use crate::time::ALWAYS;
use crate::{Error, Job, Result, State, Transition};

const FORMAT: u32 = 1;
pub(super) const SPANS_MAX: usize = 256;

pub(super) const DESCRIPTION: &str = "archive";
pub(super) const PROGRESS: &str = "progress";
pub(super) const HISTORY: &str = "history";

#[derive(Clone, Default)]
pub(super) struct Catalog {
    pub(super) revision: u64,
    pub(super) archives: BTreeMap<String, Arc<Archive>>,
    /// A history outlives its archive.
    pub(super) histories: BTreeMap<String, Arc<History>>,
}

#[derive(Clone)]
pub(super) struct Archive {
    pub(super) shape: Arc<Shape>,
    pub(super) progress: Progress,
    /// Held while a rollup is brought up to date, so that no two callers do the same work.
    pub(super) mending: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Progress {
    /// Rows before this may have been dropped, so none is taken or shown.
    pub(super) expired_before: Option<i64>,
    /// For each computed column that is being backfilled, the time that is next.
    pub(super) backfills: BTreeMap<String, i64>,
    pub(super) watermark: i64,
    pub(super) frozen_until: Option<i64>,
    /// The buckets that writes have outdated. They are moved on before the source is read, so that
    /// a write during the reading marks them anew.
    pub(super) stale: Spans,
    /// Stale buckets for which it is still to be found out how far their values carry.
    pub(super) taken: Spans,
    /// Unfinished buckets whose provisional rows are to be renewed.
    pub(super) open: Spans,
    /// Up to where values have been carried into unfinished buckets.
    pub(super) carried_until: i64,
    /// The buckets whose source rows have expired.
    pub(super) sealed: Spans,
    pub(super) left_out: Spans,
    /// Whether it may have rows that its sources can't give again.
    pub(super) has_imports: bool,
    pub(super) job: Option<ActiveJob>,
    /// The revision at which anything last changed that a chunk in the making rests on.
    pub(super) stamp: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct ActiveJob {
    pub(super) job: Job,
    /// What must be mended even if the job fails.
    pub(super) automatic: Spans,
    pub(super) manual: Vec<Work>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Work {
    pub(super) range: Range<i64>,
    pub(super) entity: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct History {
    pub(super) audit: Vec<Transition>,
    pub(super) last_job: u64,
    /// Those that have ended.
    pub(super) jobs: Vec<Job>,
    pub(super) generations: Vec<(Range<i64>, u64)>,
}

#[derive(Serialize, Deserialize)]
struct Record<T> {
    format: u32,
    value: T,
}

pub(super) fn encode(value: &impl Serialize) -> Result<String> {
    let format = FORMAT;
    serde_json::to_string(&Record { format, value }).map_err(|e| Error::Storage(e.to_string()))
}

fn decode<T: DeserializeOwned>(key: &str, text: &str) -> Result<T> {
    let damaged = |error| Error::Damaged(format!("the record \"{key}\" can't be read: {error}"));
    let record: Record<&serde_json::value::RawValue> =
        serde_json::from_str(text).map_err(damaged)?;
    if record.format > FORMAT {
        return Err(Error::Storage(format!(
            "the record \"{key}\" has format {}, and this release reads up to {FORMAT}",
            record.format
        )));
    }
    serde_json::from_str(record.value.get()).map_err(damaged)
}

impl Catalog {
    /// What has not changed since `earlier` is shared with it.
    pub(super) fn load(
        revision: u64,
        records: &[(String, String)],
        earlier: Option<&Self>,
    ) -> Result<Self> {
        let mut catalog = Self {
            revision,
            ..Self::default()
        };
        let records: BTreeMap<&str, &str> = records.iter().map(|(k, v)| (&**k, &**v)).collect();
        for (&key, &text) in &records {
            match key.split_once('/') {
                Some((HISTORY, id)) => {
                    (catalog.histories).insert(id.to_owned(), decode(key, text)?);
                }
                Some((DESCRIPTION, id)) => {
                    let description: Description = decode(key, text)?;
                    let known = earlier.and_then(|own| own.archives.get(id));
                    let shape = match known {
                        Some(own) if own.shape.description == description => own.shape.clone(),
                        _ => Arc::new(Shape::new(description)?),
                    };
                    let key = format!("{PROGRESS}/{id}");
                    let archive = Archive {
                        shape,
                        progress: decode(&key, records.get(&*key).unwrap_or(&""))?,
                        mending: known.map(|own| own.mending.clone()).unwrap_or_default(),
                    };
                    catalog.archives.insert(id.to_owned(), Arc::new(archive));
                }
                _ => {}
            }
        }
        Ok(catalog)
    }

    pub(super) fn get(&self, id: &str) -> Result<&Arc<Archive>> {
        (self.archives.get(id)).ok_or_else(|| Error::NotFound(id.to_owned()))
    }

    pub(super) fn activated(&self, id: &str) -> Result<&Arc<Archive>> {
        let archive = self.get(id)?;
        archive.check_activated()?;
        Ok(archive)
    }

    /// The rollups that list an archive as a source.
    pub(super) fn dependents<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a Arc<Archive>> {
        (self.archives.values()).filter(move |own| own.shape.span_of(id).is_some())
    }
}

impl Progress {
    /// How many separate ranges are kept before the narrowest gaps are closed. A gap must stay where
    /// a recompute could empty it.
    pub(super) fn spans_max(&self) -> usize {
        if self.has_imports {
            usize::MAX
        } else {
            SPANS_MAX
        }
    }

    /// Takes a range out of all work that writes have caused, and gives what was there.
    pub(super) fn withdraw(&mut self, range: &Range<i64>) -> Vec<Range<i64>> {
        let job = self.job.as_mut().map(|own| &mut own.automatic);
        let all = [&mut self.stale, &mut self.taken, &mut self.open]
            .into_iter()
            .chain(job);
        let take = |spans: &mut Spans| {
            let parts = spans.within(range);
            spans.remove(range);
            parts
        };
        all.flat_map(take).collect()
    }
}

impl Archive {
    pub(super) fn id(&self) -> &str {
        &self.shape.definition().id
    }

    pub(super) fn state(&self) -> State {
        self.shape.description.state
    }

    pub(super) fn check_activated(&self) -> Result<()> {
        match self.state() {
            State::Activated => Ok(()),
            other => Err(Error::NotActivated(self.id().to_owned(), other)),
        }
    }

    /// The time from which rows are taken and shown.
    pub(super) fn kept_from(&self, now: i64) -> i64 {
        let by_age = self
            .shape
            .definition()
            .retention_micros
            .map(|age| now - age);
        (by_age.max(self.progress.expired_before)).unwrap_or(ALWAYS.start)
    }
}
