//! The options, and `until` above all.

use std::fs;
use std::time::SystemTime;

use serde_json::json;
use sluicedb_connector::{Connector, Error, Offset, Options, Progress};
use sluicedb_tarantool::Tarantool;

use crate::engine::Engine;
use crate::judge::{agree, assert_says, files, lsn, server};
use crate::written::{T, Written, insert};

#[track_caller]
fn refusal(engine: &mut Engine) -> String {
    match engine.try_flush() {
        Err(Error::Options(message)) => message,
        other => panic!("the options were not refused: {other:?}"),
    }
}

#[test]
fn malformed_options_are_refused_at_once() {
    for (name, value, phrase) in [
        ("directory", "x", "unknown option \"directory\""),
        ("tables", "", "a name is missing"),
        ("tables", "a,,b", "a name is missing"),
        ("tables", "a b", "comma before \"b\""),
        ("tables", "\"a", "not closed"),
        ("columns", "amount TEXT", "TABLE.COLUMN TYPE"),
        ("columns", "t.a", "t.a has no type"),
        ("columns", "t.a MONEY", "unknown type \"MONEY\""),
        ("columns", "t.a NUMERIC(50,2)", "unknown type"),
        ("columns", "t.a TEXT, t.a JSON", "t.a is named twice"),
        ("until", "yesterday", "neither a vclock"),
        ("until", "2026-02-30 00:00:00", "neither a vclock"),
        ("until", "{32: 1}", "replica ids"),
    ] {
        assert_says(
            &refusal(&mut Engine::new("nowhere".as_ref()).with(name, value)),
            &[name, phrase],
        );
    }
    let mut engine = Engine::new("nowhere".as_ref())
        .with("tables", "a")
        .with("columns", "b.c TEXT");
    assert_says(&refusal(&mut engine), &["\"b\"", "leaves out"]);

    let mut engine = Engine::new("nowhere".as_ref());
    engine.offset = Some(Offset::Sequence(1));
    assert_says(&refusal(&mut engine), &["not a position"]);
    let error = Tarantool
        .source(
            &sluicedb_connector::Setup::new("shop", Options::default()),
            None,
        )
        .err()
        .unwrap();
    assert_says(&error.to_string(), &["\"dir\" is required"]);
    assert_eq!(
        (Tarantool.name(), Tarantool.path_options()),
        ("tarantool", &["dir", "snap_dir"][..])
    );
}

#[test]
fn names_are_checked_once_the_log_is_read() {
    let mut journal = Written::new("3.0.0");
    let format = json!([{"name": "my.field", "type": "any"}]);
    journal.each([insert(
        280,
        json!([513, 1, "a, \"b\"", "memtx", 0, {}, format]),
    )]);
    let with = |name, value| Engine::new(journal.dir()).with(name, value);

    let quoted = r#""a, ""b""""#;
    let mut engine =
        with("tables", quoted).with("columns", &format!("{quoted} . \"my.field\" date"));
    engine.flush();
    assert_eq!(engine.names(), ["a, \"b\""]);
    assert_eq!(engine.columns("a, \"b\""), "my.field DATE");

    let mut engine = with("tables", "t, T");
    assert_says(
        &refusal(&mut engine),
        &["\"tables\" names \"T\"", &format!("{quoted}, t")],
    );
    // A space may be dropped later on, so a source that resumes takes the names as they are.
    assert_eq!(engine.flush(), Progress::Reached);
    assert_says(
        &refusal(&mut with("columns", "u.a TEXT")),
        &["\"columns\" names \"u\""],
    );
    for columns in ["t.a TEXT", "t.field0 TEXT", "t.field01 TEXT"] {
        let message = refusal(&mut with("columns", columns));
        assert_says(&message, &["not a column of \"t\"", "field1, tuple"]);
    }
}

#[test]
fn snapshots_may_have_a_directory_of_their_own() {
    let server = server!(sluicedb_harness::Tarantool::builder().separate_snap_dir());
    server.eval("box.space.t:insert{1} box.snapshot() box.space.t:insert{2}");
    assert_says(
        &Engine::new(server.dir()).failure(),
        &["holds no snapshot", "snap_dir"],
    );
    let mut engine =
        Engine::new(server.dir()).with("snap_dir", server.snap_dir().to_str().unwrap());
    agree(&mut engine, &server, "t");
}

#[test]
fn a_missing_directory_is_named() {
    let journal = Written::new("3.0.0");
    let missing = journal.dir().join("missing");
    assert_says(
        &Engine::new(&missing).failure(),
        &[missing.to_str().unwrap(), "Check the options"],
    );
}

#[test]
fn until_a_position() {
    let server = server!();
    let start = lsn(&server);
    server.eval(
        "local t = box.space.t
         t:insert{1} box.begin() t:insert{2} t:insert{3} box.commit() box.snapshot() t:insert{4}",
    );
    let until = |lsn: u64| Engine::new(server.dir()).with("until", &format!("{{1: {lsn}}}"));
    for (beyond, rows) in [(0, 0), (1, 1), (2, 1), (3, 3), (4, 4)] {
        let mut engine = until(start + beyond);
        for _ in 0..2 {
            assert_eq!(
                (engine.flush(), engine.tuples("t").len()),
                (Progress::Finished, rows)
            );
            assert_eq!(engine.lsn(1), start + rows as u64);
            engine.move_to("nowhere".as_ref());
        }
    }

    let mut engine = until(start + 5);
    assert_eq!(engine.flush(), Progress::Reached);
    server.eval("box.space.t:insert{5} box.space.t:insert{6}");
    assert_eq!(
        (engine.flush(), engine.tuples("t").len()),
        (Progress::Finished, 5)
    );

    fs::remove_file(&files(server.dir(), "snap")[0]).unwrap();
    assert_says(
        &until(start + 2).failure(),
        &["no snapshot", "the oldest is at", "later"],
    );
}

#[test]
fn until_bounds_only_the_replicas_that_it_names() {
    let mut journal = Written::new("3.0.0");
    for (replica, id) in [(2, 21), (1, 13), (2, 22), (1, 14), (2, 23), (1, 15)] {
        journal.commit(replica, [insert(T, json!([id]))]);
    }
    for (until, expected) in [
        ("{1: 4}", "[13][14][21][22]"),
        ("{1: 4, 2: 1}", "[13][14][21]"),
        ("{1: 4, 2: 0}", "[13][14]"),
        ("vclock:{2: 1}", "[21]"),
    ] {
        let mut engine = Engine::new(journal.dir()).with("until", until);
        assert_eq!(engine.flush(), Progress::Finished);
        assert_eq!(engine.tuples("t").concat(), expected, "until {until}");
    }
}

#[test]
fn until_a_time() {
    let server = server!();
    let mut times = Vec::new();
    for step in [
        "box.space.t:insert{1}",
        "box.space.t:insert{2} box.snapshot()",
        "box.space.t:insert{3}",
    ] {
        server.eval(&format!("{step} fiber.sleep(0.02)"));
        times.push(chrono::DateTime::<chrono::Utc>::from(SystemTime::now()));
        server.eval("fiber.sleep(0.02)");
    }
    server.eval("box.space.t:insert{4}");
    let zone = chrono::FixedOffset::east_opt(5 * 3600 + 1800).unwrap();
    let rows_until = |text: &str| {
        let mut engine = Engine::new(server.dir()).with("until", text);
        assert_eq!(engine.flush(), Progress::Finished);
        engine.tuples("t").len()
    };
    for (time, rows) in times.iter().zip(1..) {
        assert_eq!(rows_until(&time.naive_utc().to_string()), rows);
        assert_eq!(rows_until(&time.with_timezone(&zone).to_rfc3339()), rows);
        assert_eq!(rows_until(&time.format("%FT%T%.fZ").to_string()), rows);
    }
    fs::remove_file(&files(server.dir(), "snap")[0]).unwrap();
    assert_eq!(rows_until(&times[1].to_rfc3339()), 2);
    let mut engine = Engine::new(server.dir()).with("until", &times[0].to_rfc3339());
    assert_says(&engine.failure(), &["no snapshot"]);
}
