//! The sink that stores each row that comes as a point. A point that comes again overwrites itself, so
//! it needs no position of its own.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use async_trait::async_trait;
use datafusion::arrow::array::{BooleanArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::Schema;
use sluicedb_catalog::{Name, ObjectKind};
use sluicedb_connector::{Connector, Error, Result, Setup, Sink};
use sluicedb_rows::Column;

use crate::backend::Backend;
use crate::session::{Session, table_name};

/// Sinks start with the engine, a moment before the archives do.
const OPENING_CHECK: Duration = Duration::from_millis(5);
/// Points are stored about so many bytes at a time.
const HELD_BYTES: usize = 16 << 20;

/// The connector `archive`.
#[derive(Clone, Default)]
pub(crate) struct ArchiveSinks(Arc<OnceLock<Weak<Backend>>>);

impl ArchiveSinks {
    pub(crate) fn attach(&self, backend: &Arc<Backend>) {
        self.0.get_or_init(|| Arc::downgrade(backend));
    }

    async fn backend(&self) -> Result<Arc<Backend>> {
        loop {
            match self.0.get().map(Weak::upgrade) {
                Some(backend) => return backend.ok_or_else(|| stopped(crate::Error::closed())),
                None => tokio::time::sleep(OPENING_CHECK).await,
            }
        }
    }
}

impl Connector for ArchiveSinks {
    fn name(&self) -> &'static str {
        "archive"
    }

    fn adjustable_options(&self) -> &'static [&'static str] {
        &["archive"]
    }

    fn sink(&self, setup: &Setup) -> Result<Box<dyn Sink>> {
        setup.options.allow_only(&["archive"])?;
        let name = table_name(setup.options.require("archive")?);
        Ok(Box::new(ArchiveSink {
            database: self.clone(),
            archive: name.map_err(|cause| Error::Options(cause.to_string()))?,
            columns: setup.columns.clone(),
            held: Vec::new(),
        }))
    }
}

struct ArchiveSink {
    database: ArchiveSinks,
    archive: Name,
    columns: Vec<Column>,
    held: Vec<RecordBatch>,
}

fn stopped(cause: impl ToString) -> Error {
    Error::Stopped(cause.to_string())
}

impl ArchiveSink {
    async fn store(&mut self) -> Result<()> {
        let (backend, name) = (self.database.backend().await?, &self.archive);
        let catalog = backend.engine.catalog();
        let table = (catalog.relation_named(name))
            .filter(|own| own.kind() == ObjectKind::Archive)
            .map(|own| &catalog.tables[&own.id])
            .ok_or_else(|| stopped(format_args!("archive \"{name}\" does not exist")))?;
        for (at, (column, rules)) in table.columns.iter().zip(&table.rules).enumerate() {
            let is_needed = table.key().contains(&at) || rules.not_null && rules.default.is_none();
            if is_needed && !self.columns.iter().any(|own| own.name == column.name) {
                return Err(stopped(format_args!(
                    "archive \"{name}\" needs a column \"{}\"; give the sink one of that name",
                    column.name
                )));
            }
        }
        let stored = Session::new(backend).append_to(name, &std::mem::take(&mut self.held), false);
        stored.map(drop).map_err(stopped)
    }
}

#[async_trait]
impl Sink for ArchiveSink {
    async fn open(&mut self) -> Result<Option<u64>> {
        // No rows show whether the columns fit.
        let fields: Vec<_> = self.columns.iter().map(Column::to_arrow).collect();
        self.held = vec![RecordBatch::new_empty(Arc::new(Schema::new(fields)))];
        self.store().await.map(|()| None)
    }

    async fn write(&mut self, _: u64, rows: &RecordBatch, diffs: &[i64]) -> Result<()> {
        let is_added: BooleanArray = diffs.iter().map(|diff| Some(*diff > 0)).collect();
        self.held
            .push(filter_record_batch(rows, &is_added).map_err(stopped)?);
        let bytes: usize = self
            .held
            .iter()
            .map(RecordBatch::get_array_memory_size)
            .sum();
        match bytes >= HELD_BYTES {
            true => self.store().await,
            false => Ok(()),
        }
    }

    async fn commit(&mut self, _: u64) -> Result<()> {
        self.store().await
    }
}
