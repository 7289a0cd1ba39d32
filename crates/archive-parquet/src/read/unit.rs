//! All that one slice holds of a range of times.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use sluicedb_archive::Result;
use sluicedb_archive::backend::{Selection, WriteMode};

use super::filter::selected;
use crate::buffer::{Buffered, Entry};
use crate::merge::{Merged, Part};
use crate::run::Run;
use crate::state::{Extent, Header, Stored, slices_in};

#[derive(Clone)]
pub(crate) struct Unit {
    pub(crate) header: Arc<Header>,
    pub(crate) starts: Range<i64>,
    pub(crate) runs: Vec<Arc<Run>>,
    pub(crate) entries: Vec<Arc<Entry>>,
}

impl Unit {
    /// Those that may have selected rows, in the order of time.
    pub(super) fn all(stored: &Stored, selection: &Selection) -> Vec<Self> {
        let mut units = Self::within(stored, &selection.starts);
        if let Some(time) = selection.ends_after {
            units.retain(|unit| unit.extents().any(|own| own.last_end > time));
        }
        units
    }

    pub(super) fn within(stored: &Stored, wanted: &Range<i64>) -> Vec<Self> {
        let units = slices_in(&stored.slices, wanted).map(|(own, runs)| {
            let starts = own.start.max(wanted.start)..own.end.min(wanted.end);
            Self {
                header: stored.header.clone(),
                runs: runs
                    .iter()
                    .filter(|run| run.listing.extent.touches(&starts))
                    .cloned()
                    .collect(),
                entries: stored
                    .buffer
                    .iter()
                    .filter(|own| own.touches(&starts))
                    .cloned()
                    .collect(),
                starts,
            }
        });
        units
            .filter(|unit| unit.extents().next().is_some())
            .collect()
    }

    pub(super) fn extents(&self) -> impl Iterator<Item = Extent> {
        let buffered = self.entries.iter().filter_map(|entry| entry.extent());
        self.runs
            .iter()
            .map(|run| run.listing.extent)
            .chain(buffered)
    }

    pub(super) fn has_erasure(&self) -> bool {
        self.entries.iter().any(|entry| entry.extent().is_none())
    }

    /// The run, if the selected rows are just those of one.
    pub(super) fn only_run(&self, selection: &Selection) -> Option<&Arc<Run>> {
        let ([run], []) = (&self.runs[..], &self.entries[..]) else {
            return None;
        };
        let extent = run.listing.extent;
        let is_whole = extent.is_within(&self.starts)
            && selection
                .ends_after
                .is_none_or(|time| time <= extent.first_start)
            && selection.entities.is_empty()
            && selection.filters.is_empty();
        is_whole.then_some(run)
    }

    /// Some columns of the selected rows, in the order of entity and time.
    pub(super) fn read(&self, selection: &Selection, columns: &[String]) -> Result<RecordBatch> {
        if let Some(run) = self.only_run(selection) {
            return run.read(&self.header, columns, &[]);
        }
        let filtered = selection.filters.iter().map(|(name, _)| name);
        let needed = with_key(selection, filtered.chain(columns));
        let rows = match (&self.runs[..], &self.entries[..]) {
            ([run], []) => run.read(&self.header, &needed, &selection.entities)?,
            _ => self.merged(&needed, &selection.entities)?,
        };
        let rows = selected(&rows, &self.starts, selection)?;
        self.header.project(&rows, self.header.shape, columns)
    }

    /// The columns must begin with the key.
    fn merged(&self, columns: &[String], entities: &[String]) -> Result<RecordBatch> {
        let batches = self.batches(columns, entities)?;
        let merged = self.merge(&batches, entities);
        let mut arrays = Vec::new();
        for (place, name) in columns.iter().enumerate() {
            let parts: Vec<ArrayRef> = batches
                .iter()
                .map(|own| own.column(place).clone())
                .collect();
            arrays.push(merged.column(name, &parts)?);
        }
        Ok(RecordBatch::try_new(
            self.header.table.schema_of(columns)?,
            arrays,
        )?)
    }

    /// Some columns of each run, and then of each buffered write.
    pub(crate) fn batches(
        &self,
        columns: &[String],
        entities: &[String],
    ) -> Result<Vec<RecordBatch>> {
        let stored = self
            .runs
            .iter()
            .map(|run| run.read(&self.header, columns, entities));
        let buffered = self.entries.iter().filter_map(|entry| match &entry.change {
            Buffered::Rows { rows, shape, .. } => Some(self.header.project(rows, *shape, columns)),
            Buffered::Erasure(_) => None,
        });
        stored.chain(buffered).collect()
    }

    /// Takes such batches, which must begin with the key.
    pub(crate) fn merge(&self, batches: &[RecordBatch], entities: &[String]) -> Merged {
        let mut batches = batches.iter();
        let stored = batches.by_ref().take(self.runs.len());
        let mut parts: Vec<Part<'_>> = stored
            .map(|own| Part::Rows(own, WriteMode::Upsert))
            .collect();
        parts.extend(self.entries.iter().filter_map(|entry| match &entry.change {
            Buffered::Rows { mode, .. } => Some(Part::Rows(batches.next()?, *mode)),
            Buffered::Erasure(erasure) => Some(Part::Erasure(erasure)),
        }));
        Merged::new(&parts, &self.starts, entities)
    }
}

/// The names of the key, then each of the others once.
pub(super) fn with_key<'a>(
    selection: &Selection,
    others: impl IntoIterator<Item = &'a String>,
) -> Vec<String> {
    let mut names: Vec<String> = selection
        .table
        .key()
        .iter()
        .map(|&own| own.to_owned())
        .collect();
    for name in others {
        if !names.contains(name) {
            names.push(name.clone());
        }
    }
    names
}
