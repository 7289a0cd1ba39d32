//! Reads files once, to their ends, for `COPY`.

use std::path::Path;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::Schema;
use sluicedb_connector::{Error, Rejection, Result, Setup};
use sluicedb_rows::Column;

use crate::file_error;
use crate::listing::{Found, list};
use crate::options::{READING, Reading};
use crate::piece::batch_without;
use crate::reader::{Columns, FileReader, Opening, Place};

/// The rows of a file, or of those that a pattern matches.
pub struct Import {
    files: std::vec::IntoIter<Found>,
    current: Option<Box<FileReader>>,
    reading: Reading,
    columns: Columns,
    workers: usize,
    warnings: Vec<String>,
}

impl Import {
    /// Reads the columns of `setup`, by its options. A file that names its columns may lack some.
    pub fn open(
        path: &Path,
        setup: &Setup,
        may_be_absent: impl Fn(&Column) -> bool,
    ) -> Result<Self> {
        setup.options.allow_only(&READING)?;
        let files = list(path)?.ok_or_else(|| file_error(path, "there is no such file"))?;
        if files.is_empty() {
            return Err(file_error(path, "no file matches it"));
        }
        Ok(Self {
            files: files.into_iter(),
            current: None,
            reading: Reading {
                is_complete: true,
                ..Reading::parse(&setup.options, true)?
            },
            columns: Columns::Known(
                setup.columns.clone(),
                setup.columns.iter().map(may_be_absent).collect(),
            ),
            workers: setup.workers,
            warnings: Vec::new(),
        })
    }

    /// The next rows, in the columns that their file has, and those among them that were skipped.
    pub fn next_rows(&mut self) -> Result<Option<(RecordBatch, Vec<Rejection>)>> {
        loop {
            let Some(reader) = &mut self.current else {
                let Some(found) = self.files.next() else {
                    return Ok(None);
                };
                match FileReader::open(&found, Place::default(), &self.reading, &self.columns)? {
                    Opening::Ready(reader) => self.current = Some(reader),
                    Opening::Waiting(Some(cause)) => return Err(file_error(&found.path, cause)),
                    Opening::Waiting(None) | Opening::Changed => {}
                }
                continue;
            };
            let columns = reader.layout().columns.clone();
            let Some(step) = reader.next_step(&columns, self.workers)? else {
                if let Some(cause) = reader.why_waiting() {
                    return Err(file_error(&reader.path, cause));
                }
                self.warnings.append(&mut reader.warnings);
                self.current = None;
                continue;
            };
            let skipped: Vec<_> = step
                .parsed
                .bad
                .iter()
                .map(|own| own.row..own.row + 1)
                .collect();
            let batch = batch_without(step.parsed.arrays, step.parsed.rows, &skipped, 1);
            let schema = Arc::new(Schema::new(
                columns.iter().map(Column::to_arrow).collect::<Vec<_>>(),
            ));
            let options = RecordBatchOptions::new().with_row_count(Some(batch.len()));
            let rows =
                RecordBatch::try_new_with_options(schema, batch.columns().to_vec(), &options);
            return Ok(Some((
                rows.map_err(|cause| Error::Stopped(cause.to_string()))?,
                step.rejections,
            )));
        }
    }

    /// What looks like a mistake, but need not be one.
    pub fn warnings(self) -> Vec<String> {
        self.warnings
    }
}
