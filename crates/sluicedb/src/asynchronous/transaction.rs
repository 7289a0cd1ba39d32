use std::ops::{Deref, DerefMut};

use crate::session::Guard;
use crate::{AsyncConnection, Done, Result};

/// A [`Transaction`](crate::Transaction) for async code, with all the methods of its
/// [`AsyncConnection`]. Dropping it rolls it back, without blocking.
#[derive(Debug)]
#[must_use = "it is rolled back unless it is committed"]
pub struct AsyncTransaction<'a> {
    connection: &'a mut AsyncConnection,
    /// None once it has ended.
    guard: Option<Guard>,
}

impl<'a> AsyncTransaction<'a> {
    pub(super) async fn begin(connection: &'a mut AsyncConnection) -> Result<Self> {
        let guard = Guard::new();
        // Made first, so that it rolls back if this future is dropped.
        let transaction = Self {
            connection,
            guard: Some(guard),
        };
        let mailbox = &transaction.connection.mailbox;
        (mailbox.call(move |session| session.begin_guarded(guard))).await?;
        Ok(transaction)
    }

    /// Commits, durably. If a statement has failed, it rolls back instead and gives
    /// [`ErrorKind::RolledBack`](crate::ErrorKind::RolledBack). If this future is dropped, the
    /// transaction is either committed or rolled back.
    pub async fn commit(mut self) -> Result<Done> {
        let guard = self.guard.expect("only `commit` ends it");
        let mailbox = &self.connection.mailbox;
        let outcome = (mailbox.call(move |session| session.commit_guarded(guard))).await;
        self.guard.take_if(|_| outcome.is_ok());
        outcome
    }

    /// Rolls back, as dropping it does.
    pub fn rollback(self) {}
}

impl Drop for AsyncTransaction<'_> {
    fn drop(&mut self) {
        if let Some(guard) = self.guard {
            (self.connection.mailbox).post(move |session| session.rollback_guarded(guard));
        }
    }
}

impl Deref for AsyncTransaction<'_> {
    type Target = AsyncConnection;

    fn deref(&self) -> &AsyncConnection {
        self.connection
    }
}

impl DerefMut for AsyncTransaction<'_> {
    fn deref_mut(&mut self) -> &mut AsyncConnection {
        self.connection
    }
}
