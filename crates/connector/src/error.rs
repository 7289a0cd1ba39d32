/// Why a source or sink can't be created or can't go on.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The options are wrong.
    #[error("{0}")]
    Options(String),
    /// It can't go on until somebody acts. The message names the cause and the way out.
    #[error("{0}")]
    Stopped(String),
    /// The other side is away, as for a restart. It is tried again sooner than after `Stopped`.
    #[error("{0}")]
    Interrupted(String),
    /// [`SourceTables`](crate::SourceTables) failed, or the engine is closing. Pass it on unchanged.
    #[error("{0}")]
    Engine(String),
}

/// The result of the operations of sources and sinks.
pub type Result<T> = std::result::Result<T, Error>;
