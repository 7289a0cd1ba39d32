/// Why a source can't be created or can't go on.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The options are wrong.
    #[error("{0}")]
    Options(String),
    /// The input can't be followed. The message names the cause and the way out.
    #[error("{0}")]
    Stopped(String),
    /// [`crate::SourceTables`] failed, or the engine is closing. A source passes this on unchanged.
    #[error("{0}")]
    Engine(String),
}

/// The result of a source's operations.
pub type Result<T> = std::result::Result<T, Error>;
