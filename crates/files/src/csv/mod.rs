//! Delimited text.

mod inferred;
mod listed;
mod records;
mod sniff;

use sluicedb_rows::ColumnType;

use self::records::{Field, UNCLOSED};
pub(crate) use self::records::{Records, whole_records};
pub(crate) use self::sniff::{sample_values, sniff};
use crate::cells::{Cells, Misfit, trim};
use crate::layout::{CsvShape, Layout};
use crate::rows::{NOT_UTF_8, Parsed, Rows, Wanted};

/// The NULL of PostgreSQL's and MySQL's text formats.
const NULL_MARK: &str = "\\N";

/// Parses whole records.
pub(crate) fn parse(
    bytes: &[u8],
    layout: &Layout,
    shape: &CsvShape,
    wanted: Wanted<'_>,
) -> Result<Parsed, String> {
    let (mut rows, mut records) = (
        Rows::new(layout, wanted),
        Records::new(bytes, shape.dialect),
    );
    let (all_text, mut fields, mut scratch) =
        (str::from_utf8(bytes).ok(), Vec::new(), String::new());
    let used: Vec<(usize, usize, bool)> = (shape.fields.iter().enumerate())
        .filter_map(|(field, column)| Some((field, (*column)?)))
        .filter(|&(_, column)| rows.cells[column].is_some())
        .map(|(field, column)| {
            (
                field,
                column,
                layout.columns[column].column_type == ColumnType::Text,
            )
        })
        .collect();
    let (null, width) = (layout.spelling.null.as_deref(), shape.fields.len());
    let may_have_marks =
        null.is_none() && memchr::memmem::find(bytes, NULL_MARK.as_bytes()).is_some();
    while let Some(record) = records.next(&mut fields) {
        let range = record.range;
        let text = match all_text {
            Some(text) => Ok(&text[range.clone()]),
            None => str::from_utf8(&bytes[range.clone()]),
        };
        let Ok(text) = text else {
            rows.refuse_row(bytes, range, Misfit::Wrong(NOT_UTF_8.to_owned()));
            continue;
        };
        if let Some(fault) = record.fault {
            // Skipping it would lose the lines that it has swallowed.
            let has_lines = text.trim_end().contains(char::from(shape.dialect.line_end));
            let misfit = if has_lines && fault == UNCLOSED {
                Misfit::Ambiguous
            } else {
                Misfit::Wrong
            };
            rows.refuse_row(bytes, range, misfit(fault.to_owned()));
            continue;
        } else if is_blank(&fields, text)
            && (shape.quotes_all || !fields.iter().any(|own| own.is_quoted))
            || is_header(&fields, text, &shape.header)
        {
            continue;
        } else if fields.len() < width || !is_blank(&fields[width..], text) {
            rows.refuse_row(
                bytes,
                range,
                Misfit::Wrong(wrong_width(fields.len(), shape)),
            );
            continue;
        }
        let mut fault = may_have_marks
            .then(|| null_mark(&fields, text, layout, shape))
            .flatten();
        for &(field, column, is_text) in &used {
            let (field, Some(cells)) = (&fields[field], &mut rows.cells[column]) else {
                continue;
            };
            let value = field.value(text, shape.dialect, &mut scratch);
            if let Err(misfit) = push(cells, field, value, is_text, shape, null) {
                fault.get_or_insert((Some(column), misfit));
            }
        }
        rows.end_row(bytes, range, fault);
    }
    rows.finish()
}

#[inline]
fn push(
    cells: &mut Cells<'_>,
    field: &Field,
    mut value: &str,
    is_text: bool,
    shape: &CsvShape,
    null: Option<&str>,
) -> Result<(), Misfit> {
    let is_bare = !field.is_quoted || shape.quotes_all;
    if is_text && shape.trims && !field.is_quoted {
        value = trim(value);
    }
    if is_bare && (value.is_empty() || Some(value) == null) {
        cells.push_null();
        return Ok(());
    }
    cells.push(value)
}

#[inline]
fn is_blank(fields: &[Field], record: &str) -> bool {
    let is_empty = |own: &Field| match own.raw(record).as_bytes() {
        [b'!'..=b'~', ..] => false,
        _ => trim(own.raw(record)).is_empty(),
    };
    fields.iter().all(is_empty)
}

#[inline]
fn is_header(fields: &[Field], record: &str, header: &[String]) -> bool {
    // One column of text may well hold its own name.
    header.len() > 1
        && fields.len() >= header.len()
        && fields[0].raw(record).len() >= header[0].len()
        && !fields[0]
            .raw(record)
            .starts_with(|own: char| own.is_ascii_digit())
        && fields
            .iter()
            .zip(header)
            .all(|(own, name)| trim(own.raw(record)) == name)
}

/// In any text column, wanted or not, since a row must read the same each time.
fn null_mark(
    fields: &[Field],
    record: &str,
    layout: &Layout,
    shape: &CsvShape,
) -> Option<(Option<usize>, Misfit)> {
    let is_text = |at: usize| layout.columns[at].column_type == ColumnType::Text;
    let (_, column) = (fields.iter().zip(&shape.fields)).find(|(own, column)| {
        !own.is_quoted && own.raw(record) == NULL_MARK && column.is_some_and(is_text)
    })?;
    let cause = "\\N is ambiguous: NULL or text; set null = '\\N', or another word to keep it";
    Some((*column, Misfit::Ambiguous(cause.to_owned())))
}

#[cold]
fn wrong_width(count: usize, shape: &CsvShape) -> String {
    let (width, delimiter) = (shape.fields.len(), char::from(shape.dialect.delimiter));
    let fields = if count == 1 { "field" } else { "fields" };
    let what = if shape.header.is_empty() {
        "there are columns for"
    } else {
        "the header has"
    };
    format!("it has {count} {fields} with the delimiter {delimiter:?}, and {what} {width}")
}
