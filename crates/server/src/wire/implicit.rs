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
    /// Whether the statements of one message can share a transaction.
    pub(super) fn can_join(&self, statements: &[&Prepared]) -> bool {
        let (mut has_written, mut has_new_view) = (false, false);
        statements.iter().all(|own| {
            let Some(statement) = own.innermost() else {
                return true;
            };
            let reads_deferred = || {
                let described = self.session.connection.describe(statement);
                described.is_ok_and(|own| own.reads_deferred)
            };
            let parsed = serving::parsed(statement);
            let is_blind = matches!(parsed, Parsed::Query(_) | Parsed::Write(_))
                && (has_new_view || has_written && reads_deferred());
            has_new_view |= matches!(parsed, Parsed::CreateView(_));
            has_written |= !matches!(parsed, Parsed::Query(_));
            !is_blind && !self.stands_alone(own)
        })
    }

    /// Whether a statement can't run in a transaction block, or has no use there.
    pub(super) fn stands_alone(&self, prepared: &Prepared) -> bool {
        let (connection, statement) = (&self.session.connection, prepared.innermost());
        statement.is_some_and(|statement| match serving::parsed(statement) {
            Parsed::CreateSource { .. }
            | Parsed::AlterSource { .. }
            | Parsed::ResyncSource { .. }
            | Parsed::Archive(_)
            | Parsed::Flush
            | Parsed::Verify(_)
            | Parsed::Subscribe { .. }
            | Parsed::Client(ClientStatement::DiscardAll) => true,
            Parsed::CreateView(view) => view.or_replace,
            Parsed::Write(_) => connection
                .describe(statement)
                .is_ok_and(|own| own.writes_archive),
            Parsed::Client(ClientStatement::CopyIn(table, _)) => connection
                .target(&table.name)
                .is_ok_and(|own| own.archived().is_some()),
            _ => false,
        })
    }

    /// Opens a transaction for a statement, unless there is one.
    pub(super) fn join(&mut self, prepared: &Prepared) -> Result<()> {
        match prepared.parsed() {
            Some(parsed) if !is_control(parsed) => self.begin_implicit().map(drop),
            _ => Ok(()),
        }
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
