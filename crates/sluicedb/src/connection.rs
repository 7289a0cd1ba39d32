use std::fmt;
use std::path::PathBuf;

use datafusion::arrow::array::RecordBatch;
use serde::de::DeserializeOwned;

use crate::deserialize::Collector;
use crate::lease::Lease;
use crate::session::{Reply, Session, Wanted};
use crate::{
    Database, Done, Outcome, Params, Result, Rows, Sql, Statement, Subscription, Transaction,
    TransactionStatus,
};

/// Runs statements, and blocks meanwhile. Use one for each thread.
///
/// Outside a transaction each statement commits by itself, and never fails for a conflict. A
/// connection sees its own commits in every view. Dropping it rolls back an open transaction.
pub struct Connection {
    pub(crate) session: Lease<Session>,
    database: Database,
}

impl Connection {
    pub(crate) fn new(session: Lease<Session>, database: Database) -> Self {
        Self { session, database }
    }

    /// Sets what a relative path in a statement is relative to. At first it is the current directory.
    pub fn set_base_dir(&mut self, path: impl Into<PathBuf>) {
        let set = self.session.with(|session| {
            session.base_dir = path.into();
            Ok(())
        });
        // The next statement says that the database is closed.
        set.unwrap_or_default();
    }

    /// Runs one statement of any kind.
    pub fn execute(&mut self, sql: impl Sql) -> Result<Outcome> {
        self.execute_with(sql, ())
    }

    /// Runs one statement, with values for `$1`, `$2`, …
    pub fn execute_with(&mut self, sql: impl Sql, params: impl Params) -> Result<Outcome> {
        Ok(match self.run(&sql, params, Wanted::Anything)? {
            Reply::Done(done) => Outcome::Done(done),
            Reply::Rows(batches) => Outcome::Rows(Rows::start(batches, &self.database)?),
            Reply::Feed(feed) => {
                Outcome::Subscription(Subscription::new(feed, &self.database, false))
            }
        })
    }

    /// Runs statements until one fails. Their rows and warnings are discarded. A transaction that
    /// they begin and don't end stays open.
    pub fn execute_script(&mut self, sql: &str) -> Result<()> {
        self.session.with(|session| session.run_script(sql))
    }

    /// Runs one query, or a write with `RETURNING`. Any other statement is refused, and not run.
    pub fn query(&mut self, sql: impl Sql) -> Result<Rows> {
        self.query_with(sql, ())
    }

    /// As [`query`](Self::query), with values for `$1`, `$2`, …
    pub fn query_with(&mut self, sql: impl Sql, params: impl Params) -> Result<Rows> {
        let batches = self.run(&sql, params, Wanted::Rows)?.into_batches();
        Rows::start(batches, &self.database)
    }

    /// Runs a query, and reads all rows as Rust values by the rules of
    /// [`from_batch`](crate::from_batch).
    pub fn query_as<T: DeserializeOwned>(
        &mut self,
        sql: impl Sql,
        params: impl Params,
    ) -> Result<Vec<T>> {
        self.query_with(sql, params)?.deserialize()
    }

    /// As [`query_as`](Self::query_as), for exactly one row.
    pub fn query_one<T: DeserializeOwned>(
        &mut self,
        sql: impl Sql,
        params: impl Params,
    ) -> Result<T> {
        let rows = self.query_with(sql, params)?;
        rows.gather(Collector::at_most_one())?.into_one()
    }

    /// As [`query_as`](Self::query_as), for one row or none.
    pub fn query_optional<T: DeserializeOwned>(
        &mut self,
        sql: impl Sql,
        params: impl Params,
    ) -> Result<Option<T>> {
        let rows = self.query_with(sql, params)?;
        Ok(rows.gather(Collector::at_most_one())?.into_rows().pop())
    }

    /// Parses and plans a statement, which any method here then takes in place of text.
    pub fn prepare(&mut self, sql: &str) -> Result<Statement> {
        self.session.with(|session| session.prepare(sql))
    }

    /// Inserts Arrow batches as one statement. `table` is a name as in SQL. Columns are matched by
    /// name and cast as by an assignment; those that are left out get their defaults.
    pub fn append(
        &mut self,
        table: &str,
        batches: impl IntoIterator<Item = RecordBatch>,
    ) -> Result<Done> {
        let batches: Vec<_> = batches.into_iter().collect();
        self.session.with(|session| session.append(table, &batches))
    }

    /// Runs a `SUBSCRIBE` statement. Any other is refused, and not run.
    pub fn subscribe(&mut self, sql: impl Sql) -> Result<Subscription> {
        let feed = self.run(&sql, (), Wanted::Feed)?.into_feed();
        Ok(Subscription::new(feed, &self.database, false))
    }

    /// Begins a transaction, which is rolled back unless it is committed. Inside another, it is a
    /// savepoint.
    pub fn transaction(&mut self) -> Result<Transaction<'_>> {
        Transaction::begin(self)
    }

    /// Whether a transaction is open, and whether a statement in it has failed.
    pub fn transaction_status(&self) -> TransactionStatus {
        let status = self.session.with(|session| Ok(session.status()));
        status.unwrap_or(TransactionStatus::Idle)
    }

    fn run(&mut self, sql: &dyn Sql, params: impl Params, wanted: Wanted) -> Result<Reply> {
        let values = params.into_values();
        self.session
            .with(|session| session.run(sql, &values, wanted))
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").finish_non_exhaustive()
    }
}
