//! The rows that one statement inserts into an archive, which are stored together at its end.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use sluicedb_archive::Repository;
use sluicedb_catalog::Table;
use sluicedb_rows::{ChangeBatch, Inserted};

use super::types::for_storing;
use crate::backend::Backend;
use crate::{Error, ErrorKind, Result};

/// Small batches are joined up to this size, since each may take a file and a sync.
const BATCH_BYTES: usize = 16 << 20;

pub(crate) struct Points<'a> {
    backend: &'a Backend,
    is_in_block: bool,
    table: Option<Arc<Table>>,
    joined: Vec<RecordBatch>,
    loose: Vec<RecordBatch>,
    bytes: usize,
    joined_bytes: usize,
}

impl<'a> Points<'a> {
    pub(crate) fn new(backend: &'a Backend, is_in_block: bool) -> Self {
        Self {
            backend,
            is_in_block,
            table: None,
            joined: Vec::new(),
            loose: Vec::new(),
            bytes: 0,
            joined_bytes: 0,
        }
    }

    pub(crate) fn add(&mut self, table: &Arc<Table>, rows: &ChangeBatch) -> Result<Inserted> {
        if self.is_in_block {
            return Err(Error::invalid(
                "INSERT into an archive cannot run inside a transaction block, since it can't be rolled back",
            ));
        }
        let mut columns = Vec::new();
        for ((column, rules), values) in table.columns.iter().zip(&table.rules).zip(rows.columns())
        {
            if let Some(limit) = rules.max_length
                && (values.as_string::<i32>().iter().flatten())
                    .any(|own| own.chars().count() > limit as usize)
            {
                let name = &column.name;
                let message = format!(
                    "value too long for column \"{name}\" of type character varying({limit})"
                );
                return Err(Error::new(ErrorKind::Constraint, message));
            }
            let values = for_storing(values, column)?;
            self.bytes += values.to_data().get_slice_memory_size().unwrap_or_default();
            columns.push((&column.name, values, true));
        }
        let limit = self.backend.engine.settings().transaction_bytes;
        if self.bytes > limit {
            let message = format!(
                "one statement can insert at most {limit} bytes; insert fewer rows at a time"
            );
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        self.table = Some(table.clone());
        self.loose
            .push(RecordBatch::try_from_iter_with_nullable(columns).map_err(Error::invalid)?);
        if self.bytes - self.joined_bytes >= BATCH_BYTES {
            self.join()?;
        }
        let mut inserted = Inserted::default();
        inserted.changed.count = rows.len() as u64;
        Ok(inserted)
    }

    fn join(&mut self) -> Result<()> {
        if let Some(first) = self.loose.first() {
            self.joined
                .push(concat_batches(first.schema_ref(), &self.loose).map_err(Error::invalid)?);
        }
        self.loose.clear();
        self.joined_bytes = self.bytes;
        Ok(())
    }

    pub(crate) fn store(mut self) -> Result<()> {
        self.join()?;
        let (Some(table), batches) = (self.table, self.joined) else {
            return Ok(());
        };
        let stored = self.backend.archives.stored(&table)?;
        stored
            .call(async move |archives, id| archives.insert_batches(&id, &batches).await.map(drop))
    }
}
