//! `sluicedb log`: reads, checks and copies Tarantool's journal files.

mod cat;
mod copy;
mod error;
mod files;
mod filter;
mod progress;
mod restore;
mod rewrite;
mod stat;
mod verify;
mod writing;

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
    /// Copy a file or directory: raw, or the whole transactions that pass filters
    Copy(Box<copy::Arguments>),
    /// Copy a file or directory with another instance id or other replica ids
    Rewrite(rewrite::Arguments),
    /// Write a directory from which Tarantool starts as it was at a point in the past
    Restore(restore::Arguments),
}

pub(crate) fn run(command: &Command) -> ExitCode {
    let outcome: Result<()> = match command {
        Command::Cat(arguments) => cat::run(arguments),
        Command::Stat(arguments) => stat::run(arguments),
        Command::Verify(arguments) => verify::run(arguments),
        Command::Copy(arguments) => copy::run(arguments),
        Command::Rewrite(arguments) => rewrite::run(arguments),
        Command::Restore(arguments) => restore::run(arguments),
    };
    outcome.map_or_else(Error::exit, |()| ExitCode::SUCCESS)
}
