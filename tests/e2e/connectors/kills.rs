//! pgbench runs through a source, views and all three sinks, while either side is killed.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use postgres::{Client, NoTls};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sluicedb_harness::{Postgres, wait_until};
use tempfile::TempDir;

use super::folder::{changes, replay};
use super::upstream::upstream;
use crate::support::shell::Shell;
use crate::support::sql::sorted;
use crate::support::{Row, Session, row};

const TABLES: [&str; 4] = [
    "SELECT aid, bid, abalance FROM pg.pgbench_accounts",
    "SELECT tid, bid, tbalance FROM pg.pgbench_tellers",
    "SELECT bid, bbalance FROM pg.pgbench_branches",
    "SELECT tid, bid, aid, delta, mtime FROM pg.pgbench_history",
];

/// It ends by itself, and at once if the server does.
struct Load(Child);

impl Load {
    fn start(server: &Postgres) -> Self {
        let mut pgbench = Command::new(Postgres::program("pgbench"));
        pgbench.args(["-n", "-c", "3", "-T", "120", "-R", "150", &server.url()]);
        Self(
            pgbench
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn lines(rows: Vec<Row>) -> Vec<String> {
    let line = |row: Row| {
        row.into_iter()
            .map(Option::unwrap_or_default)
            .collect::<Vec<_>>()
            .join(",")
    };
    let mut lines: Vec<String> = rows.into_iter().map(line).collect();
    lines.sort();
    lines
}

#[test]
fn balances_agree_and_sinks_have_each_change_once() {
    let Some(mut pg) = upstream("CREATE DATABASE mirror") else {
        return;
    };
    let filled = Command::new(Postgres::program("pgbench"))
        .args(["-i", "-q", &pg.server.url()])
        .output();
    assert!(filled.unwrap().status.success());
    pg.must("CREATE PUBLICATION p FOR ALL TABLES");
    let seed = sluicedb_harness::seed(10);
    let (home, mirror, mut random) = (
        TempDir::new().unwrap(),
        pg.server.url_of("postgres", "mirror"),
        StdRng::seed_from_u64(seed),
    );
    let (data, dir) = (home.path().join("data"), home.path().display());
    let mut load = Load::start(&pg.server);
    let mut shell = Shell::spawn(&data, 2);
    shell.run(&format!(
        "{};
         CREATE MATERIALIZED VIEW sums AS SELECT
             (SELECT sum(abalance) FROM pg.pgbench_accounts) AS accounts, (SELECT sum(tbalance) FROM pg.pgbench_tellers) AS tellers,
             (SELECT sum(bbalance) FROM pg.pgbench_branches) AS branches, (SELECT count(*) FROM pg.pgbench_history) AS transfers;
         CREATE MATERIALIZED VIEW tellers AS SELECT tid, sum(delta) AS total FROM pg.pgbench_history GROUP BY tid;
         CREATE ARCHIVE moves (delta INTEGER);
         CREATE SINK sums FROM sums WITH (connector = 'file', path = '{dir}/sums', format = 'csv', interval_seconds = 0);
         CREATE SINK history FROM ({history}) WITH (connector = 'file', path = '{dir}/history', format = 'csv', interval_seconds = 0);
         CREATE SINK log FROM ({history}) WITH (connector = 'postgres', url = '{mirror}');
         CREATE SINK tellers FROM tellers WITH (connector = 'postgres', url = '{mirror}');
         CREATE SINK moves FROM (SELECT mtime::TIMESTAMPTZ AS ts, aid::TEXT AS entity, delta FROM pg.pgbench_history)
             WITH (connector = 'archive', archive = 'moves')",
        pg.source(""),
        history = TABLES[3],
    ));
    let mut transfers = 0;
    for round in 0..12 {
        // Each round has made progress, and shows no difference on the way.
        wait_until("more transfers", || {
            let found = shell
                .select("SELECT accounts = tellers AND tellers = branches, transfers FROM sums")
                .remove(0);
            assert_eq!(
                found[0].as_deref(),
                Some("true"),
                "seed {seed}, round {round}"
            );
            let now: u64 = found[1].as_ref().unwrap().parse().unwrap();
            assert!(now >= transfers, "seed {seed}: transfers were taken back");
            now > transfers + 20 && std::mem::replace(&mut transfers, now) < now
        });
        sleep(Duration::from_millis(random.random_range(0..400)));
        let (kills_ours, kills_theirs) =
            [(true, false), (false, true), (true, true)][(round + seed as usize) % 3];
        if kills_theirs {
            pg.server.kill();
        }
        if kills_ours {
            shell.kill();
            let early = Shell::spawn(&data, 2);
            sleep(Duration::from_millis(random.random_range(0..300)));
            early.kill();
        } else {
            pg.restart();
            load = Load::start(&pg.server);
            continue;
        }
        if kills_theirs {
            pg.restart();
        }
        load = Load::start(&pg.server);
        shell = Shell::spawn(&data, random.random_range(1..4));
    }
    drop(load);
    wait_until("the load to end", || {
        pg.text("SELECT 1 FROM pg_stat_activity WHERE application_name = 'pgbench'")
            .is_empty()
    });
    shell.run("FLUSH; VERIFY sums; VERIFY tellers");

    let mut theirs = |query: &str| pg.run(&query.replace("pg.", "")).unwrap().0;
    for query in TABLES {
        assert!(
            sorted(shell.select(query)) == theirs(query),
            "seed {seed}: {query}"
        );
    }
    let (history, totals) = (
        theirs(TABLES[3]),
        theirs("SELECT tid, sum(delta) FROM pgbench_history GROUP BY 1"),
    );
    let written = changes(&home.path().join("history"));
    assert!(
        written.iter().all(|own| own.1 == 1) && replay(&written) == lines(history.clone()),
        "seed {seed}"
    );
    let written = changes(&home.path().join("sums"));
    for (version, _, sums) in &written {
        let sums: Vec<&str> = sums.split(',').collect();
        assert!(
            sums[0] == sums[1] && sums[1] == sums[2],
            "seed {seed}, version {version}"
        );
    }
    assert_eq!(replay(&written), lines(shell.select("SELECT * FROM sums")));
    assert!(fs::read_dir(home.path().join("sums")).unwrap().count() > 12);
    assert_eq!(
        shell.select("SELECT count(*), sum(delta) FROM moves"),
        theirs("SELECT count(*), sum(delta) FROM pgbench_history")
    );
    pg.client = Client::connect(&mirror, NoTls).unwrap();
    assert!(
        pg.run("SELECT * FROM log").unwrap().0 == history,
        "seed {seed}"
    );
    assert_eq!(pg.run("SELECT * FROM tellers").unwrap().0, totals);
    assert_eq!(
        shell.select("SELECT sum(lag_versions), count(error) FROM system.sinks"),
        [row(["0", "0"])]
    );
}
