//! Runs the tests and the examples, and names those that could not run.

use std::collections::BTreeSet;
use std::fs;
use std::process::{self, Command};

use crate::Result;
use crate::cargo::{Workspace, cargo, run};
use crate::promised::CRATES;

/// The harness adds a line to the file that this names for every test that it skips.
const SKIP_LOG_VARIABLE: &str = "SLUICEDB_SKIP_LOG";

pub(crate) fn run_all(arguments: &[&str]) -> Result {
    let target_dir = Workspace::load()?.target_dir;
    let skip_log = target_dir.join(format!("skipped-tests-{}.txt", process::id()));
    fs::create_dir_all(&target_dir)?;
    fs::write(&skip_log, "")?;

    let outcome = run(cargo(&["test", "--workspace", "--no-fail-fast"])
        .args(arguments)
        .env(SKIP_LOG_VARIABLE, &skip_log));

    let skipped = fs::read_to_string(&skip_log)?;
    fs::remove_file(&skip_log)?;
    if !skipped.is_empty() {
        eprintln!("\nThese tests were skipped, though they are counted as passed above:");
        for line in skipped.lines().collect::<BTreeSet<_>>() {
            eprintln!("  {line}");
        }
    }
    outcome?;
    // With arguments, Cargo may not have built them.
    for promised in CRATES
        .iter()
        .filter(|own| arguments.is_empty() && !own.example_needs_server())
    {
        run(&mut Command::new(
            target_dir.join("debug/examples").join(promised.example),
        ))?;
    }
    Ok(())
}
