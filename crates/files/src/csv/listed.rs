//! Finds the delimiter and the header of a file whose columns are known.

use std::cmp::Reverse;

use sluicedb_rows::{Column, ColumnType};

use super::inferred::most_regular;
use super::sniff::{Candidate, DELIMITERS, Line, TITLE_RECORDS, spelling};
use crate::cells::{Cells, trim};
use crate::layout::{Dialect, find_name};
use crate::options::Reading;

/// The header if there is one, and the field of each column.
type Placed<'a> = (&'a Candidate, Option<usize>, Vec<Option<usize>>);

pub(super) fn find_columns<'a>(
    candidates: &'a [Candidate],
    reading: &Reading,
    columns: &[Column],
    may_be_absent: &[bool],
    warnings: &mut Vec<String>,
) -> Result<Placed<'a>, String> {
    let Some((candidate, at)) = find_header(candidates, reading, columns) else {
        return place_in_order(candidates, reading, columns, warnings);
    };
    let header = &candidate.lines[at];
    let may_be_row = |own: &&Line| {
        header.filled_width() <= columns.len()
            && own.filled_width() == columns.len()
            && has_values(own, candidate.dialect, reading, columns)
    };
    if let Some(row) = candidate.lines[..at].iter().find(may_be_row) {
        let cause = format!(
            "{:?} may be a row, but stands above what looks like the header, {:?}",
            row.shown(),
            header.shown()
        );
        if reading.header.is_none() {
            return Err(format!(
                "{cause}; set header = true to pass it over, or else header = false"
            ));
        }
        warnings.push(format!("{cause}, and is passed over"));
    }
    let places = columns
        .iter()
        .map(|own| find_name(&header.cells, &own.name));
    let places: Vec<Option<usize>> = places.collect::<Result<_, _>>()?;
    let Some(absent) = (0..columns.len()).find(|&at| places[at].is_none() && !may_be_absent[at])
    else {
        check_distinct(columns, &places)?;
        let is_unused =
            |&at: &usize| !places.contains(&Some(at)) && !trim(&header.cells[at]).is_empty();
        // Who lists the columns of a source means to leave the others out.
        let is_suspect = !reading.is_declared || places.contains(&None);
        let unused = (0..header.cells.len())
            .find(is_unused)
            .filter(|_| is_suspect);
        warnings.extend(unused.map(|at| {
            format!(
                "no column is named as its field {:?}, which is left out",
                header.cells[at]
            )
        }));
        return Ok((candidate, Some(at), places));
    };
    let is_in_order = header.filled_width() == columns.len()
        && places
            .iter()
            .enumerate()
            .all(|(at, own)| own.is_none_or(|own| own == at));
    if reading.header == Some(true) && is_in_order {
        return Ok((candidate, Some(at), (0..columns.len()).map(Some).collect()));
    }
    let advice = if is_in_order {
        "; to take the fields in their order, set header = true"
    } else {
        ""
    };
    Err(format!(
        "its header has no column \"{}\", only {:?}{advice}",
        columns[absent].name,
        header.shown()
    ))
}

/// The line that names the most columns. One that names them in a part of it does so by accident.
fn find_header<'a>(
    candidates: &'a [Candidate],
    reading: &Reading,
    columns: &[Column],
) -> Option<(&'a Candidate, usize)> {
    let mut found = Vec::new();
    for candidate in candidates.iter().filter(|_| reading.header != Some(false)) {
        for (at, line) in candidate.lines.iter().enumerate().take(TITLE_RECORDS) {
            let is_named = |own: &&Column| !matches!(find_name(&line.cells, &own.name), Ok(None));
            let named = columns.iter().filter(is_named).count();
            // A row of data may have a value that happens to be a name.
            if named == columns.len()
                || named > 0 && !is_data(line, candidate.dialect, reading, columns, named)
            {
                let (width, below) = (line.filled_width(), &candidate.lines[at + 1..]);
                let is_borne_out =
                    2 * below.iter().filter(|own| own.fits(width)).count() > below.len();
                let is_split = !line
                    .cells
                    .iter()
                    .any(|own| own.bytes().any(|own| DELIMITERS.contains(&own)));
                let rank = (
                    named,
                    if is_borne_out { width } else { 0 },
                    is_split,
                    Reverse(at),
                );
                found.push((rank, candidate, at));
            } else if at > 0 && has_typed_row(line, candidate.dialect, reading, columns) {
                // A header comes before the rows, if only just: a title may look like one.
                break;
            }
        }
    }
    let best = found.into_iter().rev().max_by_key(|own| own.0);
    best.map(|(_, candidate, at)| (candidate, at))
}

/// For a file that does not name the columns.
fn place_in_order<'a>(
    candidates: &'a [Candidate],
    reading: &Reading,
    columns: &[Column],
    warnings: &mut Vec<String>,
) -> Result<Placed<'a>, String> {
    let chosen = choose_delimiter(candidates, reading, columns)?;
    let (lines, width) = (&chosen.lines, columns.len());
    let header = (reading.header == Some(true)).then(|| {
        let full = lines
            .iter()
            .position(|own| own.filled_width() == width)
            .unwrap_or(0);
        // A header may lack some names.
        let is_row = has_typed_row(&lines[full], chosen.dialect, reading, columns);
        match lines[..full].iter().rposition(|own| own.fits(width)) {
            Some(sparse) if is_row => sparse,
            Some(_) => {
                warnings.push(format!(
                    "{:?} is taken for its header, and what stands above for a title",
                    lines[full].shown()
                ));
                full
            }
            None => full,
        }
    });
    if reading.header.is_none()
        && columns
            .iter()
            .all(|own| own.column_type == ColumnType::Text)
    {
        warnings.push("its first line names no column, and is taken for a row; set header = true or false to say which it is".to_owned());
    }
    Ok((chosen, header, (0..width).map(Some).collect()))
}

fn choose_delimiter<'a>(
    candidates: &'a [Candidate],
    reading: &Reading,
    columns: &[Column],
) -> Result<&'a Candidate, String> {
    let rank = |own: &&Candidate| {
        let fitting = || own.lines.iter().filter(|line| line.fits(columns.len()));
        let has_values = |line: &&Line| has_values(line, own.dialect, reading, columns);
        (fitting().count(), fitting().filter(has_values).count())
    };
    let ranks: Vec<(usize, usize)> = candidates.iter().map(|own| rank(&own)).collect();
    let top = ranks.iter().copied().max().unwrap_or_default();
    let best = candidates
        .iter()
        .zip(&ranks)
        .filter(|(_, rank)| **rank == top);
    let best: Vec<&Candidate> = best.map(|(own, _)| own).collect();
    match best[..] {
        // With one column any delimiter fits, and the usual one shows what else is wrong.
        [.., usual] if columns.len() == 1 => Ok(usual),
        [first, second, ..] if top.0 > 0 && first.dialect.delimiter != b'\t' => {
            let [first, second] = [first, second].map(|own| char::from(own.dialect.delimiter));
            Err(format!(
                "it is ambiguous whether {first:?} or {second:?} parts its fields; set delimiter"
            ))
        }
        [first, ..] if top.0 > 0 => Ok(first),
        _ => Ok(most_regular(candidates).0),
    }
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

/// Whether a line has the values of the columns in their order.
fn has_values(line: &Line, dialect: Dialect, reading: &Reading, columns: &[Column]) -> bool {
    let spelling = spelling(dialect, reading);
    let is_value = |(own, cell): (&Column, &String)| {
        Cells::new(own.column_type, &spelling, false)
            .push(cell)
            .is_ok()
    };
    line.fits(columns.len()) && columns.iter().zip(&line.cells).all(is_value)
}

/// Whether it has those, and not just text.
fn has_typed_row(line: &Line, dialect: Dialect, reading: &Reading, columns: &[Column]) -> bool {
    let is_typed = |(own, cell): (&Column, &String)| {
        own.column_type != ColumnType::Text && !trim(cell).is_empty()
    };
    columns.iter().zip(&line.cells).any(is_typed) && has_values(line, dialect, reading, columns)
}
