//! What can go wrong.

use std::path::PathBuf;
use std::sync::Arc;

use crate::{KEY_BYTES_MAX, VALUE_BYTES_MAX, Version};

/// The result of a call on a store.
pub type Result<T> = std::result::Result<T, Error>;

/// The failure beneath an [`Error`], as the backend reported it. It is part of the message.
pub type Cause = Arc<dyn std::error::Error + Send + Sync>;

/// Why a call on a store failed. Only [`Error::OutcomeUnknown`] can have changed the store.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A batch holds a key longer than [`KEY_BYTES_MAX`].
    #[error(
        "operation {index} of the batch has a key of {bytes} bytes; the limit is {KEY_BYTES_MAX}"
    )]
    KeyTooLong {
        /// The place of the operation in its batch, from 0.
        index: usize,
        /// The length of the key.
        bytes: usize,
    },
    /// A batch holds a value longer than [`VALUE_BYTES_MAX`].
    #[error(
        "operation {index} of the batch has a value of {bytes} bytes; the limit is {VALUE_BYTES_MAX}"
    )]
    ValueTooLong {
        /// The place of the operation in its batch, from 0.
        index: usize,
        /// The length of the value.
        bytes: usize,
    },
    /// The version is too old to read.
    #[error("version {version} has been collected; the oldest that can be read is {oldest}")]
    Collected {
        /// The version asked for.
        version: Version,
        /// The oldest version that can be read.
        oldest: Version,
    },
    /// No commit has made the version yet.
    #[error("version {version} is not published; the newest is {newest}")]
    Unpublished {
        /// The version asked for.
        version: Version,
        /// The newest published version.
        newest: Version,
    },
    /// The call needs a version that is the newest or retained.
    #[error("version {version} is not retained; the store cannot go back beyond {oldest}")]
    NotRetained {
        /// The version asked for.
        version: Version,
        /// The oldest version that would do.
        oldest: Version,
    },
    /// The directory is open elsewhere.
    #[error("the store in {} is already open, in this or another process; close it there first, and drop its snapshots", path.display())]
    InUse {
        /// The store's directory.
        path: PathBuf,
    },
    /// A later release wrote the store.
    #[error("the store in {} has format {found}, but this release reads up to format {supported}; use a newer release", path.display())]
    NewerFormat {
        /// The store's directory.
        path: PathBuf,
        /// The format of the store.
        found: u32,
        /// The newest format known here.
        supported: u32,
    },
    /// Commits that were acknowledged as durable are gone.
    #[error("the store in {} opens at version {found}, behind its last sync at version {synced}: its files are damaged or incomplete; restore it from a backup", path.display())]
    LostCommits {
        /// The store's directory.
        path: PathBuf,
        /// The newest version that could be recovered.
        found: Version,
        /// The version that was on disk before.
        synced: Version,
    },
    /// Stored bytes are not what was written.
    #[error("{} is damaged: {detail}", path.display())]
    Damaged {
        /// The file, or the directory if the file is unknown.
        path: PathBuf,
        /// What is wrong.
        detail: String,
    },
    /// The backend failed before changing anything. The call can be repeated.
    #[error("cannot {action}: {cause}")]
    Backend {
        /// What was tried, and where.
        action: String,
        /// Why it failed.
        cause: Cause,
    },
    /// A write or sync failed halfway. Reopen the store to learn whether it took effect.
    #[error("a write failed and may or may not be on disk; reopen the store: {cause}")]
    OutcomeUnknown {
        /// Why it failed.
        cause: Cause,
    },
    /// The write was refused because an earlier one failed.
    #[error(
        "the store takes no writes until it is reopened, because an earlier one failed: {cause}"
    )]
    Stopped {
        /// Why the earlier write failed.
        cause: Cause,
    },
}
