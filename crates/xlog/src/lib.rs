//! Reads, writes and follows Tarantool's journal files, byte for byte in its format.
//!
//! | To | Use |
//! |---|---|
//! | Read an `XLOG`, `SNAP`, `VYLOG`, `RUN` or `INDEX` file by transaction, row or block | [`Reader`] |
//! | Decode bodies, tuples and values | [`Row::decode`], [`msgpack`], [`ext`] |
//! | Check a file, and that one xlog follows another | [`Reader::verify`] |
//! | Check or filter on several cores | [`ReadOptions::threads`] |
//! | Save what is left of a damaged file | [`ReadOptions::salvage`] |
//! | Write a file that appears whole or not at all | [`Writer`] |
//! | Write a live log, with rotation | [`DirectoryWriter`] |
//! | Find the file for an LSN or a vclock | [`Directory`] |
//! | Follow a live log by polling, by waiting or as a stream | [`Follower`] |
//!
//! **The promise.** A transaction is returned whole or not at all. A write that a crash cut short
//! is told apart from damage, and damage is an [`Error`] that names the file and the offset. No
//! input causes a panic, or takes more memory than the [`Limits`] allow. Rows borrow from one
//! reused buffer, so reading allocates nothing per row or transaction.
//!
//! The crate knows the log, not the data: it applies no request, knows no schema and does not wait
//! for synchronous transactions to be confirmed. It needs no async runtime.
//!
//! ```
//! use sluicedb_xlog::{
//!     DirectoryWriter, Dml, FileHeader, FileType, Follower, Request, Uuid, VClock,
//! };
//!
//! let directory = tempfile::tempdir()?;
//! let header = FileHeader::new(FileType::Xlog, Uuid::from_u128(1), VClock::new());
//! let mut log = DirectoryWriter::open(&directory, &header)?;
//! let mut follower = Follower::open(&directory, VClock::new())?;
//!
//! // Replica 1 moves a tuple of space 512 from key 7 to key 8.
//! let delete = Dml::new(512, Request::Delete { key: b"\x91\x07" });
//! let insert = Dml::new(512, Request::Insert { tuple: b"\x92\x08\xa3tea" });
//! log.append(1, [delete.encode(&mut Vec::new()), insert.encode(&mut Vec::new())])?;
//! assert!(follower.poll()?.is_none());
//! log.sync()?;
//!
//! let transaction = follower.poll()?.expect("it is flushed");
//! assert_eq!(transaction.row_count(), 2);
//! assert_eq!(transaction.last().dml()?, insert);
//! assert_eq!(follower.vclock().to_string(), "{1: 2}");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod block;
mod body;
mod directory;
mod encode;
mod error;
pub mod ext;
mod follow;
mod header;
mod limits;
pub mod msgpack;
mod read;
mod row;
mod transaction;
mod vclock;
mod verify;
mod write;

pub use block::Block;
pub use body::{Body, Dml, Fields, Raft, Request, Synchro, VylogRecord};
pub use directory::{Directory, Entry};
pub use error::{DecodeError, Error, ErrorKind, Result};
pub use follow::{FollowOptions, Follower, Position, TransactionStream};
pub use header::{FileHeader, FileType, FormatVersion};
pub use limits::Limits;
pub use read::{Ending, ReadOptions, Reader, Skipped, Stretch};
pub use row::{Flags, Row, RowType};
pub use transaction::{OwnedTransaction, Rows, Transaction};
pub use uuid::Uuid;
pub use vclock::{ParseVClockError, VClock};
pub use verify::Verified;
pub use write::{DirectoryWriter, SyncMode, WriteOptions, Writer};
