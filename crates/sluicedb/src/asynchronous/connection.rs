use std::fmt;
use std::path::PathBuf;

use datafusion::arrow::array::RecordBatch;
use serde::de::DeserializeOwned;

use super::mailbox::Mailbox;
use crate::database::AsyncHandle;
use crate::deserialize::Collector;
use crate::lease::Lease;
use crate::session::{Reply, Session, Wanted};
use crate::{
    AsyncTransaction, Database, Done, Outcome, Params, Result, RowStream, Sql, Statement,
    Subscription, TransactionStatus,
};

/// A [`Connection`](crate::Connection) for async code. It works under any executor and never blocks
/// it, not even when dropped. An idle one holds no thread.
///
/// Dropping a call's future is safe. A query is cancelled; any other statement runs whole or not at
/// all, and before the connection's next.
///
/// ```
/// # futures::executor::block_on(async {
/// let database = sluicedb::Database::builder().open_async().await?;
/// let mut connection = database.connect_async();
/// connection.execute("CREATE TABLE notes (id SERIAL PRIMARY KEY, body TEXT)").await?;
/// let insert = "INSERT INTO notes (body) VALUES ($1) RETURNING id";
/// let id: i32 = connection.query_one(insert, ["first"]).await?;
/// assert_eq!(id, 1);
/// database.close_async().await
/// # })?;
/// # Ok::<(), sluicedb::Error>(())
/// ```
pub struct AsyncConnection {
    pub(super) mailbox: Mailbox,
    handle: AsyncHandle,
}

impl AsyncConnection {
    pub(crate) fn new(session: Lease<Session>, database: Database) -> Self {
        Self {
            mailbox: Mailbox::new(session),
            handle: AsyncHandle::new(database),
        }
    }

    /// Sets what a relative path in a statement is relative to. At first it is the current directory.
    pub fn set_base_dir(&mut self, path: impl Into<PathBuf>) {
        let path = path.into();
        self.mailbox.post(|session| session.base_dir = path);
    }

    /// Runs one statement of any kind.
    pub async fn execute(&mut self, sql: impl Sql) -> Result<Outcome<RowStream>> {
        self.execute_with(sql, ()).await
    }

    /// Runs one statement, with values for `$1`, `$2`, …
    pub async fn execute_with(
        &mut self,
        sql: impl Sql,
        params: impl Params,
    ) -> Result<Outcome<RowStream>> {
        Ok(match self.run(sql, params, Wanted::Anything).await? {
            Reply::Done(done) => Outcome::Done(done),
            Reply::Rows(batches) => Outcome::Rows(RowStream::start(batches, &self.handle).await?),
            Reply::Feed(feed) => {
                Outcome::Subscription(Subscription::new(feed, self.handle.database(), true))
            }
        })
    }

    /// Runs statements until one fails. Their rows and warnings are discarded. A transaction that
    /// they begin and don't end stays open.
    pub async fn execute_script(&mut self, sql: &str) -> Result<()> {
        let sql = sql.to_owned();
        (self.mailbox.call(move |session| session.run_script(&sql))).await
    }

    /// Runs one query, or a write with `RETURNING`. Any other statement is refused, and not run.
    pub async fn query(&mut self, sql: impl Sql) -> Result<RowStream> {
        self.query_with(sql, ()).await
    }

    /// As [`query`](Self::query), with values for `$1`, `$2`, …
    pub async fn query_with(&mut self, sql: impl Sql, params: impl Params) -> Result<RowStream> {
        let batches = self.run(sql, params, Wanted::Rows).await?.into_batches();
        RowStream::start(batches, &self.handle).await
    }

    /// Runs a query, and reads all rows as Rust values by the rules of
    /// [`from_batch`](crate::from_batch).
    pub async fn query_as<T: DeserializeOwned>(
        &mut self,
        sql: impl Sql,
        params: impl Params,
    ) -> Result<Vec<T>> {
        self.query_with(sql, params).await?.deserialize().await
    }

    /// As [`query_as`](Self::query_as), for exactly one row.
    pub async fn query_one<T: DeserializeOwned>(
        &mut self,
        sql: impl Sql,
        params: impl Params,
    ) -> Result<T> {
        let rows = self.query_with(sql, params).await?;
        rows.gather(Collector::at_most_one()).await?.into_one()
    }

    /// As [`query_as`](Self::query_as), for one row or none.
    pub async fn query_optional<T: DeserializeOwned>(
        &mut self,
        sql: impl Sql,
        params: impl Params,
    ) -> Result<Option<T>> {
        let rows = self.query_with(sql, params).await?;
        let rows = rows.gather(Collector::at_most_one()).await?;
        Ok(rows.into_rows().pop())
    }

    /// Parses and plans a statement, which any method here then takes in place of text.
    pub async fn prepare(&mut self, sql: &str) -> Result<Statement> {
        let sql = sql.to_owned();
        (self.mailbox.call(move |session| session.prepare(&sql))).await
    }

    /// Inserts Arrow batches as one statement. `table` is a name as in SQL. Columns are matched by
    /// name and cast as by an assignment; those that are left out get their defaults.
    pub async fn append(
        &mut self,
        table: &str,
        batches: impl IntoIterator<Item = RecordBatch>,
    ) -> Result<Done> {
        let (table, batches) = (table.to_owned(), Vec::from_iter(batches));
        let append = move |session: &mut Session| session.append(&table, &batches);
        self.mailbox.call(append).await
    }

    /// Runs a `SUBSCRIBE` statement. Any other is refused, and not run.
    pub async fn subscribe(&mut self, sql: impl Sql) -> Result<Subscription> {
        let feed = self.run(sql, (), Wanted::Feed).await?.into_feed();
        Ok(Subscription::new(feed, self.handle.database(), true))
    }

    /// Begins a transaction, which is rolled back unless it is committed. Inside another, it is a
    /// savepoint.
    pub async fn transaction(&mut self) -> Result<AsyncTransaction<'_>> {
        AsyncTransaction::begin(self).await
    }

    /// Whether a transaction is open, and whether a statement in it has failed.
    pub async fn transaction_status(&self) -> TransactionStatus {
        let status = self.mailbox.call(|session| Ok(session.status())).await;
        status.unwrap_or(TransactionStatus::Idle)
    }

    async fn run(&mut self, sql: impl Sql, params: impl Params, wanted: Wanted) -> Result<Reply> {
        let sql: Box<dyn Sql + Send> = match sql.prepared() {
            Some(statement) => Box::new(statement.clone()),
            None => Box::new(sql.text().to_owned()),
        };
        let values = params.into_values();
        let run = move |session: &mut Session| session.run(&*sql, &values, wanted);
        self.mailbox.call(run).await
    }
}

impl fmt::Debug for AsyncConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncConnection").finish_non_exhaustive()
    }
}
