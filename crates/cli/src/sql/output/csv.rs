//! CSV as PostgreSQL writes it. The `csv` crate can't keep NULL apart from empty text.

use std::io::{self, Write};

use sluicedb::arrow::datatypes::Schema;

use super::{Cell, Printer};

pub(super) struct Csv;

impl Csv {
    /// Writes the header.
    pub(super) fn start(schema: &Schema, out: &mut impl Write) -> io::Result<Self> {
        let names = schema
            .fields()
            .iter()
            .map(|field| Some(field.name().as_str()));
        Self.row(names, out)?;
        Ok(Self)
    }
}

impl Printer for Csv {
    fn row<'a>(
        &mut self,
        cells: impl Iterator<Item = Cell<'a>>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        for (position, cell) in cells.enumerate() {
            if position > 0 {
                out.write_all(b",")?;
            }
            match cell {
                Some(text) if needs_quotes(text) => {
                    write!(out, "\"{}\"", text.replace('"', "\"\""))?
                }
                Some(text) => out.write_all(text.as_bytes())?,
                None => {}
            }
        }
        out.write_all(b"\n")
    }
}

/// A bare `\.` would end the data in PostgreSQL's `COPY`.
fn needs_quotes(text: &str) -> bool {
    matches!(text, "" | "\\.") || text.contains([',', '"', '\n', '\r'])
}
