//! A long run of the SQL fuzzer.

use std::collections::HashSet;
use std::panic;
use std::process::ExitCode;
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use clap::Parser;
use sluicedb_harness::Postgres;
use sluicedb_tests::fuzz::Campaign;

const QUERIES_PER_PROGRESS_LINE: usize = 500;

/// Compares random queries over random transactions with PostgreSQL
#[derive(Parser)]
#[command(bin_name = "cargo xtask fuzz sql [--release]")]
struct Arguments {
    /// How many queries to judge
    #[arg(long, default_value_t = 20_000)]
    queries: usize,
    /// The seed of the first case [default: a random one]
    #[arg(long)]
    seed: Option<u64>,
    /// Stop at so many findings
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    findings: u16,
    /// How many cases run at once [default: one a core]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=64))]
    jobs: Option<u16>,
    /// Shrink and show refusals as findings
    #[arg(long)]
    shrink_refusals: bool,
    /// Save time: repeat a one-off query only when its answer is new
    #[arg(long)]
    skip_repeats: bool,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let cores = || thread::available_parallelism().map_or(1, |count| count.get().min(64));
    let campaign = Campaign {
        seed: (arguments.seed).unwrap_or_else(|| rand::random::<u32>().into()),
        queries: arguments.queries,
        findings: arguments.findings.into(),
        jobs: arguments.jobs.map_or_else(cores, usize::from),
        shrinks_refusals: arguments.shrink_refusals,
        skips_repeats: arguments.skip_repeats,
        tamper: None,
        venue: None,
    };
    show_each_panic_once();
    let (server, started) = (Postgres::start(), Instant::now());
    println!("Seeds from {}", campaign.seed);
    let shown = Mutex::new((0, 0));
    let report = campaign.run(&server.url(), |report| {
        let (findings, lines) = &mut *shown.lock().expect("printing does not panic");
        report.findings[*findings..]
            .iter()
            .for_each(|finding| println!("\n{finding}"));
        *findings = report.findings.len();
        if report.queries / QUERIES_PER_PROGRESS_LINE > *lines {
            *lines = report.queries / QUERIES_PER_PROGRESS_LINE;
            let (queries, refused, seconds) =
                (report.queries, report.refused, started.elapsed().as_secs());
            eprintln!("{queries} queries, {refused} refused, {findings} findings, {seconds} s");
        }
    });
    println!("{report}");
    match report.findings.is_empty() && report.queries >= campaign.queries {
        true => ExitCode::SUCCESS,
        false => ExitCode::FAILURE,
    }
}

/// Shrinking repeats a panic hundreds of times.
fn show_each_panic_once() {
    let (show, places) = (panic::take_hook(), Mutex::new(HashSet::new()));
    panic::set_hook(Box::new(move |panic| {
        let place = panic.location().map(ToString::to_string);
        if places.lock().is_ok_and(|mut places| places.insert(place)) {
            show(panic);
        }
    }));
}
