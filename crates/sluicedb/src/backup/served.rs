//! A backup over a connection: the statement `BACKUP`, and the end that stores its rows.

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BinaryArray, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::Report;
use super::origin::{Origin, set_hold};
use super::writer::PointWriter;
use crate::backend::Backend;
use crate::rows::Batches;
use crate::{Done, Error, Result};

pub(crate) fn schema() -> SchemaRef {
    let columns = [("part", DataType::Utf8), ("chunk", DataType::Binary)];
    Arc::new(Schema::new(
        columns
            .map(|(name, own)| Field::new(name, own, true))
            .to_vec(),
    ))
}

pub(crate) fn rows(backend: &Arc<Backend>, id: &str, after: Option<u64>) -> Result<Batches> {
    // The backend must outlive the snapshots, and a tuple is dropped in order.
    let (held, id) = (
        (Origin::of_running(backend)?, backend.clone()),
        id.to_owned(),
    );
    Ok(Batches::produce(backend, schema(), move |pass_on| {
        let held = held;
        held.0.send(&id, after, &mut |part, chunk| {
            let columns: Vec<ArrayRef> = vec![
                Arc::new(StringArray::from(vec![part])),
                Arc::new(BinaryArray::from(vec![chunk])),
            ];
            pass_on(RecordBatch::try_new(schema(), columns).map_err(Error::storage)?)
        })
    }))
}

pub(crate) fn hold(backend: &Backend, id: &str, version: u64) -> Result<Done> {
    let checkpoint = backend.engine.checkpoint().map_err(Error::of_engine)?;
    let hold = checkpoint.hold(id).map_err(Error::of_engine)?;
    Ok(Done::new(
        "BACKUP",
        set_hold(&hold, version).into_iter().collect(),
    ))
}

/// Adds a point to a backup from the rows that a server sends.
pub struct Receiver(PointWriter);

impl Receiver {
    /// Creates the backup if need be.
    pub fn open(destination: &Path) -> Result<Self> {
        PointWriter::open(destination).map(Self)
    }

    /// The statement whose rows it takes.
    pub fn request(&self) -> String {
        let after = self.0.last_version().map(|own| format!(" AFTER {own}"));
        format!("BACKUP '{}'{}", self.0.id(), after.unwrap_or_default())
    }

    /// Takes one row.
    pub fn take(&mut self, part: &str, chunk: &[u8]) -> Result<()> {
        self.0.take(part, chunk)
    }

    /// For a statement that has succeeded. Also gives the one that tells the server so.
    pub fn finish(self) -> Result<(Report, String)> {
        let id = self.0.id().to_owned();
        let report = self.0.finish()?;
        let receipt = format!("BACKUP '{id}' HOLD {}", report.version);
        Ok((report, receipt))
    }
}
