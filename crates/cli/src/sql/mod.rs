//! `sluicedb sql`: runs statements and prints their results.

mod builds;
mod decode;
mod inputs;
mod interrupt;
mod output;
mod prompt;
mod session;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::Args;

use self::inputs::{Input, Inputs};
use self::output::Format;
use self::session::{Session, Stop};
use crate::database::DatabaseOptions;
use crate::report;

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    inputs: Inputs,

    /// How rows are printed
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,

    #[command(flatten)]
    database: DatabaseOptions,
}

pub(crate) fn run(arguments: &Arguments) -> ExitCode {
    let database = match arguments.database.open() {
        Ok(database) => database,
        Err(error) => return fail(&Stop::failed(error)),
    };
    let mut session = Session::new(&database, arguments.format);
    let outcome = match arguments.inputs.in_order() {
        [] if io::stdin().is_terminal() => prompt::run(&mut session),
        [] => Input::Stdin.run(&mut session),
        inputs => inputs.iter().try_for_each(|input| input.run(&mut session)),
    };
    let status = outcome.map_or_else(|stop| fail(&stop), |()| ExitCode::SUCCESS);
    session.end();
    match database.close() {
        Ok(()) => status,
        Err(error) => fail(&Stop::failed(error)),
    }
}

fn fail(stop: &Stop) -> ExitCode {
    match stop {
        Stop::OutputClosed => ExitCode::SUCCESS,
        // What a shell reports for a command that SIGINT ended.
        Stop::Interrupted => ExitCode::from(130),
        Stop::Failed { place, message } => {
            match place {
                Some(place) => report(format_args!("{place}: error: {message}")),
                None => report(format_args!("error: {message}")),
            }
            ExitCode::FAILURE
        }
    }
}
