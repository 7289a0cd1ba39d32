//! Keeps rewriting a fixed set of keys. Memory, disk use and latency must stay level.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::Result;
use crate::life::{Client, Home};
use crate::shell::Shell;

const KEYS: i64 = 100_000;
const KEYS_PER_WRITE: i64 = 50;
const PERIODS: u32 = 20;
/// Each with the most that it may grow from the second quarter of the run to the last.
const MEASURES: [(&str, f64); 4] = [
    ("memory MiB", 1.2),
    ("disk MiB", 1.2),
    ("median ms", 1.5),
    ("99% ms", 2.0),
];
const VIEWS: [(&str, &str); 3] = [
    (
        "totals",
        "WITH (mode = 'transactional') AS SELECT grp, sum(amount) AS total FROM items GROUP BY grp",
    ),
    (
        "extremes",
        "AS SELECT grp, min(amount), max(amount) FROM items GROUP BY grp",
    ),
    (
        "named",
        "AS SELECT id, name, amount, note FROM items JOIN groups USING (grp)",
    ),
];

pub(crate) fn run(length: Duration, seed: u64) -> Result {
    let (home, mut random) = (Home::new(), StdRng::seed_from_u64(seed));
    let mut shell = Shell::spawn(&home.data(), 2, "256MiB")?;
    shell.run(&format!(
        "CREATE TABLE items (id BIGINT PRIMARY KEY, grp BIGINT, amount BIGINT, note TEXT);
         CREATE TABLE groups (grp BIGINT PRIMARY KEY, name TEXT);
         INSERT INTO groups SELECT n, 'group ' || n FROM generate_series(0, 99) AS g (n);
         INSERT INTO items SELECT n, n % 100, n, repeat(md5(n::text), 8) FROM generate_series(1, {KEYS}) AS g (n)"
    ))?;
    for (name, definition) in VIEWS {
        shell.run(&format!("CREATE MATERIALIZED VIEW {name} {definition}"))?;
    }
    println!(
        "{:>10}{}",
        "rows",
        MEASURES.map(|(name, _)| format!("{name:>12}")).concat()
    );
    let mut periods = Vec::new();
    for _ in 0..PERIODS {
        periods.push(measure(
            &mut shell,
            &home.data(),
            length / PERIODS,
            &mut random,
        )?);
    }
    VIEWS
        .iter()
        .try_for_each(|(name, _)| shell.run(&format!("VERIFY {name}")).map(drop))?;
    let quarters: Vec<_> = periods.chunks(PERIODS as usize / 4).collect();
    let mut grown = Vec::new();
    for (at, (name, allowed)) in MEASURES.into_iter().enumerate() {
        let highest = |quarter: &[[f64; 4]]| quarter.iter().map(|own| own[at]).fold(0.0, f64::max);
        let growth = highest(quarters[3]) / highest(quarters[1]);
        println!(
            "{name}: {growth:.2} times as much in the last quarter as in the second; {allowed} is allowed"
        );
        grown.extend((growth > allowed).then_some(name));
    }
    match grown.is_empty() {
        true => Ok(()),
        false => Err(format!("these are not level: {}", grown.join(", "))),
    }
}

/// The [`MEASURES`] of one period. Each write is timed until it is in a deferred view.
fn measure(
    shell: &mut Shell,
    data: &Path,
    length: Duration,
    random: &mut StdRng,
) -> Result<[f64; 4]> {
    let (started, process) = (Instant::now(), shell.process.lock().unwrap().id());
    let (mut latencies, mut memory, mut disk) = (Vec::new(), 0, 0);
    while latencies.is_empty() || started.elapsed() < length {
        let (first, salt, begun) = (
            random.random_range(1..=KEYS - KEYS_PER_WRITE),
            random.random_range(0..1_000_000),
            Instant::now(),
        );
        let rows = shell.run(&format!(
            "UPDATE items SET amount = id + {salt}, grp = (id + {salt}) % 100, note = repeat(md5((id + {salt})::text), 8)
             WHERE id >= {first} AND id < {first} + {KEYS_PER_WRITE};
             SELECT max >= {first} + {salt} FROM extremes WHERE grp = ({first} + {salt}) % 100"
        ))?;
        latencies.push(begun.elapsed().as_secs_f64() * 1e3);
        if rows != [["true"]] {
            return Err(format!(
                "a write is missing from its view, which says {rows:?}"
            ));
        }
        if latencies.len() % 100 == 1 {
            (memory, disk) = (
                memory.max(resident_bytes(process)?),
                disk.max(disk_bytes(data)),
            );
        }
    }
    latencies.sort_by(f64::total_cmp);
    let [median, high] = [50, 99].map(|percent| latencies[latencies.len() * percent / 100]);
    let figures = [(memory >> 20) as f64, (disk >> 20) as f64, median, high];
    let rows = latencies.len() as i64 * KEYS_PER_WRITE;
    println!(
        "{rows:>10}{}",
        figures.map(|own| format!("{own:>12.1}")).concat()
    );
    Ok(figures)
}

fn resident_bytes(process: u32) -> Result<u64> {
    let status =
        fs::read_to_string(format!("/proc/{process}/status")).map_err(|cause| cause.to_string())?;
    let kib = status
        .split_whitespace()
        .skip_while(|own| *own != "VmRSS:")
        .nth(1);
    kib.and_then(|own| own.parse().ok())
        .map(|own: u64| own << 10)
        .ok_or_else(|| "it has ended".to_owned())
}

/// Files come and go meanwhile.
fn disk_bytes(path: &Path) -> u64 {
    let below: u64 = (fs::read_dir(path).into_iter().flatten().flatten())
        .map(|own| disk_bytes(&own.path()))
        .sum();
    below + fs::metadata(path).map_or(0, |own| 512 * own.blocks())
}
