//! Sources that are copied afresh under their views, and views that fill while a source runs.

use std::fs;
use std::thread;

use sluicedb::Database;
use sluicedb_harness::DEADLINE;

use crate::support::fixture::Fixture;
use crate::support::{Session, create_source};

const ROWS: &str = "space('t', 'id unsigned, n integer') space('u', 'id unsigned')
    box.atomic(function() for id = 1, 3000 do box.space.t:insert{id, id} end end)";

#[test]
fn a_source_that_lost_its_logs_goes_on_with_only_the_difference() {
    let Some(mut db) = Fixture::start(ROWS) else {
        return;
    };
    db.view("v", "SELECT id, n FROM shop.t");
    db.close();
    db.tarantool.eval("box.snapshot() box.space.t:replace{1, -1} box.space.t:delete(2) box.snapshot() box.space.t:insert{0, 0}");
    let files = fs::read_dir(db.tarantool.dir())
        .unwrap()
        .map(|file| file.unwrap().path());
    let mut logs: Vec<_> = files
        .filter(|path| path.extension().is_some_and(|own| own == "xlog"))
        .collect();
    logs.sort();
    logs.pop();
    logs.iter().for_each(|log| fs::remove_file(log).unwrap());
    db.reopen(2);
    db.fails("FLUSH", &["has stopped", "RESYNC"]);
    db.fails(
        "ALTER SOURCE shop RESYNC nothing",
        &["has no table \"nothing\""],
    );

    let mut changes = db
        .connection()
        .subscribe("SUBSCRIBE TO (SELECT id, n FROM v)")
        .unwrap();
    while !changes.recv_timeout(DEADLINE).unwrap().unwrap().is_last() {}
    db.run("ALTER SOURCE shop RESYNC t");
    let mut difference = changes
        .recv_timeout(DEADLINE)
        .unwrap()
        .unwrap()
        .deserialize::<(u64, i64)>()
        .unwrap();
    difference.sort();
    assert_eq!(
        difference,
        [((0, 0), 1), ((1, -1), 1), ((1, 1), -1), ((2, 2), -1)]
    );
    drop(changes);

    db.reopen(1);
    db.write("box.space.t:update(3, {{'=', 2, 0}}) box.space.u:insert{7}");
    assert_eq!(
        db.rows("SELECT * FROM v WHERE id < 5"),
        ["0|0", "1|-1", "3|0", "4|4"]
    );
    assert_eq!(db.rows("SELECT * FROM shop.u"), ["7"]);
}

#[test]
fn options_change_under_views_and_a_stopped_view_is_replaced() {
    let Some(mut db) = Fixture::start(ROWS) else {
        return;
    };
    db.view("total", "SELECT count(*) AS n FROM shop.t");
    db.view("ids", "SELECT id FROM shop.u");
    db.run("ALTER SOURCE shop SET (tables = 't')");
    db.fails("SELECT * FROM shop.u", &["does not exist"]);
    db.fails("FLUSH", &["view \"ids\" has stopped", "CREATE OR REPLACE"]);
    db.run("ALTER SOURCE shop SET (tables = '')");
    db.run("CREATE OR REPLACE MATERIALIZED VIEW ids AS SELECT id FROM shop.u");
    db.write("box.space.u:insert{7} box.space.t:delete(1)");
    assert_eq!(db.rows("SELECT * FROM total, ids"), ["2999|7"]);
}

#[test]
fn a_view_fills_while_its_source_changes() {
    let Some(mut fixture) = Fixture::start(ROWS) else {
        return;
    };
    fixture.close();
    let database = Database::builder().memory_limit(1 << 20).open().unwrap();
    let mut db = database.connect();
    db.run(&create_source(fixture.tarantool.dir()));
    thread::scope(|scope| {
        let filling = scope.spawn(|| {
            db.run(
                "CREATE MATERIALIZED VIEW v AS SELECT n % 7 AS k, sum(id) FROM shop.t GROUP BY 1",
            )
        });
        while !filling.is_finished() {
            fixture.tarantool.eval("for _ = 1, 20 do box.space.t:replace{math.random(4000), math.random(99)} box.space.t:delete(math.random(4000)) end");
        }
    });
    db.run("FLUSH");
    let expected = db.select("SELECT n % 7, sum(id) FROM shop.t GROUP BY 1 ORDER BY 1");
    assert_eq!(db.select("SELECT * FROM v ORDER BY 1"), expected);
}
