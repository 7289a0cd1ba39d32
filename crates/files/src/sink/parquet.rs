//! Changes as Parquet.

use std::fs::File;
use std::io;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use arrow_schema::{Field, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;
use sluicedb_expr::assign;
use sluicedb_rows::{Column, ColumnType};

use super::Writer;

/// A row group is held in memory until it has about so many bytes.
const GROUP_BYTES: usize = 32 << 20;

struct Groups {
    writer: ArrowWriter<File>,
    schema: SchemaRef,
    /// Of the rows, as they are written.
    types: Vec<ColumnType>,
}

/// Parquet's intervals have only milliseconds, and most readers take a UUID for bytes.
fn written_type(own: ColumnType) -> ColumnType {
    match own {
        ColumnType::Interval | ColumnType::Uuid => ColumnType::Text,
        ColumnType::Array(element) => {
            ColumnType::array_of(written_type(element.into())).unwrap_or(own)
        }
        _ => own,
    }
}

/// The first two columns are the sink's own.
pub(super) fn writer(file: File, columns: &[Column]) -> io::Result<Box<dyn Writer>> {
    let field =
        |own: &Column| Field::new(&own.name, written_type(own.column_type).to_arrow(), true);
    let schema = Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()));
    let properties =
        WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
    Ok(Box::new(Groups {
        writer: ArrowWriter::try_new(file, schema.clone(), Some(properties.build()))?,
        schema,
        types: columns[2..]
            .iter()
            .map(|own| written_type(own.column_type))
            .collect(),
    }))
}

impl Writer for Groups {
    fn write(&mut self, version: u64, rows: &RecordBatch, diffs: &[i64]) -> io::Result<()> {
        let mut arrays: Vec<ArrayRef> = vec![
            Arc::new(Int64Array::from_value(version.cast_signed(), diffs.len())),
            Arc::new(Int64Array::from(diffs.to_vec())),
        ];
        for (array, own) in rows.columns().iter().zip(&self.types) {
            let is_same = *array.data_type() == own.to_arrow();
            arrays.push(if is_same {
                array.clone()
            } else {
                assign(array, *own).map_err(io::Error::other)?
            });
        }
        self.writer
            .write(&RecordBatch::try_new(self.schema.clone(), arrays).map_err(io::Error::other)?)?;
        if self.writer.in_progress_size() >= GROUP_BYTES {
            self.writer.flush()?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> io::Result<File> {
        Ok(self.writer.into_inner()?)
    }
}
