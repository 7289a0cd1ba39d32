use std::fmt;

/// What the caller can do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The statement or setting is wrong, or too large. Nothing changed.
    Invalid,
    /// The statement needs something that SluiceDB does not do. Nothing changed.
    Unsupported,
    /// A query failed while it ran, or a view that it reads has a failing row.
    Execution,
    /// A source, table or view is no longer kept current. The message says how to go on.
    Stopped,
    /// The database could not be opened, read or written. Open it again once the cause is gone.
    Storage,
    /// Another transaction changed the same rows or definitions, and committed first. This one has
    /// been rolled back, and can be run again.
    Conflict,
    /// A row breaks a primary key, `NOT NULL` or another rule of its table.
    Constraint,
    /// An interceptor refused the change.
    Vetoed,
    /// A transaction or subscription needs more memory than it may have.
    TooLarge,
    /// The statement writes, and the transaction is `READ ONLY`.
    ReadOnly,
    /// An earlier statement of the transaction failed, so this one was not run. Roll back, perhaps
    /// to a savepoint.
    Aborted,
    /// A transaction in which a statement had failed was told to commit, and rolled back instead.
    RolledBack,
    /// A result does not fit the Rust type, or has not the number of rows, that was asked for.
    Conversion,
    /// The changes that a subscriber needs are no longer retained. Subscribe again from the start.
    Lagged,
    /// The user of a server's connection lacks a privilege. Nothing changed.
    Denied,
    /// A server's client cancelled the statement, or it ran out of time.
    Cancelled,
    /// The database has been closed.
    Closed,
    /// A member of the cluster is away. This passes when it returns.
    Unavailable,
}

/// Why something failed. It displays as one message that names the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    position: Option<(usize, usize)>,
}

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether running the whole transaction again, unchanged, may succeed.
    pub fn is_retryable(&self) -> bool {
        self.kind == ErrorKind::Conflict
    }

    /// The line and column in the statement that it points at, both from 1.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.position
    }

    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self {
            kind,
            message: message.to_string(),
            position: None,
        }
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn storage(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Storage, message)
    }

    pub(crate) fn closed() -> Self {
        Self::new(ErrorKind::Closed, "the database is closed")
    }

    pub(crate) fn panicked() -> Self {
        Self::new(ErrorKind::Execution, "internal error: a thread panicked")
    }

    pub(crate) fn in_statement_at(self, line: usize) -> Self {
        Self {
            message: format!("in the statement at line {line}: {}", self.message),
            ..self
        }
    }

    // These are functions, not `From`, to keep the internal crates out of the public API.

    pub(crate) fn of_engine(error: sluicedb_runtime::Error) -> Self {
        use sluicedb_runtime::Error as Engine;
        let kind = match error {
            Engine::Refused(_) => ErrorKind::Invalid,
            Engine::Stopped(_) => ErrorKind::Stopped,
            Engine::FailingRow(_) => ErrorKind::Execution,
            Engine::Fault(_) => ErrorKind::Storage,
            Engine::Conflict(_) => ErrorKind::Conflict,
            Engine::Constraint(_) => ErrorKind::Constraint,
            Engine::Vetoed(_) => ErrorKind::Vetoed,
            Engine::TooLarge(_) => ErrorKind::TooLarge,
            Engine::Lagged(_) => ErrorKind::Lagged,
            Engine::Cancelled(_) => ErrorKind::Cancelled,
            Engine::Closed(_) => ErrorKind::Closed,
            Engine::Unavailable(_) => ErrorKind::Unavailable,
        };
        Self::new(kind, error)
    }

    pub(crate) fn of_sql(error: sluicedb_sql::Error) -> Self {
        use sluicedb_sql::Error as Sql;
        let kind = match &error {
            Sql::Scan(cause) if let Some(own) = cause.downcast_ref::<Self>() => return own.clone(),
            Sql::Scan(cause) => match cause.downcast_ref::<sluicedb_runtime::Error>() {
                Some(cause) => return Self::of_engine(cause.clone()),
                None => ErrorKind::Execution,
            },
            Sql::Syntax { .. } | Sql::Invalid { .. } | Sql::TooLarge(_) => ErrorKind::Invalid,
            Sql::Unsupported { .. } => ErrorKind::Unsupported,
            Sql::Denied(_) => ErrorKind::Denied,
            Sql::Execution(_) | Sql::OutOfMemory => ErrorKind::Execution,
        };
        Self {
            position: error.position(),
            ..Self::new(kind, error)
        }
    }
}
