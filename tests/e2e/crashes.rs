//! The binary is killed with SIGKILL at random moments, and loses and repeats nothing.

use std::thread;
use std::time::Duration;

use rand::Rng;
use sluicedb_harness::{DEADLINE, Postgres, Tarantool, seed, wait_until};
use tempfile::TempDir;

use crate::support::judge::Judge;
use crate::support::shell::Shell;
use crate::support::shop::Shop;
use crate::support::views::{VIEWS, View};
use crate::support::{Session, create_source};

#[test]
fn views_survive_kills_with_1_worker() {
    survive_kills(1);
}

#[test]
fn views_survive_kills_with_2_workers() {
    survive_kills(2);
}

#[test]
fn views_survive_kills_with_4_workers() {
    survive_kills(4);
}

/// A data folder that one process after another works on.
struct Victim {
    data: TempDir,
    workers: usize,
}

impl Victim {
    fn new(workers: usize) -> Self {
        Self {
            data: TempDir::new().unwrap(),
            workers,
        }
    }

    fn spawn(&self) -> Shell {
        Shell::spawn(self.data.path(), self.workers)
    }

    /// Kills one process after another in the middle of `script`, each at a later moment, until
    /// one gets through. So the kills are spread over the work however fast the machine is.
    fn run_through_kills(&self, script: &str, random: &mut impl Rng) -> Shell {
        let mut patience = Duration::from_millis(4);
        let mut kills = 0;
        loop {
            let mut shell = self.spawn();
            // Waits out the start, so that the time goes to the script.
            shell.run("SELECT 1");
            if shell.run_for(script, patience).is_some() {
                assert!(
                    kills >= 2,
                    "too little work to kill the process in: {script}"
                );
                return shell;
            }
            shell.kill();
            kills += 1;
            patience = patience.mul_f64(random.random_range(1.5..3.0));
            assert!(patience < DEADLINE, "never finishes: {script}");
        }
    }
}

fn pause(random: &mut impl Rng, most_millis: u64) {
    thread::sleep(Duration::from_millis(random.random_range(0..most_millis)));
}

fn survive_kills(workers: usize) {
    if !Tarantool::available() || !Postgres::available() {
        return;
    }
    let mut shop = Shop::open(seed(10 + workers as u64), 4);
    let mut judge = Judge::start();
    let victim = Victim::new(workers);

    shop.write(3000);
    shop.server.eval("box.snapshot()");
    shop.server.eval("shop.create_vinyl_space()");
    shop.write(5000);
    let load = format!("{}; FLUSH", create_source(shop.server.dir()));
    let mut shell = victim.run_through_kills(&load, &mut shop.random);
    judge.expect(shop.dump(), &[]);
    judge.check(&mut shell, "after kills during the first load");
    shell.kill();

    shop.start_writing("shopping");
    let create_views = VIEWS
        .iter()
        .map(View::create)
        .collect::<Vec<_>>()
        .join(";\n");
    let mut shell = victim.run_through_kills(&create_views, &mut shop.random);
    shop.stop_writing();
    shell.run("FLUSH");
    judge.expect(shop.dump(), VIEWS);
    judge.check(&mut shell, "after kills during CREATE MATERIALIZED VIEW");
    shell.kill();

    for round in 0..6 {
        // Every process has a backlog to be killed in, and every third is hit while it starts.
        shop.write(400);
        match round {
            2 => shop.server.eval("box.space.items:truncate()"),
            4 => shop.server.eval("box.snapshot()"),
            _ => shop.server.eval("shop.fail_synchronous_transaction()"),
        };
        shop.start_writing("shopping");
        let mut shell = victim.spawn();
        if round % 3 != 0 {
            shell.run("SELECT 1");
        }
        pause(&mut shop.random, 400);
        shell.kill();
        shop.stop_writing();
    }
    let mut shell = victim.spawn();
    shell.run("FLUSH");
    judge.expect(shop.dump(), VIEWS);
    judge.check(&mut shell, "after kills while following");
    judge.assert_every_view_changed();
}

const CREATE_TOTALS: &str = "
    CREATE MATERIALIZED VIEW total AS
        SELECT sum(balance) AS balance, sum(moves) AS moves FROM shop.accounts;
    CREATE MATERIALIZED VIEW by_city AS
        SELECT b.city, sum(a.balance) AS balance, sum(a.moves) AS moves
        FROM shop.accounts a JOIN shop.branches b ON b.id = a.branch GROUP BY b.city;
    CREATE MATERIALIZED VIEW total_of_cities AS
        SELECT sum(balance) AS balance, sum(moves) AS moves FROM by_city";

/// The sum of all balances, which transfers keep, and the number of changes to them so far.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Totals {
    balance: i64,
    moves: i64,
}

impl Totals {
    fn in_tarantool(shop: &Shop) -> Self {
        let sums = shop.server.eval(
            "local balance, moves = 0, 0
             for _, account in box.space.accounts:pairs() do
                 balance, moves = balance + account.balance, moves + account.moves
             end
             return {balance, moves}",
        );
        Self {
            balance: sums[0].as_i64().unwrap(),
            moves: sums[1].as_i64().unwrap(),
        }
    }

    /// Reads two views and the table in one query, and so at one point of the input.
    fn in_product(shell: &mut Shell) -> Self {
        let rows = shell.select(
            "SELECT balance, moves FROM total
             UNION ALL SELECT balance, moves FROM total_of_cities
             UNION ALL SELECT sum(balance), sum(moves) FROM shop.accounts",
        );
        assert!(
            rows.len() == 3 && rows.iter().all(|row| *row == rows[0]),
            "they differ: {rows:?}"
        );
        let number = |i: usize| rows[0][i].as_deref().expect("a sum").parse().unwrap();
        Self {
            balance: number(0),
            moves: number(1),
        }
    }
}

#[test]
fn transfers_never_change_the_total() {
    if !Tarantool::available() {
        return;
    }
    let mut shop = Shop::open(seed(20), 4);
    let opening = Totals::in_tarantool(&shop);
    let victim = Victim::new(4);
    shop.start_writing("transfers");
    let mut shell = victim.spawn();
    shell.run(&create_source(shop.server.dir()));
    shell.run(CREATE_TOTALS);

    for _ in 0..8 {
        // Nothing is flushed here: the views must move on by themselves while they are watched.
        let mut states = Vec::new();
        wait_until("the views to change", || {
            let totals = Totals::in_product(&mut shell);
            assert_eq!(
                totals.balance, opening.balance,
                "saw part of a transaction: {totals:?}"
            );
            states.push(totals.moves);
            states.dedup();
            states.len() > 5
        });
        assert!(
            states.is_sorted(),
            "the views went back in time: {states:?}"
        );
        pause(&mut shop.random, 100);
        shell.kill();
        shell = victim.spawn();
    }

    shop.stop_writing();
    shell.run("FLUSH");
    assert_eq!(Totals::in_product(&mut shell), Totals::in_tarantool(&shop));
}

#[test]
fn flushed_rows_outlive_both_a_kill_and_the_journal() {
    if !Tarantool::available() {
        return;
    }
    let mut shop = Shop::open(seed(21), 1);
    let victim = Victim::new(2);
    let mut shell = victim.spawn();
    shell.run(&create_source(shop.server.dir()));
    shell.run(CREATE_TOTALS);
    shop.write(500);
    let expected = Totals::in_tarantool(&shop);
    assert!(expected.moves > 0);
    shell.run("FLUSH");
    shell.kill();

    // With the journal gone, what was not stored cannot be computed again.
    drop(shop);
    assert_eq!(Totals::in_product(&mut victim.spawn()), expected);
}
