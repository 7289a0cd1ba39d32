//! The statements and the library, as a user meets them.

use sluicedb::{Database, ErrorKind, Outcome};

use crate::support::fixture::Fixture;
use crate::support::{Session, create_source, row};

const ROWS: &str =
    "space('t', 'id unsigned, n integer') for id = 1, 3 do box.space.t:insert{id, id * 10} end";

fn warnings(db: &mut Fixture, statement: &str) -> Vec<String> {
    match db.connection().execute(statement).unwrap() {
        Outcome::Done(done) => done.warnings().to_vec(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn drop_names_what_blocks_it_and_cascades() {
    let Some(mut db) = Fixture::start(ROWS) else {
        return;
    };
    db.view("a", "SELECT n FROM shop.t");
    db.view("b", "SELECT sum(n) AS n FROM a");
    db.view("c", "SELECT n + 1 AS n FROM b");
    db.fails("DROP MATERIALIZED VIEW a", &["b, c", "CASCADE"]);
    db.fails("DROP SOURCE shop", &["a, b, c", "CASCADE"]);
    db.fails(
        "DROP MATERIALIZED VIEW c, missing",
        &["\"missing\" does not exist"],
    );
    db.write("box.space.t:delete(1)");
    assert_eq!(db.rows("SELECT * FROM c"), ["51"]);

    db.run("DROP MATERIALIZED VIEW b, public.c");
    db.view("b", "SELECT max(n) AS n FROM a");
    db.write("box.space.t:delete(3)");
    assert_eq!(db.rows("SELECT * FROM b"), ["20"]);

    assert_eq!(
        warnings(&mut db, "DROP SOURCE shop CASCADE"),
        ["also dropped these views: a, b"]
    );
    db.reopen(1);
    assert_eq!(db.rows("SELECT count(*) FROM system.columns"), ["0"]);
    assert_eq!(
        warnings(&mut db, "DROP SOURCE IF EXISTS shop"),
        ["source \"shop\" does not exist, skipping"]
    );
}

#[test]
fn a_refused_create_leaves_nothing() {
    let Some(mut db) = Fixture::start(ROWS) else {
        return;
    };
    db.view("v", "SELECT n FROM shop.t");
    let dir = db.tarantool.dir().display().to_string();
    let source = |name: &str, options: &str| format!("CREATE SOURCE {name} WITH ({options})");
    let tarantool = format!("connector = 'tarantool', dir = '{dir}'");
    for (statement, cause) in [
        (source("shop", &tarantool), "already exists"),
        (source("system", &tarantool), "reserved"),
        (source("s", "dir = 'x'"), "\"connector\" is required"),
        (
            source("s", "connector = 'kafka'"),
            "unknown connector \"kafka\"",
        ),
        (
            source("s", "connector = 'tarantool'"),
            "\"dir\" is required",
        ),
        (
            source("s", &format!("{tarantool}, dri = 'x'")),
            "unknown option \"dri\"",
        ),
        (
            source("s", &format!("{tarantool}, tables = 'typo'")),
            "typo",
        ),
        (
            source(
                "s",
                &format!("connector = 'tarantool', dir = '{dir}/nowhere'"),
            ),
            "nowhere",
        ),
        (
            "ALTER SOURCE shop SET (connector = 'other')".into(),
            "can't be changed",
        ),
        (
            "CREATE MATERIALIZED VIEW v AS SELECT id FROM shop.t".into(),
            "already exists",
        ),
        (
            "CREATE MATERIALIZED VIEW shop.w AS SELECT id FROM shop.t".into(),
            "namespace",
        ),
        (
            "CREATE MATERIALIZED VIEW w AS SELECT name FROM system.views".into(),
            "system table",
        ),
        (
            "CREATE MATERIALIZED VIEW w AS SELECT id, now() FROM shop.t".into(),
            "now",
        ),
        (
            "CREATE MATERIALIZED VIEW w AS SELECT lag(id, id) OVER () FROM shop.t".into(),
            "not a constant",
        ),
    ] {
        db.fails(&statement, &[cause]);
    }
    assert_eq!(
        warnings(
            &mut db,
            "CREATE MATERIALIZED VIEW IF NOT EXISTS v AS SELECT * FROM gone"
        )
        .len(),
        1
    );
    db.reopen(1);
    assert_eq!(
        db.rows("SELECT name FROM system.sources UNION ALL SELECT name FROM system.views"),
        ["shop", "v"]
    );
}

#[test]
fn options_choose_tables_types_and_a_moment() {
    let Some(mut db) = Fixture::start(&format!("{ROWS} space('other', 'id unsigned')")) else {
        return;
    };
    let lsn = db.tarantool.eval("return box.info.lsn");
    db.write("box.space.t:truncate()");
    let options = format!("tables = 't', columns = 't.n NUMERIC(5,1)', until = '{{1: {lsn}}}'");
    db.run(&format!(
        "CREATE SOURCE past WITH (connector = 'tarantool', dir = '{}', {options})",
        db.tarantool.dir().display()
    ));
    db.view(
        "lost",
        "SELECT p.n FROM past.t p LEFT JOIN shop.t s ON s.id = p.id WHERE s.id IS NULL",
    );
    db.reopen(1);
    db.write("box.space.t:insert{2}");
    assert_eq!(db.rows("SELECT * FROM lost"), ["10.0", "30.0"]);
    assert_eq!(
        db.rows("SELECT relation, name, type FROM system.columns WHERE namespace = 'past'"),
        ["t|id|BIGINT UNSIGNED", "t|n|NUMERIC(5,1)"]
    );
    assert_eq!(
        db.rows("SELECT \"offset\", lag_bytes FROM system.sources WHERE name = 'past'"),
        [format!("vclock:{{1: {lsn}}}|0")]
    );
}

#[test]
fn transactions_and_state_may_be_larger_than_the_memory_limit() {
    let Some(mut db) = Fixture::start("space('t', 'id unsigned, n integer, pad string')") else {
        return;
    };
    let query = "SELECT count(*) AS n, sum(length(b.pad)) AS bytes FROM shop.t a JOIN shop.t b ON b.id = a.n";
    db.view("early", query);
    db.write("box.atomic(function() for id = 1, 8000 do box.space.t:insert{id, 8001 - id, string.rep('x', 600)} end end)");
    db.view("late", query);
    db.write("box.atomic(function() for id = 1, 1000 do box.space.t:delete(id) end end)");
    assert_eq!(
        db.rows("SELECT * FROM early UNION ALL SELECT * FROM late"),
        ["6000|3600000"; 2]
    );
    db.write("box.space.t:truncate()");
    assert_eq!(
        db.rows("SELECT * FROM early UNION ALL SELECT * FROM late"),
        ["0|NULL"; 2]
    );
}

#[test]
fn a_result_keeps_its_point_of_the_input_while_it_is_read() {
    let Some(mut db) = Fixture::start(
        "space('t', 'id unsigned') box.atomic(function() for id = 1, 60000 do box.space.t:insert{id} end end)",
    ) else {
        return;
    };
    let unread = db.connection().query("SELECT id FROM shop.t").unwrap();
    let abandoned = db.connection().query("SELECT id FROM shop.t").unwrap();
    db.run("DROP SOURCE shop");
    assert_eq!(
        unread.map(|batch| batch.unwrap().num_rows()).sum::<usize>(),
        60_000
    );
    drop(abandoned);
    db.reopen(1);
}

#[test]
fn one_process_has_a_directory_at_a_time() {
    let dir = tempfile::tempdir().unwrap();
    let first = Database::open(dir.path()).unwrap();
    let error = Database::open(dir.path()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Storage);
    assert!(
        error.to_string().contains(dir.path().to_str().unwrap()),
        "{error}"
    );
    first.close().unwrap();
    Database::open(dir.path()).unwrap();
}

#[test]
fn settings_out_of_range_are_refused() {
    for builder in [
        Database::builder().workers(0),
        Database::builder().workers(257),
        Database::builder().memory_limit(1000),
    ] {
        assert_eq!(builder.open().unwrap_err().kind(), ErrorKind::Invalid);
    }
}

#[test]
fn a_script_names_the_line_that_failed_and_query_runs_only_queries() {
    let mut connection = Database::in_memory().unwrap().connect();
    let error = connection
        .execute_script("SELECT 1;\n\nSELECT 1 / 0")
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("line 3") && error.contains("division by zero"),
        "{error}"
    );
    assert_eq!(
        connection.query("FLUSH").unwrap_err().kind(),
        ErrorKind::Invalid
    );
}

#[tokio::test]
async fn it_can_be_opened_used_and_dropped_inside_a_tokio_runtime() {
    let mut connection = Database::in_memory().unwrap().connect();
    connection.run(&create_source(
        concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/examples/journal").as_ref(),
    ));
    assert_eq!(
        connection.select("SELECT count(*) FROM system.tables"),
        [row(["4"])]
    );
}
