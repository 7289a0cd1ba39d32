//! Filters rows, formats them and writes them to standard output.

use std::fmt;
use std::io::{self, Write};

use clap::ValueEnum;
use sluicedb_pipe::Filter;
use sluicedb_xlog::{Row, RowType, Transaction};

use super::{json, lua, yaml};
use crate::log::progress::Progress;
use crate::log::{Error, Result};

const FLUSH_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Format {
    /// A document for each row
    Yaml,
    /// An object on each line
    Json,
    /// A statement on each line, which repeats the change in Tarantool
    Lua,
}

pub(super) struct Printer {
    format: Format,
    filter: Box<dyn Filter>,
    /// Whether a row that cannot be printed is a warning rather than an error.
    skips_bad_rows: bool,
    progress: Progress,
    /// Whole rows that are not written yet.
    buffer: Vec<u8>,
    /// Whether the current file has had a row printed.
    has_rows: bool,
}

impl Printer {
    pub(super) fn new(
        format: Format,
        filter: Box<dyn Filter>,
        skips_bad_rows: bool,
        progress: Progress,
    ) -> Self {
        Self {
            format,
            filter,
            skips_bad_rows,
            progress,
            buffer: Vec::with_capacity(2 * FLUSH_BYTES),
            has_rows: false,
        }
    }

    pub(super) fn progress(&self) -> &Progress {
        &self.progress
    }

    /// Prints those rows of a transaction that pass the filter.
    pub(super) fn print(&mut self, transaction: &Transaction<'_>) -> Result<()> {
        for row in transaction.rows() {
            if self.format == Format::Lua && row.row_type == RowType::ROLLBACK {
                let place = place(transaction, &row);
                self.warn(format_args!(
                    "{place} rolls back transactions, but their statements are printed"
                ))?;
            }
            if !self.filter.matches(&row) {
                continue;
            }
            let start = self.buffer.len();
            let written = match self.format {
                Format::Yaml => yaml::write_row(&mut self.buffer, &row),
                Format::Json => json::write_row(&mut self.buffer, &row),
                Format::Lua => lua::write_row(&mut self.buffer, &row),
            };
            if let Err(cause) = written {
                self.buffer.truncate(start);
                let fault = format!("{} cannot be printed: {cause}", place(transaction, &row));
                if !self.skips_bad_rows {
                    return Err(Error::new(fault));
                }
                self.warn(format_args!("{fault}; skipped the row"))?;
                continue;
            }
            self.has_rows = true;
            if self.buffer.len() >= FLUSH_BYTES {
                self.flush()?;
            }
        }
        Ok(())
    }

    pub(super) fn end_file(&mut self) -> Result<()> {
        if std::mem::take(&mut self.has_rows) && self.format == Format::Yaml {
            self.buffer.extend_from_slice(b"...\n\n");
        }
        self.flush()
    }

    /// Writes a warning after the rows so far.
    pub(super) fn warn(&mut self, message: impl fmt::Display) -> Result<()> {
        self.flush()?;
        self.progress.warn(message);
        Ok(())
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        let mut out = io::stdout().lock();
        let written = out.write_all(&self.buffer).and_then(|()| out.flush());
        self.buffer.clear();
        written.map_err(Error::output)
    }
}

#[cold]
fn place(transaction: &Transaction<'_>, row: &Row<'_>) -> String {
    format!(
        "{} at byte {}: the {} with LSN {} of replica {}",
        transaction.path().unwrap_or("".as_ref()).display(),
        transaction.offset(),
        row.row_type,
        row.lsn,
        row.replica_id,
    )
}
