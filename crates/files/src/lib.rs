//! The file source and sink: CSV, NDJSON and Parquet. Internal to SluiceDB: no API is promised.
//!
//! A file is cut into *pieces* of whole records, which are parsed side by side. A source stores, for
//! each piece, where it lies and how it was read, so a query reads the files again and finds the same
//! rows or names the file. A file as people save it reads like a clean one, or its message says what
//! is ambiguous. Views and storage are unknown here.

mod cells;
mod csv;
mod errand;
mod import;
mod infer;
mod json;
mod layout;
mod listing;
mod options;
mod parquet;
mod piece;
mod reader;
mod rows;
mod sink;
mod source;
mod stored;
mod stream;

use std::sync::Arc;

pub use import::Import;
pub use options::names_a_table;
use sluicedb_connector::{Connector, Error, Offset, Result, Setup, Sink, Source};
use sluicedb_rows::{ChangeBatch, Column, RowFormat};

/// The connector `file`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Files;

impl Connector for Files {
    fn name(&self) -> &'static str {
        "file"
    }

    fn path_options(&self) -> &'static [&'static str] {
        &["path"]
    }

    fn adjustable_options(&self) -> &'static [&'static str] {
        options::ADJUSTABLE
    }

    fn is_one_table(&self) -> bool {
        true
    }

    fn source(&self, setup: &Setup, offset: Option<Offset>) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::FileSource::new(setup, offset)?))
    }

    fn sink(&self, setup: &Setup) -> Result<Box<dyn Sink>> {
        Ok(Box::new(sink::FileSink::new(setup)?))
    }

    fn row_format(&self, _: &str, columns: &[Column]) -> Arc<dyn RowFormat> {
        Arc::new(stored::PieceFormat::new(columns))
    }

    fn run_errand(&self, errand: &[u8]) -> Option<ChangeBatch> {
        errand::Errand::run(errand)
    }

    fn can_read(&self, stored: &[u8]) -> bool {
        stored::can_read(stored)
    }

    fn stores_batches(&self) -> bool {
        true
    }
}

/// What is wrong with a file as a whole.
fn file_error(path: impl AsRef<std::path::Path>, cause: impl std::fmt::Display) -> Error {
    Error::Stopped(format!("{}: {cause}", path.as_ref().display()))
}
