//! Builds and runs the fuzzers: those in `tests/fuzz` with libFuzzer on stable Rust, and the one of SQL.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::Result;
use crate::cargo::{Workspace, beside_xtask, capture, cargo, run};

const PACKAGE: &str = "../tests/fuzz";
const TARGETS: [&str; 5] = ["file", "payload", "msgpack", "tarantool", "stored"];
const DEFAULT_SECONDS: u32 = 60;

/// The instrumentation that libFuzzer steers by.
const COVERAGE_FLAGS: &str = "--cfg fuzzing -Cpasses=sancov-module \
    -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
    -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares";

const LIBFUZZER_FLAGS: [&str; 6] = [
    "-max_len=8192",
    "-timeout=10",
    "-rss_limit_mb=1024",
    "-entropic_scale_per_exec_time=1",
    "-print_funcs=0",
    "-print_final_stats=1",
];

pub(crate) fn run_all(arguments: &[&str]) -> Result {
    let (targets, seconds) = parse(arguments)?;
    let folder = Workspace::load()?.target_dir.join("fuzz");
    // Naming the platform keeps the instrumentation out of build scripts and macros.
    let host = capture(Command::new("rustc").args(["--print", "host-tuple"]))?;
    run(in_package(&["build", "--target", host.trim()], &folder)
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env("RUSTFLAGS", COVERAGE_FLAGS))?;
    let binary = folder.join(host.trim()).join("debug/sluicedb-fuzz");
    (targets.iter()).try_for_each(|target| fuzz(&binary, target, seconds, &folder.join(target)))
}

/// The SQL fuzzer takes all arguments but `--release`.
pub(crate) fn run_sql(arguments: &[&str]) -> Result {
    let (release, rest): (Vec<&str>, _) = arguments.iter().partition(|own| **own == "--release");
    run(cargo(&["build", "--workspace", "--example", "sql-fuzz"]).args(release.first()))?;
    let profile = if release.is_empty() {
        "debug"
    } else {
        "release"
    };
    let binary = Workspace::load()?
        .target_dir
        .join(profile)
        .join("examples/sql-fuzz");
    run(Command::new(binary).args(rest))
}

/// The package is outside the workspace, so the workspace's own checks miss it.
pub(crate) fn lint(workspace: &Workspace) -> Result {
    let folder = workspace.target_dir.join("fuzz");
    run(&mut in_package(&["fmt", "--check"], &folder))?;
    run(in_package(&["clippy"], &folder)
        // Nothing is linked, so libFuzzer need not be compiled.
        .env("CUSTOM_LIBFUZZER_PATH", folder.join("libunused.a"))
        .args(["--", "-D", "warnings"]))
}

fn in_package(arguments: &[&str], target_dir: &Path) -> Command {
    let mut command = cargo(arguments);
    command
        .current_dir(beside_xtask(PACKAGE))
        .env("CARGO_TARGET_DIR", target_dir);
    command
}

fn parse<'a>(arguments: &[&'a str]) -> Result<(Vec<&'a str>, u32)> {
    let (mut targets, mut seconds) = (Vec::new(), DEFAULT_SECONDS);
    let mut arguments = arguments.iter().copied();
    while let Some(argument) = arguments.next() {
        if argument == "--seconds" {
            // libFuzzer takes 0 for no limit.
            seconds = (arguments.next().and_then(|number| number.parse().ok()))
                .filter(|seconds| *seconds > 0)
                .ok_or("--seconds takes a whole number above 0")?;
        } else if TARGETS.contains(&argument) {
            targets.push(argument);
        } else {
            let known = TARGETS.join(", ");
            return Err(format!(
                "no fuzz target `{argument}`; the targets are {known}, or `sql` alone"
            )
            .into());
        }
    }
    if targets.is_empty() {
        targets.extend(TARGETS);
    }
    Ok((targets, seconds))
}

fn fuzz(binary: &Path, target: &str, seconds: u32, folder: &Path) -> Result {
    let (corpus, scratch) = (folder.join("corpus"), folder.join("scratch"));
    fs::create_dir_all(&corpus)?;
    fs::create_dir_all(&scratch)?;
    // The last finding joins the corpus, so that runs fail until it is fixed.
    let finding = folder.join("finding");
    if finding.exists() {
        let number = fs::read_dir(&corpus)?.count();
        fs::rename(&finding, corpus.join(format!("finding-{number}")))?;
    }
    let outcome = run(Command::new(binary)
        .env("SLUICEDB_FUZZ_TARGET", target)
        .env("SLUICEDB_FUZZ_SEEDS", &corpus)
        .env("SLUICEDB_FUZZ_SCRATCH", &scratch)
        .args(LIBFUZZER_FLAGS)
        .arg(format!("-max_total_time={seconds}"))
        .arg(format!("-exact_artifact_path={}", finding.display()))
        .arg(&corpus));
    if finding.exists() {
        return Err(format!("`{target}` fails on the input {}", finding.display()).into());
    }
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_pick_targets_and_time() {
        assert_eq!(parse(&[]).unwrap(), (TARGETS.to_vec(), DEFAULT_SECONDS));
        let picked = parse(&["file", "--seconds", "5", "stored"]).unwrap();
        assert_eq!(picked, (vec!["file", "stored"], 5));
        for bad in [&["files"][..], &["--seconds"], &["--seconds", "0"]] {
            assert!(parse(bad).is_err(), "{bad:?}");
        }
    }
}
