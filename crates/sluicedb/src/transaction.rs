use std::ops::{Deref, DerefMut};

use crate::session::Guard;
use crate::{Connection, Done, Result};

/// Where a connection stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStatus {
    /// No transaction is open: each statement commits by itself.
    Idle,
    /// A transaction is open.
    Active,
    /// A statement of the open transaction has failed. It takes only a rollback.
    Aborted,
}

/// An open transaction, with all the methods of its [`Connection`]. Dropping it rolls it back.
///
/// It reads one snapshot, which its first statement takes, and its own writes. It holds no locks:
/// of two that write the same row, the later to commit fails with an error that
/// [`is_retryable`](crate::Error::is_retryable).
///
/// ```
/// # let mut connection = sluicedb::Database::in_memory()?.connect();
/// # connection.execute("CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance INTEGER)")?;
/// loop {
///     let mut transaction = connection.transaction()?;
///     transaction.execute("UPDATE accounts SET balance = balance - 10 WHERE id = 1")?;
///     transaction.execute("UPDATE accounts SET balance = balance + 10 WHERE id = 2")?;
///     match transaction.commit() {
///         Err(error) if error.is_retryable() => continue,
///         outcome => break outcome,
///     }
/// }?;
/// # Ok::<(), sluicedb::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "it is rolled back unless it is committed"]
pub struct Transaction<'a> {
    connection: &'a mut Connection,
    guard: Guard,
}

impl<'a> Transaction<'a> {
    pub(crate) fn begin(connection: &'a mut Connection) -> Result<Self> {
        let guard = Guard::new();
        (connection.session).with(|session| session.begin_guarded(guard))?;
        Ok(Self { connection, guard })
    }

    /// Commits, durably. If a statement has failed, it rolls back instead and gives
    /// [`ErrorKind::RolledBack`](crate::ErrorKind::RolledBack).
    pub fn commit(self) -> Result<Done> {
        (self.connection.session).with(|session| session.commit_guarded(self.guard))
    }

    /// Rolls back, as dropping it does.
    pub fn rollback(self) {}
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        let rolled_back = self.connection.session.with(|session| {
            session.rollback_guarded(self.guard);
            Ok(())
        });
        // Closing has rolled it back already.
        rolled_back.unwrap_or_default();
    }
}

impl Deref for Transaction<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection
    }
}

impl DerefMut for Transaction<'_> {
    fn deref_mut(&mut self) -> &mut Connection {
        self.connection
    }
}
