//! Connections. One is used again only if its last user has finished with it.

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sluicedb_archive::{Error, Result};
use sluicedb_pg_client::Address;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Row, RowStream};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::dialect::Statement;

/// Streams of rows come on top of these, since their readers may wait for other calls.
const CONNECTIONS_MAX: usize = 8;
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Pool {
    address: Address,
    tls: MakeRustlsConnect,
    idle: Mutex<Vec<Connection>>,
    permits: Arc<Semaphore>,
}

struct Connection {
    client: Client,
    task: JoinHandle<()>,
}

pub(crate) struct Lease {
    pool: Arc<Pool>,
    connection: Option<Connection>,
    permit: Option<OwnedSemaphorePermit>,
}

pub(crate) fn failure(error: tokio_postgres::Error) -> Error {
    let Some(server) = error.as_db_error() else {
        let cause = error
            .source()
            .map(|cause| format!(": {cause}"))
            .unwrap_or_default();
        return Error::Storage(format!("PostgreSQL: {error}{cause}"));
    };
    let message = format!("PostgreSQL: {}", server.message());
    match *server.code() {
        SqlState::UNDEFINED_TABLE | SqlState::UNDEFINED_COLUMN | SqlState::DATA_CORRUPTED => {
            Error::Damaged(message)
        }
        SqlState::NUMERIC_VALUE_OUT_OF_RANGE => {
            Error::InvalidQuery(format!("a sum is out of range ({message})"))
        }
        SqlState::LOCK_NOT_AVAILABLE => Error::Busy(format!("the archive is in use ({message})")),
        _ => Error::Storage(message),
    }
}

impl Pool {
    pub(crate) fn new(connection: &str) -> Result<Self> {
        let address = Address::parse(connection)
            .map_err(|cause| Error::InvalidDefinition(cause.to_string()))?;
        let tls = address.connector();
        Ok(Self {
            address,
            tls: tls.map_err(|error| Error::Storage(error.to_string()))?,
            idle: Mutex::default(),
            permits: Arc::new(Semaphore::new(CONNECTIONS_MAX)),
        })
    }

    pub(crate) async fn lease(self: &Arc<Self>) -> Result<Lease> {
        let permit = self.permits.clone().acquire_owned().await.ok();
        let idle =
            std::iter::from_fn(|| self.idle.lock().pop()).find(|own| !own.client.is_closed());
        let connection = match idle {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        Ok(Lease {
            pool: self.clone(),
            connection: Some(connection),
            permit,
        })
    }

    async fn connect(&self) -> Result<Connection> {
        let limit = self.address.timeout();
        let connected = timeout(limit, self.address.config().connect(self.tls.clone())).await;
        let silent = |_| Error::Storage(format!("PostgreSQL did not answer within {limit:?}"));
        let (client, connection) = connected.map_err(silent)?.map_err(failure)?;
        // The client learns of a failure by itself.
        let task = tokio::spawn(async move { connection.await.unwrap_or_default() });
        Ok(Connection { client, task })
    }

    /// Runs one statement by itself.
    pub(crate) async fn query(self: &Arc<Self>, statement: &Statement) -> Result<Vec<Row>> {
        let lease = self.lease().await?;
        let rows = lease.query(statement).await?;
        lease.finish();
        Ok(rows)
    }
}

impl Lease {
    fn client(&self) -> &Client {
        &self
            .connection
            .as_ref()
            .expect("it is taken only at the end")
            .client
    }

    pub(crate) async fn query(&self, statement: &Statement) -> Result<Vec<Row>> {
        let values: Vec<_> = statement.values().collect();
        self.client()
            .query_typed(&statement.text, &values)
            .await
            .map_err(failure)
    }

    pub(crate) async fn stream(&mut self, statement: &Statement) -> Result<RowStream> {
        let values: Vec<_> = statement.values().collect();
        let rows = self.client().query_typed_raw(&statement.text, values).await;
        self.permit = None;
        rows.map_err(failure)
    }

    /// For statements without values.
    pub(crate) async fn script(&self, text: &str) -> Result<()> {
        self.client().batch_execute(text).await.map_err(failure)
    }

    /// No statement is running, and no transaction is open.
    pub(crate) fn finish(mut self) {
        let (connection, mut idle) = (self.connection.take(), self.pool.idle.lock());
        if idle.len() < CONNECTIONS_MAX {
            idle.extend(connection);
        }
    }
}

/// Stops what the server is doing for a call that has failed or been dropped. Closing the
/// connection rolls its transaction back.
impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(Connection { client, task }) = self.connection.take() {
            task.abort();
            if let Ok(runtime) = Handle::try_current() {
                let (token, tls) = (client.cancel_token(), self.pool.tls.clone());
                runtime
                    .spawn(async move { timeout(CANCEL_TIMEOUT, token.cancel_query(tls)).await });
            }
        }
    }
}
