//! Changes as lines of CSV or JSON.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use sluicedb_expr::TextColumn;
use sluicedb_rows::{Column, ColumnType};

use super::Writer;
use crate::options::Format;

struct Lines {
    out: BufWriter<File>,
    is_csv: bool,
    /// Those of the rows. Each comes with its key, as JSON.
    columns: Vec<(ColumnType, String)>,
    guards_formulas: bool,
}

/// The first two columns are the sink's own.
pub(super) fn writer(
    file: File,
    format: Format,
    columns: &[Column],
    guards_formulas: bool,
) -> io::Result<Box<dyn Writer>> {
    let keyed = |own: &Column| {
        (
            own.column_type,
            serde_json::Value::from(&*own.name).to_string(),
        )
    };
    let mut lines = Lines {
        out: BufWriter::with_capacity(1 << 16, file),
        is_csv: format == Format::Csv,
        columns: columns[2..].iter().map(keyed).collect(),
        guards_formulas,
    };
    if lines.is_csv {
        for (at, column) in columns.iter().enumerate() {
            lines.out.write_all(if at > 0 { b"," } else { b"" })?;
            lines.write_csv(&column.name, ColumnType::Text)?;
        }
        lines.out.write_all(b"\n")?;
    }
    Ok(Box::new(lines))
}

impl Lines {
    fn write_csv(&mut self, text: &str, column_type: ColumnType) -> io::Result<()> {
        let is_text = matches!(
            column_type,
            ColumnType::Text | ColumnType::Json | ColumnType::Jsonb
        );
        let is_formula =
            self.guards_formulas && is_text && text.starts_with(['=', '+', '-', '@', '\t', '\r']);
        if is_formula
            || text.is_empty()
            || text.trim() != text
            || text.contains([',', '"', '\n', '\r'])
        {
            let guard = if is_formula { "'" } else { "" };
            return write!(self.out, "\"{guard}{}\"", text.replace('"', "\"\""));
        }
        self.out.write_all(text.as_bytes())
    }
}

/// The values of a column as text, and for JSON those inside its arrays.
struct Values<'a> {
    array: &'a ArrayRef,
    column_type: ColumnType,
    texts: TextColumn,
}

impl<'a> Values<'a> {
    fn new(array: &'a ArrayRef, column_type: ColumnType, is_csv: bool) -> io::Result<Self> {
        let texts = match array.as_list_opt::<i32>() {
            Some(lists) if !is_csv => TextColumn::new(lists.values()),
            _ => TextColumn::new(array),
        };
        Ok(Self {
            array,
            column_type,
            texts: texts.map_err(io::Error::other)?,
        })
    }

    fn write_json(&self, row: usize, text: &mut String, out: &mut impl Write) -> io::Result<()> {
        let Some(element) = self
            .column_type
            .element()
            .filter(|_| self.array.is_valid(row))
        else {
            let is_null = self.array.is_null(row);
            return if is_null {
                out.write_all(b"null")
            } else {
                self.write_scalar(row, self.column_type, text, out)
            };
        };
        let offsets = self.array.as_list::<i32>().value_offsets();
        out.write_all(b"[")?;
        for at in offsets[row]..offsets[row + 1] {
            out.write_all(if at > offsets[row] { b"," } else { b"" })?;
            self.write_scalar(at as usize, element, text, out)?;
        }
        out.write_all(b"]")
    }

    fn write_scalar(
        &self,
        at: usize,
        column_type: ColumnType,
        text: &mut String,
        out: &mut impl Write,
    ) -> io::Result<()> {
        use ColumnType::*;
        text.clear();
        match (self.texts.write(at, text), column_type) {
            (false, _) => out.write_all(b"null"),
            // Outside its strings, where they are escaped, line ends mean nothing.
            (_, Json | Jsonb) => out.write_all(text.replace(['\n', '\r'], " ").as_bytes()),
            (_, Boolean | SmallInt | Integer | BigInt | UnsignedBigInt | Numeric { .. }) => {
                out.write_all(text.as_bytes())
            }
            // NaN and the infinities are words.
            (_, Real | Double) if text.ends_with(|own: char| own.is_ascii_digit()) => {
                out.write_all(text.as_bytes())
            }
            _ => Ok(serde_json::to_writer(out, text)?),
        }
    }
}

impl Writer for Lines {
    fn write(&mut self, version: u64, rows: &RecordBatch, diffs: &[i64]) -> io::Result<()> {
        let values = rows
            .columns()
            .iter()
            .zip(&self.columns)
            .map(|(array, own)| Values::new(array, own.0, self.is_csv));
        let (values, mut text): (Vec<Values<'_>>, _) =
            (values.collect::<io::Result<_>>()?, String::new());
        for (row, diff) in diffs.iter().enumerate() {
            if self.is_csv {
                write!(self.out, "{version},{diff}")?;
                for own in &values {
                    self.out.write_all(b",")?;
                    text.clear();
                    if own.texts.write(row, &mut text) {
                        self.write_csv(&text, own.column_type)?;
                    }
                }
                self.out.write_all(b"\n")?;
            } else {
                write!(
                    self.out,
                    "{{\"sluice_version\":{version},\"sluice_diff\":{diff}"
                )?;
                for (own, (_, key)) in values.iter().zip(&self.columns) {
                    write!(self.out, ",{key}:")?;
                    own.write_json(row, &mut text, &mut self.out)?;
                }
                self.out.write_all(b"}\n")?;
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> io::Result<File> {
        self.out
            .into_inner()
            .map_err(io::IntoInnerError::into_error)
    }
}
