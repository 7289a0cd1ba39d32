use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast;

/// One parsed statement.
#[derive(Clone, Debug)]
pub enum Statement {
    /// `CREATE SOURCE [IF NOT EXISTS] name WITH (key = 'value', …)`.
    CreateSource {
        /// The source, and the namespace of its tables.
        name: String,
        /// Whether an existing source is left alone.
        if_not_exists: bool,
        /// The options.
        options: BTreeMap<String, String>,
    },
    /// `ALTER SOURCE name SET (key = 'value', …)`.
    AlterSource {
        /// The source.
        name: String,
        /// The options to change.
        options: BTreeMap<String, String>,
    },
    /// `CREATE MATERIALIZED VIEW [IF NOT EXISTS] name [(columns)] [WITH (mode = 'deferred')] AS query`.
    CreateView {
        /// The view.
        name: Name,
        /// Whether an existing view is left alone.
        if_not_exists: bool,
        /// Its query, with the column names if any were given.
        query: Query,
    },
    /// `DROP SOURCE | MATERIALIZED VIEW [IF EXISTS] name, … [CASCADE | RESTRICT]`.
    Drop {
        /// What is dropped.
        kind: DropKind,
        /// The names. Those of sources have no namespace.
        names: Vec<Name>,
        /// Whether an unknown name is passed over.
        if_exists: bool,
        /// Whether views that depend on them go too.
        cascade: bool,
    },
    /// `FLUSH`.
    Flush,
    /// A one-off query.
    Query(Query),
}

/// What a `DROP` removes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DropKind {
    /// Sources.
    Source,
    /// Materialized views.
    View,
}

/// A name, with unquoted parts folded to lower case.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    /// The namespace, if one was written.
    pub namespace: Option<String>,
    /// The name in it.
    pub name: String,
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(namespace) = &self.namespace {
            write!(f, "{namespace}.")?;
        }
        f.write_str(&self.name)
    }
}

/// A query whose names are not yet resolved. It displays as SQL, for people to read.
#[derive(Clone)]
pub struct Query {
    pub(crate) ast: Arc<ast::Query>,
    /// New names for the first output columns.
    pub(crate) column_names: Vec<String>,
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ast.fmt(f)
    }
}

impl fmt::Debug for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Query({:?}, {self})", self.column_names)
    }
}
