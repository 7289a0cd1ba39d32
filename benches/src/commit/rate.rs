//! Writers that commit as fast as they can, under a transactional view or under a trigger.

use std::path::Path;
use std::sync::atomic::{AtomicI64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::orders::{self, AGGREGATE, INSERT, Order, READ_TOTALS};
use super::{Options, Result, join, sqlite};

/// Numbers of writers, each with the least rate that we aim at, as a multiple of SQLite's.
const TARGETS: [(usize, f64); 2] = [(1, 0.7), (32, 3.0)];

/// Enough for SQLite's log to reach its full size, from which on it is overwritten.
const WARM_UP_COMMITS: i64 = 1000;

/// Commits one order.
type Writer<'a> = Box<dyn FnMut(Order) -> Result + 'a>;

pub(super) fn run(options: &Options, data_dir: &Path) -> Result {
    println!(
        "\nOne-row transactions a second; medians of {} rounds of {} ms; answers checked",
        options.rounds, options.round_ms
    );
    println!(
        "{:>8}{:>10}{:>10}{:>18}{:>8}{:>16}{:>8}",
        "writers", "SQLite", "SluiceDB", "commits per sync", "ratio", "lowest, highest", "target"
    );
    TARGETS
        .into_iter()
        .try_for_each(|(writers, target)| compare(writers, target, options, data_dir))
}

fn compare(writers: usize, target: f64, options: &Options, data_dir: &Path) -> Result {
    let scratch = TempDir::new_in(data_dir)?;
    let peer_path = scratch.path().join("sqlite");
    let peer = sqlite::create(&peer_path)?;
    let database = orders::create(&scratch.path().join("sluicedb"), Some("transactional"))?;
    let theirs = Load::warmed_up(|drive| {
        let connection = sqlite::connect(&peer_path)?;
        let mut insert = connection.prepare(INSERT)?;
        drive(Box::new(move |order| {
            Ok(insert.execute(order).map(drop)?)
        }))
    })?;
    let ours = Load::warmed_up(|drive| {
        let mut connection = database.connect();
        let insert = connection.prepare(INSERT)?;
        drive(Box::new(move |order| {
            Ok(connection.execute_with(&insert, order).map(drop)?)
        }))
    })?;

    let (before, length) = (
        database.statistics(),
        Duration::from_millis(options.round_ms),
    );
    let (mut their_rates, mut our_rates) = (Vec::new(), Vec::new());
    for _ in 0..options.rounds {
        their_rates.push(theirs.round(writers, length)?);
        our_rates.push(ours.round(writers, length)?);
    }
    let after = database.statistics();

    for query in [READ_TOTALS, AGGREGATE] {
        orders::check("SQLite", sqlite::totals(&peer, query)?, theirs.written())?;
        orders::check(
            "SluiceDB",
            database.connect().query_as(query, ())?,
            ours.written(),
        )?;
    }
    database.clone().close()?;

    let mut ratios: Vec<f64> = our_rates
        .iter()
        .zip(&their_rates)
        .map(|(ours, theirs)| ours / theirs)
        .collect();
    let ratio = sort_to_median(&mut ratios);
    println!(
        "{writers:>8}{:>10.0}{:>10.0}{:>18.1}{ratio:>8.2}{:>16}{target:>8.1}  {}",
        sort_to_median(&mut their_rates),
        sort_to_median(&mut our_rates),
        (after.commits - before.commits) as f64 / (after.syncs - before.syncs) as f64,
        format!("{:.2}, {:.2}", ratios[0], ratios[ratios.len() - 1]),
        if ratio >= target { "met" } else { "MISSED" }
    );
    Ok(())
}

/// The orders that go to one engine.
struct Load<C> {
    /// Makes a writer on the calling thread, and hands it to the code that drives it.
    connect: C,
    next_id: AtomicI64,
}

impl<C: Fn(&mut dyn FnMut(Writer<'_>) -> Result) -> Result + Sync> Load<C> {
    fn warmed_up(connect: C) -> Result<Self> {
        connect(&mut |mut write| {
            (0..WARM_UP_COMMITS)
                .map(orders::order)
                .try_for_each(&mut write)
        })?;
        Ok(Self {
            connect,
            next_id: WARM_UP_COMMITS.into(),
        })
    }

    /// Commits a second. Those that end after the round don't count, and nor does their time, so
    /// that writers who are still waiting for SQLite's lock cost it nothing.
    fn round(&self, writers: usize, length: Duration) -> Result<f64> {
        // The writers are under way by then.
        let start = Instant::now() + length / 10;
        let timed = start..start + length;
        let write_until_end = || {
            let mut commits = 0_u32;
            (self.connect)(&mut |mut write| loop {
                write(orders::order(self.next_id.fetch_add(1, Ordering::Relaxed)))?;
                let now = Instant::now();
                commits += u32::from(timed.contains(&now));
                if now >= timed.end {
                    return Ok(());
                }
            })?;
            Ok(commits)
        };
        let commits: u32 = thread::scope(|scope| {
            let threads: Vec<_> = (0..writers).map(|_| scope.spawn(write_until_end)).collect();
            threads.into_iter().map(join).sum::<Result<_>>()
        })?;
        Ok(f64::from(commits) / length.as_secs_f64())
    }

    fn written(&self) -> impl Iterator<Item = Order> {
        (0..self.next_id.load(Ordering::Relaxed)).map(orders::order)
    }
}

fn sort_to_median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}
