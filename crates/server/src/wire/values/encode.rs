//! Values for a client, as text or in binary.

use arrow_pg::encoder::{Encoder, encode_value};
use bytes::{BufMut, BytesMut};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int32Array, Int64Array, RecordBatch, StringArray,
};
use datafusion::arrow::datatypes::{DataType, Field};
use pgwire::api::results::{FieldFormat, FieldInfo};
use pgwire::error::PgWireResult;
use pgwire::types::ToSqlText;
use postgres_types::ToSql;
use sluicedb::{ColumnType, TextColumn, Value};

use super::{Columns, EPOCH_DAYS, EPOCH_MICROS, JSONB_VERSION, numeric, type_of};
use crate::fault::{Fault, Result};
use crate::wire::frontend::Formats;

/// Writes the rows of a batch, each value after its length.
pub(in crate::wire) struct RowWriter(Vec<Writer>);

enum Writer {
    Text(TextWriter),
    Binary(BinaryWriter),
}

impl RowWriter {
    pub(in crate::wire) fn new(
        batch: &RecordBatch,
        columns: &Columns,
        formats: &Formats,
    ) -> Result<Self> {
        let writer = |(place, array): (usize, &ArrayRef)| match formats.is_binary(place) {
            true => BinaryWriter::new(array, columns[place].1).map(Writer::Binary),
            false => TextWriter::new(array).map(Writer::Text),
        };
        batch
            .columns()
            .iter()
            .enumerate()
            .map(writer)
            .collect::<Result<_>>()
            .map(Self)
    }

    pub(in crate::wire) fn write(&mut self, row: usize, out: &mut BytesMut) -> Result<()> {
        for writer in &mut self.0 {
            match writer {
                Writer::Binary(writer) => writer.write(row, out)?,
                Writer::Text(writer) => match writer.text(row) {
                    Some(text) => {
                        out.put_i32(text.len() as i32);
                        out.put_slice(text.as_bytes());
                    }
                    None => out.put_i32(-1),
                },
            }
        }
        Ok(())
    }
}

/// The commonest types go around [`TextColumn`], which costs more to set up than a row to write.
pub(in crate::wire) enum TextWriter {
    Boolean(BooleanArray),
    Integer(Int32Array, itoa::Buffer),
    BigInt(Int64Array, itoa::Buffer),
    Text(StringArray),
    Other(TextColumn, String),
}

impl TextWriter {
    pub(in crate::wire) fn new(array: &ArrayRef) -> Result<Self> {
        Ok(match array.data_type() {
            DataType::Boolean => Self::Boolean(array.as_boolean().clone()),
            DataType::Int32 => Self::Integer(array.as_primitive().clone(), itoa::Buffer::new()),
            DataType::Int64 => Self::BigInt(array.as_primitive().clone(), itoa::Buffer::new()),
            DataType::Utf8 => Self::Text(array.as_string().clone()),
            _ => Self::Other(TextColumn::new(array)?, String::new()),
        })
    }

    pub(in crate::wire) fn text(&mut self, row: usize) -> Option<&str> {
        match self {
            Self::Boolean(own) => own
                .is_valid(row)
                .then(|| if own.value(row) { "t" } else { "f" }),
            Self::Integer(own, digits) => own.is_valid(row).then(|| digits.format(own.value(row))),
            Self::BigInt(own, digits) => own.is_valid(row).then(|| digits.format(own.value(row))),
            Self::Text(own) => own.is_valid(row).then(|| own.value(row)),
            Self::Other(column, text) => {
                text.clear();
                column.write(row, text).then_some(text)
            }
        }
    }
}

struct BinaryWriter {
    array: ArrayRef,
    form: Form,
}

enum Form {
    /// `arrow-pg` has it right.
    Plain(Field, FieldInfo),
    Jsonb,
    /// Of more digits than `arrow-pg` takes.
    Numeric(TextWriter),
    /// UUIDs, which it takes for bytes, and times beyond its range.
    Other,
    Array(u32, Box<BinaryWriter>),
}

impl BinaryWriter {
    fn new(array: &ArrayRef, own: ColumnType) -> Result<Self> {
        use ColumnType::*;
        let held = own.to_arrow();
        let array = match ColumnType::from_arrow(&held) {
            Some(plain) if *array.data_type() != held => sluicedb_expr::assign(array, plain)?,
            _ => array.clone(),
        };
        let form = match own {
            Boolean | SmallInt | Integer | BigInt | Real | Double | Text | Json | Bytea => {
                let wire = type_of(if own == Json { Text } else { own });
                let info = FieldInfo::new(String::new(), None, None, wire, FieldFormat::Binary);
                Form::Plain(Field::new("", held, true), info)
            }
            Jsonb => Form::Jsonb,
            UnsignedBigInt | Numeric { .. } => Form::Numeric(TextWriter::new(&array)?),
            Array(element) => {
                let elements = Self::new(array.as_list::<i32>().values(), element.into())?;
                Form::Array(type_of(element.into()).oid(), Box::new(elements))
            }
            _ => Form::Other,
        };
        Ok(Self { array, form })
    }

    fn write(&mut self, row: usize, out: &mut BytesMut) -> Result<()> {
        let start = out.len();
        out.put_i32(-1);
        if self.array.is_valid(row) {
            self.write_value(row, out)?;
            let length = (out.len() - start - 4) as i32;
            out[start..start + 4].copy_from_slice(&length.to_be_bytes());
        }
        Ok(())
    }

    fn write_value(&mut self, row: usize, out: &mut BytesMut) -> Result<()> {
        match &mut self.form {
            Form::Plain(field, info) => {
                encode_value(&mut Bare(out), &self.array, row, field, info)
                    .map_err(Fault::internal)?;
            }
            Form::Jsonb => {
                out.put_u8(JSONB_VERSION);
                out.put_slice(self.array.as_string::<i32>().value(row).as_bytes());
            }
            Form::Numeric(writer) => numeric::write(writer.text(row).unwrap_or_default(), out),
            Form::Other => match Value::of_array(&self.array, row) {
                Some(Value::Uuid(bytes)) => out.put_slice(&bytes),
                Some(Value::Date(days)) => out.put_i32(days.saturating_sub(EPOCH_DAYS)),
                Some(Value::Time(micros)) => out.put_i64(micros),
                Some(Value::Timestamp(micros) | Value::TimestampTz(micros)) => {
                    out.put_i64(micros.saturating_sub(EPOCH_MICROS));
                }
                Some(Value::Interval {
                    months,
                    days,
                    nanoseconds,
                }) => {
                    out.put_i64(nanoseconds / 1000);
                    out.put_i32(days);
                    out.put_i32(months);
                }
                _ => return Err(Fault::internal("a value is not of its column's type")),
            },
            Form::Array(oid, elements) => {
                let offsets = self.array.as_list::<i32>().value_offsets();
                let places = offsets[row] as usize..offsets[row + 1] as usize;
                out.put_i32((!places.is_empty()).into());
                out.put_i32(places.clone().any(|own| elements.array.is_null(own)).into());
                out.put_u32(*oid);
                if !places.is_empty() {
                    out.put_i32(places.len() as i32);
                    out.put_i32(1);
                }
                places
                    .into_iter()
                    .try_for_each(|own| elements.write(own, out))?;
            }
        }
        Ok(())
    }
}

/// Takes one value without its length.
struct Bare<'a>(&'a mut BytesMut);

impl Encoder for Bare<'_> {
    type Item = ();

    fn encode_field<T: ToSql + ToSqlText>(
        &mut self,
        value: &T,
        field: &FieldInfo,
    ) -> PgWireResult<()> {
        value.to_sql(field.datatype(), self.0)?;
        Ok(())
    }

    fn take_row(&mut self) {}
}
