//! Prints rows as they arrive.

mod csv;
mod json;
mod table;
mod text;

use std::io::{self, Write};
use std::time::Duration;

use clap::ValueEnum;
use sluicedb::arrow::array::{ArrayRef, RecordBatch};
use sluicedb::{Rows, Subscription, TextColumn, Update};

pub(super) use self::text::TextPrinter;
use super::interrupt::Interrupt;

/// How long an idle subscription may take to notice Ctrl-C.
const INTERRUPT_DELAY: Duration = Duration::from_millis(100);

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
    /// With the line and column that it points at.
    Statement(String, Option<(usize, usize)>),
    /// The connection to the server has ended.
    Lost(sluicedb_pg_client::Error),
    Output(io::Error),
    Interrupted,
}

impl From<sluicedb::Error> for PrintError {
    fn from(error: sluicedb::Error) -> Self {
        Self::Statement(error.to_string(), error.position())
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

    /// Called after the last rows of a subscription's version.
    fn end_version(&mut self, last: &Update, out: &mut impl Write) -> Result<(), PrintError> {
        last.end_mark()
            .map_or(Ok(()), |mark| self.batch(&mark, out))
    }

    /// What gives the text of a column's cells.
    fn texts(column: &ArrayRef) -> sluicedb::Result<TextColumn> {
        TextColumn::new(column)
    }

    fn batch(&mut self, batch: &RecordBatch, out: &mut impl Write) -> Result<(), PrintError> {
        let columns = batch.columns().iter().map(Self::texts);
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        let mut texts = vec![String::new(); columns.len()];
        for row in 0..batch.num_rows() {
            let cells = columns.iter().zip(&mut texts).map(|(column, text)| {
                text.clear();
                column.write(row, text).then_some(text.as_str())
            });
            self.row(cells, out)?;
        }
        Ok(())
    }
}

pub(super) enum Printable {
    Rows(Rows),
    /// Printed until it fails or is interrupted.
    Subscription(Subscription),
}

pub(super) fn print(
    result: Printable,
    format: Format,
    out: &mut impl Write,
) -> Result<(), PrintError> {
    let schema = match &result {
        Printable::Rows(rows) => rows.schema(),
        Printable::Subscription(subscription) => subscription.schema(),
    };
    match format {
        Format::Table => print_with(table::Table::new(&schema), result, out),
        Format::Csv => print_with(csv::Csv::start(&schema, out)?, result, out),
        Format::Json => print_with(json::Json::new(&schema), result, out),
    }
}

fn print_with(
    mut printer: impl Printer,
    result: Printable,
    out: &mut impl Write,
) -> Result<(), PrintError> {
    match result {
        Printable::Rows(rows) => {
            for batch in rows {
                printer.batch(&batch?, out)?;
                out.flush()?;
            }
            Ok(printer.finish(out)?)
        }
        Printable::Subscription(mut subscription) => {
            let interrupt = Interrupt::catch();
            while !interrupt.has_come() {
                if let Some(update) = subscription.recv_timeout(INTERRUPT_DELAY)? {
                    printer.batch(&update.to_batch(), out)?;
                    if update.is_last() {
                        printer.end_version(&update, out)?;
                    }
                }
                out.flush()?;
            }
            Err(PrintError::Interrupted)
        }
    }
}
