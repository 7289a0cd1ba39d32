//! What a run over files tells its caller.

use std::fmt;
use std::path::PathBuf;

/// How far a run has got.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The bytes read so far.
    pub done_bytes: u64,
    /// The bytes to read, as estimated at the start.
    pub total_bytes: u64,
}

/// What a copy or a rewrite wrote.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The number of files.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// The number of rows copied, unless blocks were forwarded without being decoded.
    pub rows: Option<u64>,
    /// What the user should know before relying on the result.
    pub warnings: Vec<Warning>,
}

/// A way in which a result may not be what was hoped for. It displays as a message for the user.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Warning {
    /// A file ends in an unfinished write, which was left out.
    Torn {
        /// The source file.
        path: PathBuf,
        /// Where the unfinished part starts.
        offset: u64,
    },
    /// The newest snapshot has vinyl spaces, with these names, whose files were not copied.
    Vinyl(Vec<String>),
    /// Changes to system spaces were left out.
    SchemaLeftOut,
    /// Transactions that were kept also change spaces that were not asked for.
    OtherSpaces,
    /// A filter on rows was not applied to a snapshot, whose rows have no positions or times.
    SnapshotUnfiltered,
    /// Transactions were left out of a log in which some are rolled back.
    Rollback,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Torn { path, offset } => write!(
                f,
                "{} at byte {offset}: an unfinished write was left out",
                path.display()
            ),
            Self::Vinyl(spaces) => write!(
                f,
                "Tarantool will not start from this copy alone: it lacks the files of the vinyl \
                 spaces {}",
                spaces.join(", ")
            ),
            Self::SchemaLeftOut => f.write_str(
                "changes to system spaces were left out: Tarantool will not start from this copy \
                 if the rows that are kept need them",
            ),
            Self::OtherSpaces => f.write_str(
                "some transactions also change other spaces, and were kept whole: Tarantool will \
                 not start from this copy if those rows conflict without the ones left out",
            ),
            Self::SnapshotUnfiltered => f.write_str(
                "snapshots are filtered by space only: to go back to an earlier point, restore",
            ),
            Self::Rollback => f.write_str(
                "the log rolls back synchronous transactions, and a filter can part a transaction \
                 from its rollback: to be sure of confirmed ones only, restore first and filter that",
            ),
        }
    }
}
