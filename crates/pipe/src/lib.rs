//! Filters, copies, rewrites and restores Tarantool journals, a whole transaction at a time.
//!
//! | To | From a reader to a writer | From a path to a new path |
//! |---|---|---|
//! | Copy what passes a [`filter`] | [`copy`], [`copy_with`] | [`FileCopy`] |
//! | Copy blocks byte for byte | [`copy_raw`] | [`FileCopy`] |
//! | Change the instance id or replica ids | [`Rewrite::header`], [`Rewrite::copy`] | [`Rewrite::run`] |
//! | Go back to a point in time | | [`Restore`] |
//!
//! **The promise.** No part of a transaction is written without the rest. A new path appears whole
//! and synced or not at all, and nothing that exists is replaced. Memory follows the size of the
//! largest block or transaction, not that of the files.
//!
//! The crate applies no request and keeps no tuples. Of the schema it reads only what decides
//! whether Tarantool can start from the result. It needs no async runtime.
//!
//! ```
//! use sluicedb_pipe::{copy, filter};
//! use sluicedb_pipe::xlog::{Dml, FileHeader, FileType, Reader, Request, Uuid, VClock, Writer};
//!
//! let header = FileHeader::new(FileType::Xlog, Uuid::from_u128(1), VClock::new());
//! let (mut a, mut b) = (Vec::new(), Vec::new());
//! let order = Dml::new(512, Request::Insert { tuple: b"\x91\x07" }).encode(&mut a);
//! let audit = Dml::new(513, Request::Insert { tuple: b"\x91\x08" }).encode(&mut b);
//! let mut writer = Writer::new(Vec::new(), &header)?;
//! writer.write_transaction([order.at(1, 1), audit.at(1, 2)])?;
//! writer.write_transaction([audit.at(1, 3)])?;
//! let file = writer.finish()?;
//!
//! // The first transaction touches space 512, so both of its rows are kept.
//! let mut writer = Writer::new(Vec::new(), &header)?;
//! let rows = copy(&mut Reader::new(&file[..])?, &mut writer, &[&filter::spaces([512])])?;
//! writer.finish()?;
//! assert_eq!(rows, 2);
//! # Ok::<(), sluicedb_xlog::Error>(())
//! ```

mod copy;
mod error;
mod file_copy;
mod files;
pub mod filter;
mod report;
mod restore;
mod rewrite;
mod schema;
mod staging;
mod until;

pub use copy::{copy, copy_raw, copy_with};
pub use error::{Error, Result};
pub use file_copy::FileCopy;
pub use filter::Filter;
pub use report::{Progress, Report, Warning};
pub use restore::{Restore, Restored};
pub use rewrite::Rewrite;
/// The readers and writers that this crate takes.
pub use sluicedb_xlog as xlog;
pub use until::{Cutoff, ParseUntilError, Until};
