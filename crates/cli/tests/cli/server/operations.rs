//! Starting, watching and stopping.

use std::fs;
use std::process::Command;

use sluicedb_harness::{Postgres, has_programs};
use tempfile::TempDir;

use super::raw::{Raw, query};
use super::{Server, assert_has, example, output_of, serve};
use crate::{Ran, sql};

#[test]
fn sigterm_ends_clients_and_keeps_what_was_committed() {
    let mut server = Server::start();
    let mut clients = [(); 5].map(|()| server.root());
    clients[0].run("CREATE TABLE t (n INTEGER); INSERT INTO t VALUES (1)");
    clients[1].run("BEGIN; INSERT INTO t VALUES (2)");
    clients[2].send(&query("SUBSCRIBE TO t"));
    clients[2].until("D");
    clients[3].send(&query(
        "SELECT count(*) FROM generate_series(1, 1000000000000) n WHERE n % 7 = 9",
    ));
    clients[4].send(&query(
        "SELECT repeat('x', 1000) FROM generate_series(1, 1000000000000)",
    ));
    clients[4].until("D");
    assert!(server.stop().success(), "{}", server.log());
    for client in &mut clients[..4] {
        assert_has(&client.until("Z"), "E(57P01) closed");
    }
    assert_eq!(server.events().pop().unwrap()["message"], "stopped");
    let home = std::mem::replace(&mut server.home, TempDir::new().unwrap());
    assert_eq!(
        Server::in_home(home, &["--http", "off"])
            .root()
            .run("SELECT * FROM t"),
        "1"
    );
}

#[test]
fn a_wrong_start_says_why() {
    let (home, other) = (TempDir::new().unwrap(), Server::start());
    fs::write(home.path().join("bad.sql"), "SELECT 1;\nSELECT none;").unwrap();
    fs::write(home.path().join("empty"), "\n").unwrap();
    for (arguments, cause) in [
        (&["--listen", "0.0.0.0:0"][..], "while root has no password"),
        (&["--http", "0.0.0.0:0"], "while root has no password"),
        (&["--listen", &other.address], "cannot listen on 127.0.0.1"),
        (&["-f", "bad.sql"], "bad.sql:2:8: column"),
        (
            &["--root-password-file", "empty"],
            "empty must hold root's password",
        ),
        (
            &["--tls-cert", "empty", "--tls-key", "empty"],
            "empty holds no certificate",
        ),
        (&["--statement-timeout", "30"], "a number and a unit"),
    ] {
        let ran = Ran::from(serve(home.path()).args(arguments).output().unwrap());
        assert_ne!(ran.status, 0);
        assert_has(&ran.stderr, cause);
    }
}

#[test]
fn metrics_follow_what_happens() {
    let server = Server::with(&["-f", &example()]);
    let mut client = server.root();
    client.run("CREATE TABLE t (n INTEGER)");
    client.run("CREATE MATERIALIZED VIEW \"a\"\"\n\\\" AS SELECT n, count(*) FROM t GROUP BY n");
    client.run("INSERT INTO t VALUES (1), (2), (2); FLUSH");
    client.refusal("SELECT none");
    Raw::try_connect(&server.url("nobody")).err().unwrap();
    assert_eq!(
        server.request("/healthz", &["Host: any.example"], None).0,
        200
    );
    let view = r#"{namespace="public",name="a\"\n\\"}"#;
    sluicedb_harness::wait_until("the measure of state", || {
        server
            .request("/metrics", &[], None)
            .1
            .contains(&format!("sluicedb_view_state_bytes{view} "))
    });
    let (_, metrics) = server.request("/metrics", &[], None);
    for line in [
        "sluicedb_statements_total 5",
        "sluicedb_errors_total{sqlstate=\"42703\"} 1",
        "sluicedb_failed_logins_total 1",
        "sluicedb_commit_duration_seconds_count 3",
        "sluicedb_connections 1",
        "sluicedb_healthy 1",
        "sluicedb_source_lag_bytes{name=\"shop\"} 0",
        "sluicedb_source_error{name=\"shop\"} 0",
        &format!("sluicedb_view_input_rows_total{view} 3"),
        &format!("sluicedb_view_error{view} 0"),
        "# EOF",
    ] {
        assert_has(&metrics, &format!("\n{line}\n"));
    }
    assert!(!metrics.contains(&format!("sluicedb_view_state_bytes{view} 0\n")));
}

#[test]
fn metrics_show_retained_log_late_rows_and_a_sink_that_is_down() {
    if !Postgres::available() {
        return;
    }
    let (mut upstream, server) = (
        Postgres::start_with(&["wal_level=logical"]),
        Server::start(),
    );
    let (url, mut client) = (upstream.url(), server.root());
    postgres::Client::connect(&url, postgres::NoTls)
        .unwrap()
        .batch_execute("CREATE PUBLICATION p")
        .unwrap();
    fs::write(server.path("a.csv"), "2026-01-02\n2026-01-01\n").unwrap();
    client.run(&format!(
        "CREATE SOURCE pg WITH (connector = 'postgres', url = '{url}', publication = 'p')"
    ));
    client.run("CREATE SOURCE s (ts TIMESTAMP, WATERMARK FOR ts AS ts) WITH (connector = 'file', path = 'a.csv')");
    client.run(&format!(
        "CREATE SINK k FROM s WITH (connector = 'postgres', url = '{url}')"
    ));
    upstream.kill();
    fs::write(server.path("a.csv"), "2026-01-02\n2026-01-01\n2026-01-03\n").unwrap();
    client.refusal("FLUSH");
    let (_, metrics) = server.request("/metrics", &[], None);
    for start in [
        "source_retained_bytes{name=\"pg\"} ",
        "source_error{name=\"pg\"} 1",
        "late_rows{namespace=\"public\",name=\"s\"} 1",
        "sink_error{name=\"k\"} 1",
        "sink_lag_bytes{name=\"k\"} 9\n",
        "views_lag_versions 0",
    ] {
        assert_has(&metrics, &format!("\nsluicedb_{start}"));
    }
}

#[test]
fn both_ports_take_tls_and_root_its_password() {
    if !has_programs(&["openssl", "psql", "curl"]) {
        return;
    }
    let home = TempDir::new().unwrap();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=db \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    output_of(
        Command::new("openssl")
            .args(request.split_whitespace())
            .current_dir(&home),
    );
    fs::write(home.path().join("password"), "\u{feff}it's\r\n").unwrap();
    let server = Server::in_home(
        home,
        &[
            "--tls-cert",
            "cert",
            "--tls-key",
            "key",
            "--root-password-file",
            "password",
        ],
    );
    let (url, cert) = (
        server.url("root") + "?sslmode=verify-full",
        server.path("cert"),
    );
    let mut psql = Command::new("psql");
    psql.args([
        "-XAt",
        &url,
        "-c",
        "\\conninfo",
        "-c",
        "SELECT repeat('x', 100000)",
    ]);
    let shown = output_of(psql.env("PGPASSWORD", "it's").env("PGSSLROOTCERT", &cert));
    assert_has(&shown, "SSL connection (protocol: TLSv1.3");
    assert!(shown.ends_with(&format!("\n{}\n", "x".repeat(100_000))));
    let health = format!("{}/healthz", server.http);
    assert_eq!(
        output_of(
            Command::new("curl")
                .args(["-sS", "--noproxy", "*", &health, "--cacert"])
                .arg(&cert)
        ),
        "ok\n"
    );

    let mut own = sql(&[&url, "--format", "csv", "-c", "SELECT 1 AS n"]);
    own.env("PGPASSWORD", "it's").env_remove("SSL_CERT_DIR");
    assert_has(&Ran::from(own.output().unwrap()).stderr, "certificate");
    assert_eq!(output_of(own.env("SSL_CERT_FILE", &cert)), "n\n1\n");
}
