//! The library follows a live Tarantool through a random workload and the events of its life.

use rand::Rng;
use sluicedb::{Connection, Database};
use sluicedb_harness::{Postgres, Tarantool, seed};
use tempfile::TempDir;

use crate::support::judge::Judge;
use crate::support::shop::Shop;
use crate::support::views::VIEWS;
use crate::support::{Session, create_source};

#[test]
fn views_equal_postgres_with_1_worker() {
    follow_workload(1);
}

#[test]
fn views_equal_postgres_with_2_workers() {
    follow_workload(2);
}

#[test]
fn views_equal_postgres_with_4_workers() {
    follow_workload(4);
}

struct Trial {
    connection: Connection,
    shop: Shop,
    judge: Judge,
    views_created: usize,
}

impl Trial {
    fn create_views_up_to(&mut self, count: usize) {
        for view in &VIEWS[self.views_created..count] {
            self.connection.run(&view.create());
        }
        self.views_created = count;
    }

    /// Writes in bursts of very different sizes, and cuts an epoch after some of them.
    fn write(&mut self) {
        for steps in [1, 150, 3, 30, 200] {
            self.shop.write(steps);
            if self.shop.random.random() {
                self.connection.run("FLUSH");
            }
        }
    }

    fn check(&mut self, when: &str) {
        self.connection.run("FLUSH");
        self.judge
            .expect(self.shop.dump(), &VIEWS[..self.views_created]);
        self.judge.check(&mut self.connection, when);
    }

    fn check_with_one_off_queries(&mut self, when: &str) {
        self.check(when);
        self.judge.check_one_off_queries(&mut self.connection, when);
    }
}

fn follow_workload(workers: usize) {
    if !Tarantool::available() || !Postgres::available() {
        return;
    }
    let data = TempDir::new().unwrap();
    let open = || {
        Database::builder()
            .data_dir(data.path())
            .workers(workers)
            .open()
            .unwrap()
    };
    let mut trial = Trial {
        connection: open().connect(),
        shop: Shop::open(seed(workers as u64), 1),
        judge: Judge::start(),
        views_created: 0,
    };

    trial.shop.write(600);
    trial.shop.server.eval("box.snapshot()");
    trial.shop.write(200);
    trial
        .connection
        .run(&create_source(trial.shop.server.dir()));
    trial.create_views_up_to(VIEWS.len() / 2);
    trial.check("after loading a snapshot and the logs behind it");

    trial.shop.server.eval("shop.create_vinyl_space()");
    trial.write();
    trial
        .shop
        .server
        .eval("shop.fail_synchronous_transaction()");
    trial.check("after a new space and a synchronous rollback");

    trial.shop.start_writing("shopping");
    trial.create_views_up_to(VIEWS.len());
    trial.shop.stop_writing();
    trial.check_with_one_off_queries("after creating views amid writes");

    trial
        .shop
        .server
        .eval("shop.take_recoverable_snapshot() shop.add_nullable_field()");
    trial.write();
    trial
        .shop
        .server
        .eval("shop.fail_synchronous_transaction()");
    trial.check("after a checkpoint and a new field");

    trial.shop.start_writing("shopping");
    trial.shop.wait_for_rows(100);
    trial.shop.server.kill();
    trial.shop.restart();
    trial.write();
    trial.check("after Tarantool was killed");

    drop(trial.connection);
    trial.shop.write(100);
    trial
        .shop
        .server
        .eval("box.space.customers:truncate() shop.take_recoverable_snapshot()");
    trial.shop.write(500);
    trial.connection = open().connect();
    trial.check("after reopening behind a truncation and a checkpoint");

    trial
        .shop
        .server
        .eval("box.space.items:truncate() box.space.visits:truncate()");
    trial.check_with_one_off_queries("with empty inputs");

    trial.shop.restart();
    trial.write();
    trial.check("after Tarantool was restarted cleanly");

    trial.shop.assert_every_request_took_effect();
    trial.judge.assert_every_view_changed();
}

#[test]
fn a_source_resumes_from_a_backup_that_was_taken_while_it_was_read() {
    if !sluicedb_harness::Tarantool::available() {
        return;
    }
    let (tarantool, home) = (
        sluicedb_harness::Tarantool::start(),
        tempfile::tempdir().unwrap(),
    );
    tarantool.eval(
        "box.schema.space.create('t', {format = {{'id', 'unsigned'}, {'n', 'unsigned'}}}):create_index('primary')
         rawset(_G, 'is_done', false)
         rawset(_G, 'writer', require('fiber').create(function()
             for i = 0, math.huge do
                 box.space.t:upsert({i % 100, 1}, {{'+', 2, 1}})
                 if is_done then return end
             end
         end))",
    );
    let database = sluicedb::Database::open(home.path().join("data")).unwrap();
    let mut db = database.connect();
    db.run(&crate::support::create_source(tarantool.dir()));
    db.run("CREATE MATERIALIZED VIEW total AS SELECT sum(n) FROM shop.t");
    database.back_up(home.path().join("kept")).unwrap();
    tarantool.eval("is_done = true while writer:status() ~= 'dead' do require('fiber').sleep(0.01) end box.space.t:delete(7)");
    db.run("FLUSH");

    let back = home.path().join("back");
    sluicedb::backup::Restore::new(home.path().join("kept"))
        .run(&back)
        .unwrap();
    let mut restored = sluicedb::Database::open(back).unwrap().connect();
    restored.run("FLUSH");
    restored.run("VERIFY total");
    let rows = "SELECT * FROM shop.t ORDER BY id";
    assert_eq!(restored.select(rows), db.select(rows));
}
