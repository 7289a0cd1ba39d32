//! Runs statements on a server, and prints their results as those of an open database are.

use std::io::Write;

use postgres_types::{Kind, Type};
use sluicedb::arrow::datatypes::{DataType, Field, Schema};
use sluicedb_pg_client::{Client, Event};

use super::interrupt::Interrupt;
use super::output::{Format, PrintError, TextPrinter};
use crate::report;

/// The tags of statements that give only rows.
const QUERIES: [&str; 4] = ["SELECT", "SHOW", "EXPLAIN", "FETCH"];

pub(super) fn execute(
    client: &mut Client,
    sql: &str,
    format: Format,
    out: &mut impl Write,
) -> Result<(), PrintError> {
    let is_subscription = sql
        .get(.."SUBSCRIBE".len())
        .is_some_and(|own| own.eq_ignore_ascii_case("SUBSCRIBE"));
    let (interrupt, mut is_cancelled) = (Interrupt::catch(), false);
    let (mut printer, mut outcome) = (None, Ok(()));
    client.send(sql).map_err(PrintError::Lost)?;
    loop {
        if interrupt.has_come() && !is_cancelled {
            client.cancel().map_err(PrintError::Lost)?;
            is_cancelled = true;
        }
        if client.is_drained() {
            out.flush()?;
        }
        match client.next_event().map_err(PrintError::Lost)? {
            Event::Columns(columns) => {
                printer = Some(TextPrinter::start(
                    &schema(columns),
                    format,
                    is_subscription,
                    out,
                )?)
            }
            Event::Row(cells) => printer
                .iter_mut()
                .try_for_each(|own| own.row(cells.clone(), out))?,
            Event::Copied(bytes) => out.write_all(&bytes)?,
            Event::Notice(warning) => report(format_args!("warning: {warning}")),
            Event::Complete(tag) => {
                printer.take().map(|own| own.finish(out)).transpose()?;
                out.flush()?;
                if !QUERIES.iter().any(|own| tag.starts_with(own)) {
                    report(tag.replacen("INSERT 0 ", "INSERT ", 1));
                }
            }
            Event::Failed(_) if is_cancelled => outcome = Err(PrintError::Interrupted),
            Event::Failed(error) => {
                let position = error.position.map(|offset| line_and_column(sql, offset));
                outcome = Err(PrintError::Statement(error.to_string(), position));
            }
            Event::WantsCopy => (client.end_copy(Some("it sends no data; use psql's \\copy")))
                .map_err(PrintError::Lost)?,
            Event::Quiet | Event::Streaming => {}
            Event::Ready => return outcome,
        }
    }
}

/// The rows of a small query. Any failure leaves them short.
pub(super) fn rows(client: &mut Client, sql: &str) -> Vec<Vec<Option<String>>> {
    let (mut rows, is_sent) = (Vec::new(), client.send(sql).is_ok());
    while is_sent && let Ok(event) = client.next_event() {
        match event {
            Event::Row(row) => rows.push(row),
            Event::Ready => break,
            _ => {}
        }
    }
    rows
}

/// The types say only how a value is printed.
fn schema(columns: Vec<(String, Type)>) -> Schema {
    fn alike(own: &Type) -> DataType {
        let numbers = [
            Type::INT2,
            Type::INT4,
            Type::INT8,
            Type::FLOAT4,
            Type::FLOAT8,
            Type::NUMERIC,
        ];
        match own.kind() {
            Kind::Array(element) => DataType::new_list(alike(element), true),
            _ if *own == Type::BOOL => DataType::Boolean,
            _ if numbers.contains(own) => DataType::Float64,
            _ => DataType::Utf8,
        }
    }
    Schema::new(
        columns
            .into_iter()
            .map(|(name, own)| Field::new(name, alike(&own), true))
            .collect::<Vec<_>>(),
    )
}

fn line_and_column(text: &str, offset: usize) -> (usize, usize) {
    (text.chars().take(offset.saturating_sub(1))).fold((1, 1), |(line, column), character| {
        match character {
            '\n' => (line + 1, 1),
            _ => (line, column + 1),
        }
    })
}
