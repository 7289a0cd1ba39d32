//! Benchmarks beside their peers, run with `cargo xtask bench NAME`.
//!
//! Each checks its answers and fails on a wrong one. A missed target is printed, and is no failure.

mod archive;
mod catch_up;
mod commit;
mod idle;
mod log;
mod machine;
mod measure;
mod nexmark;
mod postgres;
mod replace;
mod serve;
mod state;
mod store;

use std::process::ExitCode;

use clap::Parser;

// The same allocator as the binary's, for what is measured through the library.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Benchmarks beside their peers.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
enum Benchmark {
    /// Ingest, downsampling, size and export of time series, beside DuckDB
    Archive(archive::Options),
    /// A journal through a join and an aggregate, beside Tarantool's own recovery
    CatchUp(catch_up::Options),
    /// Three Nexmark queries on two processes of one worker, beside one process of two
    Cluster(nexmark::cluster::Options),
    /// One-row transactions under a view, beside SQLite, and how soon a subscriber has them
    Commit(commit::Options),
    /// The CPU time of 100 views while nothing happens
    Idle,
    /// Verifying and copying a journal, beside Tarantool's reader and cp
    Log(log::Options),
    /// Nexmark's q0 to q22 beside Flink and DBSP
    Nexmark(nexmark::Options),
    #[command(hide = true)]
    NexmarkRun(nexmark::Run),
    /// The first copy of pgbench's tables and a backlog of its transactions, beside a native subscriber
    Postgres(postgres::Options),
    /// Replacing a view beside building it anew, and planning large graphs
    Replace(replace::Options),
    /// Prepared lookups in a view beside PostgreSQL, and among 500 connections
    Serve(serve::Options),
    /// A join with ten times as much state as its memory limit, beside one without a limit, and a restart
    State(state::Options),
    /// Writes, reads and scans beside plain fjall, and offset commits that share a sync
    Store(store::Options),
}

fn main() -> ExitCode {
    let outcome = match Benchmark::parse() {
        Benchmark::Archive(options) => archive::run(&options),
        Benchmark::CatchUp(options) => catch_up::run(&options),
        Benchmark::Cluster(options) => nexmark::cluster::run(&options),
        Benchmark::Commit(options) => commit::run(&options),
        Benchmark::Idle => idle::run(),
        Benchmark::Log(options) => log::run(&options),
        Benchmark::Nexmark(options) => nexmark::run(&options),
        Benchmark::NexmarkRun(run) => run.here(),
        Benchmark::Postgres(options) => postgres::run(&options),
        Benchmark::Replace(options) => replace::run(&options),
        Benchmark::Serve(options) => serve::run(&options),
        Benchmark::State(options) => state::run(&options),
        Benchmark::Store(options) => store::run(&options),
    };
    if let Err(error) = outcome {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
