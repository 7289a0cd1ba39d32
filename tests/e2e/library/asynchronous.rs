//! The async API. `#[tokio::test]` has one thread, so a call that blocked would stop all else.

use std::sync::{Arc, Mutex, mpsc};

use futures::{FutureExt, StreamExt, TryStreamExt};
use sluicedb::arrow::array::{ArrayRef, Int32Array, RecordBatch};
use sluicedb::hooks::{Interceptors, Kind, PreInsert, Value};
use sluicedb::{AsyncConnection, Database, ErrorKind, TransactionStatus};

use super::{FILL, PATIENCE, TABLE, assert_fails};

async fn ids(connection: &mut AsyncConnection) -> Vec<i32> {
    let query = "SELECT id FROM t ORDER BY id";
    connection.query_as(query, ()).await.unwrap()
}

async fn use_everything() {
    let dir = tempfile::tempdir().unwrap();
    let database = Database::open_async(dir.path()).await.unwrap();
    let mut connection = database.connect_async();
    connection.execute_script(TABLE).await.unwrap();
    let subscription = connection.subscribe("SUBSCRIBE TO (SELECT count(*) FROM t)");
    let mut subscription = subscription.await.unwrap();
    let insert = connection
        .prepare("INSERT INTO t VALUES ($1, $2)")
        .await
        .unwrap();

    let mut transaction = connection.transaction().await.unwrap();
    assert_eq!(transaction.execute(FILL).await.unwrap().row_count(), 60_000);
    transaction
        .execute_with(&insert, (0, "zero"))
        .await
        .unwrap();
    let column: ArrayRef = Arc::new(Int32Array::from(vec![-1, -2]));
    let batch = RecordBatch::try_from_iter([("id", column)]).unwrap();
    transaction.append("t", [batch]).await.unwrap();
    let version = transaction.commit().await.unwrap().version();

    let rows = connection.query("SELECT * FROM t").await.unwrap();
    let batches: Vec<_> = rows.try_collect().await.unwrap();
    assert_eq!(
        batches.iter().map(RecordBatch::num_rows).sum::<usize>(),
        60_003
    );
    let name = connection.query_one::<String>("SELECT name FROM t WHERE id = $1", [0]);
    assert_eq!(name.await.unwrap(), "zero");
    let initial = subscription.next().await.unwrap().unwrap();
    assert_eq!(initial.deserialize().unwrap(), [(0, 1)]);
    let update = subscription.next().await.unwrap().unwrap();
    assert_eq!(update.deserialize().unwrap(), [(0, -1), (60_003, 1)]);
    assert_eq!(Some(update.version()), version);

    let (end, closed) = futures::join!(subscription.next(), database.close_async());
    assert!(end.is_none() && closed.is_ok());
    assert_fails(
        connection.execute("SELECT 1").await,
        ErrorKind::Closed,
        "closed",
    );
    drop(Database::open_async(dir.path()).await.unwrap());
    let reopened = Database::open_async(dir.path()).await.unwrap();
    assert_eq!(ids(&mut reopened.connect_async()).await.len(), 60_003);
    reopened.close_async().await.unwrap();
}

#[tokio::test]
async fn it_works_in_a_tokio_task() {
    tokio::spawn(use_everything()).await.unwrap();
}

#[test]
fn it_works_without_tokio() {
    futures::executor::block_on(use_everything());
}

/// Holds up an insert of the id 1 inside the database, until the test lets it go on.
struct Gate {
    entered: futures::channel::mpsc::UnboundedReceiver<()>,
    release: mpsc::Sender<()>,
}

async fn gated(builder: sluicedb::Builder) -> (Database, Gate) {
    let (enter, entered) = futures::channel::mpsc::unbounded();
    let (release, released) = mpsc::channel();
    let (released, mut hooks) = (Mutex::new(released), Interceptors::new());
    let hook = move |event: &mut PreInsert| {
        if event.row().get("id").and_then(Value::as_i64) == Some(1) {
            enter.unbounded_send(())?;
            released.lock().unwrap().recv_timeout(PATIENCE)?;
        }
        Ok(())
    };
    hooks.on::<PreInsert>(Kind::Table, "*", hook).unwrap();
    let database = builder.interceptors(hooks).open_async().await.unwrap();
    database.connect_async().execute(TABLE).await.unwrap();
    (database, Gate { entered, release })
}

impl Gate {
    /// Starts the insert, and drops its future while it is under way.
    async fn abandon_insert(&mut self, connection: &mut AsyncConnection) {
        tokio::select! {
            outcome = connection.execute("INSERT INTO t VALUES (1)") => panic!("{outcome:?}"),
            entered = self.entered.next() => entered.unwrap(),
        }
    }

    fn open(&self) {
        self.release.send(()).unwrap();
    }
}

#[tokio::test]
async fn a_dropped_call_runs_whole_and_first_or_not_at_all() {
    let (database, mut gate) = gated(Database::builder()).await;
    let mut connection = database.connect_async();
    gate.abandon_insert(&mut connection).await;
    assert!(
        connection
            .execute("INSERT INTO t VALUES (2)")
            .now_or_never()
            .is_none()
    );
    assert!(connection.transaction().now_or_never().is_none());
    gate.open();
    assert_eq!(ids(&mut connection).await, [1]);
    assert_eq!(
        connection.transaction_status().await,
        TransactionStatus::Idle
    );
}

#[tokio::test]
async fn a_dropped_transaction_is_rolled_back_after_its_last_call() {
    let (database, mut gate) = gated(Database::builder()).await;
    let mut connection = database.connect_async();
    let mut transaction = connection.transaction().await.unwrap();
    transaction
        .execute("INSERT INTO t VALUES (2)")
        .await
        .unwrap();
    gate.abandon_insert(&mut transaction).await;
    assert!(transaction.commit().now_or_never().is_none());
    gate.open();
    connection
        .execute("INSERT INTO t VALUES (3)")
        .await
        .unwrap();
    assert_eq!(ids(&mut database.connect_async()).await, [3]);
}

#[tokio::test]
async fn dropping_everything_waits_for_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let (database, mut gate) = gated(Database::builder().data_dir(dir.path())).await;
    let mut connection = database.connect_async();
    let subscription = connection.subscribe("SUBSCRIBE TO t").await.unwrap();
    let mut transaction = connection.transaction().await.unwrap();
    gate.abandon_insert(&mut transaction).await;
    drop(transaction);
    drop((connection, subscription, database));
    // The hook is gone once the database has closed, which it can't until the insert ends.
    assert!(gate.entered.next().now_or_never().is_none());
    gate.open();
    let reopened = Database::open_async(dir.path()).await.unwrap();
    assert_eq!(ids(&mut reopened.connect_async()).await, [0; 0]);
    reopened.close_async().await.unwrap();
}

#[tokio::test]
async fn a_dropped_query_is_cancelled() {
    let database = Database::builder().open_async().await.unwrap();
    let mut connection = database.connect_async();
    let endless = connection.query("SELECT count(*) FROM generate_series(1, 1000000000000000)");
    let soon = std::time::Duration::from_millis(200);
    assert!(tokio::time::timeout(soon, endless).await.is_err());
    assert_eq!(
        connection.query_one::<i32>("SELECT 1", ()).await.unwrap(),
        1
    );
    database.close_async().await.unwrap();
}
