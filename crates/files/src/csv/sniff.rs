//! Finds a file's delimiter and header, and the columns that its fields belong to.

use std::cmp::Reverse;

use sluicedb_rows::{Column, ColumnType};

use super::records::{Records, whole_records};
use crate::cells::{Cells, Spelling, trim};
use crate::infer::{Guess, column_names};
use crate::layout::{CsvShape, Dialect, Layout, Shape, find_name};
use crate::options::Reading;
use crate::reader::{Columns, Sniffed};

/// The first wins a tie, since it is the least likely to be part of a value.
const DELIMITERS: [u8; 4] = [b'\t', b';', b'|', b','];
/// The most records that may come before the header.
const TITLE_RECORDS: usize = 50;
const SAMPLE_RECORDS: usize = 20_000;
/// So many decide on the delimiter.
const SHAPE_RECORDS: usize = 200;

/// A record that is not blank.
struct Line {
    start: usize,
    end: usize,
    cells: Vec<String>,
    /// For each field, whether it is quoted, and whether a space comes before it.
    forms: Vec<(bool, bool)>,
}

impl Line {
    /// The fields up to the last that is not empty.
    fn filled_width(&self) -> usize {
        self.cells
            .iter()
            .rposition(|own| !trim(own).is_empty())
            .map_or(0, |last| last + 1)
    }

    fn fits(&self, width: usize) -> bool {
        self.cells.len() >= width && self.filled_width() <= width
    }
}

fn lines(bytes: &[u8], dialect: Dialect, has_ended: bool, most: usize) -> Vec<Line> {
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
            start: record.range.start,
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
struct Candidate {
    dialect: Dialect,
    lines: Vec<Line>,
}

/// None while there is too little to tell.
pub(crate) fn sniff(
    bytes: &[u8],
    has_ended: bool,
    reading: &Reading,
    columns: &Columns,
) -> Result<Option<Sniffed>, String> {
    let has_only_returns =
        !bytes.contains(&b'\n') && bytes.iter().filter(|&&own| own == b'\r').count() > 1;
    let line_end = if has_only_returns { b'\r' } else { b'\n' };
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
                find_columns(&candidates, reading, known, may_be_absent)?;
            let found = known
                .iter()
                .zip(places)
                .filter_map(|(column, place)| Some((column.clone(), place?)));
            (chosen, header, found.collect())
        }
        Columns::Unknown => {
            let (chosen, width) = most_regular(&candidates);
            let header = guess_header(chosen, width, reading);
            let Some(found) = infer(bytes, has_ended, chosen, header, width, reading)? else {
                return Ok(None);
            };
            let is_all_text = found
                .iter()
                .all(|(own, _)| own.column_type == ColumnType::Text);
            if header.is_some() && is_all_text && reading.header.is_none() {
                warnings.push(
                    "its first row is taken for the header; if it is none, set header = false"
                        .to_owned(),
                );
            }
            (chosen, header, found)
        }
    };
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
        spelling: spelling(chosen.dialect, reading),
    };
    (header.map_or_else(|| rows[0].start, |own| own.end), layout)
}

fn spelling(dialect: Dialect, reading: &Reading) -> Spelling {
    let mut spelling = Spelling {
        // Semicolons are written where the comma marks decimals.
        doubts_points: dialect.delimiter == b';',
        ..Spelling::default()
    };
    spelling.follow(reading);
    spelling
}

/// The header if there is one, and the field of each column.
type Placed<'a> = (&'a Candidate, Option<usize>, Vec<Option<usize>>);

fn find_columns<'a>(
    candidates: &'a [Candidate],
    reading: &Reading,
    columns: &[Column],
    may_be_absent: &[bool],
) -> Result<Placed<'a>, String> {
    let mut best: Option<(usize, Reverse<usize>, &Candidate)> = None;
    for candidate in candidates.iter().filter(|_| reading.header != Some(false)) {
        for (at, line) in candidate.lines.iter().enumerate().take(TITLE_RECORDS) {
            let is_named = |own: &&Column| !matches!(find_name(&line.cells, &own.name), Ok(None));
            let named = columns.iter().filter(is_named).count();
            // A row of data may have a value that happens to be a name.
            let is_header = named == columns.len()
                || named > 0 && !is_data(line, candidate.dialect, reading, columns, named);
            if is_header && best.is_none_or(|own| (named, Reverse(at)) > (own.0, own.1)) {
                best = Some((named, Reverse(at), candidate));
            }
            // A header comes before the rows, if only just: a title may look like one.
            if !is_header && at > 0 && has_typed_row(line, candidate.dialect, reading, columns) {
                break;
            }
        }
    }
    let in_order = || (0..columns.len()).map(Some).collect();
    if let Some((_, Reverse(at), candidate)) = best {
        let names = &candidate.lines[at].cells;
        let places = columns.iter().map(|own| find_name(names, &own.name));
        let places: Vec<Option<usize>> = places.collect::<Result<_, _>>()?;
        let Some(absent) =
            (0..columns.len()).find(|&at| places[at].is_none() && !may_be_absent[at])
        else {
            return check_distinct(columns, &places).map(|()| (candidate, Some(at), places));
        };
        let is_in_order = candidate.lines[at].filled_width() == columns.len()
            && places
                .iter()
                .enumerate()
                .all(|(at, own)| own.is_none_or(|own| own == at));
        if reading.header == Some(true) && is_in_order {
            return Ok((candidate, Some(at), in_order()));
        }
        let shown: Vec<&str> = names.iter().map(|own| trim(own)).take(50).collect();
        let advice = if is_in_order {
            "; to take the fields in their order, set header = true"
        } else {
            ""
        };
        return Err(format!(
            "its header has no column \"{}\", only {shown:?}{advice}",
            columns[absent].name
        ));
    }
    let fitting = |own: &&Candidate| {
        own.lines
            .iter()
            .filter(|line| line.fits(columns.len()))
            .count()
    };
    // With one column any delimiter fits, and the usual one shows what else is wrong.
    let chosen = match columns.len() {
        1 => candidates.iter().max_by_key(fitting),
        _ => candidates
            .iter()
            .rev()
            .max_by_key(fitting)
            .filter(|own| fitting(own) > 0),
    };
    let chosen = chosen.unwrap_or_else(|| most_regular(candidates).0);
    let header = chosen
        .lines
        .iter()
        .position(|own| own.filled_width() == columns.len());
    Ok((
        chosen,
        header.or(Some(0)).filter(|_| reading.header == Some(true)),
        in_order(),
    ))
}

fn check_distinct(columns: &[Column], places: &[Option<usize>]) -> Result<(), String> {
    for (at, place) in places.iter().enumerate().filter(|(_, own)| own.is_some()) {
        if let Some(other) = places[..at].iter().position(|own| own == place) {
            let (first, second) = (&columns[other].name, &columns[at].name);
            return Err(format!(
                "its header has one name for both \"{first}\" and \"{second}\""
            ));
        }
    }
    Ok(())
}

/// Whether a line in which `named` of the columns' names occur is still more likely a row.
fn is_data(
    line: &Line,
    dialect: Dialect,
    reading: &Reading,
    columns: &[Column],
    named: usize,
) -> bool {
    has_typed_row(line, dialect, reading, columns)
        || line.fits(columns.len())
            && 2 * named < columns.len()
            && columns
                .iter()
                .all(|own| own.column_type == ColumnType::Text)
}

/// Whether a line has the values of the columns in their order, and not just text.
fn has_typed_row(line: &Line, dialect: Dialect, reading: &Reading, columns: &[Column]) -> bool {
    let spelling = spelling(dialect, reading);
    let typed =
        || (columns.iter().zip(&line.cells)).filter(|(own, _)| own.column_type != ColumnType::Text);
    line.fits(columns.len())
        && typed().any(|(_, cell)| !trim(cell).is_empty())
        && typed().all(|(own, cell)| {
            Cells::new(own.column_type, &spelling, false)
                .push(cell)
                .is_ok()
        })
}

/// The delimiter that gives the most lines the same number of fields, and that number.
fn most_regular(candidates: &[Candidate]) -> (&Candidate, usize) {
    let rate = |own: &Candidate| {
        let alike = |width: usize| {
            own.lines
                .iter()
                .filter(|line| line.cells.len() == width)
                .count()
        };
        let widths = own
            .lines
            .iter()
            .map(|line| line.cells.len())
            .filter(|&width| width > 1);
        let best = widths.map(|width| (alike(width), width)).max();
        // A few lines with a comma in a file of one column do not make it a delimiter.
        best.filter(|&(count, _)| 2 * count >= own.lines.len() || own.lines.len() < 8 && count > 1)
            .unwrap_or((0, 1))
    };
    let is_regular = candidates.iter().any(|own| rate(own).0 > 0);
    let chosen = match is_regular {
        true => candidates.iter().rev().max_by_key(|own| rate(own).0),
        false => candidates.last(),
    };
    let chosen = chosen.expect("there is a candidate");
    let width = rate(chosen).1;
    let same = chosen.lines.iter().filter(|own| own.cells.len() == width);
    (chosen, same.map(Line::filled_width).max().unwrap_or(width))
}

/// The first line that is mostly filled, if it has nothing but words.
fn guess_header(chosen: &Candidate, width: usize, reading: &Reading) -> Option<usize> {
    let spelling = spelling(chosen.dialect, reading);
    let filled = |line: &Line| {
        line.cells
            .iter()
            .filter(|own| !trim(own).is_empty())
            .count()
    };
    // A data frame has no name for its first column.
    let lacks_first = |line: &Line| line.cells[0].is_empty() && filled(line) + 1 == width;
    let is_full = |line: &Line| line.fits(width) && (2 * filled(line) > width || lacks_first(line));
    let is_word = |cell: &String| {
        let mut guess = Guess::default();
        guess.add(cell, &spelling);
        guess.column_type() == ColumnType::Text
    };
    let first = chosen.lines.iter().take(TITLE_RECORDS).position(is_full);
    match reading.header {
        Some(is_there) => is_there.then(|| first.unwrap_or(0)),
        None => first.filter(|&at| chosen.lines[at].cells.iter().all(is_word)),
    }
}

/// None while there is no row.
fn infer(
    bytes: &[u8],
    has_ended: bool,
    chosen: &Candidate,
    header: Option<usize>,
    width: usize,
    reading: &Reading,
) -> Result<Option<Vec<(Column, usize)>>, String> {
    let header = header.map(|at| &chosen.lines[at]);
    let rows = lines(
        &bytes[header.map_or(0, |own| own.end)..],
        chosen.dialect,
        has_ended,
        SAMPLE_RECORDS,
    );
    if rows.is_empty() {
        return Ok(None);
    }
    let (mut guesses, spelling) = (
        vec![Guess::default(); width],
        spelling(chosen.dialect, reading),
    );
    let is_row =
        |line: &&Line| line.fits(width) && header.is_none_or(|own| own.cells != line.cells);
    for row in rows.iter().filter(is_row) {
        guesses
            .iter_mut()
            .zip(&row.cells)
            .for_each(|(guess, cell)| guess.add(cell, &spelling));
    }
    let given = |at: usize| {
        header
            .and_then(|own| own.cells.get(at))
            .cloned()
            .unwrap_or_default()
    };
    let names = column_names((0..width).map(given))?;
    let column =
        |(at, name): (usize, String)| (Column::new(at as u32, name, guesses[at].column_type()), at);
    Ok(Some(names.into_iter().enumerate().map(column).collect()))
}
