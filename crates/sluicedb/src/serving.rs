//! What `sluicedb-server` needs beyond the public API. None of it is promised.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::ArrayRef;
use sluicedb_catalog::{Catalog, Name, Table};
pub use sluicedb_runtime::{Cancellation, FragmentFlow, Member, Membership, Roster};
use sluicedb_sql::{BoxError, Relation, Statement as Parsed, Tree};

pub use crate::backup::served::Receiver as BackupReceiver;
pub use crate::settings::Settings;
use crate::{ColumnType, Connection, Database, Done, Error, Result, Statement};

/// A user for whom a connection acts.
pub struct Guest {
    /// The id of its identity.
    pub user: u32,
    /// Ends the statement that is running.
    pub cancellation: Cancellation,
    /// What its queries have beyond the database's own.
    pub extension: Box<dyn Extension>,
}

/// Further relations and syntax for one-off queries and writes.
pub trait Extension: Send + Sync {
    /// Whether a relation is one of its own.
    fn owns(&self, id: u32) -> bool;

    /// All columns of one of them.
    fn read(&self, id: u32, sight: &Sight) -> std::result::Result<Vec<ArrayRef>, BoxError>;

    /// Turns what only it knows into plain SQL, and gives those of its relations that are named.
    /// The outcome is kept until the sight changes.
    fn rewrite(&self, tree: Tree<'_>, sight: &Sight) -> Result<Vec<Relation>>;
}

/// What a statement is planned under.
#[derive(Clone)]
pub struct Sight {
    /// All definitions, also those that the user may not know of.
    pub catalog: Arc<Catalog>,
    /// The id of the user.
    pub user: u32,
    /// Those of the connection.
    pub settings: Arc<Settings>,
}

/// What a statement takes and gives.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Description {
    /// The types of `$1` and so on.
    pub parameters: Vec<ColumnType>,
    /// None if it gives no rows.
    pub columns: Option<Arc<[(String, ColumnType)]>>,
    /// Whether it writes to an archive, which no transaction block can.
    pub writes_archive: bool,
}

impl Description {
    pub(crate) fn of(columns: impl IntoIterator<Item = (String, ColumnType)>) -> Arc<Self> {
        Arc::new(Self {
            columns: Some(columns.into_iter().collect()),
            ..Self::default()
        })
    }
}

/// A table that takes rows.
pub type Target = Arc<Table>;

/// Reads a statement. Parameters without a declared type get theirs from their use.
pub fn parse(text: &str, declared: &[Option<ColumnType>]) -> Result<Statement> {
    Statement::parse_with(text, declared)
}

/// What kind of statement it is.
pub fn parsed(statement: &Statement) -> &Parsed {
    statement.parsed()
}

/// How long its commit took, if it made one.
pub fn commit_latency(done: &Done) -> Option<Duration> {
    done.latency
}

/// The error of a statement that is wrong.
pub fn invalid(message: impl std::fmt::Display) -> Error {
    Error::invalid(message)
}

/// The error of a statement that needs what there is not.
pub fn unsupported(feature: impl std::fmt::Display) -> Error {
    Error::new(
        crate::ErrorKind::Unsupported,
        format_args!("{feature} is not supported"),
    )
}

/// A look into a database, for no user in particular.
pub trait Inspect {
    /// The newest definitions.
    fn catalog(&self) -> Result<Arc<Catalog>>;

    /// Fails if nothing can be written.
    fn check_health(&self) -> Result<()>;

    /// Fails while its cluster is not whole.
    fn check_cluster(&self) -> Result<()>;

    /// How many versions the deferred views are behind.
    fn views_behind(&self) -> Result<u64>;

    /// The fragments of a view.
    fn flows(&self, view: u32) -> Result<Vec<FragmentFlow>>;
}

impl Inspect for Database {
    fn catalog(&self) -> Result<Arc<Catalog>> {
        self.with_engine(|engine| engine.catalog())
    }

    fn check_cluster(&self) -> Result<()> {
        self.with_engine(|engine| engine.check_cluster())?
            .map_err(Error::of_engine)
    }

    fn check_health(&self) -> Result<()> {
        let backend = self.backend()?;
        backend.engine.check_health().map_err(Error::of_engine)?;
        backend.archives.check_health()
    }

    fn views_behind(&self) -> Result<u64> {
        self.with_engine(|engine| engine.views_behind())
    }

    fn flows(&self, view: u32) -> Result<Vec<FragmentFlow>> {
        self.with_engine(|engine| engine.flows(view))
    }
}

/// The steps of a statement, one by one.
pub trait Serve {
    /// From now on it acts for a user. `facts` are the server's settings, and `wishes` the client's.
    fn admit(
        &mut self,
        guest: Guest,
        facts: &[(&str, String)],
        wishes: &[(String, String)],
    ) -> Result<()>;

    /// It is the same `Arc` until something is set.
    fn settings(&self) -> Result<Arc<Settings>>;

    /// Plans a statement, unless it has a plan that still holds.
    fn describe(&self, statement: &Statement) -> Result<Arc<Description>>;

    /// Whether the open transaction has changed what a statement can see only after a commit.
    fn needs_commit(&self, statement: &Statement) -> Result<bool>;

    /// Finds a table, and checks that the user may insert into it.
    fn target(&self, name: &Name) -> Result<Target>;

    /// Fails the open transaction, if there is one.
    fn abort(&self);

    /// Fails if the open transaction has.
    fn check_active(&self) -> Result<()>;
}

impl Serve for Connection {
    fn admit(
        &mut self,
        guest: Guest,
        facts: &[(&str, String)],
        wishes: &[(String, String)],
    ) -> Result<()> {
        self.session.with(|own| own.admit(guest, facts, wishes))
    }

    fn settings(&self) -> Result<Arc<Settings>> {
        self.session.with(|own| Ok(own.settings().clone()))
    }

    fn describe(&self, statement: &Statement) -> Result<Arc<Description>> {
        self.session.with(|own| own.describe(statement))
    }

    fn needs_commit(&self, statement: &Statement) -> Result<bool> {
        self.session.with(|own| Ok(own.needs_commit(statement)))
    }

    fn target(&self, name: &Name) -> Result<Target> {
        self.session.with(|own| own.target(name))
    }

    fn abort(&self) {
        let aborted = self.session.with(|own| {
            own.abort();
            Ok(())
        });
        // A closed database has rolled it back.
        aborted.unwrap_or_default();
    }

    fn check_active(&self) -> Result<()> {
        self.session.with(|own| own.check_active())
    }
}
