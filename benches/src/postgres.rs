//! The PostgreSQL source beside a native subscriber, on pgbench's tables and transactions.

use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use postgres::{Client, NoTls};
use sluicedb_harness::Postgres;
use tempfile::TempDir;

use crate::measure::{MIB, Usage, median};
use crate::{Result, machine};

/// Both servers sync, and have room for all their pages.
const SETTINGS: [&str; 5] = [
    "wal_level=logical",
    "fsync=on",
    "shared_buffers=1GB",
    "max_wal_size=8GB",
    // Otherwise the launcher waits five seconds before it starts a worker again.
    "wal_retrieve_retry_interval=10ms",
];
const POLL: Duration = Duration::from_millis(5);
const PATIENCE: Duration = Duration::from_secs(1800);
/// `@` is where the tables are.
const CHECK: &str = "SELECT (SELECT count(*) || ' ' || sum(aid::BIGINT * abalance + aid) FROM @pgbench_accounts) || ' ' || \
    (SELECT sum(tid::BIGINT * tbalance) FROM @pgbench_tellers) || ' ' || (SELECT sum(bid::BIGINT * bbalance) FROM @pgbench_branches) || ' ' || \
    (SELECT count(*) || ' ' || coalesce(sum(aid::BIGINT * delta), 0) FROM @pgbench_history)";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// pgbench's scale: 100,000 accounts each
    #[arg(long, default_value_t = 20)]
    scale: u32,
    /// The transactions of the backlog
    #[arg(long, default_value_t = 100_000)]
    transactions: u32,
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
}

/// The first copy, and the backlog.
#[derive(Default)]
struct Figures {
    times: [Vec<Duration>; 2],
    disk_bytes: u64,
    peak_bytes: u64,
}

pub(crate) fn run(options: &Options) -> Result {
    let publisher = Postgres::start_with(&SETTINGS);
    let (mut upstream, scale) = (
        Client::connect(&publisher.url(), NoTls)?,
        options.scale.to_string(),
    );
    pgbench(&publisher, &["-i", "-q", "-s", &scale])?;
    upstream.batch_execute("CREATE PUBLICATION p FOR ALL TABLES")?;
    let (mut theirs, mut ours) = (Figures::default(), Figures::default());
    for run in 1..=options.runs {
        upstream.batch_execute("TRUNCATE pgbench_history")?;
        upstream.batch_execute("VACUUM")?;
        upstream.batch_execute("CHECKPOINT")?;
        let (mut native, data) = (Native::start()?, TempDir::new_in(machine::data_dir()?)?);
        let create = format!(
            "CREATE SOURCE pg WITH (connector = 'postgres', url = '{}', publication = 'p')",
            publisher.url()
        );
        theirs.times[0].push(native.copy(&publisher)?);
        ours.add(0, Usage::of(&mut sluicedb(data.path(), &create)?)?);
        check(&mut upstream, &mut native, data.path())?;

        native.client.batch_execute("CHECKPOINT")?;
        let each = (options.transactions / 4).to_string();
        pgbench(
            &publisher,
            &["-n", "-M", "prepared", "-c", "4", "-j", "2", "-t", &each],
        )?;
        upstream.batch_execute("CHECKPOINT")?;
        theirs.times[1].push(native.catch_up(&mut upstream)?);
        ours.add(1, Usage::of(&mut sluicedb(data.path(), "FLUSH")?)?);
        check(&mut upstream, &mut native, data.path())?;

        (theirs.disk_bytes, ours.disk_bytes) =
            (native.table_bytes()?, machine::disk_bytes(data.path())?);
        Usage::of(&mut sluicedb(data.path(), "DROP SOURCE pg")?)?;
        native.client.batch_execute("DROP SUBSCRIPTION s")?;
        let last = |own: &Figures| own.times.each_ref().map(|times| times[times.len() - 1]);
        eprintln!(
            "run {run}: PostgreSQL {:.2?}, SluiceDB {:.2?}",
            last(&theirs),
            last(&ours)
        );
    }
    let (accounts, transactions, runs) = (
        u64::from(options.scale) * 100_000,
        options.transactions,
        options.runs,
    );
    println!(
        "\n{accounts} accounts, then {transactions} transactions; medians of {runs} runs; answers checked"
    );
    println!(
        "{:<14}{:>12}{:>12}{:>8}",
        "", "PostgreSQL", "SluiceDB", "speed"
    );
    for (at, label) in ["first copy", "backlog"].into_iter().enumerate() {
        let [peer, own] = [&theirs, &ours].map(|own| median(own.times[at].clone()).as_secs_f64());
        let verdict = if peer >= own {
            ""
        } else {
            "  target 1, missed"
        };
        println!(
            "{label:<14}{peer:>10.2} s{own:>10.2} s{:>8.2}{verdict}",
            peer / own
        );
    }
    println!(
        "{:<14}{:>8} MiB{:>8} MiB",
        "disk",
        theirs.disk_bytes / MIB,
        ours.disk_bytes / MIB
    );
    println!("{:<26}{:>8} MiB", "peak memory", ours.peak_bytes / MIB);
    Ok(())
}

impl Figures {
    fn add(&mut self, phase: usize, usage: Usage) {
        self.times[phase].push(usage.wall);
        self.peak_bytes = self.peak_bytes.max(usage.peak_rss_bytes);
    }
}

/// A second server, with the same tables and their keys.
struct Native {
    client: Client,
    _server: Postgres,
}

impl Native {
    fn start() -> Result<Self> {
        let server = Postgres::start_with(&SETTINGS[1..]);
        pgbench(&server, &["-i", "-I", "tp"])?;
        Ok(Self {
            client: Client::connect(&server.url(), NoTls)?,
            _server: server,
        })
    }

    /// Leaves the subscription disabled.
    fn copy(&mut self, publisher: &Postgres) -> Result<Duration> {
        let started = Instant::now();
        (self.client).batch_execute(&format!(
            "CREATE SUBSCRIPTION s CONNECTION '{}' PUBLICATION p",
            publisher.url()
        ))?;
        // From this state on, a table's copy has been committed.
        await_true(
            &mut self.client,
            "SELECT bool_and(srsubstate IN ('f', 's', 'r')) FROM pg_subscription_rel",
        )?;
        let time = started.elapsed();
        await_true(
            &mut self.client,
            "SELECT bool_and(srsubstate IN ('s', 'r')) FROM pg_subscription_rel",
        )?;
        self.client.batch_execute("ALTER SUBSCRIPTION s DISABLE")?;
        await_true(
            &mut self.client,
            "SELECT count(pid) = 0 FROM pg_stat_subscription",
        )?;
        Ok(time)
    }

    /// The time runs from the start of its worker until the last transaction is visible, synced or not.
    fn catch_up(&mut self, upstream: &mut Client) -> Result<Duration> {
        let end: String = upstream
            .query_one("SELECT pg_current_wal_flush_lsn()::text", &[])?
            .get(0);
        self.client.batch_execute("ALTER SUBSCRIPTION s ENABLE")?;
        await_true(
            &mut self.client,
            "SELECT count(pid) > 0 FROM pg_stat_subscription",
        )?;
        let started = Instant::now();
        await_true(
            &mut self.client,
            &format!(
                "SELECT coalesce(max(received_lsn) >= '{end}', false) FROM pg_stat_subscription"
            ),
        )?;
        let time = started.elapsed();
        self.client.batch_execute("ALTER SUBSCRIPTION s DISABLE")?;
        Ok(time)
    }

    /// With their indexes, and without the log.
    fn table_bytes(&mut self) -> Result<u64> {
        let size = "SELECT sum(pg_total_relation_size(srrelid))::bigint FROM pg_subscription_rel";
        Ok(self
            .client
            .query_one(size, &[])?
            .get::<_, i64>(0)
            .try_into()?)
    }
}

fn await_true(client: &mut Client, query: &str) -> Result {
    let (statement, started) = (client.prepare(query)?, Instant::now());
    while !client.query_one(&statement, &[])?.get::<_, bool>(0) {
        if started.elapsed() > PATIENCE {
            return Err(format!("gave up waiting for: {query}").into());
        }
        sleep(POLL);
    }
    Ok(())
}

fn pgbench(server: &Postgres, arguments: &[&str]) -> Result {
    let mut command = Command::new(Postgres::program("pgbench"));
    Usage::of(
        command
            .args(arguments)
            .arg(server.url())
            .stderr(Stdio::null()),
    )
    .map(drop)
}

fn sluicedb(data: &Path, script: &str) -> Result<Command> {
    let mut command = Command::new(machine::binary()?);
    command.args([
        "sql",
        "--format",
        "csv",
        &machine::memory_limit_flag(),
        "--workers",
        "2",
        "-c",
        script,
        "--data",
    ]);
    command.arg(data).stderr(Stdio::null());
    Ok(command)
}

fn check(upstream: &mut Client, native: &mut Native, data: &Path) -> Result {
    let there = CHECK.replace('@', "");
    let [right, peer] = [upstream, &mut native.client].map(|own| {
        own.query_one(&there, &[])
            .map(|row| row.get::<_, String>(0))
    });
    let output = sluicedb(data, &CHECK.replace('@', "pg."))?.output()?;
    let (right, peer, own) = (right?, peer?, String::from_utf8(output.stdout)?);
    match own.lines().nth(1) == Some(&right) && peer == right {
        true => Ok(()),
        false => Err(format!(
            "the publisher has {right}, its subscriber {peer}, and SluiceDB {own}"
        )
        .into()),
    }
}
