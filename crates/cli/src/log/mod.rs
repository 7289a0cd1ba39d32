//! `sluicedb log`: reads, checks and copies Tarantool's journal files.

mod error;
mod files;
mod filter;
mod progress;

use std::process::ExitCode;

use clap::Subcommand;

use self::error::{Error, Result};

#[derive(Subcommand)]
pub(crate) enum Command {
}

pub(crate) fn run(command: &Command) -> ExitCode {
    let outcome: Result<()> = match *command {
    };
    outcome.map_or_else(Error::exit, |()| ExitCode::SUCCESS)
}
