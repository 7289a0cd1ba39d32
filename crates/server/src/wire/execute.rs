//! What each kind of statement does, in either protocol.

use std::time::Duration;

use sluicedb::serving::{self, Serve};
use sluicedb::{Done, Outcome, Statement, TransactionStatus, Value};
use sluicedb_sql::{ClientStatement, Statement as Parsed};

use super::client::Client;
use super::cursor::{Cursor, Life, Portal, Stage};
use super::extended::no_statement;
use super::frontend::Formats;
use super::prepared::Prepared;
use crate::fault::{Fault, Result};
use crate::sqlstate;

pub(super) struct Request<'a> {
    pub(super) prepared: &'a Prepared,
    pub(super) values: &'a [Value],
    /// None in the simple protocol, where the columns have not been described.
    pub(super) formats: Option<&'a Formats>,
}

pub(super) enum Step {
    /// With its tag.
    Done(String),
    Rows(Box<Cursor>),
}

impl Client<'_> {
    pub(super) fn start(&mut self, request: &Request) -> Result<Step> {
        let statement = request
            .prepared
            .statement
            .as_ref()
            .expect("an empty one is not run");
        match serving::parsed(statement) {
            parsed @ (Parsed::Commit | Parsed::Rollback) => {
                if self.is_implicit {
                    self.stream
                        .send_warning("there is no transaction in progress")?;
                }
                self.end_transaction(matches!(parsed, Parsed::Commit))
                    .map(Step::Done)
            }
            Parsed::Begin { .. } if self.is_implicit => {
                // It takes over the transaction, and what has been done in it.
                self.session.connection.execute(statement)?;
                self.is_implicit = false;
                Ok(Step::Done("BEGIN".to_owned()))
            }
            Parsed::Client(own) => self.run_for_client(own, request).map(Step::Done),
            _ => self.run_in_database(statement, request.values),
        }
    }

    pub(super) fn run_in_database(
        &mut self,
        statement: &Statement,
        values: &[Value],
    ) -> Result<Step> {
        let outcome = self.session.connection.execute_with(statement, values)?;
        let tag = outcome
            .done()
            .map(|done| self.report(Some(done)))
            .transpose()?;
        let cursor = match outcome {
            Outcome::Rows(rows) => {
                let described = match serving::parsed(statement) {
                    Parsed::Query(_) | Parsed::Write(_) => {
                        self.session.connection.describe(statement).ok()
                    }
                    _ => None,
                };
                let tag = match serving::parsed(statement) {
                    Parsed::Show(_) => Some("SHOW".to_owned()),
                    Parsed::ExplainNewView(_) | Parsed::ExplainView(_) => {
                        Some("EXPLAIN".to_owned())
                    }
                    _ => tag,
                };
                Cursor::of_rows(rows, described.and_then(|own| own.columns.clone()), tag)
            }
            Outcome::Subscription(subscription) => Cursor::of_subscription(subscription),
            _ => return Ok(Step::Done(tag.unwrap_or_default())),
        };
        Ok(Step::Rows(Box::new(cursor)))
    }

    /// Passes on a statement's warnings, and gives its tag.
    pub(super) fn report(&mut self, done: Option<&Done>) -> Result<String> {
        let Some(done) = done else {
            return Ok(String::new());
        };
        self.session.note(done);
        (done.warnings().iter()).try_for_each(|warning| self.stream.send_warning(warning))?;
        Ok(match done.tag() {
            "INSERT" => format!("INSERT 0 {}", done.row_count()),
            _ => done.to_string(),
        })
    }

    fn run_for_client(&mut self, statement: &ClientStatement, request: &Request) -> Result<String> {
        self.session.connection.check_active()?;
        let tag = match statement {
            ClientStatement::CopyIn(table, options) => return self.copy_in(table, options),
            ClientStatement::CopyTableOut(table, options) => {
                return self.copy_table_out(table, options);
            }
            ClientStatement::CopyOut(_, options) => {
                return self.copy_out(request.prepared.innermost(), request.values, options);
            }
            ClientStatement::Declare {
                name,
                is_binary,
                is_held,
                ..
            } => {
                self.declare(name, *is_binary, *is_held, request)?;
                "DECLARE CURSOR"
            }
            ClientStatement::Fetch {
                name,
                count,
                is_move,
                timeout,
            } => {
                let rows = self.fetch(name, *count, *timeout, (!is_move).then_some(request))?;
                return Ok(format!("{} {rows}", statement.name()));
            }
            ClientStatement::Close(Some(name)) => {
                self.portals.take(name)?;
                "CLOSE CURSOR"
            }
            ClientStatement::Close(None) => {
                self.portals.clear();
                "CLOSE CURSOR ALL"
            }
            ClientStatement::Deallocate(Some(name)) => {
                self.statements
                    .remove(name)
                    .ok_or_else(|| no_statement(name))?;
                "DEALLOCATE"
            }
            ClientStatement::Deallocate(None) => {
                self.statements.clear();
                "DEALLOCATE ALL"
            }
            ClientStatement::DiscardAll if self.status() != TransactionStatus::Idle => {
                let message = "DISCARD ALL cannot run inside a transaction block";
                return Err(Fault::new(sqlstate::IN_TRANSACTION, message));
            }
            ClientStatement::DiscardAll => {
                self.portals.clear();
                self.statements.clear();
                self.session.connection.execute("RESET ALL")?;
                "DISCARD ALL"
            }
        };
        Ok(tag.to_owned())
    }

    /// Runs a statement for its rows. Any that has none is refused before it runs.
    pub(super) fn open(
        &mut self,
        statement: Option<&Statement>,
        values: &[Value],
    ) -> Result<Box<Cursor>> {
        let no_rows = || {
            Fault::new(
                sqlstate::UNSUPPORTED,
                "the statement must be one that gives rows",
            )
        };
        let statement = statement.ok_or_else(no_rows)?;
        if !matches!(serving::parsed(statement), Parsed::Subscribe { .. }) {
            self.session
                .connection
                .describe(statement)?
                .columns
                .as_ref()
                .ok_or_else(no_rows)?;
        }
        match self.run_in_database(statement, values)? {
            Step::Rows(cursor) => Ok(cursor),
            Step::Done(_) => Err(no_rows()),
        }
    }

    fn declare(
        &mut self,
        name: &str,
        is_binary: bool,
        is_held: bool,
        request: &Request,
    ) -> Result<()> {
        let (statement, is_idle) = (
            request.prepared.innermost(),
            self.status() == TransactionStatus::Idle,
        );
        if !matches!(
            statement.map(serving::parsed),
            Some(Parsed::Query(_) | Parsed::Subscribe { .. })
        ) {
            return Err(Fault::new(
                sqlstate::BAD_CURSOR,
                "a cursor takes a query or a SUBSCRIBE",
            ));
        } else if is_idle && !is_held {
            let message =
                "DECLARE CURSOR can only be used in transaction blocks, unless it is WITH HOLD";
            return Err(Fault::new(sqlstate::NO_TRANSACTION, message));
        }
        let cursor = self.open(statement, request.values)?;
        let formats = if is_binary {
            Formats::Binary
        } else {
            Formats::Text
        };
        let mut portal = Portal::new(Stage::Open(cursor), formats, request.prepared.weight());
        portal.life = match (is_held, is_idle) {
            (false, _) => Life::Transaction,
            (true, false) => Life::HeldOnCommit,
            (true, true) => Life::Held,
        };
        self.portals.add(name, portal)
    }

    /// Without a request the rows are only counted.
    fn fetch(
        &mut self,
        name: &str,
        count: Option<u64>,
        timeout: Option<Duration>,
        request: Option<&Request>,
    ) -> Result<u64> {
        let mut portal = self.portals.take(name)?;
        if let Stage::Bound(prepared, values) = &portal.stage {
            portal.stage = Stage::Open(self.open(prepared.statement.as_ref(), values)?);
        }
        let Stage::Open(cursor) = &mut portal.stage else {
            return Err(Fault::new(sqlstate::WRONG_STATE, "the portal has no rows"));
        };
        if request.is_some_and(|own| own.formats.is_none()) {
            self.send_description(Some(&cursor.columns), &portal.formats)?;
        }
        let formats = request.map(|own| own.formats.unwrap_or(&portal.formats));
        let sent = self.send_rows(cursor, formats, count.or(Some(u64::MAX)), timeout)?;
        self.portals.put_back(name, portal);
        Ok(sent.rows)
    }
}
