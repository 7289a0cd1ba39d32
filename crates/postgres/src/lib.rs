//! The PostgreSQL source and sink. Internal to SluiceDB: no API is promised.
//!
//! The source copies the tables of a publication under the snapshot of a replication slot, and then
//! follows the slot through `pgoutput`. It stores values as the text that the server sends. At every
//! offset at which its tables show, each equals the server's after some whole transaction. What the
//! stream does not tell, such as a table that was rewritten, it learns from the catalog and mends by
//! copying that table again. The sink keeps a table equal to a query. Views and storage are unknown here.

mod connection;
mod lsn;
mod row;
mod sink;
mod source;

use std::sync::Arc;

use arrow_array::ArrayRef;
use async_trait::async_trait;
use sluicedb_connector::{Connector, Offset, Result, Setup, Sink, Source};
use sluicedb_rows::{Column, RowFormat};

/// The connector `postgres`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Postgres;

#[async_trait]
impl Connector for Postgres {
    fn name(&self) -> &'static str {
        "postgres"
    }

    fn path_options(&self) -> &'static [&'static str] {
        &["password_file"]
    }

    fn adjustable_options(&self) -> &'static [&'static str] {
        &[
            "url",
            "password",
            "password_env",
            "password_file",
            "copy_workers",
            "copy_rate",
        ]
    }

    fn source(&self, setup: &Setup, offset: Option<Offset>) -> Result<Box<dyn Source>> {
        Ok(Box::new(source::SlotSource::new(setup, offset)?))
    }

    async fn release_source(&self, setup: &Setup) -> Result<()> {
        source::release(setup)
    }

    fn sink(&self, setup: &Setup) -> Result<Box<dyn Sink>> {
        Ok(Box::new(sink::TableSink::new(setup)?))
    }

    fn stored_keys(&self, form: &str, values: &[ArrayRef]) -> Option<Vec<Vec<u8>>> {
        source::stored_keys(form, values)
    }

    fn row_format(&self, table: &str, columns: &[Column]) -> Arc<dyn RowFormat> {
        Arc::new(row::TextFormat::new(table, columns))
    }
}
