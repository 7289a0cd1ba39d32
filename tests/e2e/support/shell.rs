//! A `sluicedb sql` process that is kept alive, fed statements and killed.

use std::io::{BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use sluicedb_harness::DEADLINE;
use tempfile::NamedTempFile;

use super::{Row, Session, csv, row};

/// Selected after each script, under its own name, to show where the script's output ends.
const MARKER: &str = "end_of_output";
const SIGKILL: i32 = 9;

/// The binary that Cargo built along with these tests.
pub(crate) fn binary() -> PathBuf {
    let tests = env::current_exe().unwrap();
    let binary = tests.ancestors().nth(2).unwrap().join("sluicedb");
    assert!(
        binary.is_file(),
        "{} is missing: run the tests with `cargo xtask test`, which builds it",
        binary.display()
    );
    binary
}

pub(crate) struct Shell {
    process: Child,
    output: Receiver<Row>,
    errors: NamedTempFile,
}

impl Shell {
    /// Returns at once, while the process may still be opening its data.
    pub(crate) fn spawn(data: &Path, workers: usize) -> Self {
        let errors = NamedTempFile::new().unwrap();
        let mut process = Command::new(binary())
            .args([
                "sql",
                "--format",
                "csv",
                "--workers",
                &workers.to_string(),
                "--data",
            ])
            .arg(data)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(errors.reopen().unwrap())
            .spawn()
            .unwrap();
        let stdout = BufReader::new(process.stdout.take().unwrap());
        let (sender, output) = mpsc::channel();
        thread::spawn(move || csv::records(stdout).try_for_each(|record| sender.send(record)));
        Self {
            process,
            output,
            errors,
        }
    }

    /// Gives the output of `script`, or `None` if it is still running after `patience`. From then
    /// on the shell is only good for killing.
    pub(crate) fn run_for(&mut self, script: &str, patience: Duration) -> Option<Vec<Row>> {
        let input = format!("{script};\nSELECT '{MARKER}' AS {MARKER};\n");
        if self
            .process
            .stdin
            .as_mut()
            .unwrap()
            .write_all(input.as_bytes())
            .is_err()
        {
            self.report_exit(script);
        }
        let deadline = Instant::now() + patience;
        let marker = [row([MARKER]), row([MARKER])];
        let mut records = Vec::new();
        while !records.ends_with(&marker) {
            match self
                .output
                .recv_timeout(deadline.saturating_duration_since(Instant::now()))
            {
                Ok(record) => records.push(record),
                Err(RecvTimeoutError::Timeout) => return None,
                Err(RecvTimeoutError::Disconnected) => self.report_exit(script),
            }
        }
        records.truncate(records.len() - marker.len());
        Some(records)
    }

    /// Sends SIGKILL, and fails if the process had already ended in another way.
    pub(crate) fn kill(mut self) {
        self.process.kill().unwrap();
        if self.process.wait().unwrap().signal() != Some(SIGKILL) {
            self.report_exit("the time before the kill");
        }
    }

    fn finish(&mut self, script: &str) -> Vec<Row> {
        let output = self.run_for(script, DEADLINE);
        output.unwrap_or_else(|| panic!("sluicedb hangs in: {script}\n{}", self.stderr()))
    }

    fn report_exit(&mut self, script: &str) -> ! {
        let status = self.process.wait().unwrap();
        panic!("sluicedb ended ({status}) in: {script}\n{}", self.stderr());
    }

    fn stderr(&self) -> String {
        fs::read_to_string(&self.errors).unwrap()
    }
}

impl Session for Shell {
    fn run(&mut self, statement: &str) {
        self.finish(statement);
    }

    fn select(&mut self, query: &str) -> Vec<Row> {
        let mut records = self.finish(query);
        assert!(
            !records.is_empty(),
            "no header for: {query}\n{}",
            self.stderr()
        );
        records.split_off(1)
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
