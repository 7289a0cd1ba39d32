//! The same messages go to us and to PostgreSQL, and the same have to come back.

use sluicedb_harness::Postgres;

use super::raw::{
    Message, Raw, bind, describe, execute, message, parse, query, step, sync, values,
};
use super::{Server, assert_has};

pub(super) struct Pair {
    pub(super) ours: Raw,
    pub(super) theirs: Raw,
    differences: Vec<String>,
    _servers: (Server, Postgres),
}

impl Pair {
    pub(super) fn start() -> Option<Self> {
        let servers = Postgres::available().then(|| (Server::start(), Postgres::start()))?;
        let (ours, theirs) = (servers.0.root(), Raw::connect(&servers.1.url()));
        Some(Self {
            ours,
            theirs,
            differences: Vec::new(),
            _servers: servers,
        })
    }

    pub(super) fn both(&mut self, label: &str, act: impl Fn(&mut Raw) -> String) {
        let (ours, theirs) = (act(&mut self.ours), act(&mut self.theirs));
        if ours != theirs {
            self.differences.push(format!(
                "{label}\n  ours:   {ours}\n  theirs: {theirs}\n  {}",
                self.ours.error
            ));
        }
    }

    pub(super) fn ask(&mut self, statements: &[&str]) {
        statements
            .iter()
            .for_each(|sql| self.both(sql, |raw| raw.ask(sql)));
    }

    fn sync(&mut self, messages: &[Message]) {
        let all = [messages.concat(), sync()];
        self.both(
            &String::from_utf8_lossy(&all[0]).replace(char::is_control, " "),
            |raw| raw.exchange(&all),
        );
    }
}

impl Drop for Pair {
    fn drop(&mut self) {
        assert!(
            self.differences.is_empty() || std::thread::panicking(),
            "{}",
            self.differences.join("\n")
        );
    }
}

const TABLE: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY, name VARCHAR(3) NOT NULL DEFAULT 'a')";
const IDS: &str = "SELECT id FROM t ORDER BY id";
const TEXT: [bool; 2] = [false; 2];

#[test]
fn statements_of_one_message_are_one_transaction() {
    let Some(mut pair) = Pair::start() else {
        return;
    };
    pair.ask(&[
        TABLE,
        "",
        " ; -- nothing",
        "INSERT INTO t VALUES (1); SELECT count(*) FROM t;",
        "INSERT INTO t VALUES (2); INSERT INTO t VALUES (1); INSERT INTO t VALUES (3)",
        IDS,
        "INSERT INTO t VALUES (2); SELEC",
        IDS,
        "INSERT INTO t VALUES (2); COMMIT; INSERT INTO t VALUES (3); INSERT INTO t VALUES (1)",
        IDS,
        "INSERT INTO t VALUES (4); BEGIN; INSERT INTO t VALUES (5)",
        "ROLLBACK",
        IDS,
        "BEGIN; INSERT INTO t VALUES (1); ROLLBACK",
        IDS,
        "COMMIT",
        "COMMIT",
        "BEGIN",
        "SAVEPOINT s",
        "SELECT nothing",
        "ROLLBACK TO s",
        "UPDATE t SET id = id + 10 RETURNING id > 10",
        "END",
        "DELETE FROM t WHERE id > 11",
        "SAVEPOINT s",
        "BEGIN READ ONLY",
        "DELETE FROM t",
        "ABORT",
        IDS,
    ]);
}

#[test]
fn settings_are_reported_and_undone() {
    let Some(mut pair) = Pair::start() else {
        return;
    };
    pair.ask(&[
        "SET application_name = 'a b'",
        "SHOW application_name",
        "SET extra_float_digits = 3",
        "BEGIN",
        "SET TIME ZONE 'Europe/Vienna'",
        "SELECT TIMESTAMPTZ '2026-07-01 12:00Z'",
        "ROLLBACK",
        "SET statement_timeout = 90000",
        "SHOW statement_timeout",
        "SET my.own = 'x'",
        "SELECT current_setting('my.own')",
        "SHOW nothing",
        "SET server_version = '1'",
        "SET statement_timeout = 'soon'",
        "DISCARD ALL",
        "SHOW DateStyle",
        "CLOSE ALL; UNLISTEN *; RESET ROLE; DISCARD TEMP",
    ]);
}

#[test]
fn errors_have_postgresqls_codes() {
    let Some(mut pair) = Pair::start() else {
        return;
    };
    pair.ask(&[
        TABLE,
        "INSERT INTO t VALUES (1), (2)",
        "CREATE VIEW v AS SELECT id FROM t",
        "CREATE SCHEMA s",
        "CREATE ROLE r",
    ]);
    for sql in [
        "SELECT * FROM none",
        "SELECT none FROM t",
        "SELECT nothing(1)",
        "SELECT id FROM t, t u",
        "SELECT id + true FROM t",
        "SELECT name, count(*) FROM t",
        "SELECT 1 / (id - 1) FROM t",
        "SELECT id * 2147483647 FROM t",
        "SELECT name::INTEGER FROM t",
        "SELECT name::DATE FROM t",
        "SELECT 'a'::INTEGER",
        "SELECT (SELECT id FROM t)",
        "SELECT 1 FROM t WHERE id",
        "INSERT INTO t VALUES (1)",
        "INSERT INTO t VALUES (3, NULL)",
        "INSERT INTO t VALUES (3, 'long')",
        "INSERT INTO t VALUES (true)",
        "INSERT INTO t (none) VALUES (3)",
        TABLE,
        "CREATE SCHEMA s",
        "CREATE ROLE r",
        "DROP TABLE t",
        "DROP TABLE none",
        "DROP SCHEMA none",
        "DROP ROLE nobody",
        "CREATE TABLE none.t (a INTEGER)",
        "ALTER TABLE t ADD COLUMN id INTEGER",
        "FETCH none",
        "DEALLOCATE none",
        "SELECT 'none'::regclass",
    ] {
        pair.both(sql, |raw| raw.refusal(sql));
    }
    let sql = "SELECT 'ä';\nSELECT 'ö',\n  none FROM t";
    pair.both("the position", |raw| {
        raw.refusal(sql)
            + raw
                .error
                .split(" P")
                .nth(1)
                .unwrap()
                .split(' ')
                .next()
                .unwrap()
    });
}

#[test]
fn statements_and_portals() {
    let Some(mut pair) = Pair::start() else {
        return;
    };
    pair.ask(&[
        "CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT)",
        "INSERT INTO t SELECT n, 'n' || n FROM generate_series(1, 5) n",
    ]);
    pair.sync(&[
        parse("s", "SELECT * FROM t WHERE id > $1 ORDER BY id", &[]),
        describe(b'S', "s"),
    ]);
    pair.sync(&[parse("s", "SELECT 1", &[]), step("SELECT 2")]);
    pair.sync(&[
        bind("p", "s", &[b"1"], [false, true]),
        describe(b'P', "p"),
        execute("p", 3),
        execute("p", 3),
        execute("p", 0),
    ]);
    pair.sync(&[execute("p", 1)]);
    pair.sync(&[bind("", "s", &[], TEXT)]);
    pair.sync(&[bind("", "none", &[], TEXT)]);
    pair.sync(&[bind("p", "s", &[b"1"], TEXT), bind("p", "s", &[b"1"], TEXT)]);
    pair.sync(&[bind("", "s", &[b"\xff"], TEXT)]);
    pair.sync(&[bind("", "s", &[b"12345"], [true; 2])]);
    pair.sync(&[
        step(""),
        step("SET application_name = 'x'"),
        step("SHOW application_name"),
    ]);
    pair.sync(&[parse("", "SELECT 1; SELECT 2", &[])]);
    pair.sync(&[
        parse("", "INSERT INTO t VALUES ($1, $2) RETURNING id", &[20]),
        describe(b'S', ""),
    ]);
    pair.sync(&[
        parse("", "DELETE FROM t WHERE id = ANY($1) OR name LIKE $2", &[]),
        describe(b'S', ""),
    ]);
    pair.sync(&[
        parse("", "SELECT id FROM t LIMIT $1 OFFSET $2", &[]),
        describe(b'S', ""),
    ]);
    pair.sync(&[
        step("INSERT INTO t VALUES (6)"),
        step("INSERT INTO t VALUES (1)"),
        step("INSERT INTO t VALUES (7)"),
    ]);
    pair.sync(&[step("INSERT INTO t VALUES (8)"), step(IDS)]);
    pair.sync(&[
        step("BEGIN"),
        bind("p", "s", &[b"3"], TEXT),
        execute("p", 1),
    ]);
    pair.sync(&[
        execute("p", 1),
        message(b'C', &[b"Pp\0"]),
        message(b'C', &[b"Snone\0"]),
        execute("p", 1),
    ]);
    pair.sync(&[step(IDS)]);
    pair.sync(&[
        step("COMMIT"),
        step("ALTER TABLE t ADD COLUMN more INTEGER"),
    ]);
    pair.sync(&[bind("", "s", &[b"1"], TEXT)]);
    pair.sync(&[message(b'B', &[b"\0s"])]);
    pair.ask(&["DEALLOCATE s", "DEALLOCATE s"]);
}

#[test]
fn cursors() {
    let Some(mut pair) = Pair::start() else {
        return;
    };
    let declare = "DECLARE c CURSOR FOR SELECT id FROM t ORDER BY id";
    let hold = "DECLARE h BINARY CURSOR WITH HOLD FOR SELECT id FROM t ORDER BY id";
    pair.ask(&[
        TABLE,
        "INSERT INTO t SELECT generate_series(1, 6)",
        declare,
        "BEGIN",
        declare,
        hold,
        "FETCH 2 FROM c",
        "MOVE 1 IN c",
        "FETCH c",
        "FETCH ALL c",
        "FETCH c",
        "FETCH h",
        "COMMIT",
        "DELETE FROM t",
        "FETCH 2 h",
        "FETCH c",
        "CLOSE h",
        "BEGIN",
        hold,
        "ROLLBACK",
        "FETCH h",
    ]);
    let declare = parse("", "DECLARE c CURSOR FOR SELECT $1::INTEGER + 1 AS n", &[]);
    pair.sync(&[
        step("BEGIN"),
        declare,
        bind("", "", &[b"4"], TEXT),
        execute("", 0),
        describe(b'P', "c"),
        step("FETCH 5 c"),
    ]);
}

#[rustfmt::skip]
pub(super) const VALUES: [(&str, &[&str]); 17] = [
    ("BOOLEAN", &["t", "f"]),
    ("SMALLINT", &["-32768", "7"]),
    ("INTEGER", &["2147483647", "-1"]),
    ("BIGINT", &["-9223372036854775808", "0"]),
    ("REAL", &["0.1", "-Infinity", "NaN"]),
    ("DOUBLE PRECISION", &["1e-300", "-0", "1.7976931348623157e308"]),
    ("NUMERIC(38,4)", &["0", "-0.0001", "10000", "9999999999999999999999999999999999.9999"]),
    ("TEXT", &["", "NULL", "a\tb\n\"c\", \\.", "\\N", "\\.", "größer 🌊"]),
    ("JSON", &["{\"b\": 1,  \"a\": [null]}", "null"]),
    ("JSONB", &["{\"b\": 1,  \"a\": [null]}", "\"x\""]),
    ("BYTEA", &["\\x00ff5c", ""]),
    ("UUID", &["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"]),
    ("DATE", &["1999-12-31", "0001-01-01", "9999-12-31"]),
    ("TIME", &["00:00:00", "23:59:59.999999"]),
    ("TIMESTAMP", &["1969-12-31 23:59:59.000001", "9999-12-31 00:00"]),
    ("TIMESTAMPTZ", &["2026-03-29 01:30:00.5+00", "1900-01-01 00:00"]),
    ("INTERVAL", &["1 year 2 mons -3 days 04:05:06.000007", "0"]),
];

#[test]
fn values_of_every_type_in_both_forms() {
    let Some(mut pair) = Pair::start() else {
        return;
    };
    pair.ask(&["SET TimeZone = 'Europe/Vienna'"]);
    for (name, texts) in VALUES {
        let quoted = texts
            .iter()
            .map(|own| format!("\"{}\"", own.replace('\\', "\\\\").replace('"', "\\\"")));
        let array = format!("{{{},NULL}}", quoted.collect::<Vec<_>>().join(","));
        for (name, texts) in [
            (name.to_owned(), texts),
            (format!("{name}[]"), &[&array[..], "{}"][..]),
        ] {
            pair.ask(&[&format!("CREATE TABLE t (v {name})")]);
            let insert = [
                parse("", "INSERT INTO t VALUES ($1) RETURNING v", &[]),
                describe(b'S', ""),
            ]
            .concat();
            for text in texts {
                let as_binary = [
                    insert.clone(),
                    bind("", "", &[text.as_bytes()], [false, true]),
                    execute("", 0),
                ];
                pair.sync(&as_binary);
                pair.theirs.send(&[as_binary.concat(), sync()].concat());
                let row = std::iter::from_fn(|| pair.theirs.receive())
                    .find(|own| own.0 == b'D')
                    .unwrap()
                    .1;
                pair.theirs.until("Z");
                let binary = values(&row).remove(0).unwrap();
                pair.sync(&[
                    insert.clone(),
                    bind("", "", &[&binary], [true, false]),
                    execute("", 0),
                ]);
            }
            pair.ask(&["DROP TABLE t"]);
        }
    }
    pair.ask(&["CREATE TABLE t (n NUMERIC(10,2)); INSERT INTO t VALUES (0), (1.5)"]);
    for list in ["{1.504,1e-15}", "{1.500,NULL}"] {
        pair.sync(&[
            parse("", "SELECT n FROM t WHERE n = ANY($1)", &[]),
            bind("", "", &[list.as_bytes()], TEXT),
            execute("", 0),
        ]);
    }
    for number in [
        "0.123456789012345678",
        "1e-20",
        "123456789012345678901234567890123456",
    ] {
        pair.sync(&[
            parse("", "SELECT $1 AS n, $1 > 0 AS p", &[1700]),
            bind("", "", &[number.as_bytes()], TEXT),
            execute("", 0),
        ]);
    }
}

#[test]
fn a_subscription_streams_by_copy_by_cursor_and_by_itself() {
    let server = Server::start();
    let (mut writer, mut copy, mut cursor, mut plain) =
        (server.root(), server.root(), server.root(), server.root());
    writer.run("CREATE TABLE t (n INTEGER); INSERT INTO t VALUES (1)");
    let subscribe = "SUBSCRIBE TO (SELECT sum(n) AS total FROM t)";
    // Versions grow, though not by one.
    let bare = |text: String| {
        let parts = text
            .split(' ')
            .map(|own| match own.starts_with(['D', 'd']) {
                true => own[2..].trim_start_matches(char::is_numeric).to_owned(),
                false => own.to_owned(),
            });
        parts.collect::<Vec<_>>().join(" ")
    };
    let rows = |raw: &mut Raw, kind, count| {
        bare(
            (0..count)
                .map(|_| raw.until(kind))
                .collect::<Vec<_>>()
                .join(" "),
        )
    };
    copy.send(&query(&format!(
        "COPY ({subscribe}) TO STDOUT (FORMAT csv)"
    )));
    assert_eq!(rows(&mut copy, "d", 2), "H ,1,1\\n) ,0,\\n)");
    plain.send(&query(subscribe));
    assert_eq!(
        rows(&mut plain, "D", 2),
        "T(sluice_version:20|sluice_diff:20|total:20) |1|1) |0|NULL)"
    );
    cursor.run(&format!("BEGIN; DECLARE c CURSOR FOR {subscribe}"));
    assert_has(
        &bare(cursor.ask("FETCH ALL c")),
        " |1|1) |0|NULL) C(FETCH 2) Z(T)",
    );
    assert_has(
        &cursor.ask("FETCH 5 c WITH (timeout = '10ms')"),
        ") C(FETCH 0) Z(T)",
    );

    cursor.send(&query("FETCH 5 c"));
    writer.run("INSERT INTO t VALUES (2)");
    assert_has(
        &bare(cursor.until("Z")),
        " |-1|1) |1|3) |0|NULL) C(FETCH 3)",
    );
    assert_eq!(rows(&mut copy, "d", 3), ",-1,1\\n) ,1,3\\n) ,0,\\n)");
    plain.cancel(false);
    writer.run("INSERT INTO t VALUES (0), (4)");
    assert_has(&rows(&mut plain, "D", 6), "|1|7)");
    plain.cancel(true);
    assert_eq!(plain.until("Z"), "E(57014) Z(I)");
    assert_eq!(plain.run("SELECT count(*) FROM t"), "4");
}

#[test]
fn a_large_result_streams_and_can_be_cancelled() {
    let server = Server::start();
    let mut client = server.root();
    client.send(&query("SELECT * FROM generate_series(1, 1000000000000)"));
    assert_has(&client.until("D(3)"), "D(1) D(2) D(3)");
    client.cancel(true);
    assert!(client.until("Z").ends_with("E(57014) Z(I)"));
    client.cancel(true);
    assert_eq!(client.run("SELECT 1"), "1");
}

#[test]
fn what_cannot_share_a_transaction_commits_by_itself() {
    let server = Server::start();
    let mut client = server.root();
    let all = "CREATE TABLE t (n INTEGER); CREATE MATERIALIZED VIEW v AS SELECT sum(n) FROM t; SELECT * FROM v";
    assert_eq!(client.run(all), "NULL");
    assert_eq!(client.run("INSERT INTO t VALUES (2); SELECT * FROM v"), "2");
    client.run("CREATE ARCHIVE a (x INTEGER)");
    let point =
        |day| format!("INSERT INTO a (ts, entity, x) VALUES ('2026-01-0{day}', 'e', {day})");
    client.run(&format!("{}; {}", point(1), point(2)));
    client.exchange(&[step(&point(3)), step(&point(4)), sync()]);
    assert_eq!(client.run("SELECT sum(x) FROM a"), "10");
    let batch = [
        step("INSERT INTO t VALUES (3)"),
        step("SELECT * FROM v"),
        step(&point(5)),
        sync(),
    ];
    assert!(
        client
            .exchange(&batch)
            .ends_with("D(5) C(SELECT 1) 1 2 n C(INSERT 0 1) Z(I)")
    );
    // What comes before such a statement is still one transaction.
    for failing in [
        "SELECT 1 / 0; FLUSH",
        "BEGIN; ROLLBACK; SELECT * FROM v; SELECT 1 / 0",
    ] {
        assert_eq!(
            client.refusal(&format!("INSERT INTO t VALUES (100); {failing}")),
            "22012"
        );
    }
    assert_eq!(
        client.refusal("SET TRANSACTION READ ONLY; DELETE FROM t; FLUSH"),
        "25006"
    );
    assert_eq!(client.run("SELECT * FROM v"), "5");
}

#[test]
fn a_write_that_has_committed_is_not_cancelled() {
    let server = Server::start();
    let mut client = server.root();
    client.run("CREATE TABLE t (n BIGINT)");
    client.send(&query(
        "INSERT INTO t SELECT generate_series(1, 300) RETURNING repeat('x', 100000)",
    ));
    client.until("T");
    client.cancel(true);
    assert!(client.until("Z").ends_with("C(INSERT 0 300) Z(I)"));
}

#[test]
fn what_is_spelled_out_for_the_catalog_keeps_its_meaning() {
    let Some(mut pair) = Pair::start() else {
        return;
    };
    pair.ask(&["CREATE TABLE t (\"user\" TEXT, b BOOLEAN); INSERT INTO t VALUES ('it''s \\', true); CREATE TABLE pg_type (n INTEGER)"]);
    for sql in [
        "SELECT format('%s %L %I %L %L %%', b, b, t.user, t.user, NULL), quote_literal(b), quote_ident('order') FROM t",
        "SELECT 't'::regclass, 't'::regclass || 'x', concat('T'::regclass), to_regclass('none'), 'int4'::regtype::text",
        "SELECT format(12.7::INT::TEXT), format('%s', 't'::regclass)",
        "SELECT relname FROM pg_class WHERE oid IN (SELECT 'public.t'::regclass)",
        "SELECT typname, format_type(oid, 14) FROM pg_type WHERE oid = 1043",
        "WITH pg_class AS (SELECT 7 AS n) SELECT * FROM pg_class",
        "SELECT pg_size_pretty(n) FROM (VALUES (10239::BIGINT), (10752), (10485248), (20000000000)) v (n)",
        "SELECT pg_catalog.lower('A' COLLATE \"C\"), 'abc'::char, generate_subscripts(ARRAY[5, 6], 1), current_schema",
    ] {
        pair.both(sql, |raw| raw.run(sql));
    }
    for sql in [
        "SELECT format('%I', NULL::TEXT)",
        "SELECT format('%' || 'I', 'a')",
        "SELECT length('a '::bpchar)",
    ] {
        pair.ours.refusal(sql);
    }
}

#[test]
fn the_later_of_two_writers_gets_a_serialization_failure() {
    let server = Server::start();
    let (mut first, mut second) = (server.root(), server.root());
    first.run("CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER); INSERT INTO t VALUES (1, 0)");
    second.run("BEGIN; UPDATE t SET n = 2");
    first.run("UPDATE t SET n = 1");
    assert_eq!(second.ask("COMMIT"), "E(40001) Z(I)");
}
