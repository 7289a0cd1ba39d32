//! Export and import, in Arrow batches.

use std::ops::Range;

use arrow_array::RecordBatch;
use futures::{StreamExt, stream};

use super::Archives;
use super::batch::Origin;
use super::catalog::Archive;
use super::ingest::renumbered;
use crate::backend::{Keys, Select, Selection, WriteMode};
use crate::error::not_allowed;
use crate::time::{ALWAYS, overlap};
use crate::{Batches, Error, ImportMode, Result};

impl Archives {
    fn exported(&self, archive: &Archive, window: &Range<i64>) -> Selection {
        let kept = archive.kept_from(self.now())..ALWAYS.end;
        Selection::new(archive.shape.table.clone(), overlap(&kept, window))
    }

    pub(crate) async fn export_batches(
        &self,
        id: &str,
        window: Range<i64>,
    ) -> Result<Batches<'static>> {
        let catalog = self.catalog().await?;
        let archive = catalog.get(id)?;
        if !archive.shape.has_table() {
            return Ok(stream::empty().boxed());
        }
        let (selection, names) = (
            self.exported(archive, &window),
            archive.shape.readable_names(),
        );
        self.stream(archive, selection, &names, true).await
    }

    pub(crate) async fn count_exported(&self, id: &str, window: &Range<i64>) -> Result<u64> {
        let catalog = self.catalog().await?;
        let archive = catalog.get(id)?;
        if !archive.shape.has_table() {
            return Ok(0);
        }
        let count = Select {
            selection: self.exported(archive, window),
            columns: Vec::new(),
            order: Vec::new(),
            page: 0..0,
        };
        Ok(self.backend.select(count).await?.1)
    }

    pub(crate) async fn import_batches(
        &self,
        id: &str,
        mut batches: Batches<'_>,
        mode: ImportMode,
    ) -> Result<u64> {
        self.check_import(id, mode).await?;
        let (mut read, mut done) = (0, 0);
        while let Some(batch) = batches.next().await {
            let failed = |error: Error| Error::Import(done, Box::new(error));
            let batch = batch.map_err(failed)?;
            let outcome = self.import_batch(id, &batch, mode).await;
            done += outcome.map_err(|error| failed(renumbered(error, |row| read + row)))?;
            read += batch.num_rows() as u64;
        }
        Ok(done)
    }

    pub(crate) async fn check_import(&self, id: &str, mode: ImportMode) -> Result<()> {
        write_mode(self.catalog().await?.get(id)?, mode).map(drop)
    }

    /// Returns the number of rows that had not expired.
    pub(crate) async fn import_batch(
        &self,
        id: &str,
        batch: &RecordBatch,
        mode: ImportMode,
    ) -> Result<u64> {
        self.edit(|edit| {
            let archive = edit.catalog.get(id)?.clone();
            let rows = edit.store(&archive, batch, Origin::Import, write_mode(&archive, mode)?)?;
            let keys = Keys::of(&rows);
            if let Ok((_, grid)) = archive.shape.rollup()
                && let Some((&first, &last)) = keys.starts.iter().min().zip(keys.ends.iter().max())
            {
                // The present bucket, and later ones, must go on taking points.
                let frozen = first..last.min(grid.floor(edit.now));
                let progress = edit.stamped(id)?;
                progress.frozen_until = progress.frozen_until.max(Some(frozen.end));
                progress.has_imports = true;
                progress.withdraw(&frozen);
                edit.complete_idle_job(id)?;
            }
            Ok(rows.num_rows() as u64)
        })
        .await
    }
}

fn write_mode(archive: &Archive, mode: ImportMode) -> Result<WriteMode> {
    if !archive.shape.has_table() {
        archive.check_activated()?;
    }
    match (mode, archive.shape.table.is_windowed) {
        (ImportMode::InsertOnly, true) => not_allowed(format_args!(
            "an import into the {} archive \"{}\" must overwrite",
            archive.shape.definition().kind,
            archive.id()
        )),
        (ImportMode::Upsert, _) | (_, true) => Ok(WriteMode::Replace),
        (_, false) => Ok(WriteMode::InsertOnly),
    }
}
