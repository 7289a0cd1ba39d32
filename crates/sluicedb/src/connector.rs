//! Sources and sinks of your own.
//!
//! Implement [`Connector`], and register it with [`Builder::connector`](crate::Builder::connector)
//! each time that the database is opened. `CREATE SOURCE` and `CREATE SINK` then find it by its name.
//! The engine stores a [`Source`]'s rows together with its offset, and keeps a [`Sink`]'s changes
//! until it has committed them, so neither loses or repeats anything after a crash.
//!
//! ```
#![doc = include_str!("../examples/own_source.rs")]
//! ```

/// The attribute that implementations of these traits take.
pub use async_trait::async_trait;
pub use sluicedb_connector::{
    Connector, Error, Gauge, KeyedRow, Offset, Options, Progress, Result, Setup, Sink, Source,
    SourceTableId, SourceTables, encode_row,
};
pub use sluicedb_rows::Column;
