//! Inserts.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_select::filter::filter_record_batch;

use super::Archives;
use super::batch::{Origin, checked};
use super::catalog::Archive;
use super::edit::Edit;
use super::points::{When, gather};
use crate::backend::{Keys, WriteMode};
use crate::error::not_allowed;
use crate::{Error, Inserted, Kind, Point, Result};

impl Archives {
    pub(super) async fn insert_points<W: When>(
        &self,
        id: &str,
        points: &[Point<W>],
    ) -> Result<Inserted> {
        self.edit(|edit| {
            let archive = edit.taking_inserts(id)?;
            if archive.shape.table.is_windowed != W::IS_WINDOW {
                let kind = archive.shape.definition().kind;
                let wanted = if W::IS_WINDOW { "a time" } else { "a window" };
                return not_allowed(format_args!(
                    "\"{id}\" is a {kind} archive, whose points have {wanted}"
                ));
            }
            let gathered = gather(&archive.shape, points)?;
            edit.store(&archive, &gathered.rows, Origin::Insert, WriteMode::Upsert)
                .map_err(|error| renumbered(error, |row| gathered.places[row as usize] as u64))?;
            if let Some(fault) = gathered.fault {
                return Err(Error::InvalidRow(fault));
            }
            Ok(Inserted {
                written: gathered.places.len() as u64,
                skipped: (points.len() - gathered.places.len()) as u64,
            })
        })
        .await
    }

    pub(super) async fn insert_arrow(&self, id: &str, batches: &[RecordBatch]) -> Result<Inserted> {
        self.edit(|edit| {
            let archive = edit.taking_inserts(id)?;
            let mut written = 0;
            for batch in batches {
                edit.store(&archive, batch, Origin::Insert, WriteMode::Upsert)
                    .map_err(|error| renumbered(error, |row| written + row))?;
                written += batch.num_rows() as u64;
            }
            Ok(Inserted {
                written,
                skipped: 0,
            })
        })
        .await
    }
}

impl Edit<'_> {
    fn taking_inserts(&self, id: &str) -> Result<Arc<Archive>> {
        let archive = self.catalog.activated(id)?;
        if archive.shape.definition().kind == Kind::Rollup {
            return not_allowed(format_args!("\"{id}\" is a rollup; insert into its source"));
        }
        Ok(archive.clone())
    }

    /// Checks and writes a batch, and returns it as it is stored.
    pub(super) fn store(
        &mut self,
        archive: &Archive,
        batch: &RecordBatch,
        origin: Origin,
        mode: WriteMode,
    ) -> Result<RecordBatch> {
        let shape = &archive.shape;
        let mut rows = match batch.num_rows() {
            0 => RecordBatch::new_empty(shape.table.schema_of(&shape.table.names())?),
            _ => self.completed(shape, checked(archive, batch, origin, self.now)?)?,
        };
        if origin == Origin::Import {
            // An export begins with rows that are about to expire.
            let kept_from = archive.kept_from(self.now);
            let is_kept = Keys::of(&rows)
                .starts
                .iter()
                .map(|&own| Some(own >= kept_from));
            rows = filter_record_batch(&rows, &is_kept.collect())?;
        }
        self.write(shape, rows.clone(), mode)?;
        Ok(rows)
    }
}

/// Gives a refused row the index by which the caller knows it.
pub(super) fn renumbered(mut error: Error, index: impl FnOnce(u64) -> u64) -> Error {
    if let Error::InvalidRow(row) = &mut error {
        row.index = index(row.index);
    }
    error
}
