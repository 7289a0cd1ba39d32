//! The real binary as a client.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::{Arc, Mutex};

use crate::Result;
use crate::life::Client;

/// Selected after each statement, to show where its output ends.
const MARKER: &str = "end_of_output";

pub(crate) struct Shell {
    pub(crate) process: Arc<Mutex<Child>>,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    errors: tempfile::NamedTempFile,
}

impl Shell {
    /// Returns at once, while the process may still be recovering.
    pub(crate) fn spawn(data: &Path, workers: usize, memory_limit: &str) -> Result<Self> {
        let binary = std::env::current_exe()
            .unwrap()
            .ancestors()
            .nth(2)
            .unwrap()
            .join("sluicedb");
        let errors = tempfile::NamedTempFile::new().unwrap();
        let mut process = Command::new(&binary)
            .args([
                "sql",
                "--format=csv",
                "--memory-limit",
                memory_limit,
                "--workers",
                &workers.to_string(),
                "--data",
            ])
            .arg(data)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(errors.reopen().unwrap())
            .spawn()
            .map_err(|cause| {
                format!(
                    "{}: {cause}; `cargo xtask torture` builds it",
                    binary.display()
                )
            })?;
        Ok(Self {
            input: process.stdin.take().unwrap(),
            output: BufReader::new(process.stdout.take().unwrap()),
            process: Arc::new(Mutex::new(process)),
            errors,
        })
    }

    fn last_words(&mut self) -> String {
        let (status, mut text) = (self.process.lock().unwrap().wait().unwrap(), String::new());
        self.errors.read_to_string(&mut text).unwrap();
        format!(
            "it has ended ({status}): {}",
            text.lines().last().unwrap_or_default()
        )
    }
}

impl Client for Shell {
    fn run(&mut self, statement: &str) -> Result<Vec<Vec<String>>> {
        let script = format!("{statement};\nSELECT '{MARKER}' AS {MARKER};\n");
        let (is_sent, mut lines) = (self.input.write_all(script.as_bytes()).is_ok(), Vec::new());
        while !lines.ends_with(&[MARKER.to_owned(), MARKER.to_owned()]) {
            let mut line = String::new();
            if !is_sent || self.output.read_line(&mut line).is_err() || line.pop() != Some('\n') {
                return Err(self.last_words());
            }
            lines.push(line);
        }
        let rows = lines[..lines.len() - 2].iter().skip(1);
        Ok(rows
            .map(|own| own.split(',').map(str::to_owned).collect())
            .collect())
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let mut process = self.process.lock().unwrap();
        process.kill().unwrap();
        process.wait().unwrap();
    }
}
