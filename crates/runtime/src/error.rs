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
}

/// The result of the engine's operations.
pub type Result<T> = std::result::Result<T, Error>;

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
    sluicedb_flow::Error,
    sluicedb_graph::Error,
    sluicedb_offsets::OffsetError,
    sluicedb_offsets::TransactionError,
    sluicedb_operators::Error,
    sluicedb_rows::DamagedRow,
    sluicedb_store::Error,
    std::io::Error,
);
