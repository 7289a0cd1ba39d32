//! The Tarantool journal source. Internal to SluiceDB: no API is promised.
//!
//! It loads a snapshot, then replays the logged requests into keyed tables of raw MessagePack
//! tuples, as Tarantool's own recovery would. At every offset that it gives, each table equals its
//! space after some whole, confirmed transaction, or is stopped with the reason. It only reads
//! files, and knows nothing of views or of how the tables are stored.

mod decimal;
mod family;
mod format;
mod journal;
mod key;
mod limbo;
mod options;
mod path;
mod replay;
mod rules;
mod schema;
mod source;
mod state;
mod summary;
mod table;
mod time;
mod trouble;
mod tuple;
mod update;

use std::sync::Arc;

use arrow_array::ArrayRef;
use sluicedb_connector::{Connector, Offset, Result, Setup, Source};
use sluicedb_rows::{Column, RowFormat};

/// The connector `tarantool`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tarantool;

impl Connector for Tarantool {
    fn name(&self) -> &'static str {
        "tarantool"
    }

    fn path_options(&self) -> &'static [&'static str] {
        options::PATH_OPTIONS
    }

    fn adjustable_options(&self) -> &'static [&'static str] {
        options::PATH_OPTIONS
    }

    fn source(&self, setup: &Setup, offset: Option<Offset>) -> Result<Box<dyn Source>> {
        let settings = options::Settings::parse(&setup.options)?;
        Ok(Box::new(source::JournalSource::new(settings, offset)?))
    }

    fn stored_keys(&self, form: &str, values: &[ArrayRef]) -> Option<Vec<Vec<u8>>> {
        key::stored_keys(form, values)
    }

    fn row_format(&self, table: &str, columns: &[Column]) -> Arc<dyn RowFormat> {
        Arc::new(format::TupleFormat::new(table, columns))
    }
}
