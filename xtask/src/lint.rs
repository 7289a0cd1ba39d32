//! Every check that needs no test to run.

use crate::Result;
use crate::cargo::{Workspace, beside_xtask, built_with, cargo, run};
use crate::{fuzz, layers};

/// Crates that users pick alone, each with what its default features must not bring along.
/// A build of the workspace unifies features, so it shows neither that nor a missing feature.
const LIGHT_CRATES: [(&str, &[&str]); 7] = [
    ("sluicedb-store", &["fjall"]),
    ("sluicedb-xlog", &["tokio"]),
    ("sluicedb-graph", &[]),
    ("sluicedb-pipe", &[]),
    ("sluicedb-offsets", &["fjall"]),
    ("sluicedb-flow", &[]),
    ("sluicedb-archive", &[]),
];

pub(crate) fn run_all() -> Result {
    let workspace = Workspace::load()?;
    run(&mut cargo(&["fmt", "--all", "--check"]))?;
    // Anything more would have everybody build DBSP.
    run(cargo(&["fmt", "--check"]).current_dir(beside_xtask("../benches/dbsp")))?;
    layers::check(&workspace)?;
    run(&mut cargo(&[
        "clippy",
        "--workspace",
        "--all-targets",
        "--",
        "-D",
        "warnings",
    ]))?;
    for (package, without) in LIGHT_CRATES {
        if workspace.has(package) {
            check_alone(package, without)?;
        }
    }
    fuzz::lint(&workspace)?;
    run(cargo(&["doc", "--workspace", "--no-deps"]).env("RUSTDOCFLAGS", "-D warnings"))
}

fn check_alone(package: &str, without: &[&str]) -> Result {
    let faults = layers::reach_faults(package, without, &built_with(package, &[])?);
    if !faults.is_empty() {
        return Err(faults.join("\n").into());
    }
    run(&mut cargo(&[
        "clippy",
        "--package",
        package,
        "--",
        "-D",
        "warnings",
    ]))
}
