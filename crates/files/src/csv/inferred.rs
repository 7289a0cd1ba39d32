//! Guesses the delimiter, the header and the columns of a file.

use sluicedb_rows::{Column, ColumnType};

use super::sniff::{Candidate, Line, SAMPLE_RECORDS, TITLE_RECORDS, lines, spelling};
use crate::cells::trim;
use crate::infer::{Guess, column_names};
use crate::options::Reading;

/// The delimiter that gives the most lines the same number of fields, and that number.
pub(super) fn most_regular(candidates: &[Candidate]) -> (&Candidate, usize) {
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
pub(super) fn guess_header(chosen: &Candidate, width: usize, reading: &Reading) -> Option<usize> {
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
        Some(false) => None,
        // A header may lack most names.
        Some(true) => Some(match first {
            Some(at) if chosen.lines[at].cells.iter().all(is_word) => at,
            _ => (chosen.lines[..first.unwrap_or(0)].iter())
                .rposition(|own| own.fits(width))
                .or(first)
                .unwrap_or(0),
        }),
        None => first.filter(|&at| chosen.lines[at].cells.iter().all(is_word)),
    }
}

/// None while there is no row.
pub(super) fn infer(
    bytes: &[u8],
    has_ended: bool,
    chosen: &Candidate,
    header: Option<usize>,
    width: usize,
    reading: &Reading,
    warnings: &mut Vec<String>,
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
    warnings.extend(names.iter().zip(&guesses).filter_map(|(name, guess)| {
        let text = guess.stray_text()?;
        Some(format!("the column \"{name}\" is TEXT only because of a few values such as {text:?}; list the columns to have those refused"))
    }));
    let column =
        |(at, name): (usize, String)| (Column::new(at as u32, name, guesses[at].column_type()), at);
    Ok(Some(names.into_iter().enumerate().map(column).collect()))
}
