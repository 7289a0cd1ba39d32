//! `sluicedb sql` with a URL, and its prompt.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use sluicedb_harness::{has_programs, interrupt};

use super::{Server, assert_has};
use crate::{run, sql};

#[test]
fn a_script_prints_the_same_on_a_server() {
    let script = "CREATE TABLE t (n NUMERIC(5,2), b BOOLEAN, s TEXT, l TEXT[], f BOOLEAN[]);
        INSERT INTO t VALUES (1.5, true, 'a,\"b', ARRAY['NULL', NULL, '', 'c\\\"}'], '{t}'), (NULL, false, '', '{}', NULL);
        SELECT * FROM t ORDER BY b; COMMIT; SHOW TimeZone; DROP TABLE t; BEGIN;
        SELECT 1,
          none";
    let server = Server::start();
    for format in ["table", "csv", "json"] {
        let arguments = ["--format", format, "-c", script];
        let (local, remote) = (
            run(&arguments),
            run(&[&arguments[..], &[&server.url("root")]].concat()),
        );
        assert_has(&local.stderr, "<command>:5:11: error: column");
        assert_eq!(
            (remote.status, remote.stdout, remote.stderr),
            (local.status, local.stdout, local.stderr)
        );
    }
}

#[test]
fn a_failed_login_never_shows_the_password() {
    let server = Server::start();
    for (url, cause) in [
        (server.url("ada:secret"), "password authentication failed"),
        (server.url("ada"), "set PGPASSWORD"),
        (
            server.url("ada:secret") + "?sslmode=require",
            "the server has no TLS",
        ),
        (server.url("ada:secret") + "?secret", "can't be read"),
    ] {
        let ran = crate::Ran::from(
            sql(&[&url, "-c", "SELECT 1"])
                .env_remove("PGPASSWORD")
                .output()
                .unwrap(),
        );
        assert_has(&ran.stderr, cause);
        assert!(ran.status == 1 && !ran.stderr.contains("secret"), "{ran:?}");
    }
}

#[test]
fn a_subscription_prints_until_ctrl_c() {
    let server = Server::start();
    server.root().run("CREATE TABLE t (n INTEGER)");
    let mut child = sql(&[&server.url("root"), "-c", "SUBSCRIBE TO t"])
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("(end of version")));
    server.root().run("INSERT INTO t VALUES (4711)");
    assert_has(&lines.next().unwrap(), "| 4711");
    interrupt(&mut child);
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

#[test]
fn the_prompt_completes_names_and_keeps_its_history() {
    if !has_programs(&["script"]) {
        return;
    }
    let server = Server::start();
    let history = server.path("history");
    // Each text is typed once the one before has been answered.
    let converse = |turns: &[(&str, &str)]| {
        let command = format!(
            "'{}' sql {}",
            env!("CARGO_BIN_EXE_sluicedb"),
            server.url("root")
        );
        let mut terminal = Command::new("script");
        terminal
            .args(["-qec", &command, "/dev/null"])
            .env("TERM", "xterm")
            .env("SLUICEDB_HISTORY", &history);
        let mut terminal = terminal
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut screen = BufReader::new(terminal.stdout.take().unwrap()).bytes();
        for (typed, answer) in [("", "Ctrl-D")].iter().chain(turns) {
            terminal
                .stdin
                .as_mut()
                .unwrap()
                .write_all(typed.as_bytes())
                .unwrap();
            let mut shown = String::new();
            while !(shown.contains('\n') && shown.ends_with("> ")) {
                shown.push(screen.next().expect(&shown).unwrap().into());
            }
            assert_has(&shown, answer);
        }
        terminal
            .stdin
            .as_mut()
            .unwrap()
            .write_all(b"\\q\r")
            .unwrap();
        assert!(terminal.wait().unwrap().success());
    };
    converse(&[
        (
            "CREATE TABLE readings (celsius INTEGER DEFAULT 4700);\r",
            "CREATE TABLE",
        ),
        ("INSERT INTO read\t DEFAULT VALUES;\r", "INSERT 1"),
        ("sele\t cel\t + 11\r", "-> "),
        ("from readings;\r", "4711"),
        ("CREATE USER ada PASSWORD 'secret';\r", "CREATE"),
    ]);
    converse(&[("\x1b[A\r", "4711")]);
    assert!(!fs::read_to_string(&history).unwrap().contains("secret"));
    assert_eq!(
        fs::metadata(&history).unwrap().permissions().mode() & 0o077,
        0
    );
}
