//! `COPY`, in the export format.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use sluicedb_archive::{ImportMode, Value, physical_name};
use sluicedb_catalog::Table;

use super::types::misfit;
use super::{Options, Stored};
use crate::{Error, ErrorKind, Result};

/// One `COPY`.
pub(crate) struct Transfer<'a> {
    pub(crate) table: Arc<Table>,
    pub(crate) stored: Stored,
    pub(crate) path: &'a Path,
    pub(crate) options: &'a BTreeMap<String, String>,
}

impl Transfer<'_> {
    fn in_file(&self, error: Error) -> Error {
        Error::new(
            error.kind(),
            format_args!("{}: {error}", self.path.display()),
        )
    }

    fn failed(&self, cause: io::Error) -> Error {
        self.in_file(Error::new(ErrorKind::Execution, cause))
    }

    /// The rows, and what to warn of.
    pub(crate) fn import(&self) -> Result<(u64, Vec<String>)> {
        let mode = Options::new(self.options, &["mode"])?
            .text("mode")
            .map(str::to_lowercase);
        let mode = match mode.as_deref() {
            None => ImportMode::Default,
            Some("insert_only") => ImportMode::InsertOnly,
            Some("upsert") => ImportMode::Upsert,
            Some(_) => {
                return Err(Error::invalid(
                    "the option \"mode\" must be 'insert_only' or 'upsert'",
                ));
            }
        };
        let file =
            tokio::fs::File::from(File::open(self.path).map_err(|cause| self.failed(cause))?);
        let table = self.table.clone();
        let places: HashMap<String, usize> = (table
            .columns
            .iter()
            .map(|own| physical_name(&own.name))
            .zip(0..))
        .collect();
        let check = move |name: &str, value: &Value| {
            let place = *places.get(name)?;
            misfit(value, &table.columns[place], &table.rules[place])
        };
        let imported = self
            .stored
            .call(async move |archives, id| archives.import_checked(&id, file, mode, check).await);
        let imported = imported.map_err(|error| self.in_file(error))?;
        let warning = imported
            .announced
            .filter(|&rows| rows > imported.rows)
            .map(|rows| {
                let (path, found) = (self.path.display(), imported.rows);
                format!("{path} announces {rows} rows and has {found}; it may have been cut short")
            });
        let expired = imported.expired;
        let left_out =
            (expired > 0).then(|| format!("rows left out as older than the retention: {expired}"));
        Ok((
            imported.rows - expired,
            warning.into_iter().chain(left_out).collect(),
        ))
    }

    /// A file is replaced only by a whole export.
    pub(crate) fn export(&self) -> Result<u64> {
        let options = Options::new(self.options, &["from", "to"])?;
        let (from, to) = (options.time("from")?, options.time("to")?);
        let window =
            from.unwrap_or(DateTime::<Utc>::MIN_UTC)..to.unwrap_or(DateTime::<Utc>::MAX_UTC);
        let window = from.or(to).map(|_| window);
        let write = |file: io::Result<File>| {
            let file = tokio::fs::File::from(file.map_err(|cause| self.failed(cause))?);
            let rows = self.stored.call(async move |archives, id| {
                archives.settle(&id).await?;
                archives.export(&id, window, file).await
            });
            rows.map_err(|error| self.in_file(error))
        };
        if fs::metadata(self.path).is_ok_and(|own| !own.is_file()) {
            return write(File::options().write(true).open(self.path));
        }
        let target = fs::canonicalize(self.path).unwrap_or_else(|_| self.path.to_owned());
        let directory = target.parent().unwrap_or(Path::new("."));
        let partial = tempfile::Builder::new().make_in(directory, |path| File::create_new(path));
        let partial = partial.map_err(|cause| self.failed(cause.kind().into()))?;
        let rows = write(partial.as_file().try_clone())?;
        let finish = || {
            if let Ok(old) = fs::metadata(&target) {
                partial.as_file().set_permissions(old.permissions())?;
            }
            partial.as_file().sync_all()?;
            partial.persist(&target)?;
            File::open(directory)?.sync_all()
        };
        finish().map_err(|cause| self.failed(cause))?;
        Ok(rows)
    }
}
