//! The statements about archives. Their options and functions are not yet checked.

use std::collections::BTreeMap;

use sluicedb_catalog::{Name, NewColumn, ObjectKind};

type Options = BTreeMap<String, String>;

/// A statement that needs an archive's backend.
#[derive(Clone, Debug)]
pub enum ArchiveStatement {
    /// `CREATE ARCHIVE name (columns)`.
    Create(NewArchive, Vec<NewColumn>),
    /// `CREATE ROLLUP name ON source (aggregates)`.
    CreateRollup(NewArchive, Name, Vec<RollupAggregate>),
    /// `ALTER ARCHIVE` or `ALTER ROLLUP`.
    Alter {
        /// Which of the two.
        kind: ObjectKind,
        /// The archive.
        name: Name,
        /// Whether an unknown name is passed over.
        if_exists: bool,
        /// What to do.
        change: ArchiveChange,
    },
    /// `VACUUM [names]`.
    Vacuum(Vec<Name>),
}

/// What a new archive and a new rollup have in common.
#[derive(Clone, Debug)]
pub struct NewArchive {
    /// Its name.
    pub name: Name,
    /// Whether an existing one is left alone.
    pub if_not_exists: bool,
    /// What follows `WITH`.
    pub options: Options,
}

/// `function(column [, argument]) [AS alias]`.
#[derive(Clone, Debug)]
pub struct RollupAggregate {
    /// The function's name.
    pub function: String,
    /// None for `*`.
    pub column: Option<String>,
    /// A literal's text, or a word in lower case.
    pub argument: Option<String>,
    /// The name of the result, if one was given.
    pub alias: Option<String>,
}

/// What an `ALTER` does.
#[derive(Clone, Debug)]
pub enum ArchiveChange {
    /// `ADD [COLUMN] [IF NOT EXISTS]`, with whether that was said.
    AddComputed(NewColumn, bool),
    /// `ALTER [COLUMN] name SET EXPRESSION AS (formula)`.
    SetFormula(String, String),
    /// `DROP [COLUMN] [IF EXISTS]`, with whether that was said.
    DropComputed(String, bool),
    /// `SET (options)`.
    Set(Options),
    /// `RESET (retention)`.
    ResetRetention,
    /// `UNFREEZE`.
    Unfreeze,
}
