//! The column that says when a source's row was read.

use sluicedb::ErrorKind::{Invalid, Stopped};

use super::{Time, assert_refused, text};
use crate::support::Session;
use crate::support::fixture::Fixture;

#[test]
fn a_row_keeps_its_time_until_it_changes() {
    let rows = "space('t', 'id unsigned, n integer') space('taken', 'id unsigned, seen integer')
        for id = 1, 4 do box.space.t:insert{id, id} end";
    let Some(fixture) = Fixture::start(rows) else {
        return;
    };
    let (time, dir) = (Time::default(), tempfile::tempdir().unwrap());
    let open = || {
        time.builder()
            .data_dir(dir.path())
            .open()
            .unwrap()
            .connect()
    };
    let mut db = open();
    time.set(10);
    db.execute_script(&format!(
        "CREATE SOURCE s WITH (connector = 'tarantool', dir = '{}', ingestion_time = 'seen');
         CREATE MATERIALIZED VIEW v AS SELECT id, extract(epoch FROM seen)::BIGINT AS second, n FROM s.t",
        fixture.tarantool.dir().display()
    )).unwrap();
    time.set(20);
    fixture.tarantool.eval("local t = box.space.t t:update(1, {{'+', 2, 5}}) t:replace{2, 2} t:delete(3) t:insert{5, 5}");
    db.run("FLUSH");
    let (query, expected) = (
        "SELECT * FROM v ORDER BY id",
        "1,20,6; 2,10,2; 4,10,4; 5,20,5",
    );
    assert_eq!(text(&mut db, query), expected);
    drop(db);
    time.set(30);
    let mut db = open();
    db.execute_script("ALTER SOURCE s RESYNC; VERIFY v")
        .unwrap();
    assert_eq!(text(&mut db, query), expected);

    // A row that can't be read must not shift the times of those beside it.
    fixture.tarantool.eval("box.atomic(function() box.space.t:insert{6, 18446744073709551615ULL} box.space.t:delete(2) box.space.t:insert{7, 7} end)");
    db.run("FLUSH");
    fixture.tarantool.eval("box.space.t:delete(6)");
    db.run("FLUSH");
    assert_eq!(text(&mut db, query), "1,20,6; 4,10,4; 5,20,5; 7,30,7");
    assert_refused(
        &mut db,
        "SELECT * FROM s.taken",
        Stopped,
        "\"seen\" of its own",
    );
    assert_refused(
        &mut db,
        "ALTER SOURCE s SET (ingestion_time = '')",
        Invalid,
        "can't be changed",
    );
}
