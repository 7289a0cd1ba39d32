//! What fails, what goes on, and the way out, when a row or a change can't be followed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use sluicedb::ErrorKind;
use sluicedb_harness::Tarantool;

use crate::support::fixture::Fixture;
use crate::support::shell;

const ONE_ROW: &str =
    "space('t', 'id unsigned, n integer, note string') box.space.t:insert{1, 5, 'a'}";

fn xlogs(dir: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.retain(|path| {
        path.extension()
            .is_some_and(|extension| extension == "xlog")
    });
    files.sort();
    files
}

fn point_at(db: &mut Fixture, dir: &Path) {
    db.run(&format!(
        "ALTER SOURCE shop SET (dir = '{}')",
        dir.display()
    ));
}

#[test]
fn a_failing_row_fails_its_view_and_dependents_until_it_changes() {
    let Some(mut db) = Fixture::start(ONE_ROW) else {
        return;
    };
    db.view("shares", "SELECT id, 100 / n AS share FROM shop.t");
    db.view("total", "SELECT sum(share) AS total FROM shares");
    db.view(
        "guarded",
        "SELECT count(*) AS n FROM shop.t WHERE n <> 0 AND 100 / n > 1",
    );
    db.write("for id = 2, 4 do box.space.t:insert{id, id % 2 * 10} end");
    db.reopen(3);
    for view in ["shares", "total"] {
        let error = db.fails(
            &format!("SELECT * FROM {view}"),
            &["view \"shares\" has 2 failing rows", "division by zero"],
        );
        assert_eq!(error.kind(), ErrorKind::Execution);
    }
    assert_eq!(
        db.rows("SELECT name FROM system.views WHERE error IS NOT NULL"),
        ["shares", "total"]
    );
    assert_eq!(db.rows("SELECT * FROM guarded"), ["2"]);

    db.write("box.space.t:delete(2) box.space.t:replace{4, 50}");
    assert_eq!(db.rows("SELECT * FROM total"), ["32"]);
}

#[test]
fn a_value_that_does_not_fit_fails_only_what_reads_its_column() {
    let Some(mut db) = Fixture::start(ONE_ROW) else {
        return;
    };
    db.view("numbers", "SELECT n FROM shop.t");
    db.view("notes", "SELECT note FROM shop.t");
    db.write("box.space.t:insert{2, 18446744073709551615ULL, 'b'}");
    for query in ["SELECT * FROM numbers", "SELECT * FROM shop.t"] {
        db.fails(query, &["18446744073709551615", "columns = 't.n "]);
    }
    assert_eq!(db.rows("SELECT * FROM notes"), ["a", "b"]);
    db.write("box.space.t:replace{2, 6}");
    assert_eq!(db.rows("SELECT * FROM numbers"), ["5", "6"]);
}

#[test]
fn new_spaces_added_fields_and_new_names_are_followed() {
    let Some(mut db) = Fixture::start(ONE_ROW) else {
        return;
    };
    db.view("v", "SELECT id, n FROM shop.t");
    db.write(
        "local format = box.space.t:format()
         format[2].name = 'amount'
         format[3].type = 'scalar'
         format[4] = {'extra', 'boolean', is_nullable = true}
         box.space.t:format(format)
         box.space.t:rename('renamed')
         box.space.renamed:insert{2, 6, 7, true}
         space('fresh', 'id unsigned') box.space.fresh:insert{3}",
    );
    assert_eq!(db.rows("SELECT * FROM v"), ["1|5", "2|6"]);
    assert_eq!(
        db.rows("SELECT id, amount, note, extra FROM shop.renamed"),
        ["1|5|\"a\"|NULL", "2|6|7|true"]
    );
    assert_eq!(db.rows("SELECT * FROM shop.fresh"), ["3"]);
}

#[test]
fn a_used_column_that_changes_type_stops_just_the_views_that_use_it() {
    let Some(mut db) = Fixture::start(ONE_ROW) else {
        return;
    };
    db.view("total", "SELECT sum(n) AS total FROM shop.t");
    db.view("above", "SELECT total + 1 AS more FROM total");
    db.view("counted", "SELECT count(*) AS n FROM shop.t");
    db.tarantool.eval(
        "box.space.t:insert{2, 6}
         local format = box.space.t:format()
         format[2].type = 'number'
         box.space.t:format(format)
         box.space.t:insert{3, 0.5}",
    );
    for workers in [1, 2] {
        let error = db.fails(
            "FLUSH",
            &[
                "view \"total\"",
                "column \"n\" of shop.t",
                "from BIGINT to DOUBLE PRECISION",
                "drop the view",
            ],
        );
        assert_eq!(error.kind(), ErrorKind::Stopped);
        assert_eq!(
            db.rows("SELECT error FROM system.views WHERE name = 'total'"),
            [error.to_string()]
        );
        assert_eq!(
            db.rows("SELECT total, more, n FROM total, above, counted"),
            ["11|12|3"]
        );
        db.reopen(workers);
    }
    db.fails(
        "CREATE MATERIALIZED VIEW late AS SELECT * FROM above",
        &["stopped view \"above\""],
    );
    db.run("DROP MATERIALIZED VIEW total CASCADE");
    db.view("total", "SELECT sum(n) AS total FROM shop.t");
    db.run("FLUSH");
    assert_eq!(db.rows("SELECT * FROM total"), ["11.5"]);
}

#[test]
fn a_dropped_space_stops_its_views() {
    let Some(mut db) = Fixture::start(ONE_ROW) else {
        return;
    };
    db.view("v", "SELECT id FROM shop.t");
    // Closed meanwhile, so that the source can't look at the log half way through the drop.
    db.close();
    db.tarantool.eval(
        "box.space.t:insert{3} box.space.t:drop() space('t', 'id unsigned') box.space.t:insert{2}",
    );
    db.reopen(2);
    db.fails("FLUSH", &["view \"v\"", "shop.t was dropped"]);
    assert_eq!(db.rows("SELECT * FROM v"), ["1", "3"]);
    assert_eq!(db.rows("SELECT * FROM shop.t"), ["2"]);
}

#[test]
fn a_column_that_an_index_named_outlives_the_index() {
    let lua = "s = box.schema.space.create('s') s:create_index('primary') s:create_index('second', {parts = {2, 'string'}}) s:insert{1, 'a'}";
    let Some(mut db) = Fixture::start(lua) else {
        return;
    };
    db.view("v", "SELECT field1, field2 FROM shop.s");
    db.write("s.index.second:drop() s.index.primary:drop()");
    assert!(db.rows("SELECT * FROM v").is_empty());
    db.reopen(1);
    db.write("s:create_index('primary') s:insert{2, 'b'}");
    assert_eq!(db.rows("SELECT * FROM v"), ["2|b"]);
}

#[test]
fn a_join_with_too_many_copies_fails_only_its_view() {
    let Some(mut db) = Fixture::start(ONE_ROW) else {
        return;
    };
    db.view(
        "huge",
        "SELECT count(*) AS n FROM shop.t a, shop.t b, shop.t c, shop.t d, shop.t e, shop.t f",
    );
    db.view("v", "SELECT count(*) AS n FROM shop.t");
    db.write("box.atomic(function() for id = 2, 2000 do box.space.t:insert{id} end end)");
    db.fails("SELECT * FROM huge", &["view \"huge\"", "2^63 copies"]);
    assert_eq!(db.rows("SELECT * FROM v"), ["2000"]);
}

#[test]
fn a_write_that_fails_is_reported_and_loses_nothing() {
    let Some(mut db) = Fixture::start(ONE_ROW) else {
        return;
    };
    db.view("v", "SELECT count(note) AS n FROM shop.t");
    db.close();
    db.tarantool
        .eval("for id = 2, 400 do box.space.t:insert{id, 0, string.rep('x', 5000)} end");
    let output = Command::new("sh")
        .args([
            "-c",
            "trap '' XFSZ; ulimit -f 1000; exec timeout 300 \"$@\"",
            "sh",
        ])
        .arg(shell::binary())
        .args(["sql", "-c", "FLUSH", "--data"])
        .arg(db.data.path())
        .output()
        .unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{message}");
    assert!(message.contains("File too large"), "{message}");
    db.reopen(2);
    db.run("FLUSH");
    assert_eq!(db.rows("SELECT * FROM v"), ["400"]);
}

#[test]
fn a_stopped_table_that_no_view_uses_fails_only_its_own_reads() {
    let vinyl = "box.schema.space.create('disk', {engine = 'vinyl'}):create_index('primary') box.space.disk:insert{1} box.snapshot()";
    let Some(mut db) = Fixture::start(&format!("{ONE_ROW} {vinyl}")) else {
        return;
    };
    db.write("box.space.disk:insert{2} box.space.t:insert{2}");
    assert_eq!(
        db.fails("SELECT count(*) FROM shop.disk", &["vinyl"])
            .kind(),
        ErrorKind::Stopped
    );
    db.fails(
        "CREATE MATERIALIZED VIEW v AS SELECT * FROM shop.disk",
        &["vinyl"],
    );
    assert_eq!(
        db.rows("SELECT name FROM system.tables WHERE error IS NOT NULL"),
        ["disk"]
    );
    assert_eq!(db.rows("SELECT id FROM shop.t"), ["1", "2"]);
}

#[test]
fn damage_stops_the_source_before_it_and_flush_tries_again() {
    let Some(mut db) = Fixture::start(ONE_ROW) else {
        return;
    };
    db.view("v", "SELECT sum(n) AS total FROM shop.t");
    let copy = tempfile::tempdir().unwrap();
    point_at(&mut db, copy.path());
    db.tarantool.eval("box.space.t:insert{2, 10} box.space.t:insert{3, 100, 'needle'} box.space.t:insert{4, 1000}");
    db.tarantool.stop();

    let original = xlogs(db.tarantool.dir()).remove(0);
    let (name, mut bytes) = (original.file_name().unwrap(), fs::read(&original).unwrap());
    let at = bytes
        .windows(6)
        .position(|window| window == b"needle")
        .unwrap();
    bytes[at] ^= 1;
    fs::write(copy.path().join(name), bytes).unwrap();
    let error = db.fails(
        "FLUSH",
        &[
            "source \"shop\" has stopped",
            "checksum",
            name.to_str().unwrap(),
        ],
    );
    assert_eq!(
        db.rows("SELECT error FROM system.sources"),
        [error.to_string()]
    );
    assert_eq!(db.rows("SELECT * FROM v"), ["15"]);

    fs::copy(&original, copy.path().join(name)).unwrap();
    db.run("FLUSH");
    assert_eq!(db.rows("SELECT * FROM v"), ["1115"]);
    assert_eq!(db.rows("SELECT error FROM system.sources"), ["NULL"]);
}

#[test]
fn another_member_can_take_over_but_not_another_cluster() {
    let Some(mut db) = Fixture::start(&format!(
        "{ONE_ROW} box.schema.user.grant('guest', 'replication', nil, nil, {{if_not_exists = true}})"
    )) else {
        return;
    };
    db.view("v", "SELECT sum(n) AS total FROM shop.t");
    let replica = Tarantool::builder().replica_of(&db.tarantool).start();
    db.write("box.space.t:insert{2, 10}");

    let stranger = Tarantool::start();
    stranger.eval("for id = 1, 100 do box.space._schema:insert{'key' .. id} end");
    point_at(&mut db, stranger.dir());
    let cluster_of = |server: &Tarantool| {
        server
            .eval("return box.info.cluster.uuid")
            .as_str()
            .unwrap()
            .to_owned()
    };
    let clusters = [cluster_of(&replica), cluster_of(&stranger)];
    db.fails("FLUSH", &[&clusters[0], &clusters[1]]);
    assert_eq!(db.rows("SELECT * FROM v"), ["15"]);

    db.tarantool.eval("box.space.t:insert{3, 100}");
    replica.catch_up_with(&db.tarantool);
    db.tarantool.kill();
    replica.eval("box.cfg{read_only = false, replication = {}} box.space.t:insert{4, 1000}");
    point_at(&mut db, replica.dir());
    db.run("FLUSH");
    assert_eq!(db.rows("SELECT * FROM v"), ["1115"]);
}
