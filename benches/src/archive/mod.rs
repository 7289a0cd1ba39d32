//! Ingest, downsampling, size and export of an embedded archive, beside DuckDB.

mod input;
mod ours;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use clap::{Args, ValueEnum, value_parser};
use sluicedb::arrow::array::{AsArray, RecordBatch};
use sluicedb::arrow::compute::{cast, concat_batches};
use sluicedb::arrow::datatypes::{DataType, Float64Type};
use tempfile::TempDir;

use self::input::{ENTITIES, METRICS};
use self::ours::{Api, Sql};
use crate::measure::{MIB, Usage, median};
use crate::{Result, machine};

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    workload: Workload,
    /// Timed runs of each query
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
    /// What a child process does, so that its memory is measured alone
    #[arg(long, hide = true, requires = "scratch")]
    step: Option<Step>,
    #[arg(long, hide = true)]
    scratch: Option<PathBuf>,
}

#[derive(Args, Clone, Copy)]
struct Workload {
    /// Points, in thousands
    #[arg(long, default_value_t = 20_000, value_parser = value_parser!(u32).range(1..))]
    thousands: u32,
    /// Keep all digits of the values, which are otherwise hundredths
    #[arg(long)]
    full_precision: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Step {
    Generate,
    Ingest,
    Compact,
    Export,
}

impl Workload {
    fn steps(self) -> usize {
        self.thousands as usize * 1000 / ENTITIES
    }

    fn rows(self) -> u64 {
        (self.steps() * ENTITIES) as u64
    }
}

struct Peer {
    ingest: Duration,
    query: Duration,
    bytes: u64,
    answer: RecordBatch,
}

pub(crate) fn run(options: &Options) -> Result {
    let workload = options.workload;
    if let (Some(step), Some(scratch)) = (options.step, &options.scratch) {
        let (points, data) = (scratch.join("points"), scratch.join("api"));
        return match step {
            Step::Generate => input::write(&points, workload),
            Step::Ingest => Api::open(&data)?.ingest(&points),
            Step::Compact => Api::open(&data)?.compact(),
            Step::Export => Api::open(&data)?.export(workload),
        };
    }
    machine::describe()?;
    machine::describe_duckdb()?;
    let scratch = TempDir::new_in(machine::data_dir()?)?;
    let (points, data) = (scratch.path().join("points"), scratch.path().join("api"));
    let child = |step: &str| {
        let mut command = Command::new(env::current_exe()?);
        command
            .args(env::args_os().skip(1))
            .args(["--step", step, "--scratch"]);
        Usage::of(command.arg(scratch.path()))
    };
    child("generate")?;
    let (ingest, compaction) = (child("ingest")?, child("compact")?);
    let (bytes, export) = (size_of(&data)?, child("export")?);
    let peer = peer(scratch.path(), &points, options.runs)?;
    let timed = |query: &mut dyn FnMut() -> Result<Vec<RecordBatch>>| -> Result<Duration> {
        let mut times = Vec::new();
        for _ in 0..options.runs {
            let (started, answer) = (Instant::now(), query()?);
            times.push(started.elapsed());
            check(&answer, &peer.answer)?;
        }
        Ok(median(times))
    };

    let api = Api::open(&data)?;
    let raw = timed(&mut || api.downsample("m", workload))?;
    api.roll_up()?;
    let rolled = timed(&mut || api.downsample("hourly", workload))?;
    let (started, sql_data) = (Instant::now(), scratch.path().join("sql"));
    Sql::ingest(&sql_data, &points)?;
    let (sql_ingest, mut sql) = (started.elapsed(), Sql::compact(&sql_data)?);
    let (sql_whole, sql_raw) = (started.elapsed(), timed(&mut || sql.downsample(false))?);
    let whole = ingest.wall + compaction.wall;
    sql.roll_up()?;
    let sql_rolled = timed(&mut || sql.downsample(true))?;

    let rows = workload.rows();
    println!(
        "\n{rows} points of {METRICS} metrics from {ENTITIES} entities; median query times; answers checked"
    );
    println!("{:<22}{:>12}{:>12}{:>12}", "", "DuckDB", "trait", "SQL");
    for (label, times) in [
        ("durable ingest", [peer.ingest, ingest.wall, sql_ingest]),
        ("with full compaction", [peer.ingest, whole, sql_whole]),
        ("hourly downsample", [peer.query, raw, sql_raw]),
        ("the same, by rollup", [peer.query, rolled, sql_rolled]),
    ] {
        let times = times.map(|own| format!("{:>10.3} s", own.as_secs_f64()));
        println!("{label:<22}{}", times.concat());
    }
    println!(
        "{:<22}{:>8} MiB{:>8} MiB\n",
        "size on disk",
        peer.bytes / MIB,
        bytes / MIB
    );
    let speed = |peer: Duration, own: [Duration; 2]| own.map(|own| peer.div_duration_f64(own));
    let [own, by_sql] = speed(peer.ingest, [ingest.wall, sql_ingest]);
    println!(
        "ingest:      {own:.2} times DuckDB's rate, and {by_sql:.2} by SQL; the target is 3 or more"
    );
    let [own, by_sql] = speed(peer.ingest, [whole, sql_whole]);
    println!("             {own:.2} and {by_sql:.2} with full compaction");
    let [own, by_sql] = speed(peer.query, [raw, sql_raw]).map(f64::recip);
    println!(
        "downsample:  {own:.2} times DuckDB's time, and {by_sql:.2} by SQL; the target is 2 or less"
    );
    let [own, by_sql] = speed(peer.query, [rolled, sql_rolled]);
    println!(
        "rollup:      {own:.1} times DuckDB's speed, and {by_sql:.1} by SQL; the target is 10 or more"
    );
    println!(
        "size:        {:.2} times DuckDB's; the target is 0.5 or less",
        bytes as f64 / peer.bytes as f64
    );
    println!(
        "peak memory: {} MiB in the ingest, {} MiB in an export of {:.1} s; the target is under 512",
        ingest.peak_rss_bytes.max(compaction.peak_rss_bytes) / MIB,
        export.peak_rss_bytes / MIB,
        export.wall.as_secs_f64()
    );
    Ok(())
}

fn peer(scratch: &Path, points: &Path, runs: u32) -> Result<Peer> {
    let (database, answer) = (scratch.join("peer.duckdb"), scratch.join("answer"));
    let mut command = Command::new("python3");
    command
        .args(["-c", include_str!("peer.py")])
        .args([points, &database, &answer]);
    let output = command.arg(runs.to_string()).output()?;
    if !output.status.success() {
        return Err(format!("DuckDB failed: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    let mut times = Vec::new();
    for line in String::from_utf8(output.stdout)?.lines() {
        times.push(Duration::from_secs_f64(line.parse()?));
    }
    let answer = input::read(&answer)?;
    let (schema, batches) = (
        answer.schema(),
        answer.collect::<std::result::Result<Vec<_>, _>>()?,
    );
    Ok(Peer {
        ingest: times.remove(0),
        query: median(times),
        bytes: size_of(&database)?,
        answer: concat_batches(&schema, &batches)?,
    })
}

fn size_of(path: &Path) -> Result<u64> {
    match path.is_dir() {
        true => fs::read_dir(path)?
            .map(|entry| size_of(&entry?.path()))
            .sum(),
        false => Ok(path.metadata()?.len()),
    }
}

/// Sums of floats may differ in their last digits.
fn check(answer: &[RecordBatch], expected: &RecordBatch) -> Result {
    let answer = concat_batches(answer.first().ok_or("no rows")?.schema_ref(), answer)?;
    let keys = |rows: &RecordBatch| -> Result<_> {
        Ok([
            cast(rows.column(0), &DataType::Int64)?,
            cast(rows.column(1), &DataType::Utf8)?,
        ])
    };
    let is_close = |place: usize| {
        let [own, other] =
            [&answer, expected].map(|rows| rows.column(place).as_primitive::<Float64Type>());
        (own.iter().zip(other)).all(|(a, b)| a.zip(b).is_some_and(|(a, b)| (a - b).abs() < 1e-9))
    };
    match keys(&answer)? == keys(expected)? && (2..2 + METRICS).all(is_close) {
        true => Ok(()),
        false => Err("an answer differs from DuckDB's".into()),
    }
}
