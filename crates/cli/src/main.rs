//! The `sluicedb` command. Each subcommand that does work is one module.

mod backup;
mod cluster;
mod database;
mod log;
mod room;
mod secret;
mod serve;
mod sql;

use std::fmt;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A streaming SQL database: views that stay current over a stream of transactions
#[derive(Parser)]
#[command(name = "sluicedb", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run SQL from files, arguments, standard input or a prompt
    Sql(sql::Arguments),
    /// Serve a database over the PostgreSQL protocol, with metrics and a console
    Serve(Box<serve::Arguments>),
    /// Copy a stopped or running database, or add to an earlier copy
    Backup(backup::Backup),
    /// Make a database from a backup, perhaps as of a version or a time
    Restore(backup::Restore),
    /// Verify a stopped database or a backup, and change no file
    Check(backup::Check),
    /// Read, check and copy Tarantool's journal files
    #[command(subcommand)]
    Log(Box<log::Command>),
    /// Print the script that completes these commands in a shell
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    match Arguments::parse().command {
        Command::Sql(arguments) => sql::run(&arguments),
        Command::Serve(arguments) => serve::run(&arguments),
        Command::Backup(arguments) => backup::conclude(arguments.run()),
        Command::Restore(arguments) => backup::conclude(arguments.run()),
        Command::Check(arguments) => backup::conclude(arguments.run()),
        Command::Log(command) => log::run(&command),
        Command::Completions { shell } => print_completions(shell),
    }
}

fn print_completions(shell: clap_complete::Shell) -> ExitCode {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "sluicedb", &mut script);
    match io::stdout().write_all(&script) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            report(format_args!("error: cannot write the script: {cause}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Writes a line to standard error. Unlike `eprintln!`, it goes on if nobody is reading.
fn report(line: impl fmt::Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}
