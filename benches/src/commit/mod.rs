//! How many one-row transactions commit in a second, and how soon a subscriber has each.

mod latency;
mod orders;
mod rate;
mod sqlite;

use std::error::Error;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::thread::ScopedJoinHandle;
use std::time::{Duration, Instant};

use clap::{Args, value_parser};

use crate::machine;
use crate::measure::{median, millis};

/// Its errors pass between threads.
type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

#[derive(Args)]
pub(crate) struct Options {
    /// Timed rounds of each engine, for each number of writers
    #[arg(long, default_value_t = 9, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
    /// The length of such a round, in milliseconds
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u64).range(100..))]
    round_ms: u64,
    /// Rounds of 2,000 commits for each kind of subscription; 0 leaves that part out
    #[arg(long, default_value_t = 5)]
    latency_rounds: u32,
}

pub(crate) fn run(options: &Options) -> crate::Result {
    machine::describe()?;
    measure(options, &machine::data_dir()?).map_err(|error| error as _)
}

fn measure(options: &Options, data_dir: &Path) -> Result {
    println!(
        "          {} to overwrite and sync 4 KiB, as both logs do; {} with the file's times (fsync)",
        millis(overwrite_cost(data_dir, File::sync_data)?),
        millis(overwrite_cost(data_dir, File::sync_all)?)
    );
    println!("peer      {}", sqlite::describe());
    rate::run(options, data_dir)?;
    if options.latency_rounds > 0 {
        latency::run(options.latency_rounds, data_dir)?;
    }
    Ok(())
}

fn overwrite_cost(data_dir: &Path, sync: fn(&File) -> io::Result<()>) -> Result<Duration> {
    let file = tempfile::tempfile_in(data_dir)?;
    let mut times = Vec::new();
    for byte in 0..=100 {
        let started = Instant::now();
        file.write_all_at(&[byte; 4096], 0)?;
        sync(&file)?;
        times.push(started.elapsed());
    }
    Ok(median(times))
}

fn join<T>(thread: ScopedJoinHandle<'_, Result<T>>) -> Result<T> {
    thread.join().map_err(|_| "a thread panicked")?
}
