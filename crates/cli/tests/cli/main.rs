//! Runs the `sluicedb` binary as a user does.

mod backups;
mod errors;
mod faults;
mod formats;
mod home;
mod inputs;
mod listing;
mod log_verify;
mod log_write;
mod server;
mod transactions;

use std::io::Write;
use std::process::{Command, Output, Stdio};

/// `sluicedb sql` with the given arguments, and with all three streams piped.
fn sql(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sluicedb"));
    command.arg("sql").args(arguments);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

/// `sluicedb log` with the given arguments, and with its output piped.
fn log_command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sluicedb"));
    command.arg("log").args(arguments);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Runs `sluicedb log` to its end.
fn log(arguments: &[&str]) -> Ran {
    log_command(arguments).output().unwrap().into()
}

#[derive(Debug)]
struct Ran {
    status: i32,
    stdout: String,
    stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        Self {
            status: output.status.code().expect("no signal ended it"),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl Ran {
    /// The output of a run that succeeded and had nothing to report.
    #[track_caller]
    fn clean(self) -> String {
        assert_eq!((self.status, self.stderr.as_str()), (0, ""));
        self.stdout
    }
}

fn run(arguments: &[&str]) -> Ran {
    run_with_stdin(arguments, b"")
}

fn run_with_stdin(arguments: &[&str], input: &[u8]) -> Ran {
    let mut child = sql(arguments).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    child.wait_with_output().unwrap().into()
}
