//! Runs statements on one connection.

use std::fmt;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use sluicedb::{Connection, Database, Done, Outcome, Script, ScriptStatement, TransactionStatus};

use super::builds::with_progress;
use super::output::{self, Format, PrintError, Printable};
use crate::report;

/// Why a script ends early.
pub(super) enum Stop {
    /// Nobody reads standard output any more, as after `| head`.
    OutputClosed,
    /// Ctrl-C ended a subscription.
    Interrupted,
    Failed {
        /// `file:line`, perhaps with a column.
        place: Option<String>,
        message: String,
    },
}

impl Stop {
    pub(super) fn failed(cause: impl fmt::Display) -> Self {
        Self::Failed {
            place: None,
            message: cause.to_string(),
        }
    }
}

pub(super) struct Session {
    connection: Connection,
    /// Set if standard error is a terminal, which can show progress.
    watched: Option<Database>,
    format: Format,
}

impl Session {
    pub(super) fn new(database: &Database, format: Format) -> Self {
        Self {
            connection: database.connect(),
            watched: io::stderr().is_terminal().then(|| database.clone()),
            format,
        }
    }

    /// Sets what relative paths in statements are relative to.
    pub(super) fn set_base_dir(&mut self, directory: &Path) {
        self.connection.set_base_dir(directory);
    }

    pub(super) fn transaction_status(&self) -> TransactionStatus {
        self.connection.transaction_status()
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
            PrintError::Statement(cause) => Stop::Failed {
                place: name.map(|name| place(name, statement, cause.position())),
                message: cause.to_string(),
            },
        })
    }

    fn execute(&mut self, sql: &str) -> Result<(), PrintError> {
        let outcome = match &self.watched {
            Some(database) => with_progress(database, || self.connection.execute(sql))?,
            None => self.connection.execute(sql)?,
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
        let mut stdout = BufWriter::with_capacity(1 << 16, io::stdout().lock());
        output::print(result, self.format, &mut stdout)?;
        Ok(stdout.flush()?)
    }
}

/// Where in the script a position of a statement is.
fn place(name: &str, statement: &ScriptStatement, position: Option<(usize, usize)>) -> String {
    let (first_line, first_column) = (statement.line(), statement.column());
    match position {
        None => format!("{name}:{first_line}"),
        Some((1, column)) => format!("{name}:{first_line}:{}", first_column + column - 1),
        Some((line, column)) => format!("{name}:{}:{column}", first_line + line - 1),
    }
}
