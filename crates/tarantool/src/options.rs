//! The `WITH` options of a source.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use sluicedb_connector::{Error, Options, Result, quote};
use sluicedb_pipe::Until;
use sluicedb_rows::ColumnType;

pub(crate) const PATH_OPTIONS: &[&str] = &["dir", "snap_dir"];

/// Types that the user chose, by column name.
pub(crate) type Overrides = BTreeMap<String, ColumnType>;

#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) dir: PathBuf,
    pub(crate) snap_dir: PathBuf,
    pub(crate) selection: Selection,
    pub(crate) until: Option<Until>,
}

/// Which spaces become tables, and with which types.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    /// `None` selects every user space.
    pub(crate) tables: Option<BTreeSet<String>>,
    pub(crate) columns: BTreeMap<String, Overrides>,
}

impl Selection {
    pub(crate) fn includes(&self, space: &str) -> bool {
        self.tables
            .as_ref()
            .is_none_or(|tables| tables.contains(space))
    }
}

impl Settings {
    pub(crate) fn parse(options: &Options) -> Result<Self> {
        options.allow_only(&["dir", "snap_dir", "tables", "columns", "until"])?;
        let dir = options.require("dir")?;
        let selection = Selection {
            // A space has no schema, so a dot is part of its name.
            tables: (options.paths("tables")?)
                .map(|paths| paths.iter().map(|path| path.join(".")).collect()),
            columns: overrides(options)?,
        };
        if let Some(table) = (selection.columns.keys()).find(|table| !selection.includes(table)) {
            return Err(Error::Options(format!(
                "the option \"columns\" names the table \"{table}\", which \"tables\" leaves out"
            )));
        }
        Ok(Self {
            dir: dir.into(),
            snap_dir: options.get("snap_dir").unwrap_or(dir).into(),
            selection,
            until: options.parse("until", |text| {
                text.parse::<Until>().map_err(|error| error.to_string())
            })?,
        })
    }
}

fn overrides(options: &Options) -> Result<BTreeMap<String, Overrides>> {
    let mut tables = BTreeMap::<String, Overrides>::new();
    for (path, column_type) in options.typed_columns("columns")? {
        let (table, column) = (path[0].clone(), path[1..].join("."));
        let column_type = match column_type {
            ColumnType::Jsonb => ColumnType::Json,
            ColumnType::Array(_) => {
                return Err(Error::Options(format!(
                    "the option \"columns\" is wrong: {}.{}: a field can't be read as an array; use JSON",
                    quote(&table),
                    quote(&column)
                )));
            }
            other => other,
        };
        tables.entry(table).or_default().insert(column, column_type);
    }
    Ok(tables)
}
