//! `COPY` from or to a file of the machine that the database runs on.

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use sluicedb_catalog::{Holder, ObjectKind, Table};
use sluicedb_connector::{self as connector, Rejection, Setup};
use sluicedb_files::Import;
use sluicedb_rows::Column;
use sluicedb_runtime::Cancellation;
use sluicedb_sql::{CopyOptions, CopyTable};

use super::Session;
use crate::archives::Transfer;
use crate::{Done, Error, ErrorKind, Result};

const TAG: &str = "COPY";
/// An archive takes its points about so many bytes at a time.
const ARCHIVE_BYTES: usize = 32 << 20;
/// Of the rows that are skipped, so many get a warning each.
const SHOWN_REJECTIONS: usize = 10;

impl Session {
    pub(super) fn copy_file(
        &mut self,
        target: &CopyTable,
        is_import: bool,
        path: &str,
        options: &CopyOptions,
    ) -> Result<Done> {
        let (catalog, name) = (self.catalog(), &target.name);
        let table = match catalog.relation_named(name).map(|own| own.holder) {
            Some(Holder::Table(table)) if is_import || table.archived().is_some() => table.clone(),
            Some(_) if is_import => {
                return Err(Error::invalid(format_args!(
                    "\"{name}\" can't be written to"
                )));
            }
            Some(_) => {
                let message = format!(
                    "COPY to a file is supported only for archives, and \"{name}\" is none; create a sink"
                );
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            None => {
                let message = format_args!("table or archive \"{name}\" does not exist");
                return Err(Error::invalid(message));
            }
        };
        if is_import {
            self.check_writable()?;
        }
        if table.archived().is_some() {
            self.refuse_in_block(TAG)?;
        }
        let path = std::path::absolute(self.base_dir.join(path)).map_err(Error::invalid)?;
        let is_plain = options.contains_key("format") || sluicedb_files::names_a_table(&path);
        match table.archived() {
            Some(_) if !is_import || !is_plain => match target.columns[..] {
                [] => self.transfer(table, is_import, &path, options),
                _ => Err(Error::new(
                    ErrorKind::Unsupported,
                    "a column list is not supported in COPY with the export format",
                )),
            },
            _ => self.import(&table, target, &path, options),
        }
    }

    /// In the export format of archives.
    fn transfer(
        &self,
        table: Arc<Table>,
        is_import: bool,
        path: &Path,
        options: &CopyOptions,
    ) -> Result<Done> {
        let transfer = Transfer {
            stored: self.backend.archives.stored(&table)?,
            table: table.clone(),
            path,
            options,
        };
        let (rows, mut warnings) = match is_import {
            true => transfer.import()?,
            false => (transfer.export()?, Vec::new()),
        };
        if is_import && rows > 0 && table.object_kind() == ObjectKind::Rollup {
            let name = table.full_name();
            warnings.push(format!(
                "\"{name}\" ignores points for its imported past, until ALTER ROLLUP … UNFREEZE"
            ));
        }
        Ok(Done {
            row_count: Some(rows),
            ..Done::new(TAG, warnings)
        })
    }

    /// With the reader of file sources.
    fn import(
        &mut self,
        table: &Table,
        target: &CopyTable,
        path: &Path,
        options: &CopyOptions,
    ) -> Result<Done> {
        let mut options = options.clone();
        (options.entry("time_zone".to_owned()))
            .or_insert_with(|| self.planner().time_zone().to_string());
        let mut setup = Setup::new(&table.name, options.into_iter().collect());
        let settings = self.backend.engine.settings();
        let (limit, is_archive) = (settings.transaction_bytes, table.archived().is_some());
        (setup.columns, setup.workers) =
            (listed_columns(table, &target.columns)?, settings.workers);
        let may_be_absent = |column: &Column| {
            let rules = &table.rules[column.id as usize];
            target.columns.is_empty() && (rules.default.is_some() || rules.generated.is_some())
        };
        let unreadable = |cause: connector::Error| match cause {
            connector::Error::Options(_) => Error::invalid(cause),
            _ => Error::new(ErrorKind::Execution, cause),
        };
        let mut import = Import::open(path, &setup, may_be_absent).map_err(unreadable)?;
        let (mut held, mut bytes): (Vec<RecordBatch>, usize) = (Vec::new(), 0);
        let (mut stored, mut skipped, mut warnings) = (0, 0, Vec::new());
        let after = |stored: u64, error: Error| match stored {
            0 => error,
            _ => Error::new(
                error.kind(),
                format_args!("{error}; the first {stored} rows have been stored"),
            ),
        };
        while let Some((rows, rejections)) = import
            .next_rows()
            .map_err(|own| after(stored, unreadable(own)))?
        {
            Cancellation::current()
                .iter()
                .try_for_each(Cancellation::check)
                .map_err(Error::of_engine)?;
            let room = SHOWN_REJECTIONS - warnings.len();
            warnings.extend(
                rejections
                    .iter()
                    .take(room)
                    .map(|own: &Rejection| format!("skipped {own}")),
            );
            skipped += rejections.len();
            bytes += rows.get_array_memory_size();
            held.push(rows);
            if is_archive && bytes >= ARCHIVE_BYTES.min(limit / 2) {
                let done = self.append_to(&target.name, &std::mem::take(&mut held), true);
                (stored, bytes) = (
                    stored + done.map_err(|own| after(stored, own))?.row_count(),
                    0,
                );
            } else if bytes > 2 * limit {
                let message = format!(
                    "one transaction can write at most {limit} bytes; copy fewer rows at a time, or create a file source"
                );
                return Err(Error::new(ErrorKind::TooLarge, message));
            }
        }
        let mut done = self
            .append_to(&target.name, &held, true)
            .map_err(|own| after(stored, own))?;
        warnings
            .extend((skipped > warnings.len()).then(|| format!("skipped {skipped} rows in all")));
        done.warnings
            .extend(warnings.into_iter().chain(import.warnings()));
        Ok(Done {
            tag: TAG,
            row_count: Some(stored + done.row_count()),
            ..done
        })
    }
}

/// Without a list, all that are not computed.
fn listed_columns(table: &Table, names: &[String]) -> Result<Vec<Column>> {
    if names.is_empty() {
        let columns = table.columns.iter().zip(&table.rules);
        let given = columns.filter(|(_, rules)| rules.formula.is_none());
        return Ok(given.map(|(column, _)| column.clone()).collect());
    }
    let find = |name: &String| {
        let found = table.columns.iter().find(|own| own.name == *name).cloned();
        let table = table.full_name();
        found.ok_or_else(|| {
            Error::invalid(format_args!(
                "column \"{name}\" of \"{table}\" does not exist"
            ))
        })
    };
    names.iter().map(find).collect()
}
