//! What can go wrong.

use std::fmt;
use std::sync::Arc;

use crate::State;

/// The result of a call on a repository.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Only [`Error::Storage`] and [`Error::Import`] can have changed anything.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The database of this tenant has not been created.
    #[error("tenant \"{0}\" has no database")]
    NoDatabase(String),
    /// There is no archive with this id.
    #[error("archive \"{0}\" does not exist")]
    NotFound(String),
    /// There is an archive with this id, and it is defined differently.
    #[error("archive \"{0}\" already exists, with another definition")]
    AlreadyExists(String),
    /// The call needs an activated archive, and the one with this id is in this state.
    #[error("archive \"{0}\" is {1}, not activated")]
    NotActivated(String, State),
    /// The archive's state or kind does not allow the call.
    #[error("{0}")]
    NotAllowed(String),
    /// A definition, or the name of a tenant, breaks a rule.
    #[error("{0}")]
    InvalidDefinition(String),
    /// The first is needed by the second: an archive or a column, by a rollup or a formula.
    #[error("\"{0}\" is used by \"{1}\"")]
    InUse(String, String),
    /// The formula of this computed column is wrong, for this reason.
    #[error("the formula of \"{0}\" is invalid: {1}")]
    InvalidFormula(String, String),
    /// A row was refused, and so was its whole batch.
    #[error("{0}")]
    InvalidRow(InvalidRow),
    /// The archive has no readable column of this name.
    #[error("column \"{0}\" does not exist")]
    UnknownColumn(String),
    /// A query asks for something that can't be answered.
    #[error("{0}")]
    InvalidQuery(String),
    /// A result would have more rows than this limit.
    #[error("the result would have more than {0} rows; narrow the query, page it, or export")]
    TooManyRows(usize),
    /// An export differs from the target of its import: in this field, and in this way.
    #[error("the export does not fit the archive, since \"{0}\" differs: {1}")]
    Mismatch(String, String),
    /// This line of an export, counted from 1, can't be read, for this reason.
    #[error("line {0}: {1}")]
    InvalidExport(u64, String),
    /// An import failed after this many rows, which are in. It can be repeated.
    #[error("{1} (rows imported before that: {0})")]
    Import(u64, Box<Error>),
    /// The reader of an import, or the writer of an export, failed.
    #[error("{0}")]
    Io(Arc<std::io::Error>),
    /// The backend failed. A write is either wholly stored or not at all, and can be repeated.
    #[error("{0}")]
    Storage(String),
    /// A long query or another program holds the table. Nothing changed.
    #[error("{0}")]
    Busy(String),
    /// Stored data is missing, or is not what was written.
    #[error("{0}")]
    Damaged(String),
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::Storage(error.to_string())
    }
}

/// The first row of a batch that breaks a rule.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InvalidRow {
    /// Its place in the batch or import, from 0.
    pub index: u64,
    /// The column at fault.
    pub field: String,
    /// The rule.
    pub problem: Problem,
    /// What is wrong, in words that follow the column's name.
    pub detail: String,
}

/// The rule that a row breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Problem {
    /// A required value is absent or NULL.
    Missing,
    /// A value is not one of its column's type.
    WrongValue,
    /// The entity id is empty, too long, or not in the form that the archive asks for.
    WrongEntity,
    /// A window does not end after its start, or is no bucket of the rollup.
    WrongWindow,
    /// The row is older than the archive's retention.
    Expired,
}

impl InvalidRow {
    pub(crate) fn new(
        index: usize,
        field: &str,
        problem: Problem,
        detail: impl fmt::Display,
    ) -> Self {
        Self {
            index: index as u64,
            field: field.to_owned(),
            problem,
            detail: detail.to_string(),
        }
    }
}

impl fmt::Display for InvalidRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (index, field) = (self.index, &self.field);
        write!(f, "the row at index {index}: \"{field}\" {}", self.detail)
    }
}

pub(crate) fn invalid_definition<T>(message: impl fmt::Display) -> Result<T> {
    Err(Error::InvalidDefinition(message.to_string()))
}

pub(crate) fn invalid_query<T>(message: impl fmt::Display) -> Result<T> {
    Err(Error::InvalidQuery(message.to_string()))
}

pub(crate) fn not_allowed<T>(message: impl fmt::Display) -> Result<T> {
    Err(Error::NotAllowed(message.to_string()))
}
