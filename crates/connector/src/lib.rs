//! The traits that sources and sinks implement. Internal to SluiceDB: what is promised of it is
//! `sluicedb::connector`.
//!
//! A [`Source`] replays a log into keyed tables, through [`SourceTables`]. The engine owns those
//! tables: it stores them, works out what changed, and commits that together with the source's
//! offset. A [`Sink`] takes numbered versions of durable changes, and remembers the last. So neither
//! knows anything of views, workers or storage.

mod connector;
mod error;
mod lists;
mod options;
mod setup;
mod sink;
mod source;
mod tables;
mod values;

pub use connector::Connector;
pub use error::{Error, Result};
pub use lists::{Path, quote};
pub use options::Options;
pub use setup::{Gauge, Host, Setup, Watermark};
pub use sink::Sink;
pub use sluicedb_offsets::Offset;
pub use source::{Progress, Source};
pub use tables::{BatchTables, KeyedRow, Rejection, SourceTableId, SourceTables};
pub use values::encode_row;
