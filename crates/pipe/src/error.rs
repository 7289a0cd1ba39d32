//! Why a run over files was given up.

use std::io;
use std::path::{Path, PathBuf};

use crate::Until;

/// The result of a run over files.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a run over files was given up. It has left nothing behind.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file is damaged or missing, or can't be read or written.
    #[error(transparent)]
    Journal(#[from] sluicedb_xlog::Error),
    /// The destination is there already.
    #[error("{} exists already, and is never overwritten", .0.display())]
    Exists(PathBuf),
    /// The source is a directory with no journal in it.
    #[error("{} holds no .xlog or .snap file", .0.display())]
    NoFiles(PathBuf),
    /// There is no snapshot to start a restore from.
    #[error("{} holds no snapshot that is known to be from before {until}", directory.display())]
    NoSnapshot {
        /// Where snapshots were looked for.
        directory: PathBuf,
        /// The point asked for.
        until: Until,
    },
    /// The snapshot to start a restore from has vinyl spaces, and no older one can stand in.
    #[error(
        "{} does not hold the data of its vinyl spaces, and no snapshot from before their creation \
         is left with its logs, so they can't be restored: {}",
        snapshot.display(),
        spaces.join(", ")
    )]
    Vinyl {
        /// The snapshot.
        snapshot: PathBuf,
        /// The names of the spaces.
        spaces: Vec<String>,
    },
    /// The progress callback asked to stop.
    #[error("interrupted: nothing was written")]
    Interrupted,
}

/// Makes an error about a path out of the operating system's.
pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| sluicedb_xlog::Error::from(cause).in_file(path).into()
}

/// A refusal of something that the source holds.
pub(crate) fn refusal(message: String) -> sluicedb_xlog::Error {
    io::Error::new(io::ErrorKind::InvalidData, message).into()
}
