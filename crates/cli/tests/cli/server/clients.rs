//! Real drivers and programs. The scripts in `tests/clients` hold their own checks.

use std::io::{BufRead, Write};
use std::process::Command;
use std::time::{Duration, SystemTime};

use postgres::error::SqlState;
use postgres::fallible_iterator::FallibleIterator;
use postgres::types::Type;
use postgres::{Client, NoTls};
use sluicedb_harness::{Postgres, client_library, has_programs};

use super::{Server, assert_has, example, output_of};

const JDBC: &str = "/usr/share/java/postgresql.jar";

fn script(name: &str) -> String {
    format!("{}/tests/clients/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// The URL of a user who has to log in, and may create tables.
fn developer(server: &Server) -> String {
    server
        .root()
        .run("CREATE USER ada PASSWORD 'pw'; GRANT CREATE ON SCHEMA public TO ada");
    server.url("ada:pw")
}

#[test]
fn psql_describes_as_on_postgresql() {
    if !has_programs(&["psql"]) || !Postgres::available() {
        return;
    }
    let (server, postgres) = (Server::start(), Postgres::start());
    let commands = [
        "CREATE TABLE t (id BIGINT GENERATED ALWAYS AS IDENTITY, \"Name\" VARCHAR(20) NOT NULL, n NUMERIC(9,2) DEFAULT 1.5,
            at TIMESTAMPTZ DEFAULT now(), tags TEXT[], doc JSONB, PRIMARY KEY (id, \"Name\"))",
        "CREATE INDEX by_n ON t (n, at); CREATE SCHEMA s; CREATE TABLE s.\"order\" (u UUID)",
        "CREATE VIEW v AS SELECT id FROM t; CREATE MATERIALIZED VIEW m AS SELECT n, count(*) FROM t GROUP BY n",
        "\\d t", "\\d m", "\\d v", "\\d by_n", "\\d s.*", "\\dt", "\\dt s.*", "\\dm", "\\dv", "\\di", "\\dn s", "\\df",
        "INSERT INTO t (\"Name\") VALUES ('a')", "\\copy t (id, n) TO stdout CSV HEADER", "\\set FETCH_COUNT 2",
        "SELECT generate_series(1, 3)",
    ];
    let psql = |url: &str| {
        let mut psql = Command::new("psql");
        psql.args(["-XAq", "-v", "ON_ERROR_STOP=1", url])
            .args(commands.iter().flat_map(|own| ["-c", own]));
        output_of(&mut psql)
    };
    assert_eq!(
        psql(&server.url("root")),
        psql(&postgres.url()).replace("postgres", "root")
    );
    let all = output_of(Command::new("psql").args([
        "-XAt",
        &server.url("root"),
        "-c",
        "\\d",
        "-c",
        "\\dn",
    ]));
    assert_eq!(
        all,
        "public|m|materialized view|root\npublic|t|table|root\npublic|v|view|root\npublic|root\ns|root\n"
    );
}

#[test]
fn pgbench_keeps_its_balances_in_each_mode() {
    if !has_programs(&["pgbench"]) {
        return;
    }
    let server = Server::start();
    let (url, mut client) = (developer(&server), server.root());
    super::Raw::connect(&url).run(
        "CREATE TABLE pgbench_branches (bid INTEGER PRIMARY KEY, bbalance INTEGER, filler TEXT);
         CREATE TABLE pgbench_tellers (tid INTEGER PRIMARY KEY, bid INTEGER, tbalance INTEGER, filler TEXT);
         CREATE TABLE pgbench_accounts (aid INTEGER PRIMARY KEY, bid INTEGER, abalance INTEGER, filler TEXT);
         CREATE TABLE pgbench_history (tid INTEGER, bid INTEGER, aid INTEGER, delta INTEGER, mtime TIMESTAMP, filler TEXT)",
    );
    output_of(Command::new("pgbench").args(["-i", "-I", "g", &url]));
    for mode in ["simple", "extended", "prepared"] {
        let report = output_of(Command::new("pgbench").args([
            "-n",
            "-c3",
            "-t10",
            "--max-tries=1000",
            "-M",
            mode,
            &url,
        ]));
        assert_has(&report, "actually processed: 30/30");
    }
    let sums = "SELECT count(*), sum(delta) = (SELECT sum(abalance) FROM pgbench_accounts),
        sum(delta) = (SELECT bbalance FROM pgbench_branches) FROM pgbench_history";
    assert_eq!(client.run(sums), "90|t|t");
}

/// `postgres` is `tokio-postgres` with a runtime of its own.
#[test]
fn tokio_postgres() {
    let server = Server::start();
    let mut client = Client::connect(&developer(&server), NoTls).unwrap();
    client
        .batch_execute(
            "CREATE TABLE t (id BIGINT PRIMARY KEY, at TIMESTAMPTZ, tags TEXT[], raw BYTEA)",
        )
        .unwrap();
    let insert = client
        .prepare("INSERT INTO t VALUES ($1, $2, $3, $4)")
        .unwrap();
    assert_eq!(
        insert.params(),
        [Type::INT8, Type::TIMESTAMPTZ, Type::TEXT_ARRAY, Type::BYTEA]
    );
    let (at, tags) = (
        SystemTime::UNIX_EPOCH + Duration::from_micros(1_700_000_000_000_001),
        vec![Some("a"), None],
    );
    assert_eq!(
        client
            .execute(&insert, &[&1_i64, &at, &tags, &&b"\0\xff"[..]])
            .unwrap(),
        1
    );
    let again = client
        .execute(&insert, &[&1_i64, &at, &tags, &None::<&[u8]>])
        .unwrap_err();
    assert_eq!(again.code(), Some(&SqlState::UNIQUE_VIOLATION));
    let row = client
        .query_one("SELECT * FROM t WHERE id = $1", &[&1_i64])
        .unwrap();
    assert_eq!(
        (row.get("at"), row.get("tags"), row.get("raw")),
        (at, tags, &b"\0\xff"[..])
    );

    let mut copy = client.copy_in("COPY t (id) FROM STDIN").unwrap();
    copy.write_all(b"2\n3\n").unwrap();
    assert_eq!(copy.finish().unwrap(), 2);
    let mut transaction = client.transaction().unwrap();
    let portal = transaction
        .bind(
            "SELECT id FROM t WHERE id = ANY($1) ORDER BY id",
            &[&vec![1_i64, 2, 3]],
        )
        .unwrap();
    assert_eq!(transaction.query_portal(&portal, 2).unwrap().len(), 2);
    assert_eq!(
        transaction
            .query_portal_raw(&portal, 2)
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .get::<_, i64>(0),
        3
    );
    drop(portal);
    transaction.commit().unwrap();

    let canceller = client.cancel_token();
    let mut changes = client
        .copy_out("COPY (SUBSCRIBE TO (SELECT count(*) FROM t)) TO STDOUT")
        .unwrap()
        .lines();
    assert!(changes.next().unwrap().unwrap().ends_with("\t1\t3"));
    canceller.cancel_query(NoTls).unwrap();
    assert!(changes.any(|line| line.is_err()));
    drop(changes);
    assert_eq!(client.execute("DELETE FROM t", &[]).unwrap(), 3);
}

fn python(name: &str) {
    if let Some(library) = client_library("python") {
        let server = Server::start();
        output_of(
            Command::new("python3")
                .args(["-B", &script(name), &developer(&server)])
                .env("PYTHONPATH", library),
        );
    }
}

#[test]
fn psycopg() {
    python("with_psycopg.py");
}

#[test]
fn sqlalchemy() {
    python("with_sqlalchemy.py");
}

#[test]
fn node_postgres() {
    if let Some(library) = client_library("node/node_modules") {
        let server = Server::start();
        output_of(
            Command::new("node")
                .args([script("with_node.cjs"), developer(&server)])
                .env("NODE_PATH", library),
        );
    }
}

#[test]
fn pgjdbc() {
    if has_programs(&["java", "javac", JDBC]) {
        let server = Server::start();
        developer(&server);
        output_of(Command::new("java").args([
            "-ea",
            "-cp",
            JDBC,
            &script("WithJdbc.java"),
            &server.address,
        ]));
    }
}

/// With `SLUICEDB_SCREENSHOTS`, it leaves pictures in that folder.
#[test]
fn chromium_drives_the_console() {
    if let Some(library) =
        client_library("node/node_modules").filter(|_| has_programs(&["chromium"]))
    {
        let server = Server::with(&["-f", &example()]);
        let arguments = [
            script("console.cjs"),
            server.url("root"),
            server.http.clone(),
        ];
        output_of(
            Command::new("node")
                .args(arguments)
                .env("NODE_PATH", library),
        );
    }
}
