//! The export format: a line of metadata, then one JSON object for each row.

mod lines;
mod metadata;
mod read;
mod write;

use std::ops::Range;

use chrono::{DateTime, Utc};
use futures::TryStreamExt;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use self::lines::Lines;
use self::metadata::Metadata;
use self::read::Rows;
use crate::time::{self, ALWAYS};
use crate::{Archives, Error, ImportMode, Imported, Result, Value};

/// The rows that are turned into text at a time.
const ROWS_PER_WRITE: usize = 1024;

impl Archives {
    /// Writes what [`export_rows`](crate::Repository::export_rows) gives as NDJSON, after a line of
    /// metadata. Returns the number of rows.
    pub async fn export(
        &self,
        archive: &str,
        window: Option<Range<DateTime<Utc>>>,
        mut out: impl AsyncWrite + Unpin,
    ) -> Result<u64> {
        let span = window.as_ref().map_or(ALWAYS, time::span);
        let status = self.status(archive).await?;
        let announced = self.count_exported(archive, &span).await?;
        let mut batches = self.export_batches(archive, span).await?;
        let now = time::moment(self.now());
        let mut text = Metadata::new(&status, self.tenant(), now, window, announced).to_line()?;
        out.write_all(&text).await?;
        let mut rows = 0;
        while let Some(batch) = batches.try_next().await? {
            for start in (0..batch.num_rows()).step_by(ROWS_PER_WRITE) {
                text.clear();
                let count = ROWS_PER_WRITE.min(batch.num_rows() - start);
                write::rows(&batch.slice(start, count), &mut text)?;
                out.write_all(&text).await?;
            }
            rows += batch.num_rows() as u64;
        }
        out.flush().await?;
        Ok(rows)
    }

    /// Reads an export into an archive that is defined alike, as
    /// [`import_rows`](crate::Repository::import_rows) does.
    pub async fn import(
        &self,
        archive: &str,
        from: impl AsyncRead + Unpin,
        mode: ImportMode,
    ) -> Result<Imported> {
        self.import_checked(archive, from, mode, |_, _| None).await
    }

    /// The same, with rules of the caller's. `check` gets each value with its column's stored name,
    /// and refuses its row by saying what is wrong.
    #[doc(hidden)]
    pub async fn import_checked(
        &self,
        archive: &str,
        from: impl AsyncRead + Unpin,
        mode: ImportMode,
        check: impl Fn(&str, &Value) -> Option<String> + Sync,
    ) -> Result<Imported> {
        let status = self.status(archive).await?;
        self.check_import(archive, mode).await?;
        let mut lines = Lines::new(from);
        let metadata = Metadata::parse(lines.next().await?)?;
        metadata.compare(&status)?;
        let mut rows = Rows::new(&status, metadata.computed(), &check);
        let (mut read, mut done) = (0, 0);
        loop {
            let failed = |error: Error| Error::Import(done, Box::new(error));
            let outcome = rows.fill(&mut lines, read).await;
            // What precedes a line that can't be read goes in, unless it has a fault of its own.
            let (batch, numbers) = rows.take().map_err(failed)?;
            let stored = self.import_batch(archive, &batch, mode).await;
            done += stored.map_err(|error| failed(read::placed(error, read, &numbers)))?;
            read += batch.num_rows() as u64;
            if !outcome.map_err(|error| Error::Import(done, Box::new(error)))? {
                return Ok(Imported {
                    rows: read,
                    expired: read - done,
                    announced: metadata.rows,
                });
            }
        }
    }
}
