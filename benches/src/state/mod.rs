//! A join whose state is ten times the memory limit, beside the same join without one, and a restart with that state.

mod input;

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use clap::value_parser;
use tempfile::TempDir;

use self::input::{Input, NOTE_BYTES, QUERY, TABLES};
use crate::measure::{MIB, Usage};
use crate::{Result, machine};

const STATE_TO_LIMIT: u64 = 10;
/// A limit under which the caches hold all of the state.
const UNLIMITED_TO_LIMIT: u64 = 8 * STATE_TO_LIMIT;
const MOST_PEAK_TO_LIMIT: f64 = 1.5;
const LEAST_SPEED: f64 = 0.2;
const MOST_RESTART: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The memory limit, from which the size of the input follows
    #[arg(long, default_value_t = 512, value_parser = value_parser!(u64).range(1..1 << 20))]
    limit_mib: u64,
}

struct Figures {
    join: Usage,
    restart: Duration,
    disk_bytes: u64,
}

pub(crate) fn run(options: &Options) -> Result {
    machine::describe()?;
    let limit = options.limit_mib * MIB;
    let rows = limit * STATE_TO_LIMIT / (TABLES.len() * NOTE_BYTES) as u64;
    let input = Input::cached(rows)?;
    let limited = join(&input, limit)?;
    let unlimited = join(&input, limit * UNLIMITED_TO_LIMIT)?;

    println!("\n{rows} rows on each side, with 2 workers; answers checked");
    println!(
        "{:<20}{:>10}{:>10}{:>12}{:>12}{:>10}",
        "", "wall", "CPU", "peak RSS", "on disk", "restart"
    );
    let label = format!("limit of {} MiB", options.limit_mib);
    for (label, own) in [(label.as_str(), &limited), ("unlimited", &unlimited)] {
        println!(
            "{label:<20}{:>8.1} s{:>8.1} s{:>8} MiB{:>8} MiB{:>8.2} s",
            own.join.wall.as_secs_f64(),
            own.join.cpu.as_secs_f64(),
            own.join.peak_rss_bytes / MIB,
            own.disk_bytes / MIB,
            own.restart.as_secs_f64()
        );
    }
    let peak = limited.join.peak_rss_bytes as f64 / limit as f64;
    let speed = unlimited.join.wall.div_duration_f64(limited.join.wall);
    let verdict = |is_met: bool| if is_met { "met" } else { "MISSED" };
    println!(
        "peak: {peak:.2} times the limit; under {MOST_PEAK_TO_LIMIT} {}",
        verdict(peak < MOST_PEAK_TO_LIMIT)
    );
    println!(
        "speed: {speed:.2} of the unlimited; at least {LEAST_SPEED} {}",
        verdict(speed >= LEAST_SPEED)
    );
    println!(
        "restart: under {MOST_RESTART:?} {}",
        verdict(limited.restart < MOST_RESTART)
    );
    Ok(())
}

/// One process defines the view, a second takes all input through it, and a third reads it.
fn join(input: &Input, limit: u64) -> Result<Figures> {
    let (scratch, binary) = (TempDir::new_in(machine::data_dir()?)?, machine::binary()?);
    let sql = |script: &str| {
        let mut command = Command::new(&binary);
        command
            .args(["sql", "--data", "data", "--format", "csv", "--workers", "2"])
            .args([&format!("--memory-limit={}MiB", limit / MIB), "-c", script])
            .current_dir(&scratch);
        command
    };
    let mut script = String::new();
    for table in TABLES {
        fs::create_dir(scratch.path().join(table))?;
        script += &format!(
            "CREATE SOURCE {table} (id BIGINT, branch INTEGER, note TEXT) WITH (connector = 'file', path = '{table}', header = false);"
        );
    }
    Usage::of(&mut sql(&format!(
        "{script} CREATE MATERIALIZED VIEW result AS {QUERY}"
    )))?;
    for table in TABLES {
        let link = scratch.path().join(table).join("rows.csv");
        fs::hard_link(input.file(table), link)?;
    }
    let join = Usage::of(&mut sql("FLUSH"))?;

    let started = Instant::now();
    let mut read = sql("SELECT * FROM result ORDER BY branch");
    let output = read.stderr(Stdio::inherit()).output()?;
    let restart = started.elapsed();
    if output.stdout != input.answer()?.as_bytes() {
        return Err(format!("the view is wrong under a limit of {} MiB", limit / MIB).into());
    }
    Ok(Figures {
        join,
        restart,
        disk_bytes: machine::disk_bytes(&scratch.path().join("data"))?,
    })
}
