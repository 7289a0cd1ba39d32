//! Crashes a database again and again, and checks each recovery against a model.
//!
//! A seed decides one database's workload and where its faults strike, but not how threads interleave.

mod checks;
#[cfg(target_os = "linux")]
mod disk;
mod kills;
mod life;
mod model;
mod shell;
#[cfg(target_os = "linux")]
mod simulation;
mod soak;

use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use clap::Parser;
use sluicedb_harness::DEADLINE;

type Result<T = ()> = std::result::Result<T, String>;

/// Each seed's database goes through so many.
const CRASHES_PER_LIFE: u64 = 25;

#[derive(Parser)]
#[command(bin_name = "cargo xtask torture")]
struct Options {
    /// Crashes on a simulated disk
    #[arg(long, default_value_t = 10_000)]
    crashes: u64,
    /// SIGKILLs of the real binary
    #[arg(long, default_value_t = 500)]
    kills: u64,
    /// Instead of those, rewrite a fixed set of keys for so many minutes
    #[arg(long, value_name = "MINUTES")]
    soak: Option<f64>,
    /// The first seed
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Databases at a time
    #[arg(long, default_value_t = 3)]
    jobs: usize,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let outcome = match options.soak {
        Some(minutes) => soak::run(Duration::from_secs_f64(60.0 * minutes), options.seed),
        None => crash(&options),
    };
    outcome.map_or_else(
        |failure| {
            eprintln!("error: {failure}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn crash(options: &Options) -> Result {
    #[cfg(target_os = "linux")]
    run_lives("crashes", options.crashes, options, |seed| {
        simulation::run(seed, CRASHES_PER_LIFE, None)
    })?;
    run_lives("kills", options.kills, options, |seed| {
        kills::run(seed, CRASHES_PER_LIFE)
    })
}

fn run_lives(
    kind: &str,
    count: u64,
    options: &Options,
    life: fn(u64) -> Result<life::Tally>,
) -> Result {
    let (lives, next, started) = (
        count.div_ceil(CRASHES_PER_LIFE),
        AtomicU64::new(0),
        Instant::now(),
    );
    let work = || {
        let mut tally = life::Tally::default();
        loop {
            let number = next.fetch_add(1, Ordering::Relaxed);
            if number >= lives {
                return Ok(tally);
            }
            let seed = options.seed + number;
            tally += unless_it_hangs(move || life(seed)).map_err(|failure| {
                next.store(lives, Ordering::Relaxed);
                format!("in the {kind} of seed {seed}: {failure}")
            })?;
        }
    };
    let tallies: Vec<Result<_>> = thread::scope(|scope| {
        let jobs: Vec<_> = (0..options.jobs).map(|_| scope.spawn(work)).collect();
        jobs.into_iter().map(|own| own.join().unwrap()).collect()
    });
    let mut all = life::Tally::default();
    for tally in tallies {
        all += tally?;
    }
    println!(
        "{} {kind} in {:.0?}: {all}",
        lives * CRASHES_PER_LIFE,
        started.elapsed()
    );
    Ok(())
}

fn unless_it_hangs<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, outcome) = mpsc::channel();
    thread::spawn(move || sender.send(work()));
    outcome
        .recv_timeout(DEADLINE)
        .unwrap_or_else(|end| match end {
            mpsc::RecvTimeoutError::Timeout => Err("it hangs".to_owned()),
            mpsc::RecvTimeoutError::Disconnected => Err("it has panicked".to_owned()),
        })
}

#[cfg(test)]
mod tests {
    use sluicedb_harness::seed;

    use super::*;

    #[test]
    fn kills_lose_and_double_nothing() {
        let seed = seed(1);
        assert!(
            unless_it_hangs(move || kills::run(seed, 10))
                .unwrap()
                .acknowledged
                > 0
        );
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn simulated_crashes_lose_and_double_nothing() {
        for seed in (seed(1)..).take(2) {
            let life = move || simulation::run(seed, CRASHES_PER_LIFE, None);
            assert!(unless_it_hangs(life).unwrap().acknowledged > 0);
        }
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_planted_bug_is_found() {
        use simulation::Bug;
        for (bug, symptoms) in [
            (Bug::NoSyncOf(".xlog"), ["acknowledged", "the journal"]),
            (Bug::NoSyncOf("/out/"), ["sink", "sink"]),
            (Bug::OffsetsApart, ["view", "sink"]),
        ] {
            let life =
                |seed| unless_it_hangs(move || simulation::run(seed, CRASHES_PER_LIFE, Some(bug)));
            let failure = (seed(1)..).take(20).find_map(|seed| life(seed).err());
            let failure = failure.unwrap_or_else(|| panic!("{bug:?} goes unnoticed"));
            assert!(
                symptoms.iter().any(|own| failure.contains(own)),
                "{bug:?}: {failure}"
            );
        }
    }
}
