//! `sluicedb log`: reads, checks and copies Tarantool's journal files.

mod cat;
mod error;
mod files;
mod filter;
mod progress;
mod stat;
mod verify;

use std::process::ExitCode;

use clap::Subcommand;

use self::error::{Error, Result};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Print the rows of journal files
    Cat(cat::Arguments),
    /// Sum up journal files
    Stat(stat::Arguments),
    /// Check checksums, rows and the chain of logs
    Verify(verify::Arguments),
}

pub(crate) fn run(command: &Command) -> ExitCode {
    let outcome: Result<()> = match command {
        Command::Cat(arguments) => cat::run(arguments),
        Command::Stat(arguments) => stat::run(arguments),
        Command::Verify(arguments) => verify::run(arguments),
    };
    outcome.map_or_else(Error::exit, |()| ExitCode::SUCCESS)
}
