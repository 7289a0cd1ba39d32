//! Lookups over the PostgreSQL protocol beside PostgreSQL, and among clients that have stalled.

mod crowd;
mod server;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use clap::{Args, value_parser};
use postgres::{Client, NoTls};
use sluicedb_harness::Postgres;
use tempfile::TempDir;

use self::server::Server;
use crate::{Result, machine};

const CUSTOMERS: u32 = 100_000;
const CLIENTS: [u32; 3] = [1, 8, 64];
const TARGET: f64 = 1.0;

#[derive(Args)]
pub(crate) struct Options {
    /// The length of each run of pgbench
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    seconds: u32,
    /// Runs for each server and number of clients
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
}

/// pgbench with a script that fails on a wrong answer.
struct Lookups {
    script: PathBuf,
    seconds: u32,
}

impl Lookups {
    fn rate(&self, url: &str, clients: u32) -> Result<f64> {
        let mut pgbench = Command::new("pgbench");
        pgbench.args([
            "-n",
            "-M",
            "prepared",
            "-c",
            &clients.to_string(),
            "-T",
            &self.seconds.to_string(),
        ]);
        let output = pgbench.arg("-f").arg(&self.script).arg(url).output()?;
        let report = String::from_utf8_lossy(&output.stdout);
        let rate = report
            .split_once("tps = ")
            .and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        let failure = || {
            format!(
                "pgbench failed: {}",
                String::from_utf8_lossy(&output.stderr)
            )
        };
        Ok(rate
            .filter(|_| output.status.success())
            .ok_or_else(failure)?)
    }
}

pub(crate) fn run(options: &Options) -> Result {
    machine::describe()?;
    let dir = TempDir::new_in(machine::data_dir()?)?;
    let lookups = Lookups {
        script: dir.path().join("lookup.sql"),
        seconds: options.seconds,
    };
    let script = format!(
        "\\set k random(1, {CUSTOMERS})
         SELECT orders, total FROM totals WHERE customer = :k \\gset
         \\set right 1 / case when :orders = 3 and :total = 6 * :k then 1 else 0 end\n"
    );
    fs::write(&lookups.script, script)?;
    let (server, postgres) = (Server::start(&dir.path().join("data"))?, Postgres::start());
    let setup = format!(
        "CREATE TABLE orders (customer INTEGER, n INTEGER, amount INTEGER, PRIMARY KEY (customer, n));
         INSERT INTO orders SELECT c, n, c * n FROM generate_series(1, {CUSTOMERS}) c, generate_series(1, 3) n;
         CREATE MATERIALIZED VIEW totals AS
         SELECT customer, count(*) AS orders, sum(amount) AS total FROM orders GROUP BY customer;
         CREATE USER reader PASSWORD 'pw';
         GRANT SELECT ON totals TO reader"
    );
    Client::connect(&server.url("root"), NoTls)?.batch_execute(&setup)?;
    let mut peer = Client::connect(&postgres.url(), NoTls)?;
    peer.batch_execute(&setup)?;
    peer.batch_execute("CREATE UNIQUE INDEX ON totals (customer)")?;
    peer.batch_execute("VACUUM ANALYZE")?;
    println!(
        "peer      PostgreSQL {}",
        peer.query_one("SHOW server_version", &[])?
            .get::<_, &str>(0)
    );

    let urls = [
        server.url("reader:pw"),
        postgres.url().replace("postgres@", "reader@"),
    ];
    println!("\nclients  SluiceDB/s  PostgreSQL/s  ratio  target");
    for clients in CLIENTS {
        let mut rates = [Vec::new(), Vec::new()];
        for _ in 0..options.runs {
            for (url, rates) in urls.iter().zip(&mut rates) {
                rates.push(lookups.rate(url, clients)?);
            }
        }
        let [ours, theirs] = rates.map(|mut own| {
            own.sort_by(f64::total_cmp);
            own[own.len() / 2]
        });
        let (ratio, verdict) = (
            ours / theirs,
            if ours / theirs < TARGET {
                "  MISSED"
            } else {
                ""
            },
        );
        println!("{clients:7}  {ours:10.0}  {theirs:12.0}  {ratio:5.2}  {TARGET:6.2}{verdict}");
    }
    crowd::run(&server, &lookups)
}
