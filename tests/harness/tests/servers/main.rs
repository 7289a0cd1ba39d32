//! The harness against the real servers.

use std::fs;
use std::net::TcpStream;
use std::path::Path;

use serde_json::json;
use sluicedb_harness::{Postgres, Tarantool, lua_string, wait_until};

const CREATE: &str = "box.schema.space.create('t'):create_index('pk')";
const SELECT: &str = "return box.space.t:select()";

fn count_files(dir: &Path, extension: &str) -> usize {
    let paths = fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.extension().is_some_and(|found| found == extension))
        .count()
}

#[test]
fn tarantool_evaluates_lua() {
    if !Tarantool::available() {
        return;
    }
    let server = Tarantool::start();
    assert_eq!(server.eval(""), json!(null));
    assert_eq!(server.eval("return false"), json!(false));
    assert_eq!(
        server.eval("return {0.25, 18446744073709551615ULL, require('decimal').new('1.50')}"),
        json!([0.25, u64::MAX, "1.50"])
    );
    let text = "a\"\\\n]]\u{0}1é";
    assert_eq!(server.eval(&format!("return {}", lua_string(text))), text);
    assert_eq!(
        server.eval("return ('x'):rep(3e6)").as_str().unwrap().len(),
        3_000_000
    );
    assert!(
        server
            .try_eval("error('boom')")
            .unwrap_err()
            .contains("boom")
    );
    server.eval("require('fiber').new(function() ran = true end)");
    wait_until("the fiber", || {
        server.eval("return rawget(_G, 'ran')") == true
    });
}

#[test]
fn tarantool_keeps_rows_over_kills_and_stops() {
    if !Tarantool::available() {
        return;
    }
    let mut server = Tarantool::builder()
        .separate_snap_dir()
        .cfg("checkpoint_count", 7)
        .start();
    server.eval(CREATE);
    server.eval("box.space.t:insert{1}");
    server.kill();
    server.restart();
    server.eval("box.space.t:insert{2}");
    server.restart();
    assert_eq!(server.eval(SELECT), json!([[1], [2]]));
    assert_eq!(server.eval("return box.cfg.checkpoint_count"), 7);
    assert_eq!(count_files(server.dir(), "snap"), 0);
    assert_eq!(count_files(server.snap_dir(), "snap"), 1);
}

#[test]
fn tarantool_replica_follows_its_master() {
    if !Tarantool::available() {
        return;
    }
    let master = Tarantool::start();
    master.eval(CREATE);
    let replica = Tarantool::builder().replica_of(&master).start();
    master.eval("box.space.t:insert{1}");
    replica.catch_up_with(&master);
    assert_eq!(replica.eval(SELECT), json!([[1]]));
    assert!(
        replica
            .try_eval("box.space.t:insert{2}")
            .unwrap_err()
            .contains("read-only")
    );
}

#[test]
fn postgres_listens_until_dropped() {
    if !Postgres::available() {
        return;
    }
    let server = Postgres::start();
    let url = server.url();
    let address = url.split(['@', '/']).nth(3).unwrap();
    assert!(TcpStream::connect(address).is_ok());
    drop(server);
    assert!(TcpStream::connect(address).is_err());
}
