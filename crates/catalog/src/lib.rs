//! Definitions of sources, their tables, and views. Internal to SluiceDB: no API is promised.
//!
//! A [`Catalog`] is a value: a change makes a new one, whose difference from the old commits in the
//! same batch as the data that it describes. Plans are opaque here.

mod catalog;
mod definitions;
mod stored;

pub use catalog::{Catalog, Relation};
pub use definitions::{Declaration, Source, SourceTable, View};
pub use stored::Error;

/// The namespace of views, and of any name that states none.
pub const DEFAULT_NAMESPACE: &str = "public";

/// The namespace of the tables that describe the database.
pub const SYSTEM_NAMESPACE: &str = "system";
