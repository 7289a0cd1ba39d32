//! Build, lint, test and benchmark commands: the same ones locally and in CI.
//!
//! Every heavy call to Cargo selects the whole workspace. Selecting less changes the features of
//! shared dependencies, and Cargo would then build DataFusion a second time.

mod cargo;
mod chart;
mod dist;
mod fuzz;
mod layers;
mod lint;
mod package;
mod promised;
mod test;

use std::env;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use cargo::{Workspace, cargo, run};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "\
usage: cargo xtask COMMAND

  test [ARGS]        run all tests; ARGS go to `cargo test`
  lint               rustfmt, layers, clippy, each light crate alone, rustdoc
  layers             check that crates depend only on the layers beneath them
  fuzz [TARGET...] [--seconds N]
                     fuzz the decoders, each for a minute unless told
  fuzz sql [--queries N] [--seed S] [--release]
                     compare random SQL with PostgreSQL; `--help` has more
  torture [ARGS]     crash and kill a database, and check what it recovers; `--help` has more
  build              make the optimised binary
  dist               make an archive of that, with shell completions, the docs and the example
  package [ARGS]     package every crate, and install and use the packages outside the checkout
  bench NAME [ARGS]  run a benchmark; `bench --help` lists them
  bench crate NAME [ARGS]
                     run the criterion benchmarks of a promised crate
  chart JSON SVG     draw the figures of `bench nexmark`";

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let outcome = match arguments.as_slice() {
        ["test", rest @ ..] => test::run_all(rest),
        ["lint"] => lint::run_all(),
        ["layers"] => Workspace::load().and_then(|workspace| layers::check(&workspace)),
        ["fuzz", "sql", rest @ ..] => fuzz::run_sql(rest),
        ["fuzz", rest @ ..] => fuzz::run_all(rest),
        ["torture", rest @ ..] => torture(rest),
        ["build"] => build(),
        ["dist"] => dist::run_all(),
        ["package", rest @ ..] => package::run_all(rest),
        ["bench", "crate", name, rest @ ..] => bench_crate(name, rest),
        ["bench", rest @ ..] if !rest.is_empty() => bench(rest),
        ["chart", json, svg] => chart::run(json, svg),
        ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    if let Err(error) = outcome {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn build() -> Result {
    println!(
        "{}",
        build_release(&["sluicedb"])?.join("sluicedb").display()
    );
    Ok(())
}

fn torture(arguments: &[&str]) -> Result {
    run(cargo(&["build", "--release", "--workspace"]).args([
        "--bin",
        "sluicedb",
        "--example",
        "torture",
    ]))?;
    let binary = Workspace::load()?
        .target_dir
        .join("release/examples/torture");
    run(Command::new(binary).args(arguments))
}

fn bench(arguments: &[&str]) -> Result {
    let binaries = build_release(&["sluicedb", "sluicedb-benches"])?;
    run(Command::new(binaries.join("sluicedb-benches")).args(arguments))
}

fn bench_crate(name: &str, arguments: &[&str]) -> Result {
    let packages = promised::CRATES.map(|own| own.package);
    let found = promised::CRATES.iter().find(|own| own.package == name);
    let found = found.ok_or_else(|| format!("{name} is none of {}", packages.join(", ")))?;
    run(cargo(&["bench", "--workspace", "--bench", found.bench, "--"]).args(arguments))
}

/// Builds the named binaries and gives the folder that holds them.
fn build_release(binaries: &[&str]) -> Result<PathBuf> {
    let selection = binaries.iter().flat_map(|binary| ["--bin", binary]);
    run(cargo(&["build", "--release", "--workspace"]).args(selection))?;
    Ok(Workspace::load()?.target_dir.join("release"))
}
