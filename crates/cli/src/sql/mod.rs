//! `sluicedb sql`: runs statements and prints their results.

mod builds;
mod completion;
mod decode;
mod inputs;
mod interrupt;
mod output;
mod prompt;
mod remote;
mod session;

use std::fs;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use sluicedb::{Database, Outcome, Script, TransactionStatus};

pub(crate) use self::decode::read_text;
use self::inputs::{Input, Inputs};
use self::output::Format;
use self::session::{Session, Stop};
use crate::database::DatabaseOptions;
use crate::report;

#[derive(Args)]
pub(crate) struct Arguments {
    /// Run on this server, such as postgresql://root@localhost:6543/sluicedb
    #[arg(value_name = "URL", conflicts_with_all = ["data", "workers", "memory_limit"])]
    url: Option<String>,

    #[command(flatten)]
    inputs: Inputs,

    /// How rows are printed
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,

    #[command(flatten)]
    database: DatabaseOptions,
}

pub(crate) fn run(arguments: &Arguments) -> ExitCode {
    if let Some(url) = &arguments.url {
        let session = Session::on_server(url, arguments.format);
        return session.map_or_else(|stop| fail(&stop), |session| run_inputs(session, arguments));
    }
    let database = match arguments.database.open() {
        Ok(database) => database,
        Err(error) => return fail(&Stop::failed(error)),
    };
    let status = run_inputs(Session::new(&database, arguments.format), arguments);
    match database.close() {
        Ok(()) => status,
        Err(error) => fail(&Stop::failed(error)),
    }
}

fn run_inputs(mut session: Session, arguments: &Arguments) -> ExitCode {
    let outcome = match arguments.inputs.in_order() {
        [] if io::stdin().is_terminal() => prompt::run(&mut session),
        [] => Input::Stdin.run(&mut session),
        inputs => inputs.iter().try_for_each(|input| input.run(&mut session)),
    };
    let status = outcome.map_or_else(|stop| fail(&stop), |()| ExitCode::SUCCESS);
    session.end();
    status
}

/// Runs the files that a server starts with, and logs what they report.
pub(crate) fn run_files(database: &Database, files: &[PathBuf]) -> Result<(), String> {
    for file in files {
        let (name, mut connection) = (file.display().to_string(), database.connect());
        let bytes = fs::read(file).map_err(|cause| format!("cannot read {name}: {cause}"))?;
        let mut script = Script::new();
        script.push(&read_text(&bytes).map_err(|cause| format!("{name}: {cause}"))?);
        connection.set_base_dir(Path::new(".").join(file.parent().unwrap_or(Path::new(""))));
        while let Some(statement) = script.next_statement().or_else(|| script.finish()) {
            let place = |position| session::place(&name, &statement, position);
            let failed = |error: sluicedb::Error| format!("{}: {error}", place(error.position()));
            match connection.execute(statement.text()).map_err(failed)? {
                Outcome::Done(done) => {
                    done.warnings()
                        .iter()
                        .for_each(|warning| tracing::warn!(place = place(None), "{warning}"));
                }
                Outcome::Rows(mut rows) => {
                    rows.try_for_each(|batch| batch.map(drop)).map_err(failed)?
                }
                _ => return Err(format!("{}: a subscription would never end", place(None))),
            }
        }
        if connection.transaction_status() != TransactionStatus::Idle {
            return Err(format!("{name}: the last transaction has no COMMIT"));
        }
    }
    Ok(())
}

fn fail(stop: &Stop) -> ExitCode {
    stop.message().into_iter().for_each(report);
    match stop {
        Stop::OutputClosed => ExitCode::SUCCESS,
        // What a shell reports for a command that SIGINT ended.
        Stop::Interrupted => ExitCode::from(130),
        Stop::Lost(_) | Stop::Failed { .. } => ExitCode::FAILURE,
    }
}
