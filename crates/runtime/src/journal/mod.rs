//! The write-ahead log of commits, in the xlog format.
//!
//! A commit is one transaction, and its version is the LSN of its last row. What [`Journal::append`]
//! has returned from survives a power cut. An append that it interrupts may be lost, but no commit
//! is ever there in part, or without those before it.
//!
//! | Space | Request | Tuple |
//! |---|---|---|
//! | 512 + relation | `INSERT` or `DELETE` | The row that comes or goes, whole |
//! | 500 | `REPLACE` | A definition: kind, id, and JSON or nil |
//! | 501 | `REPLACE` | A note: key, and value or nil |
//! | 502 | `REPLACE` | A replacement: view, computed row, outcome |
//! | 503 | `REPLACE` | The weight of the next row, where that is not 1 or -1 |
//!
//! A commit that holds none of these is a `NOP`.

mod copy;
mod entry;
mod holds;
mod record;
#[cfg(test)]
mod tests;
mod tuple;
mod writer;

use std::fmt::Display;
use std::path::Path;

use sluicedb_xlog::VClock;

pub(crate) use self::copy::export;
pub use self::copy::{Limit, RestoredJournal};
pub(crate) use self::entry::{Entry, read};
pub use self::holds::Hold;
pub(crate) use self::record::{Encoded, Record, encode};
pub(crate) use self::writer::{Journal, instance, verify};
use crate::Error;

/// The one replica that writes.
const REPLICA: u32 = 1;

const DEFINITIONS: u32 = 500;
const NOTES: u32 = 501;
const REPLACEMENTS: u32 = 502;
const WEIGHTS: u32 = 503;
const FIRST_RELATION: u32 = 512;

/// The format's limit on a block, which is also ours on a commit.
const BLOCK_BYTES_MAX: usize = 1 << 31;

fn vclock(version: u64) -> VClock {
    let mut vclock = VClock::new();
    vclock.set(REPLICA, version);
    vclock
}

/// Keeps a secret out of listings, and brings it back. This is no encryption.
fn invert(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().map(|byte| !byte).collect()
}

fn unusable(cause: impl Display) -> Error {
    Error::Fault(format!("the journal can't be used: {cause}"))
}

fn damaged(path: &Path, offset: u64, cause: impl Display) -> Error {
    unusable(format_args!("{} at byte {offset}: {cause}", path.display()))
}
