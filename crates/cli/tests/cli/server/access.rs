//! Logins, and that nothing is allowed without its grant.

use serde_json::json;

use super::raw::{Raw, bind, execute, parse, query, sync};
use super::{Server, assert_has, example};

const OBJECTS: &str = "
    CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER);
    INSERT INTO t VALUES (1, 4711);
    CREATE MATERIALIZED VIEW m AS SELECT sum(n) FROM t;
    CREATE VIEW v AS SELECT n FROM t;
    CREATE ARCHIVE a (x INTEGER);
    CREATE ROLLUP r ON a (max(x)) WITH (bucket = '1 day');
    CREATE SCHEMA s;
    CREATE TABLE s.t (n INTEGER)";
const DENIED: &str = "42501";

#[test]
fn each_statement_needs_each_of_its_grants() {
    let server = Server::with(&["-f", &example()]);
    let (mut root, mut ada) = (server.root(), server.user("ada"));
    let token = server.token("ada", "pw");
    root.run(OBJECTS);
    for (sql, grants) in [
        ("SELECT * FROM t", &["SELECT ON t"][..]),
        ("SELECT count(*) FROM m", &["SELECT ON m"]),
        ("SELECT * FROM v", &["SELECT ON v"]),
        ("SELECT * FROM a", &["SELECT ON a"]),
        ("SELECT * FROM r", &["SELECT ON r"]),
        ("SELECT * FROM s.t", &["SELECT ON s.t", "USAGE ON SCHEMA s"]),
        (
            "SELECT count(*) FROM shop.orders",
            &["SELECT ON shop.orders", "USAGE ON SCHEMA shop"],
        ),
        (
            "WITH w AS (SELECT * FROM t) SELECT (SELECT 1 FROM w) FROM m",
            &["SELECT ON t", "SELECT ON m"],
        ),
        ("VERIFY m", &["SELECT ON m"]),
        ("EXPLAIN MATERIALIZED VIEW m", &["SELECT ON m"]),
        ("INSERT INTO t VALUES (2, 0)", &["INSERT ON t"]),
        (
            "INSERT INTO t SELECT 3, sum FROM m RETURNING n",
            &["INSERT ON t", "SELECT ON t", "SELECT ON m"],
        ),
        (
            "INSERT INTO t VALUES (2, 0) ON CONFLICT (id) DO UPDATE SET n = t.n",
            &["INSERT ON t", "UPDATE ON t", "SELECT ON t"],
        ),
        (
            "INSERT INTO a VALUES ('2026-01-01', 'e', 1)",
            &["INSERT ON a"],
        ),
        ("UPDATE t SET n = 0", &["UPDATE ON t"]),
        (
            "UPDATE t SET n = 1 WHERE n = 0",
            &["UPDATE ON t", "SELECT ON t"],
        ),
        ("DELETE FROM t", &["DELETE ON t"]),
        ("COPY t TO STDOUT", &["SELECT ON t"]),
        ("COPY (SELECT * FROM v) TO STDOUT", &["SELECT ON v"]),
        (
            "DECLARE c CURSOR WITH HOLD FOR SUBSCRIBE TO m",
            &["SELECT ON m"],
        ),
        ("TRUNCATE s.t", &["TRUNCATE ON s.t", "USAGE ON SCHEMA s"]),
        ("CREATE TABLE own (n INTEGER)", &["CREATE ON SCHEMA public"]),
        (
            "CREATE ARCHIVE points (n INTEGER)",
            &["CREATE ON SCHEMA public"],
        ),
        (
            "CREATE MATERIALIZED VIEW copy AS SELECT * FROM t",
            &["CREATE ON SCHEMA public", "SELECT ON t"],
        ),
        (
            "CREATE VIEW alias AS SELECT * FROM t",
            &["CREATE ON SCHEMA public", "SELECT ON t"],
        ),
    ] {
        let mut change = |verb: &str, to: &str, grants: &[&str]| {
            grants
                .iter()
                .for_each(|grant| drop(root.run(&format!("{verb} {grant} {to} ada"))));
        };
        for missing in grants {
            change("GRANT", "TO", grants);
            change("REVOKE", "FROM", &[missing]);
            assert_eq!(
                ada.refusal(sql),
                DENIED,
                "{sql} without {missing}: {}",
                ada.error
            );
            if !sql.starts_with("COPY") && !sql.starts_with("DECLARE") {
                assert_has(&server.console(&token, sql), DENIED);
            }
        }
        change("GRANT", "TO", grants);
        ada.run(sql);
        change("REVOKE", "FROM", grants);
    }
    assert_eq!(ada.refusal("COPY t FROM STDIN"), DENIED);
    for sql in [
        "SELECT * FROM copy",
        "SELECT * FROM alias",
        "SUBSCRIBE TO t",
        "COPY (SUBSCRIBE TO m) TO STDOUT",
    ] {
        assert_eq!(ada.refusal(sql), DENIED, "{sql}");
    }
    assert_has(&server.console(&token, "SUBSCRIBE TO m"), DENIED);
}

#[test]
fn no_grant_makes_an_owner_or_a_superuser() {
    let server = Server::with(&["-f", &example()]);
    let (mut root, mut ada) = (server.root(), server.user("ada"));
    root.run(OBJECTS);
    root.run("CREATE ROLE staff; GRANT ALL ON ALL TABLES IN SCHEMA public TO ada; GRANT ALL ON SCHEMA public, s TO ada");
    ada.run("CREATE ARCHIVE own (x INTEGER)");
    for sql in [
        "CREATE SOURCE x WITH (connector = 'tarantool', dir = '.')",
        "ALTER SOURCE shop SET (dir = '.')",
        "ALTER SOURCE shop RESYNC",
        "DROP SOURCE shop CASCADE",
        "CREATE SINK x FROM (SELECT 1) WITH (connector = 'file', path = 'out')",
        "ALTER SINK x SET (interval_seconds = 5)",
        "DROP SINK x",
        "COPY own TO 'stolen'",
        "COPY own FROM 'log'",
        "CREATE ARCHIVE x (x INTEGER) WITH (backend = 'postgres', url = 'postgresql://localhost:1')",
        "DROP TABLE t CASCADE",
        "DROP VIEW v",
        "DROP MATERIALIZED VIEW m",
        "DROP ARCHIVE a CASCADE",
        "DROP SCHEMA s CASCADE",
        "ALTER TABLE t RENAME TO u",
        "ALTER TABLE t ADD COLUMN c INTEGER",
        "ALTER TABLE t OWNER TO ada",
        "CREATE INDEX ON t (n)",
        "CREATE OR REPLACE VIEW v AS SELECT 1 AS n",
        "CREATE OR REPLACE MATERIALIZED VIEW m AS SELECT 1::BIGINT AS sum",
        "CREATE MATERIALIZED VIEW x WITH (mode = 'transactional') AS SELECT 1 / n FROM t",
        "CREATE SCHEMA x",
        "GRANT SELECT ON t TO staff",
        "GRANT staff TO ada",
        "CREATE USER bo",
        "ALTER USER ada SUPERUSER",
        "ALTER USER root PASSWORD 'mine'",
        "DROP ROLE staff",
    ] {
        assert_eq!(ada.refusal(sql), DENIED, "{sql}: {}", ada.error);
    }
    assert!(!server.path("stolen").exists());
    root.run("ALTER TABLE t OWNER TO ada");
    ada.run("GRANT SELECT ON t TO staff; ALTER TABLE t RENAME TO u; ALTER USER ada PASSWORD 'new'; DROP ARCHIVE own");
    Raw::connect(&server.url("ada:new"));
}

#[test]
fn a_revoke_holds_at_once() {
    let server = Server::start();
    let (mut root, mut ada) = (server.root(), server.user("ada"));
    root.run(OBJECTS);
    root.run("CREATE ROLE readers; GRANT SELECT ON t TO readers; GRANT readers TO ada");
    let lookup = [bind("", "s", &[], [false; 2]), execute("", 0), sync()];
    ada.exchange(&[parse("s", "SELECT n FROM t", &[]), sync()]);
    ada.run("BEGIN");
    assert_has(&ada.exchange(&lookup), "D(4711)");
    let mut follower = Raw::connect(&server.url("ada:pw"));
    follower.send(&query("SUBSCRIBE TO t"));
    assert_has(
        &[follower.until("D"), follower.until("D")].concat(),
        "|4711)",
    );

    root.run("REVOKE readers FROM ada");
    root.run("INSERT INTO t VALUES (2, 815)");
    assert_eq!(ada.exchange(&lookup), "E(42501) Z(E)");
    assert_eq!(follower.until("Z"), "E(42501) Z(I)");
    root.run("ALTER USER ada NOLOGIN");
    assert_eq!(follower.refusal("SELECT 1"), DENIED);
}

#[test]
fn a_user_learns_only_of_what_it_may_use() {
    let server = Server::with(&["-f", &example()]);
    let (mut root, mut ada) = (server.root(), server.user("ada"));
    root.run(OBJECTS);
    root.run("CREATE USER hidden PASSWORD 'pw'; GRANT SELECT ON m TO ada");
    for (sql, seen) in [
        ("SELECT relname, relacl FROM pg_class", "m|{ada=r/root}"),
        ("SELECT attname FROM pg_attribute", "sum"),
        ("SELECT table_name FROM information_schema.tables", "m"),
        (
            "SELECT nspname FROM pg_namespace ORDER BY 1",
            "information_schema pg_catalog public",
        ),
        ("SELECT rolname FROM pg_roles ORDER BY 1", "ada root"),
        ("SELECT DISTINCT relation FROM system.columns", "m"),
        (
            "SELECT name FROM system.views UNION SELECT name FROM system.tables UNION SELECT name FROM system.archives",
            "m",
        ),
        (
            "SELECT name FROM system.sources UNION SELECT name FROM system.identities",
            "ada",
        ),
        (
            "SELECT has_table_privilege('m', 'select'), has_table_privilege('m', 'insert'), to_regclass('t')",
            "t|f|NULL",
        ),
    ] {
        assert_eq!(ada.run(sql), seen, "{sql}");
    }
    let overview = server
        .request("/api/overview", &[&server.token("ada", "pw")], None)
        .1;
    assert_has(&overview, "\"name\":\"m\"");
    assert_eq!(overview.matches("\"name\"").count(), 1, "{overview}");
}

#[test]
fn an_error_quotes_no_row_that_its_reader_may_not_see() {
    let server = Server::start();
    let (mut root, mut ada) = (server.root(), server.user("ada"));
    root.run(
        "CREATE TABLE \"Notes\" (s TEXT); CREATE TABLE inbox (n INTEGER);
         CREATE MATERIALIZED VIEW pairs WITH (mode = 'transactional') AS SELECT n + s::INTEGER AS sum FROM inbox, notes;
         GRANT SELECT ON \"Notes\" TO ada; GRANT INSERT ON inbox TO ada; GRANT CREATE ON SCHEMA public TO ada",
    );
    ada.run("CREATE MATERIALIZED VIEW spy AS SELECT s::INTEGER AS n FROM notes; CREATE INDEX ON spy (n)");
    root.run("REVOKE SELECT ON \"Notes\" FROM ada; INSERT INTO notes VALUES ('secret'); FLUSH");
    let errors = "SELECT error FROM system.views UNION ALL SELECT error FROM system.indexes";
    assert_has(&root.run(errors), "secret");
    assert!(!ada.run(errors).contains("secret"));
    for sql in [
        "CREATE INDEX again ON spy (n)",
        "CREATE INDEX ON notes (s)",
        "VERIFY spy",
        "VERIFY notes",
    ] {
        assert_eq!(ada.refusal(sql), DENIED, "{sql}");
    }
    for (client, sees) in [(&mut root, true), (&mut ada, false)] {
        client.refusal("INSERT INTO inbox VALUES (1)");
        assert_has(&client.error, "view \"pairs\" can't take the change");
        assert_eq!(client.error.contains("secret"), sees);
    }
}

#[test]
fn logins_need_the_password_and_leave_no_trace_of_it() {
    let server = Server::start();
    let mut root = server.root();
    root.run("CREATE USER ada PASSWORD 'sécret'; CREATE USER bare; CREATE USER off NOLOGIN PASSWORD 'sécret'");
    assert_eq!(
        root.refusal("ALTER USER ada PASSWORD 'sécret' 'sécret'"),
        "42601"
    );
    assert!(!root.error.contains("cret"), "{}", root.error);
    assert_eq!(
        Raw::connect(&server.url("ada:s%C3%A9cret")).run("SELECT current_user"),
        "ada"
    );
    for login in [
        "ada:secret",
        "ada",
        "bare",
        "off:s%C3%A9cret",
        "secret:secret",
    ] {
        assert_has(
            &Raw::try_connect(&server.url(login)).err().unwrap(),
            "E(28P01)",
        );
    }
    assert_has(
        &Raw::try_connect(&server.url("root").replace("/sluicedb", "/other"))
            .err()
            .unwrap(),
        "E(3D000)",
    );
    root.run("ALTER USER root PASSWORD 'secret'");
    assert!(Raw::try_connect(&server.url("root")).is_err());
    Raw::connect(&server.url("root:secret"));
    assert_eq!(server.log().matches("a login failed").count(), 6);
    assert!(!server.log().contains("cret"), "{}", server.log());
}

#[test]
fn a_burst_of_guesses_is_turned_away() {
    let server = Server::start();
    server.user("ada");
    let (sender, refusals) = std::sync::mpsc::channel();
    for _ in 0..30 {
        let (sender, url) = (sender.clone(), server.url("ada:guess"));
        std::thread::spawn(move || sender.send(Raw::try_connect(&url).err().unwrap()));
    }
    drop(sender);
    assert!(
        refusals
            .iter()
            .any(|own| own.contains("too many failed logins"))
    );
    server.user("bo");
}

#[test]
fn the_console_answers_only_its_own_page_and_its_users() {
    let server = Server::with(&["--allow-host", "db.example"]);
    let (mut root, _) = (server.root(), server.user("ada"));
    let (token, select) = (server.token("ada", "pw"), || {
        Some(json!({"sql": "SELECT 1"}))
    });
    let status = |headers: &[&str]| server.request("/api/sql", headers, select()).0;
    assert_eq!(status(&[&token, &format!("Origin: {}", server.http)]), 200);
    assert_eq!(
        status(&[
            &token,
            "Host: DB.example:443",
            "Origin: https://db.example:443"
        ]),
        200
    );
    for refused in [
        "Origin: http://other.example",
        "Origin: null",
        "Origin: http://127.0.0.1:1",
        "Host: other.example",
    ] {
        assert_eq!(status(&[&token, refused]), 403, "{refused}");
        assert_eq!(
            server
                .request("/api/login", &[refused], Some(json!({"user": "root"})))
                .0,
            403
        );
        assert_eq!(server.request("/metrics", &[refused], None).0, 403);
    }
    assert_eq!(status(&[&token, "Content-Type: text/plain"]), 400);
    assert_eq!(
        [
            status(&[]),
            status(&["Authorization: Bearer x"]),
            server.request("/api/overview", &[], None).0
        ],
        [401; 3]
    );
    assert_eq!(
        server
            .request(
                "/api/login",
                &[],
                Some(json!({"user": "ada", "password": "no"}))
            )
            .0,
        401
    );
    assert_has(
        &server.request("/", &[], None).1,
        "content-security-policy: default-src 'none'",
    );

    server.request("/api/logout", &[&token], Some(json!({})));
    assert_eq!(status(&[&token]), 401);
    let tokens = [server.token("ada", "pw"), server.token("root", "")];
    root.run("ALTER USER ada PASSWORD 'new'; ALTER USER root PASSWORD 'new'");
    assert_eq!(tokens.map(|token| status(&[&token])), [401; 2]);
    assert_eq!(server.request("/metrics", &[], None).0, 401);
}

#[test]
fn only_readers_of_a_file_source_see_its_bad_rows() {
    let server = Server::start();
    let (mut root, mut ada) = (server.root(), server.user("ada"));
    std::fs::write(server.path("a.csv"), "1\nsecret\n").unwrap();
    root.run(
        "CREATE SOURCE s (n INT) WITH (connector = 'file', path = 'a.csv', on_error = 'skip')",
    );
    root.run("CREATE SINK k FROM s WITH (connector = 'file', path = 'out')");
    let seen =
        "SELECT text FROM system.rejected_rows UNION ALL SELECT name FROM system.sinks ORDER BY 1";
    assert_eq!(
        (root.run(seen), ada.run(seen)),
        ("k secret".into(), String::new())
    );
    root.run("GRANT SELECT ON s TO ada");
    assert_eq!(
        (ada.run(seen), ada.run("SELECT * FROM s")),
        ("secret".into(), "1".into())
    );
}
