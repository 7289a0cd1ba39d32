//! Reads, writes and follows Tarantool journal files.

mod block;
mod body;
mod directory;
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

pub use block::Block;
pub use body::{Body, Dml, Fields, Raft, Request, Synchro, VylogRecord};
pub use directory::{Directory, Entry};
pub use error::{DecodeError, Error, ErrorKind, Result};
pub use follow::{FollowOptions, Follower, Position};
pub use header::{FileHeader, FileType, FormatVersion};
pub use limits::Limits;
pub use read::{Ending, ReadOptions, Reader, Skipped};
pub use row::{Flags, Row, RowType};
pub use transaction::{OwnedTransaction, Rows, Transaction};
pub use uuid::Uuid;
pub use vclock::{ParseVClockError, VClock};
