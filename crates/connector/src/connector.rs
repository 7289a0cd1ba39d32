use std::sync::Arc;

use arrow_array::ArrayRef;
use async_trait::async_trait;
use sluicedb_rows::{ChangeBatch, Column, RowFormat};

use crate::values::ValueFormat;
use crate::{Error, Offset, Result, Setup, Sink, Source};

/// A kind of source, of sink, or of both, named by the `connector` option.
#[async_trait]
pub trait Connector: Send + Sync {
    /// The value of the `connector` option that selects it, in lower case.
    fn name(&self) -> &'static str;

    /// The options that hold a path. The engine makes them absolute.
    fn path_options(&self) -> &'static [&'static str] {
        &[]
    }

    /// The options that can change while it goes on from where it is. A change of any other has a
    /// source read afresh, and is refused for a sink.
    fn adjustable_options(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether each of its sources is one table, which has the source's name and may be given
    /// [columns](Setup::columns). Otherwise the source is a namespace of tables.
    fn is_one_table(&self) -> bool {
        false
    }

    /// Checks the options and makes a source that goes on from `offset`. Does no I/O.
    ///
    /// The tables that the source then gets hold just what it had written at that offset.
    fn source(&self, setup: &Setup, offset: Option<Offset>) -> Result<Box<dyn Source>> {
        let _ = (setup, offset);
        Err(has_no("sources", self.name()))
    }

    /// Frees what a dropped source holds outside the database. The source has ended by then. After
    /// a crash this may be called again. An error becomes a warning of the `DROP`.
    async fn release_source(&self, setup: &Setup) -> Result<()> {
        let _ = setup;
        Ok(())
    }

    /// Checks the options and makes a sink. Does no I/O.
    fn sink(&self, setup: &Setup) -> Result<Box<dyn Sink>> {
        let _ = setup;
        Err(has_no("sinks", self.name()))
    }

    /// Not promised. Reads `columns` from rows that are not those of [`crate::encode_row`]. The result
    /// may depend on the ids and types of the columns; their names, and the table's, are for messages.
    #[doc(hidden)]
    fn row_format(&self, table: &str, columns: &[Column]) -> Arc<dyn RowFormat> {
        Arc::new(ValueFormat::new(table, columns))
    }

    /// Not promised. All keys under which the rows with some values of a
    /// [declared key](crate::SourceTables::declare_key) may be stored. `values` has a column, without NULLs,
    /// for each of the key's. None if it can't tell.
    #[doc(hidden)]
    fn stored_keys(&self, form: &str, values: &[ArrayRef]) -> Option<Vec<Vec<u8>>> {
        let _ = (form, values);
        None
    }

    /// Not promised. Does on another member of a cluster what one of its sources has asked for through
    /// [`Host::run_errand`](crate::Host::run_errand). None leaves it to the source.
    #[doc(hidden)]
    fn run_errand(&self, errand: &[u8]) -> Option<ChangeBatch> {
        let _ = errand;
        None
    }

    /// Not promised. Whether this process can decode a stored batch.
    #[doc(hidden)]
    fn can_read(&self, stored: &[u8]) -> bool {
        let _ = stored;
        false
    }

    /// Not promised. Whether its sources write through [`crate::BatchTables`], and heed a watermark.
    #[doc(hidden)]
    fn stores_batches(&self) -> bool {
        false
    }
}

fn has_no(what: &str, connector: &str) -> Error {
    Error::Options(format!("the connector \"{connector}\" has no {what}"))
}
