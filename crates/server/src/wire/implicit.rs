//! Statements that a client sends together are one transaction, as in PostgreSQL, where they can be.

use std::sync::LazyLock;

use sluicedb::serving::{self, Serve};
use sluicedb::{Statement, TransactionStatus};
use sluicedb_sql::{ClientStatement, Statement as Parsed};

use super::client::Client;
use super::prepared::Prepared;
use crate::fault::Result;

fn fixed(text: &str) -> Statement {
    serving::parse(text, &[]).expect("it is one word")
}

static BEGIN: LazyLock<Statement> = LazyLock::new(|| fixed("BEGIN"));
static COMMIT: LazyLock<Statement> = LazyLock::new(|| fixed("COMMIT"));
static ROLLBACK: LazyLock<Statement> = LazyLock::new(|| fixed("ROLLBACK"));

/// Whether a statement says itself where transactions begin and end.
fn is_control(parsed: &Parsed) -> bool {
    use Parsed::{Begin, Commit, Release, Rollback, RollbackTo, Savepoint};
    matches!(
        parsed,
        Begin { .. } | Commit | Rollback | Savepoint(_) | Release(_) | RollbackTo(_)
    )
}

impl Client<'_> {
    /// Gets the transaction ready for a statement. One that can't be part of it has it committed
    /// first. `is_followed` says whether more comes before the end of the batch.
    pub(super) fn join(&mut self, prepared: &Prepared, is_followed: bool) -> Result<()> {
        let (Some(parsed), Some(innermost)) = (prepared.parsed(), prepared.innermost()) else {
            return Ok(());
        };
        if is_control(parsed) || !is_followed && !self.is_implicit {
            return Ok(());
        }
        let stands_alone = self.stands_alone(prepared);
        if stands_alone || self.session.connection.needs_commit(innermost)? {
            self.end_implicit()?;
        }
        match is_followed && !stands_alone {
            true => self.begin_implicit().map(drop),
            false => Ok(()),
        }
    }

    /// Whether a statement can't run in a transaction block, or has no use there.
    fn stands_alone(&self, prepared: &Prepared) -> bool {
        let (connection, statement) = (&self.session.connection, prepared.innermost());
        statement.is_some_and(|statement| match serving::parsed(statement) {
            Parsed::CreateSource { .. }
            | Parsed::AlterSource { .. }
            | Parsed::ResyncSource { .. }
            | Parsed::Archive(_)
            | Parsed::CreateSink { .. }
            | Parsed::AlterSink { .. }
            | Parsed::Flush
            | Parsed::Backup { .. }
            | Parsed::HoldJournal { .. }
            | Parsed::Verify(_)
            | Parsed::Client(ClientStatement::DiscardAll) => true,
            Parsed::CreateView(view) => view.or_replace,
            Parsed::Write(_) => connection
                .describe(statement)
                .is_ok_and(|own| own.writes_archive),
            Parsed::Client(ClientStatement::CopyIn(table, _)) | Parsed::CopyFile { table, .. } => {
                connection
                    .target(&table.name)
                    .is_ok_and(|own| own.archived().is_some())
            }
            _ => false,
        })
    }

    /// Says whether it has begun one.
    pub(super) fn begin_implicit(&mut self) -> Result<bool> {
        let is_idle = self.status() == TransactionStatus::Idle;
        if is_idle {
            self.session.connection.execute(&*BEGIN)?;
            self.is_implicit = true;
        }
        Ok(is_idle)
    }

    pub(super) fn end_implicit(&mut self) -> Result<()> {
        match self.is_implicit {
            true => self.end_transaction(true).map(drop),
            false => Ok(()),
        }
    }

    /// As in PostgreSQL, the `COMMIT` of a transaction that has failed only has another tag.
    pub(super) fn end_transaction(&mut self, wants_commit: bool) -> Result<String> {
        let commits = wants_commit && self.status() != TransactionStatus::Aborted;
        let ended = (self.session.connection).execute(if commits { &*COMMIT } else { &*ROLLBACK });
        self.is_implicit = false;
        self.portals.end_transaction(commits && ended.is_ok());
        self.report(ended?.done())
    }
}
