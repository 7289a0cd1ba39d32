//! Definitions of namespaces, tables, sources, views and who may use them. Internal to SluiceDB: no
//! API is promised.
//!
//! A [`Catalog`] is a value: a change makes a new one, whose difference from the old commits in the
//! same batch as the data that it describes. Plans are opaque here.

mod access;
mod built_in;
mod catalog;
mod ddl;
mod definitions;
mod indexes;
mod rights;
mod stored;
mod table;

pub use access::{Grant, Identity, Password, Privilege, Role, Secret, Verifier};
pub use built_in::{CLOCK, WATERMARKS};
pub use catalog::{Catalog, Holder, Relation};
pub use ddl::{
    AccessDdl, Alteration, Ddl, GrantTarget, IdentityOptions, Name, NewColumn, NewIndex, NewKind,
    NewTable, ObjectKind, Privileges,
};
pub use definitions::{
    Building, Declaration, Mode, Named, Namespace, PlainView, SavedQuery, Sink, Source, SourceKey,
    SourceTable, View,
};
pub use indexes::Index;
pub use stored::{Change, Error};
pub use table::{
    Archived, ColumnRules, Generated, Precision, Table, TableIndex, TableKind, Watermark,
};

/// The namespace of any name that states none.
pub const DEFAULT_NAMESPACE: &str = "public";

/// The namespace of the tables that describe the database.
pub const SYSTEM_NAMESPACE: &str = "system";

/// The first identity, which can't be dropped, renamed or disabled.
pub const ROOT: &str = "root";

/// Its id.
pub const ROOT_ID: u32 = 1;

/// The id of a column that every table has and no query names: each row's stored key, as `BYTEA`.
pub const ROW_KEY_COLUMN: u32 = u32::MAX;

/// The id of the column that says when a source's row was read.
pub const INGESTION_COLUMN: u32 = u32::MAX - 2;
