/// Why the engine did not do something.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The request can't be met as it stands. Nothing changed.
    #[error("{0}")]
    Refused(String),
    /// A source, table or view is no longer kept current.
    #[error("{0}")]
    Stopped(String),
    /// A row can't be computed. This passes when the row changes.
    #[error("{0}")]
    FailingRow(String),
    /// The store or a thread failed. Writing ends until the database is opened again.
    #[error("{0}")]
    Fault(String),
    /// Another transaction committed first. Running this one again may work.
    #[error("{0}")]
    Conflict(String),
    /// A row breaks a rule of its table.
    #[error("{0}")]
    Constraint(String),
    /// A hook refused the change.
    #[error("{0}")]
    Vetoed(String),
    /// A stated limit was passed.
    #[error("{0}")]
    TooLarge(String),
    /// Changes that a subscriber needs are no longer kept.
    #[error("{0}")]
    Lagged(String),
    /// Another thread ended the wait.
    #[error("{0}")]
    Cancelled(String),
    /// A member of the cluster is away. It has just the cause.
    #[error("the cluster is not whole: {0}")]
    Unavailable(String),
    /// The database has been closed.
    #[error("{0}")]
    Closed(String),
}

/// The result of the engine's operations.
pub type Result<T> = std::result::Result<T, Error>;

pub(crate) fn refuse<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::Refused(message.into()))
}

macro_rules! faults {
    ($($cause:ty),* $(,)?) => {$(
        impl From<$cause> for Error {
            fn from(cause: $cause) -> Self {
                Self::Fault(cause.to_string())
            }
        }
    )*};
}

faults!(
    serde_json::Error,
    sluicedb_catalog::Error,
    sluicedb_graph::Error,
    sluicedb_offsets::OffsetError,
    sluicedb_offsets::TransactionError,
    sluicedb_rows::DamagedRow,
    std::io::Error,
);

impl From<sluicedb_cluster::Error> for Error {
    fn from(cause: sluicedb_cluster::Error) -> Self {
        Self::Unavailable(cause.0)
    }
}

impl From<sluicedb_store::Error> for Error {
    fn from(error: sluicedb_store::Error) -> Self {
        match &error {
            sluicedb_store::Error::Backend { cause, .. }
                if let Some(own) = cause.downcast_ref::<sluicedb_cluster::Error>() =>
            {
                own.clone().into()
            }
            _ => Self::Fault(error.to_string()),
        }
    }
}

impl From<sluicedb_flow::Error> for Error {
    fn from(error: sluicedb_flow::Error) -> Self {
        match error {
            sluicedb_flow::Error::Store(cause) => cause.into(),
            other => Self::Fault(other.to_string()),
        }
    }
}

impl From<sluicedb_operators::Error> for Error {
    fn from(error: sluicedb_operators::Error) -> Self {
        match error {
            sluicedb_operators::Error::State(cause) => cause.into(),
            other => Self::Fault(other.to_string()),
        }
    }
}
