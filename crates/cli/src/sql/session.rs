//! Runs statements on one connection.

use std::fmt;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use sluicedb::{
    Connection, Database, Done, Outcome, Rows, Script, ScriptStatement, TransactionStatus,
};
use sluicedb_pg_client::{Address, Client, Peer, Status};

use super::builds::with_progress;
use super::output::{self, Format, PrintError, Printable};
use super::remote;
use crate::report;

/// Why a script ends early.
pub(super) enum Stop {
    /// Nobody reads standard output any more, as after `| head`.
    OutputClosed,
    /// Ctrl-C ended a statement.
    Interrupted,
    /// The connection to the server has ended.
    Lost(String),
    Failed {
        /// `file:line`, perhaps with a column.
        place: Option<String>,
        message: String,
    },
}

impl Stop {
    /// None if there is nothing to say.
    pub(super) fn message(&self) -> Option<String> {
        match self {
            Self::OutputClosed | Self::Interrupted => None,
            Self::Failed {
                place: Some(place),
                message,
            } => Some(format!("{place}: error: {message}")),
            Self::Lost(message) | Self::Failed { message, .. } => Some(format!("error: {message}")),
        }
    }

    pub(super) fn failed(cause: impl fmt::Display) -> Self {
        Self::Failed {
            place: None,
            message: cause.to_string(),
        }
    }
}

pub(super) struct Session {
    link: Link,
    format: Format,
}

enum Link {
    Open(Connection, Database),
    Server(Box<Client>),
}

impl Session {
    pub(super) fn new(database: &Database, format: Format) -> Self {
        let link = Link::Open(database.connect(), database.clone());
        Self { link, format }
    }

    pub(super) fn on_server(url: &str, format: Format) -> Result<Self, Stop> {
        let address = Address::parse(url).map_err(Stop::failed)?;
        let link = Link::Server(Box::new(
            Client::connect(&address, Peer::SLUICEDB).map_err(Stop::failed)?,
        ));
        Ok(Self { link, format })
    }

    /// Sets what relative paths in statements are relative to. A server goes by its own directory.
    pub(super) fn set_base_dir(&mut self, directory: &Path) {
        if let Link::Open(connection, _) = &mut self.link {
            connection.set_base_dir(directory);
        }
    }

    pub(super) fn transaction_status(&self) -> TransactionStatus {
        match &self.link {
            Link::Open(connection, _) => connection.transaction_status(),
            Link::Server(client) => match client.status() {
                Status::Idle => TransactionStatus::Idle,
                Status::Active => TransactionStatus::Active,
                Status::Aborted => TransactionStatus::Aborted,
            },
        }
    }

    /// The rows of a query that the user has not asked for, as far as they can be had.
    pub(super) fn look_up(&mut self, sql: &str) -> Vec<Vec<Option<String>>> {
        match &mut self.link {
            Link::Open(connection, _) => connection
                .query(sql)
                .and_then(Rows::into_text)
                .unwrap_or_default(),
            Link::Server(client) => remote::rows(client, sql),
        }
    }

    /// Ends the session, and with it an open transaction.
    pub(super) fn end(self) {
        if self.transaction_status() != TransactionStatus::Idle {
            report("warning: the transaction was not committed, and has been rolled back");
        }
    }

    /// Runs the statements whose semicolon has arrived. Errors call the script `name`.
    pub(super) fn run_complete(
        &mut self,
        script: &mut Script,
        name: Option<&str>,
    ) -> Result<(), Stop> {
        while let Some(statement) = script.next_statement() {
            self.run(&statement, name)?;
        }
        Ok(())
    }

    /// Runs all that is left of a script that has ended.
    pub(super) fn run_rest(&mut self, script: &mut Script, name: Option<&str>) -> Result<(), Stop> {
        self.run_complete(script, name)?;
        script.finish().map_or(Ok(()), |last| self.run(&last, name))
    }

    fn run(&mut self, statement: &ScriptStatement, name: Option<&str>) -> Result<(), Stop> {
        self.execute(statement.text()).map_err(|error| match error {
            PrintError::Output(cause) if cause.kind() == io::ErrorKind::BrokenPipe => {
                Stop::OutputClosed
            }
            PrintError::Output(cause) => {
                Stop::failed(format_args!("cannot write the result: {cause}"))
            }
            PrintError::Interrupted => Stop::Interrupted,
            PrintError::Lost(cause) => Stop::Lost(cause.to_string()),
            PrintError::Statement(message, position) => Stop::Failed {
                place: name.map(|name| place(name, statement, position)),
                message,
            },
        })
    }

    fn execute(&mut self, sql: &str) -> Result<(), PrintError> {
        let outcome = match &mut self.link {
            Link::Open(connection, database) if io::stderr().is_terminal() => {
                with_progress(database, || connection.execute(sql))?
            }
            Link::Open(connection, _) => connection.execute(sql)?,
            Link::Server(client) => {
                return remote::execute(client, sql, self.format, &mut stdout());
            }
        };
        let done = outcome.done().cloned();
        // Before the rows, which may have nowhere to go.
        for warning in done.iter().flat_map(Done::warnings) {
            report(format_args!("warning: {warning}"));
        }
        match outcome {
            Outcome::Rows(rows) => self.print(Printable::Rows(rows))?,
            Outcome::Subscription(changes) => self.print(Printable::Subscription(changes))?,
            Outcome::Done(_) => {}
            _ => report("warning: this command cannot print the statement's result"),
        }
        done.into_iter().for_each(report);
        Ok(())
    }

    fn print(&self, result: Printable) -> Result<(), PrintError> {
        let mut stdout = stdout();
        output::print(result, self.format, &mut stdout)?;
        Ok(stdout.flush()?)
    }
}

fn stdout() -> impl Write {
    BufWriter::with_capacity(1 << 16, io::stdout().lock())
}

/// Where in the script a position of a statement is.
pub(super) fn place(
    name: &str,
    statement: &ScriptStatement,
    position: Option<(usize, usize)>,
) -> String {
    let (first_line, first_column) = (statement.line(), statement.column());
    match position {
        None => format!("{name}:{first_line}"),
        Some((1, column)) => format!("{name}:{first_line}:{}", first_column + column - 1),
        Some((line, column)) => format!("{name}:{}:{column}", first_line + line - 1),
    }
}
