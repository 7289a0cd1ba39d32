use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast;
use sluicedb_catalog::{Ddl, Mode, Name, NewColumn};
use sluicedb_rows::ColumnType;

use crate::Result;
use crate::culprit::plan_and_point;
use crate::{ArchiveStatement, ClientStatement, CopyOptions, CopyTable};

/// One parsed statement.
#[derive(Clone, Debug)]
pub enum Statement {
    /// `CREATE SOURCE [IF NOT EXISTS] name [(columns)] WITH (key = 'value', …)`.
    CreateSource {
        /// The source, and the namespace of its tables.
        name: String,
        /// Whether an existing source is left alone.
        if_not_exists: bool,
        /// The columns, if they are listed. Their only rule is a watermark, whose delay has yet to be computed.
        columns: Vec<NewColumn>,
        /// The options.
        options: BTreeMap<String, String>,
    },
    /// `CREATE SINK [IF NOT EXISTS] name FROM relation | (query) WITH (key = 'value', …)`.
    CreateSink {
        /// Its name and its query.
        view: CreateView,
        /// The relation, if its query is just that.
        from: Option<Name>,
        /// The options.
        options: BTreeMap<String, String>,
    },
    /// `ALTER SINK name SET (key = 'value', …)`.
    AlterSink {
        /// The sink.
        name: String,
        /// The options to change.
        options: BTreeMap<String, String>,
    },
    /// `COPY name [(columns)] FROM 'path'` or `COPY name TO 'path'`.
    CopyFile {
        /// The table or archive.
        table: CopyTable,
        /// Whether it is `FROM`.
        is_import: bool,
        /// The file, or a pattern.
        path: String,
        /// Its options.
        options: CopyOptions,
    },
    /// `ALTER SOURCE name SET (key = 'value', …)`.
    AlterSource {
        /// The source.
        name: String,
        /// The options to change.
        options: BTreeMap<String, String>,
    },
    /// `ALTER SOURCE name RESYNC [table]`.
    ResyncSource {
        /// The source.
        name: String,
        /// The table that was named.
        table: Option<String>,
    },
    /// `CREATE [OR REPLACE] MATERIALIZED VIEW …`.
    CreateView(CreateView),
    /// `CREATE [OR REPLACE] VIEW …`, which has no mode.
    CreatePlainView(CreateView),
    /// `VERIFY name`.
    Verify(Name),
    /// `SET` or `RESET` of any but a [`Setting`].
    Configure {
        /// Each name in lower case, with its value, or none for its default.
        values: Vec<(String, Option<String>)>,
        /// Whether they last only until the transaction ends.
        is_local: bool,
    },
    /// `RESET ALL`.
    ResetAll,
    /// `SHOW name`, or `SHOW ALL`.
    Show(Option<String>),
    /// `SET TRANSACTION`.
    SetTransaction {
        /// Whether writes are refused, if that was said.
        read_only: Option<bool>,
    },
    /// One for which there is nothing to do, such as `ANALYZE`, with its tag.
    Nothing(&'static str),
    /// One that only a server can run.
    Client(ClientStatement),
    /// `EXPLAIN CREATE [OR REPLACE] MATERIALIZED VIEW …`.
    ExplainNewView(CreateView),
    /// `EXPLAIN MATERIALIZED VIEW name`.
    ExplainView(Name),
    /// `SET setting = value`, or `RESET setting`.
    Set {
        /// What is set.
        setting: Setting,
        /// None for its default.
        value: Option<usize>,
    },
    /// Any other change of definitions. It has yet to pass [`Planner::check_ddl`](crate::Planner::check_ddl).
    Ddl {
        /// What the statement is called, such as `CREATE TABLE`.
        tag: &'static str,
        /// What it asks for.
        ddl: Ddl,
    },
    /// A statement about archives, other than a drop or a renaming.
    Archive(ArchiveStatement),
    /// `BACKUP 'id' [AFTER version]`, whose rows are a copy of the database.
    Backup {
        /// The backup that they are for.
        id: String,
        /// The last commit that it has.
        after: Option<u64>,
    },
    /// `BACKUP 'id' HOLD version`.
    HoldJournal {
        /// The backup for which commits are kept.
        id: String,
        /// The last commit that it has.
        version: u64,
    },
    /// `FLUSH`.
    Flush,
    /// `BEGIN` or `START TRANSACTION`.
    Begin {
        /// Whether writes are refused, if that was said.
        read_only: Option<bool>,
    },
    /// `COMMIT` or `END`.
    Commit,
    /// `ROLLBACK` or `ABORT`.
    Rollback,
    /// `SAVEPOINT name`.
    Savepoint(String),
    /// `RELEASE [SAVEPOINT] name`.
    Release(String),
    /// `ROLLBACK TO [SAVEPOINT] name`.
    RollbackTo(String),
    /// `SUBSCRIBE [TO] name | (query) [AFTER version]`.
    Subscribe {
        /// What is followed.
        query: Query,
        /// The version to go on after.
        after: Option<u64>,
    },
    /// A one-off query.
    Query(Query),
    /// `INSERT`, `UPDATE` or `DELETE`.
    Write(Write),
}

/// The syntax tree of a query or write, to be changed.
#[derive(Debug)]
pub enum Tree<'a> {
    /// That of a query.
    Query(&'a mut ast::Query),
    /// That of a write.
    Write(&'a mut ast::Statement),
}

impl Statement {
    /// None for any other statement.
    pub fn tree_mut(&mut self) -> Option<Tree<'_>> {
        match self {
            Self::Query(query) => Some(Tree::Query(Arc::make_mut(&mut query.ast))),
            Self::Write(write) => Some(Tree::Write(Arc::make_mut(&mut write.ast))),
            _ => None,
        }
    }

    /// Gives the parameters of a query or write their types. Those without one are inferred.
    pub fn declare_parameters(&mut self, types: &[Option<ColumnType>]) {
        if let Self::Query(Query { declared, .. }) | Self::Write(Write { declared, .. }) = self {
            *declared = types.to_vec();
        }
    }
}

/// `CREATE [OR REPLACE] MATERIALIZED VIEW [IF NOT EXISTS] name [(columns)] [WITH (mode = '…')] AS query`.
#[derive(Clone, Debug)]
pub struct CreateView {
    /// The view.
    pub name: Name,
    /// Whether an existing view is replaced.
    pub or_replace: bool,
    /// Whether an existing view is left alone.
    pub if_not_exists: bool,
    /// When it takes a change, if that was given.
    pub mode: Option<Mode>,
    /// Its query, with the column names if any were given.
    pub query: Query,
    /// The query as it was written.
    pub text: String,
}

/// A setting of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    /// `streaming_parallelism`: the most workers that a new view uses.
    Parallelism,
    /// `streaming_max_parallelism`: the vnodes of a new view.
    MaxParallelism,
}

/// A statement that writes rows, whose names are not yet resolved.
#[derive(Clone)]
pub struct Write {
    pub(crate) ast: Arc<ast::Statement>,
    pub(crate) declared: Vec<Option<ColumnType>>,
}

impl fmt::Debug for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Write({})", self.ast)
    }
}

/// A query whose names are not yet resolved. It displays as SQL, for people to read.
#[derive(Clone)]
pub struct Query {
    pub(crate) ast: Arc<ast::Query>,
    /// New names for the first output columns.
    pub(crate) column_names: Vec<String>,
    pub(crate) declared: Vec<Option<ColumnType>>,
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

impl Query {
    /// Runs `plan`, and points any error at its cause. It needs a deep stack.
    pub(crate) fn planned<T>(&self, plan: impl Fn(&Self) -> Result<T>) -> Result<T> {
        plan_and_point(&*self.ast, |changed| match changed.map(Arc::new) {
            Some(ast) => plan(&Self {
                ast,
                ..self.clone()
            }),
            None => plan(self),
        })
    }
}

impl Write {
    /// As [`Query::planned`].
    pub(crate) fn planned<T>(&self, plan: impl Fn(&Self) -> Result<T>) -> Result<T> {
        plan_and_point(&*self.ast, |changed| match changed.map(Arc::new) {
            Some(ast) => plan(&Self {
                ast,
                ..self.clone()
            }),
            None => plan(self),
        })
    }
}
