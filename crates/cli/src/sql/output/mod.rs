//! Prints rows as they arrive.

mod csv;
mod json;
mod table;

use std::io::{self, Write};

use clap::ValueEnum;
use sluicedb::{Rows, TextColumn};

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Format {
    /// Aligned columns, for people
    Table,
    /// With a header; NULL is an empty field, and empty text is ""
    Csv,
    /// One object a line
    Json,
}

pub(super) enum PrintError {
    Statement(sluicedb::Error),
    Output(io::Error),
}

impl From<sluicedb::Error> for PrintError {
    fn from(error: sluicedb::Error) -> Self {
        Self::Statement(error)
    }
}

impl From<io::Error> for PrintError {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}

/// One value of a row as text; none for NULL.
type Cell<'a> = Option<&'a str>;

trait Printer {
    fn row<'a>(
        &mut self,
        cells: impl Iterator<Item = Cell<'a>>,
        out: &mut impl Write,
    ) -> io::Result<()>;

    /// Called after the last row, unless the query failed.
    fn finish(&mut self, _out: &mut impl Write) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn print(rows: Rows, format: Format, out: &mut impl Write) -> Result<(), PrintError> {
    let schema = rows.schema().clone();
    match format {
        Format::Table => print_with(table::Table::new(&schema), rows, out),
        Format::Csv => print_with(csv::Csv::start(&schema, out)?, rows, out),
        Format::Json => print_with(json::Json::new(&schema), rows, out),
    }
}

fn print_with(
    mut printer: impl Printer,
    rows: Rows,
    out: &mut impl Write,
) -> Result<(), PrintError> {
    let mut texts = vec![String::new(); rows.schema().fields().len()];
    for batch in rows {
        let batch = batch?;
        let columns = batch.columns().iter().map(TextColumn::new);
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        for row in 0..batch.num_rows() {
            let cells = columns.iter().zip(&mut texts).map(|(column, text)| {
                text.clear();
                column.write(row, text).then_some(text.as_str())
            });
            printer.row(cells, out)?;
        }
        out.flush()?;
    }
    Ok(printer.finish(out)?)
}
