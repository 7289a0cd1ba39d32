//! Aligned columns.

use std::fmt::Display;
use std::io::{self, Write};
use std::mem;

use sluicedb::Update;
use sluicedb::arrow::datatypes::Schema;
use unicode_width::UnicodeWidthStr;

use super::{Cell, PrintError, Printer};

/// Rows that are measured together before they are printed. A later page can only widen a column.
const PAGE_ROWS: usize = 1000;

/// A longer value pushes the rest of its own row aside instead of padding all other rows.
const MAX_WIDTH: usize = 200;

pub(super) struct Table {
    columns: Vec<Column>,
    /// The names, until they are printed.
    header: Option<Vec<String>>,
    page: Vec<Vec<String>>,
    rows: u64,
}

struct Column {
    width: usize,
    is_number: bool,
}

impl Table {
    pub(super) fn new(schema: &Schema) -> Self {
        let fields = schema.fields();
        let columns = fields.iter().map(|field| Column {
            width: 0,
            is_number: field.data_type().is_numeric(),
        });
        Self {
            columns: columns.collect(),
            header: Some(fields.iter().map(|field| escaped(field.name())).collect()),
            page: Vec::new(),
            rows: 0,
        }
    }

    pub(super) fn print_end_of(
        &mut self,
        version: impl Display,
        out: &mut impl Write,
    ) -> io::Result<()> {
        self.print_page(out)?;
        writeln!(out, "(end of version {version})")
    }

    fn print_page(&mut self, out: &mut impl Write) -> io::Result<()> {
        let (header, page) = (self.header.take(), mem::take(&mut self.page));
        for row in header.iter().chain(&page) {
            for (column, text) in self.columns.iter_mut().zip(row) {
                column.width = column.width.max(text.width().min(MAX_WIDTH));
            }
        }
        if let Some(header) = header {
            self.print_line(&header, out)?;
            let rules = self
                .columns
                .iter()
                .map(|column| "-".repeat(column.width + 2));
            writeln!(out, "{}", rules.collect::<Vec<_>>().join("+"))?;
        }
        page.iter().try_for_each(|row| self.print_line(row, out))
    }

    fn print_line(&self, row: &[String], out: &mut impl Write) -> io::Result<()> {
        for (position, (column, text)) in self.columns.iter().zip(row).enumerate() {
            let padding = column.width.saturating_sub(text.width());
            let (before, after) = match column.is_number {
                true => (padding, 0),
                false if position + 1 == row.len() => (0, 0),
                false => (0, padding),
            };
            let separator = if position == 0 { " " } else { " | " };
            write!(out, "{separator}{:before$}{text}{:after$}", "", "")?;
        }
        writeln!(out)
    }
}

impl Printer for Table {
    fn row<'a>(
        &mut self,
        cells: impl Iterator<Item = Cell<'a>>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        self.page
            .push(cells.map(|cell| escaped(cell.unwrap_or("NULL"))).collect());
        self.rows += 1;
        if self.page.len() == PAGE_ROWS {
            self.print_page(out)?;
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut impl Write) -> io::Result<()> {
        self.print_page(out)?;
        let plural = if self.rows == 1 { "" } else { "s" };
        writeln!(out, "({} row{plural})\n", self.rows)
    }

    fn end_version(&mut self, last: &Update, out: &mut impl Write) -> Result<(), PrintError> {
        Ok(self.print_end_of(last.version(), out)?)
    }
}

/// Stored text must not move the cursor, break a line or turn the direction of writing.
fn escaped(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' | '\r' | '\t' => shown.extend(character.escape_default()),
            _ if character.is_ascii_control() => shown += &format!("\\x{:02X}", character as u32),
            '\u{80}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                shown += &format!("\\u{:04X}", character as u32);
            }
            _ => shown.push(character),
        }
    }
    shown
}
