//! Requests to change definitions, with names as the user gave them.

use std::fmt;

use sluicedb_rows::ColumnType;

use crate::{Archived, ColumnRules, DEFAULT_NAMESPACE, Precision, Privilege, Secret};

/// A name, with unquoted parts folded to lower case.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    /// The namespace, if one was written.
    pub namespace: Option<String>,
    /// The name in it.
    pub name: String,
}

impl Name {
    /// The namespace that is meant.
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(namespace) = &self.namespace {
            write!(f, "{namespace}.")?;
        }
        f.write_str(&self.name)
    }
}

/// What a statement can name. It displays as in SQL, in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    /// A schema.
    Namespace,
    /// A source, with its tables.
    Source,
    /// A plain table.
    Table,
    /// A ring buffer.
    RingBuffer,
    /// A dictionary.
    Dictionary,
    /// A series.
    Series,
    /// An archive of time series.
    Archive,
    /// A rollup of one.
    Rollup,
    /// A materialized view.
    View,
    /// An ordinary view.
    PlainView,
    /// An index.
    Index,
    /// A sink.
    Sink,
}

impl ObjectKind {
    /// Its name after "a" or "an".
    pub fn with_article(self) -> String {
        let article = if matches!(self, Self::Archive | Self::Index) {
            "an"
        } else {
            "a"
        };
        format!("{article} {self}")
    }
}

impl fmt::Display for ObjectKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Namespace => "schema",
            Self::Source => "source",
            Self::Table => "table",
            Self::RingBuffer => "ring buffer",
            Self::Dictionary => "dictionary",
            Self::Series => "series",
            Self::Archive => "archive",
            Self::Rollup => "rollup",
            Self::View => "materialized view",
            Self::PlainView => "view",
            Self::Index => "index",
            Self::Sink => "sink",
        })
    }
}

/// A change of definitions that needs no plan and no connector.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ddl {
    /// `CREATE SCHEMA`.
    CreateNamespace {
        /// Its name.
        name: String,
        /// Whether an existing one is left alone.
        if_not_exists: bool,
    },
    /// Creates a table of any kind.
    CreateTable(NewTable),
    /// `CREATE INDEX`.
    CreateIndex(NewIndex),
    /// `ALTER`. `ALTER TABLE` reaches every kind of table.
    Alter {
        /// What the statement calls it.
        kind: ObjectKind,
        /// The object. A schema's name has no namespace.
        name: Name,
        /// Whether an unknown name is passed over.
        if_exists: bool,
        /// What to do, in order.
        alterations: Vec<Alteration>,
    },
    /// `DROP`: all of the objects, or none.
    Drop {
        /// What is dropped.
        kind: ObjectKind,
        /// The names. Those of schemas and sources have no namespace.
        names: Vec<Name>,
        /// Whether an unknown name is passed over.
        if_exists: bool,
        /// Whether what they hold, and the views that depend on them, go too.
        cascade: bool,
    },
    /// `TRUNCATE`.
    Truncate {
        /// The tables.
        names: Vec<Name>,
        /// Whether identity columns start again.
        restart_identity: bool,
    },
    /// `CANCEL BUILD`: drops a view that is being filled, or its replacement.
    CancelBuild(Name),
    /// A change to identities, roles or grants.
    Access(AccessDdl),
}

/// An index to create.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewIndex {
    /// Its name, if one was given.
    pub name: Option<String>,
    /// Whether an existing one is left alone.
    pub if_not_exists: bool,
    /// The table or materialized view.
    pub relation: Name,
    /// The names of its columns.
    pub columns: Vec<String>,
}

/// A table to create.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewTable {
    /// Its name.
    pub name: Name,
    /// Whether an existing one is left alone.
    pub if_not_exists: bool,
    /// Its kind.
    pub kind: NewKind,
    /// Its columns. A dictionary has `id` and `value`.
    pub columns: Vec<NewColumn>,
    /// The names of the columns of its primary key.
    pub primary_key: Vec<String>,
}

/// A [`TableKind`](crate::TableKind) with its columns named.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NewKind {
    /// A plain table.
    Plain,
    /// A ring buffer.
    RingBuffer {
        /// The rows that each partition keeps.
        capacity: u64,
        /// The columns that make a partition.
        partition_by: Vec<String>,
    },
    /// A dictionary.
    Dictionary,
    /// A series.
    Series {
        /// The column that orders it.
        key: String,
        /// What a time is cut to, if that was given.
        precision: Option<Precision>,
    },
    /// An archive or a rollup.
    Archive(Archived),
}

/// A column to create.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewColumn {
    /// Its name.
    pub name: String,
    /// Its type.
    pub column_type: ColumnType,
    /// Its rules, less the id of its dictionary.
    pub rules: ColumnRules,
    /// The dictionary that it is bound to.
    pub dictionary: Option<Name>,
}

/// One part of an `ALTER`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Alteration {
    /// `RENAME TO`.
    Rename(String),
    /// `OWNER TO`.
    Owner(String),
    /// `RENAME COLUMN`.
    RenameColumn {
        /// The name that it has.
        from: String,
        /// The name that it gets.
        to: String,
    },
    /// `ADD COLUMN`. The column's `missing` is its default, computed once.
    AddColumn {
        /// The column.
        column: NewColumn,
        /// Whether an existing one is left alone.
        if_not_exists: bool,
    },
    /// Adds a computed column to an archive, or changes the formula of the one with its name.
    SetComputed(NewColumn),
    /// Removes an archive's computed column.
    DropComputed(String),
}

/// A change to identities, roles or grants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AccessDdl {
    /// `CREATE USER`, or `CREATE ROLE` with an option that only a user can have.
    CreateIdentity {
        /// Its name.
        name: String,
        /// Whether an existing one is left alone.
        if_not_exists: bool,
        /// By default it is enabled, no superuser, and without a password.
        options: IdentityOptions,
    },
    /// `CREATE ROLE`.
    CreateRole {
        /// Its name.
        name: String,
        /// Whether an existing one is left alone.
        if_not_exists: bool,
    },
    /// `ALTER USER` or `ALTER ROLE` with options.
    AlterIdentity {
        /// The identity.
        name: String,
        /// What changes.
        options: IdentityOptions,
    },
    /// `ALTER USER` or `ALTER ROLE` with `RENAME TO`.
    Rename {
        /// The identity or role.
        from: String,
        /// The name that it gets.
        to: String,
    },
    /// `DROP USER` or `DROP ROLE`.
    Drop {
        /// The identities and roles.
        names: Vec<String>,
        /// Whether an unknown name is passed over.
        if_exists: bool,
    },
    /// `GRANT role TO user`, or `REVOKE role FROM user`.
    Membership {
        /// False for `REVOKE`.
        grant: bool,
        /// The roles.
        roles: Vec<String>,
        /// The identities.
        members: Vec<String>,
    },
    /// `GRANT` or `REVOKE` of privileges.
    Privileges(Privileges),
}

/// What a statement says of an identity. `None` leaves a setting as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IdentityOptions {
    /// `LOGIN` or `NOLOGIN`.
    pub enabled: Option<bool>,
    /// `SUPERUSER` or `NOSUPERUSER`.
    pub superuser: Option<bool>,
    /// `PASSWORD 'text'`, as typed, or `PASSWORD NULL`.
    pub password: Option<Option<Secret>>,
}

/// A `GRANT` or `REVOKE` of privileges.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Privileges {
    /// False for `REVOKE`.
    pub grant: bool,
    /// None for `ALL`.
    pub privileges: Option<Vec<Privilege>>,
    /// What they are on.
    pub target: GrantTarget,
    /// The identities and roles.
    pub grantees: Vec<String>,
}

/// What privileges are granted on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GrantTarget {
    /// `ON [TABLE] name, …`: tables and views.
    Relations(Vec<Name>),
    /// `ON ALL TABLES IN SCHEMA name, …`: those that it holds now.
    RelationsIn(Vec<String>),
    /// `ON SCHEMA name, …`.
    Namespaces(Vec<String>),
}
