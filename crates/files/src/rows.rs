//! Gathers the rows of one piece of text, and the rows that are bad.

use std::ops::Range;

use arrow_array::ArrayRef;
use sluicedb_rows::{Column, ColumnType};

use crate::cells::{Cells, Misfit};
use crate::layout::Layout;

/// The most of a bad row that is kept to be shown.
const SHOWN_BYTES: usize = 1000;

pub(crate) const NOT_UTF_8: &str =
    "it is not UTF-8; if the file has another encoding, name it, as in encoding = 'windows-1252'";

/// What to do with the columns of a piece.
#[derive(Clone, Copy)]
pub(crate) struct Wanted<'a> {
    /// These are built.
    pub(crate) columns: &'a [Column],
    /// Whether the others are checked.
    pub(crate) checks_all: bool,
}

pub(crate) struct BadRow {
    /// Its place among the rows of the piece.
    pub(crate) row: usize,
    /// Where it starts in a piece of text.
    pub(crate) start: usize,
    pub(crate) column: Option<String>,
    pub(crate) misfit: Misfit,
    pub(crate) text: String,
}

/// A bad row has its place here too, with any values.
pub(crate) struct Parsed {
    pub(crate) rows: usize,
    /// One for each wanted column.
    pub(crate) arrays: Vec<ArrayRef>,
    pub(crate) bad: Vec<BadRow>,
}

pub(crate) struct Rows<'a> {
    layout: &'a Layout,
    wanted: Wanted<'a>,
    /// For each column of the layout, unless nothing is to be done with it.
    pub(crate) cells: Vec<Option<Cells<'a>>>,
    rows: usize,
    bad: Vec<BadRow>,
}

impl<'a> Rows<'a> {
    pub(crate) fn new(layout: &'a Layout, wanted: Wanted<'a>) -> Self {
        let start = |own: &Column| {
            let is_kept = wanted.columns.iter().any(|other| other.id == own.id);
            let is_checked = wanted.checks_all && own.column_type != ColumnType::Text;
            (is_kept || is_checked).then(|| Cells::new(own.column_type, &layout.spelling, is_kept))
        };
        Self {
            layout,
            wanted,
            cells: layout.columns.iter().map(start).collect(),
            rows: 0,
            bad: Vec::new(),
        }
    }

    /// Ends a row for which each column has had a value. `fault` names a column by its place.
    #[inline]
    pub(crate) fn end_row(
        &mut self,
        text: &[u8],
        row: Range<usize>,
        fault: Option<(Option<usize>, Misfit)>,
    ) {
        if let Some((column, misfit)) = fault {
            let shown = &text[row.start..row.end.min(row.start + SHOWN_BYTES)];
            self.bad.push(BadRow {
                row: self.rows,
                start: row.start,
                column: column.map(|at| self.layout.columns[at].name.clone()),
                misfit,
                text: String::from_utf8_lossy(shown.trim_ascii_end()).replace('\0', "\u{fffd}"),
            });
        }
        self.rows += 1;
    }

    /// For a row of which no column has had a value.
    pub(crate) fn refuse_row(&mut self, text: &[u8], row: Range<usize>, misfit: Misfit) {
        self.cells.iter_mut().flatten().for_each(Cells::push_null);
        self.end_row(text, row, Some((None, misfit)));
    }

    pub(crate) fn finish(self) -> Result<Parsed, String> {
        let mut built: Vec<(&Column, ArrayRef)> = Vec::new();
        for (column, cells) in self.layout.columns.iter().zip(self.cells) {
            if let Some(cells) = cells {
                built.push((column, cells.finish().map_err(|cause| cause.to_string())?));
            }
        }
        let find = |wanted: &Column| {
            let found = built
                .iter()
                .find(|(own, _)| (own.id, own.column_type) == (wanted.id, wanted.column_type));
            found
                .map(|(_, array)| array.clone())
                .ok_or_else(|| changed_column(wanted))
        };
        Ok(Parsed {
            rows: self.rows,
            arrays: self
                .wanted
                .columns
                .iter()
                .map(find)
                .collect::<Result<_, _>>()?,
            bad: self.bad,
        })
    }
}

pub(crate) fn changed_column(column: &Column) -> String {
    format!(
        "it was read with no column \"{}\" of type {}",
        column.name, column.column_type
    )
}
