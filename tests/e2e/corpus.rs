//! Journals that Tarantool 2.11 and 3.0 wrote, from the folder that `SLUICEDB_CORPUS` names.

use std::fs;
use std::path::Path;

use sluicedb::{Connection, Database};
use sluicedb_harness::corpus;
use tempfile::TempDir;

use crate::support::{Session, create_source};

const VERSIONS: [&str; 2] = ["2.11", "3.0"];

fn load(dir: &Path) -> Connection {
    let mut connection = Database::in_memory().unwrap().connect();
    connection.run(&create_source(dir));
    connection.run("FLUSH");
    connection
}

/// These spaces have no format, and every tuple is a number and a string.
fn tuples(connection: &mut Connection, space: &str) -> Vec<(u64, String)> {
    let rows = connection.select(&format!("SELECT \"tuple\" FROM shop.{space}"));
    let tuple =
        |row: &Vec<Option<String>>| serde_json::from_str(row[0].as_deref().unwrap()).unwrap();
    let mut tuples: Vec<_> = rows.iter().map(tuple).collect();
    tuples.sort();
    tuples
}

fn assert_memtx_spaces(connection: &mut Connection) {
    let long = "z".repeat(4096);
    let expected = [
        (1, "alpha2"),
        (3, "gamma"),
        (10, "tx-a"),
        (11, "tx-b"),
        (12, "tx-c"),
        (100, &long),
        (200, "post-snap-1"),
        (201, "post-snap-2"),
    ];
    assert_eq!(
        tuples(connection, "test"),
        expected.map(|(id, text)| (id, text.to_owned()))
    );
    assert_eq!(tuples(connection, "sync"), [(1, "synced".to_owned())]);
}

#[test]
fn journals_load_from_their_newest_snapshot() {
    let Some(corpus) = corpus() else { return };
    for version in VERSIONS {
        let mut connection = load(&corpus.join(version));
        assert_memtx_spaces(&mut connection);

        // Its rows are older than the snapshot, which does not hold them: it must not look empty.
        let vinyl = connection
            .query("SELECT * FROM shop.vin")
            .and_then(|rows| rows.into_text());
        let error = vinyl.unwrap_err().to_string();
        assert!(error.contains("vinyl"), "{version}: {error}");
    }
}

#[test]
fn journals_replay_from_their_first_snapshot() {
    let Some(corpus) = corpus() else { return };
    for version in VERSIONS {
        let copy = TempDir::new().unwrap();
        for (lsn, kind) in [(0, "snap"), (0, "xlog"), (22, "xlog"), (24, "xlog")] {
            let name = format!("{lsn:020}.{kind}");
            fs::copy(corpus.join(version).join(&name), copy.path().join(&name)).unwrap();
        }
        let mut connection = load(copy.path());
        assert_memtx_spaces(&mut connection);
        assert_eq!(
            tuples(&mut connection, "vin"),
            [(1, "vin-a".into()), (2, "vin-b".into())]
        );
    }
}
