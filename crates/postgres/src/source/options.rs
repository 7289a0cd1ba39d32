//! The `WITH` options of a source.

use sluicedb_connector::{Error, Path, Result, Setup, quote};
use sluicedb_rows::ColumnType;

use crate::connection::{LOGIN_OPTIONS, Login};

const DEFAULT_COPY_WORKERS: u64 = 2;
/// The longest name of a slot has 63 bytes.
const SLOT_NAME_PART: usize = 30;

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) login: Login,
    pub(super) publication: String,
    pub(super) slot: String,
    /// None for all.
    tables: Option<Vec<Path>>,
    excluded: Vec<Path>,
    types: Vec<(Path, ColumnType)>,
    pub(super) copy_workers: usize,
    /// In rows a second.
    pub(super) copy_rate: Option<u64>,
}

/// What options may call a table: its name here, or its schema and name on the server.
pub(super) struct Names<'a> {
    pub(super) schema: &'a str,
    pub(super) name: &'a str,
    pub(super) shown: &'a str,
}

impl Names<'_> {
    fn has(&self, path: &[String]) -> bool {
        match path {
            [name] => name == self.shown,
            [schema, name] => schema == self.schema && name == self.name,
            _ => false,
        }
    }

    fn has_column(&self, path: &[String], column: &str) -> bool {
        path.split_last()
            .is_some_and(|(last, table)| last == column && self.has(table))
    }
}

impl Settings {
    pub(super) fn parse(setup: &Setup) -> Result<Self> {
        let options = &setup.options;
        let own = [
            "publication",
            "tables",
            "exclude_columns",
            "columns",
            "copy_workers",
            "copy_rate",
        ];
        options.allow_only(&[&LOGIN_OPTIONS[..], &own].concat())?;
        let name = setup.name.to_lowercase();
        let name: String = name
            .chars()
            .filter(|own| own.is_ascii_alphanumeric() || *own == '_')
            .take(SLOT_NAME_PART)
            .collect();
        Ok(Self {
            login: Login::new(setup)?,
            publication: options.require("publication")?.to_owned(),
            slot: format!("sluicedb_{name}_{}", setup.identity),
            tables: options.paths("tables")?,
            excluded: options.paths("exclude_columns")?.unwrap_or_default(),
            types: options.typed_columns("columns")?,
            copy_workers: options
                .number("copy_workers", 1, 64)?
                .unwrap_or(DEFAULT_COPY_WORKERS) as usize,
            copy_rate: options.number("copy_rate", 1, u32::MAX.into())?,
        })
    }

    pub(super) fn includes(&self, table: &Names<'_>) -> bool {
        self.tables
            .as_ref()
            .is_none_or(|all| all.iter().any(|own| table.has(own)))
    }

    pub(super) fn excludes(&self, table: &Names<'_>, column: &str) -> bool {
        self.excluded
            .iter()
            .any(|own| table.has_column(own, column))
    }

    pub(super) fn type_of(&self, table: &Names<'_>, column: &str) -> Option<ColumnType> {
        Some(
            self.types
                .iter()
                .find(|(own, _)| table.has_column(own, column))?
                .1,
        )
    }

    /// Refuses a name that matches none of these tables, each with its columns.
    pub(super) fn check_names(&self, tables: &[(Names<'_>, Vec<&str>)]) -> Result<()> {
        let refuse = |option: &str, path: &Path, what: &str| {
            let parts: Vec<String> = path.iter().map(|own| quote(own)).collect();
            Err(Error::Options(format!(
                "the option \"{option}\" names {}, which is no {what} that the publication \"{}\" has",
                parts.join("."),
                self.publication
            )))
        };
        if let Some(path) = self
            .tables
            .iter()
            .flatten()
            .find(|path| !tables.iter().any(|own| own.0.has(path)))
        {
            return refuse("tables", path, "table");
        }
        let typed = self.types.iter().map(|(path, _)| ("columns", path));
        for (option, path) in self
            .excluded
            .iter()
            .map(|path| ("exclude_columns", path))
            .chain(typed)
        {
            if !tables
                .iter()
                .any(|(table, columns)| columns.iter().any(|own| table.has_column(path, own)))
            {
                return refuse(option, path, "TABLE.COLUMN");
            }
        }
        Ok(())
    }
}
