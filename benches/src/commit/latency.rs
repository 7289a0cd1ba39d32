//! The time until a subscriber has a commit, at a steady rate of commits.
//!
//! Each writer has a region of its own, so that region's count says which of its commits have come,
//! also where several come as one change.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use sluicedb::{Database, Subscription};
use tempfile::TempDir;

use super::orders::{self, AGGREGATE, INSERT, Order, Total};
use super::{Result, join};
use crate::measure::millis;

const INTERVAL: Duration = Duration::from_millis(1);
const TARGET: Duration = Duration::from_millis(5);

/// They take turns, so that one slow commit does not hold up the next.
const WRITERS: u32 = 8;
/// Commits of each writer in a round. The first few are not timed.
const COMMITS: u32 = 275;
const WARM_UP_COMMITS: usize = 25;

/// How long a subscriber waits for a change before it gives up.
const PATIENCE: Duration = Duration::from_secs(30);

/// A name, and the mode of the view if there is one.
const KINDS: [(&str, Option<&str>); 3] = [
    ("transactional view", Some("transactional")),
    ("deferred view", Some("deferred")),
    ("ephemeral query", None),
];

#[derive(Default)]
struct Samples {
    from_start: Vec<Duration>,
    from_return: Vec<Duration>,
    /// How long the timed commits took, from the first start to the last return of each round.
    elapsed: Duration,
}

pub(super) fn run(rounds: u32, data_dir: &Path) -> Result {
    let mut samples = KINDS.map(|_| Samples::default());
    for _ in 0..rounds {
        for ((_, mode), samples) in KINDS.iter().zip(&mut samples) {
            round(*mode, data_dir, samples)?;
        }
    }
    println!(
        "\nUntil a subscriber has the change; {} commits of each kind; answers checked",
        samples[0].from_start.len()
    );
    println!(
        "{:30}{:>24}{:>24}",
        "", "from the call's start", "from its return"
    );
    println!(
        "{:20}{:>10}{:>12}{:>12}{:>12}{:>12}  p99 from the start within {TARGET:?}",
        "", "commits/s", "p50", "p99", "p50", "p99"
    );
    for ((name, _), mut samples) in KINDS.into_iter().zip(samples) {
        let rate = samples.from_start.len() as f64 / samples.elapsed.as_secs_f64();
        let strict = p50_and_p99(&mut samples.from_start);
        print!("{name:20}{rate:>10.0}");
        for time in strict
            .into_iter()
            .chain(p50_and_p99(&mut samples.from_return))
        {
            print!("{:>12}", millis(time));
        }
        let verdict = match strict[1] <= TARGET {
            true if rate * INTERVAL.as_secs_f64() < 0.98 => "MISSED: the rate was not kept",
            true => "met",
            false => "MISSED",
        };
        println!("  {verdict}");
    }
    Ok(())
}

fn round(mode: Option<&str>, data_dir: &Path, samples: &mut Samples) -> Result {
    let scratch = TempDir::new_in(data_dir)?;
    let database = orders::create(&scratch.path().join("sluicedb"), mode)?;
    let subscription = database.connect().subscribe(match mode {
        Some(_) => "SUBSCRIBE TO totals".to_owned(),
        None => format!("SUBSCRIBE TO ({AGGREGATE})"),
    })?;
    let start = Instant::now() + Duration::from_millis(50);
    let (calls, arrivals) = thread::scope(|scope| -> Result<_> {
        let database = &database;
        let subscriber = scope.spawn(|| receive(subscription));
        let writers: Vec<_> = (0..WRITERS)
            .map(|writer| scope.spawn(move || write(database, writer, start)))
            .collect();
        let calls: Vec<_> = writers.into_iter().map(join).collect::<Result<_>>()?;
        Ok((calls, join(subscriber)?))
    })?;
    database.close()?;

    let (mut first_start, mut last_return) = (Instant::now(), start);
    for (calls, arrivals) in calls.iter().zip(&arrivals) {
        for (call, arrival) in calls.iter().zip(arrivals).skip(WARM_UP_COMMITS) {
            samples.from_start.push(arrival.duration_since(call.start));
            samples
                .from_return
                .push(arrival.saturating_duration_since(call.end));
            (first_start, last_return) = (first_start.min(call.start), last_return.max(call.end));
        }
    }
    samples.elapsed += last_return - first_start;
    Ok(())
}

/// The order that is committed at the start of an interval.
fn order(interval: u32) -> Order {
    let (id, _, amount) = orders::order(interval.into());
    (id, (interval % WRITERS).cast_signed(), amount)
}

/// Takes a writer's turns, and returns when each call began and ended.
fn write(database: &Database, writer: u32, start: Instant) -> Result<Vec<Range<Instant>>> {
    let mut connection = database.connect();
    let insert = connection.prepare(INSERT)?;
    let mut calls = Vec::new();
    for interval in (0..COMMITS).map(|turn| turn * WRITERS + writer) {
        let order = order(interval);
        thread::sleep((start + INTERVAL * interval).saturating_duration_since(Instant::now()));
        let began = Instant::now();
        connection.execute_with(&insert, order)?;
        calls.push(began..Instant::now());
    }
    Ok(calls)
}

/// Returns when each commit of each writer came, and checks that the changes add up to the answer.
fn receive(mut subscription: Subscription) -> Result<Vec<Vec<Instant>>> {
    let mut arrivals = vec![Vec::new(); WRITERS as usize];
    let mut totals = BTreeMap::<Total, i64>::new();
    while arrivals.iter().any(|times| times.len() < COMMITS as usize) {
        let update = subscription
            .recv_timeout(PATIENCE)?
            .ok_or("a commit never reached the subscriber")?;
        for (total, diff) in update.deserialize()? {
            *totals.entry(total).or_default() += diff;
        }
        if !update.is_last() {
            continue;
        }
        let now = Instant::now();
        totals.retain(|_, copies| *copies != 0);
        for (&(region, count, _), &copies) in &totals {
            match arrivals.get_mut(usize::try_from(region)?) {
                Some(times)
                    if copies == 1 && (times.len() as i64..=COMMITS.into()).contains(&count) =>
                {
                    times.resize(count as usize, now);
                }
                _ => return Err(format!("the subscriber has impossible totals: {totals:?}").into()),
            }
        }
    }
    let written = (0..COMMITS * WRITERS).map(order);
    orders::check("the subscriber", totals.into_keys().collect(), written)?;
    Ok(arrivals)
}

fn p50_and_p99(times: &mut [Duration]) -> [Duration; 2] {
    times.sort_unstable();
    [50, 99].map(|percent| times[(times.len() * percent).div_ceil(100) - 1])
}
