//! Finds a file's delimiter and header, and the columns that its fields belong to.

use sluicedb_rows::{Column, ColumnType};

use super::inferred::{guess_header, infer, most_regular};
use super::listed::find_columns;
use super::records::{Records, whole_records};
use crate::cells::{Spelling, trim};
use crate::layout::{CsvShape, Dialect, Layout, Shape};
use crate::options::Reading;
use crate::reader::{Columns, Sniffed};

/// The first wins a tie, since it is the least likely to be part of a value.
pub(super) const DELIMITERS: [u8; 4] = [b'\t', b';', b'|', b','];
/// The most records that may come before the header.
pub(super) const TITLE_RECORDS: usize = 50;
pub(super) const SAMPLE_RECORDS: usize = 20_000;
/// So many decide on the delimiter.
const SHAPE_RECORDS: usize = 200;

/// A record that is not blank.
pub(super) struct Line {
    pub(super) end: usize,
    pub(super) cells: Vec<String>,
    /// For each field, whether it is quoted, and whether a space comes before it.
    forms: Vec<(bool, bool)>,
}

impl Line {
    /// The fields up to the last that is not empty.
    pub(super) fn filled_width(&self) -> usize {
        self.cells
            .iter()
            .rposition(|own| !trim(own).is_empty())
            .map_or(0, |last| last + 1)
    }

    /// For a message.
    pub(super) fn shown(&self) -> Vec<String> {
        let short = |own: &String| trim(own).chars().take(60).collect();
        self.cells.iter().take(50).map(short).collect()
    }

    pub(super) fn fits(&self, width: usize) -> bool {
        self.cells.len() >= width && self.filled_width() <= width
    }
}

pub(super) fn lines(bytes: &[u8], dialect: Dialect, has_ended: bool, most: usize) -> Vec<Line> {
    let bytes = if has_ended {
        bytes
    } else {
        &bytes[..whole_records(bytes, dialect)]
    };
    let (mut records, mut fields, mut lines) =
        (Records::new(bytes, dialect), Vec::new(), Vec::new());
    while lines.len() < most
        && let Some(record) = records.next(&mut fields)
    {
        // Of the same length, so that the fields stay where they are.
        let text: String = (bytes[record.range.clone()].utf8_chunks())
            .flat_map(|own| [own.valid().to_owned(), "?".repeat(own.invalid().len())])
            .collect();
        let value = |own: &super::Field| own.value(&text, dialect, &mut String::new()).to_owned();
        let line = Line {
            end: record.range.end,
            cells: fields.iter().map(value).collect(),
            forms: fields
                .iter()
                .map(|own| (own.is_quoted, own.raw(&text).starts_with(' ')))
                .collect(),
        };
        lines.extend((line.filled_width() > 0).then_some(line));
    }
    lines
}

/// Values from the start of some records, each with the type of its column.
pub(crate) fn sample_values(
    bytes: &[u8],
    layout: &Layout,
    shape: &CsvShape,
) -> Vec<(ColumnType, String)> {
    let lines = lines(bytes, shape.dialect, true, SAMPLE_RECORDS);
    let fitting = lines.into_iter().filter(|own| own.fits(shape.fields.len()));
    let typed = |(cell, column): (String, &Option<usize>)| {
        Some((layout.columns[(*column)?].column_type, cell))
    };
    fitting
        .flat_map(|own| own.cells.into_iter().zip(&shape.fields).filter_map(typed))
        .collect()
}

/// What one delimiter makes of the start of a file.
pub(super) struct Candidate {
    pub(super) dialect: Dialect,
    pub(super) lines: Vec<Line>,
}

/// A carriage return, if lines end with nothing else.
fn line_end(bytes: &[u8], has_ended: bool, quote: Option<u8>) -> u8 {
    // A line feed may be on its way.
    let settled = &bytes[..bytes.len().saturating_sub(usize::from(!has_ended))];
    let has_only_returns = |parts: &mut dyn Iterator<Item = &[u8]>| {
        let parts: Vec<&[u8]> = parts.collect();
        let has = |end: u8| parts.iter().any(|own| own.contains(&end));
        has(b'\r') && !has(b'\n')
    };
    let mut unquoted = settled.split(|own| Some(*own) == quote).step_by(2);
    let is_return = has_only_returns(&mut unquoted) || has_only_returns(&mut [settled].into_iter());
    if is_return && !bytes.ends_with(b"\r\n") {
        b'\r'
    } else {
        b'\n'
    }
}

/// None while there is too little to tell.
pub(crate) fn sniff(
    bytes: &[u8],
    has_ended: bool,
    reading: &Reading,
    columns: &Columns,
) -> Result<Option<Sniffed>, String> {
    let line_end = line_end(bytes, has_ended, reading.quote);
    // Excel's way to name the delimiter.
    let (named, skipped) = match bytes {
        [b's', b'e', b'p', b'=', own, b'\r' | b'\n', ..] if own.is_ascii() => (Some(*own), 6),
        _ => (None, 0),
    };
    let bytes = &bytes[skipped..];
    let delimiters = reading
        .delimiter
        .or(named)
        .map_or(DELIMITERS.to_vec(), |own| vec![own]);
    let candidates = delimiters.into_iter().map(|delimiter| {
        let dialect = Dialect {
            delimiter,
            quote: reading.quote,
            line_end,
        };
        let lines = lines(bytes, dialect, has_ended, SHAPE_RECORDS);
        Candidate { dialect, lines }
    });
    let candidates: Vec<Candidate> = candidates.filter(|own| !own.lines.is_empty()).collect();
    if candidates.is_empty() {
        return Ok(None);
    }
    let mut warnings = Vec::new();
    let (chosen, header, found) = match columns {
        Columns::Known(known, may_be_absent) => {
            let (chosen, header, places) =
                find_columns(&candidates, reading, known, may_be_absent, &mut warnings)?;
            // Once lines have been skipped as bad rows, it is too late for a header.
            let is_title = |own: &Line| own.cells.len() < known.len();
            if reading.skips_bad_rows
                && !has_ended
                && header.is_none()
                && chosen.lines.len() < TITLE_RECORDS
                && chosen.lines.iter().all(is_title)
            {
                return Ok(None);
            }
            let found = known
                .iter()
                .zip(places)
                .filter_map(|(column, place)| Some((column.clone(), place?)));
            (chosen, header, found.collect())
        }
        Columns::Unknown => {
            let (chosen, width) = most_regular(&candidates);
            let header = guess_header(chosen, width, reading);
            let Some(found) = infer(
                bytes,
                has_ended,
                chosen,
                header,
                width,
                reading,
                &mut warnings,
            )?
            else {
                return Ok(None);
            };
            if reading.header.is_none() {
                let spelling = spelling(chosen.dialect, reading);
                let is_telling = |at: usize| {
                    found.iter().any(|(own, field)| {
                        own.column_type != ColumnType::Text
                            && !spelling.is_null(trim(&chosen.lines[at].cells[*field]))
                    })
                };
                warnings.extend(match header {
                    Some(at) if is_telling(at) => None,
                    Some(_) => Some(
                        "its first row is taken for the header; if it is none, set header = false"
                            .to_owned(),
                    ),
                    None => Some(
                        "it seems to have no header; set header = true or false to say so"
                            .to_owned(),
                    ),
                });
            }
            (chosen, header, found)
        }
    };
    let is_escaped = |cell: &String| ["\\\\", "\\t", "\\n"].iter().any(|own| cell.contains(own));
    if chosen.dialect.delimiter == b'\t'
        && reading.format.is_none()
        && chosen
            .lines
            .iter()
            .flat_map(|own| &own.cells)
            .any(is_escaped)
    {
        warnings.push("its backslashes are read as they stand; PostgreSQL's text format takes COPY … FROM STDIN, and format = 'csv' says that this is none".to_owned());
    }
    let (start, layout) = lay_out(chosen, header, found, reading);
    Ok(Some(Sniffed {
        start: skipped + start,
        layout,
        warnings,
    }))
}

/// Each column comes with its field. Also returns where the rows start.
fn lay_out(
    chosen: &Candidate,
    header: Option<usize>,
    found: Vec<(Column, usize)>,
    reading: &Reading,
) -> (usize, Layout) {
    let rows = &chosen.lines[header.map_or(0, |at| at + 1)..];
    let header = header.map(|at| &chosen.lines[at]);
    let needed = found.iter().map(|(_, field)| field + 1).max().unwrap_or(0);
    let width = header.map_or(0, Line::filled_width).max(needed);
    let field = |at: usize| found.iter().position(|(_, field)| *field == at);
    let sample = || header.into_iter().chain(rows).filter(|own| own.fits(width));
    // A file written with ", " between its fields.
    let is_spaced = |line: &Line| {
        let later = || line.forms[1..width].iter();
        later().all(|&(is_quoted, has_space)| is_quoted || has_space)
            && later().any(|&(is_quoted, _)| !is_quoted)
    };
    let is_padded = |line: &Line| {
        (line.cells.iter().zip(&line.forms)).any(|(own, form)| !form.0 && trim(own) != own)
    };
    let shape = CsvShape {
        dialect: chosen.dialect,
        fields: (0..width).map(field).collect(),
        header: header.map_or(Vec::new(), |own| {
            own.cells
                .iter()
                .take(width)
                .map(|own| trim(own).to_owned())
                .collect()
        }),
        trims: (reading.trim).unwrap_or_else(|| {
            header.is_some_and(is_padded)
                || !rows.is_empty() && rows.iter().all(|own| own.fits(width) && is_spaced(own))
        }),
        quotes_all: !rows.is_empty()
            && sample().all(|own| own.forms[..width].iter().all(|form| form.0)),
    };
    let layout = Layout {
        columns: found.into_iter().map(|(column, _)| column).collect(),
        shape: Shape::Csv(shape),
        defaulted: Vec::new(),
        spelling: spelling(chosen.dialect, reading),
    };
    (header.map_or(0, |own| own.end), layout)
}

pub(super) fn spelling(dialect: Dialect, reading: &Reading) -> Spelling {
    let mut spelling = Spelling {
        // Semicolons are written where the comma marks decimals.
        doubts_points: dialect.delimiter == b';',
        ..Spelling::default()
    };
    spelling.follow(reading);
    spelling
}
