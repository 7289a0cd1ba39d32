//! Gathers the rows of a `COPY` into batches of their columns' types.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringBuilder};
use sluicedb::ColumnType;
use sluicedb_expr::{TimeZone, assign_in_zone};
use sluicedb_rows::{BATCH_ROWS, Column, RowDecoder};

use super::records::{Record, malformed};
use crate::fault::{Fault, Result};
use crate::sqlstate;
use crate::wire::frontend::text_of;
use crate::wire::values::{decode, type_of};

const BATCH_BYTES: usize = 4 << 20;

pub(super) struct Staging {
    columns: Vec<(Column, Gathered)>,
    zone: TimeZone,
    /// Where each row starts.
    lines: Vec<u64>,
    bytes: usize,
}

enum Gathered {
    Text(StringBuilder),
    /// In the type that [`decode`] gives.
    Binary(ColumnType, RowDecoder, Vec<u8>),
}

fn decoded_type(own: ColumnType) -> ColumnType {
    use ColumnType::{Array, Json, Jsonb, Numeric, Text, UnsignedBigInt};
    match own {
        Numeric { .. } | UnsignedBigInt | Json | Jsonb => Text,
        Array(element) => ColumnType::array_of(decoded_type(element.into())).unwrap_or(own),
        _ => own,
    }
}

fn place(line: u64, column: &Column) -> String {
    format!("line {line}, column \"{}\"", column.name)
}

impl Staging {
    pub(super) fn new(columns: &[Column], is_binary: bool, zone: TimeZone) -> Self {
        let start = |column: &Column| match decoded_type(column.column_type) {
            own if is_binary => Gathered::Binary(own, RowDecoder::new(&[own]), Vec::new()),
            _ => Gathered::Text(StringBuilder::new()),
        };
        Self {
            columns: columns
                .iter()
                .map(|own| (own.clone(), start(own)))
                .collect(),
            zone,
            lines: Vec::new(),
            bytes: 0,
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.lines.len() >= BATCH_ROWS || self.bytes >= BATCH_BYTES
    }

    pub(super) fn add(&mut self, record: &Record, line: u64) -> Result<()> {
        let (given, needed) = (record.fields().len(), self.columns.len());
        if given != needed {
            let message = format!("expected {needed} fields, found {given}; check the delimiter");
            return Err(malformed(message).within(format_args!("line {line}")));
        }
        for ((column, gathered), field) in self.columns.iter_mut().zip(record.fields()) {
            self.bytes += field.map_or(0, <[u8]>::len);
            let added = gathered.add(column.column_type, field);
            added.map_err(|fault| fault.within(place(line, column)))?;
        }
        self.lines.push(line);
        Ok(())
    }

    /// All rows since the last call, if there are any.
    pub(super) fn take(&mut self) -> Result<Option<RecordBatch>> {
        let (lines, zone) = (std::mem::take(&mut self.lines), self.zone);
        self.bytes = 0;
        if lines.is_empty() {
            return Ok(None);
        }
        let mut arrays = Vec::new();
        for (column, gathered) in &mut self.columns {
            let array = gathered.take()?;
            let convert = |array: &ArrayRef| assign_in_zone(array, column.column_type, zone);
            let converted = convert(&array).map_err(|cause| {
                let failure = |row| Some((row, convert(&array.slice(row, 1)).err()?));
                let (row, cause) = (0..lines.len()).find_map(failure).unwrap_or((0, cause));
                Fault::from(cause).within(place(lines[row], column))
            })?;
            arrays.push((&column.name, converted, true));
        }
        RecordBatch::try_from_iter_with_nullable(arrays)
            .map(Some)
            .map_err(Fault::internal)
    }
}

impl Gathered {
    fn add(&mut self, own: ColumnType, field: Option<&[u8]>) -> Result<()> {
        match (self, field) {
            (Self::Text(texts), _) => texts.append_option(field.map(text_of).transpose()?),
            (Self::Binary(_, decoder, _), None) => decoder.push_nulls(),
            (Self::Binary(staged, decoder, encoded), Some(bytes)) => {
                encoded.clear();
                (decode(&type_of(own), bytes)?.write(*staged, encoded))
                    .map_err(|cause| Fault::new(sqlstate::OUT_OF_RANGE, cause))?;
                decoder.push(&mut &encoded[..]).map_err(Fault::internal)?;
            }
        }
        Ok(())
    }

    fn take(&mut self) -> Result<ArrayRef> {
        Ok(match self {
            Self::Text(texts) => Arc::new(texts.finish()),
            Self::Binary(_, decoder, _) => decoder.finish().map_err(Fault::internal)?.remove(0),
        })
    }
}
