//! What a test takes from its surroundings, and what happens when that is missing.

use std::env;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::PathBuf;
use std::thread;

/// The variable that names a file to which every skipped test adds a line.
pub const SKIP_LOG_VARIABLE: &str = "SLUICEDB_SKIP_LOG";

/// The folder of sample journals named by `SLUICEDB_CORPUS`.
///
/// When the variable is unset, the calling test is named as skipped.
pub fn corpus() -> Option<PathBuf> {
    let Some(path) = env::var_os("SLUICEDB_CORPUS").filter(|path| !path.is_empty()) else {
        report_skipped("SLUICEDB_CORPUS is not set");
        return None;
    };
    let path = PathBuf::from(path);
    assert!(
        path.is_dir(),
        "SLUICEDB_CORPUS names {}, which is not a folder",
        path.display()
    );
    Some(path)
}

/// `SLUICEDB_SEED` if it is set, or else `default`. A failing test's output shows the choice.
pub fn seed(default: u64) -> u64 {
    let seed = env::var("SLUICEDB_SEED").map_or(default, |text| {
        text.parse().expect("SLUICEDB_SEED must be a whole number")
    });
    println!("SLUICEDB_SEED={seed}");
    seed
}

/// Whether these programs, or files of absolute paths, are there. If not, the calling test is
/// named as skipped, or fails under `CI=true`.
pub fn has_programs(names: &[&str]) -> bool {
    names
        .iter()
        .all(|name| require(name, find_on_path(name).is_some()))
}

/// A folder in `SLUICEDB_CLIENTS`, where `.ci/clients` installs drivers. Without it, the calling
/// test is named as skipped, or fails under `CI=true`.
pub fn client_library(name: &str) -> Option<PathBuf> {
    let folder = env::var_os("SLUICEDB_CLIENTS").map(|own| PathBuf::from(own).join(name));
    let folder = folder.filter(|own| own.is_dir());
    require(&format!("{name} in SLUICEDB_CLIENTS"), folder.is_some());
    folder
}

/// Passes `installed` on, after skipping or failing the calling test if it is false.
pub(crate) fn require(server: &str, installed: bool) -> bool {
    if !installed {
        let in_ci = env::var("CI").is_ok_and(|value| value == "true");
        assert!(
            !in_ci,
            "{server} is not installed, and CI=true forbids skipping its tests"
        );
        report_skipped(&format!("{server} is not installed"));
    }
    installed
}

pub(crate) fn find_on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|dir| dir.join(program))
        .find(|path| path.is_file())
}

fn report_skipped(reason: &str) {
    let line = format!(
        "{}: {reason}\n",
        thread::current().name().unwrap_or("a test")
    );
    // Unlike `eprintln!`, this is not swallowed by the test runner when the test passes.
    let _ = write!(io::stderr(), "skipped {line}");
    if let Some(path) = env::var_os(SKIP_LOG_VARIABLE) {
        OpenOptions::new()
            .create(true)
            .append(true)
            .open(path)
            .and_then(|mut log| log.write_all(line.as_bytes()))
            .expect("record the skipped test");
    }
}
