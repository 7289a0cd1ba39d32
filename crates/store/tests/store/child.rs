//! Runs part of a test in a process of its own.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

const DIRECTORY: &str = "SLUICEDB_TEST_CHILD_DIRECTORY";

/// The directory that the parent passed, if this is the child.
pub(crate) fn directory() -> Option<PathBuf> {
    env::var_os(DIRECTORY).map(PathBuf::from)
}

/// A command that runs the calling test again as a child, after the shell commands in `setup`.
pub(crate) fn command(directory: &Path, setup: &str) -> Command {
    let test = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{setup}\nexec \"$@\""), "sh"]);
    command
        .arg(env::current_exe().unwrap())
        .args(["--exact", &test, "--nocapture", "--quiet"]);
    command.env(DIRECTORY, directory);
    command
}

/// Runs the child to its end, and requires that its test passes.
pub(crate) fn run(directory: &Path, setup: &str) {
    let output = command(directory, setup).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && printed.contains(" 1 passed"),
        "{printed}"
    );
}
