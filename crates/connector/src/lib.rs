//! The traits that sources implement. Internal to SluiceDB: no API is promised.
//!
//! A [`Source`] replays a log into keyed tables, through [`SourceTables`]. The engine owns those
//! tables: it stores them, works out what changed, and commits that together with the source's
//! offset. So a source knows nothing of views, workers or storage.

mod error;
mod options;
mod source;
mod tables;

pub use error::{Error, Result};
pub use options::Options;
pub use sluicedb_offsets::Offset;
pub use source::{Connector, Progress, Source};
pub use tables::{KeyedRow, SourceTableId, SourceTables};
