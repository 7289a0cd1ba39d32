//! Kills the example consumer again and again.

#[allow(dead_code)]
#[path = "../../examples/consumer.rs"]
mod consumer;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use sluicedb_store::{FjallStore, Store};

const CHILD_DIRECTORY: &str = "SLUICEDB_TEST_CHILD_DIRECTORY";
const KILLS: u64 = 40;

fn consume(directory: &Path) {
    let (store, input) = (directory.join("store"), directory.join("input"));
    futures::executor::block_on(consumer::consume(&store, &input)).unwrap();
}

#[test]
fn every_record_counts_once_however_often_the_consumer_is_killed() {
    if let Some(directory) = env::var_os(CHILD_DIRECTORY) {
        return consume(directory.as_ref());
    }
    let directory = tempfile::tempdir().unwrap();
    let mut input = fs::File::create(directory.path().join("input")).unwrap();
    let mut expected = BTreeMap::<String, u64>::new();
    let (mut kills, mut rounds) = (0, 0);
    while kills < KILLS {
        rounds += 1;
        assert!(
            rounds < 10 * KILLS,
            "the consumer keeps finishing before it is killed"
        );
        for n in 0..100 {
            let word = format!("word{}", (n * n + rounds) % 13);
            writeln!(input, "{word}").unwrap();
            *expected.entry(format!("counts/{word}")).or_default() += 1;
        }
        let mut child = Command::new(env::current_exe().unwrap())
            .args(["--exact", thread::current().name().unwrap(), "--nocapture"])
            .env(CHILD_DIRECTORY, directory.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        // Every fifth run is killed while it starts, the others in the middle of their commits.
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        if rounds % 5 == 1 {
            thread::sleep(Duration::from_millis(rounds % 31));
        } else {
            assert!(
                lines.any(|line| line.unwrap().contains("counted")),
                "the consumer failed"
            );
            thread::sleep(Duration::from_micros(rounds * 397 % 3000));
        }
        child.kill().unwrap();
        match child.wait().unwrap().code() {
            None => kills += 1,
            Some(code) => assert_eq!(code, 0, "the consumer failed"),
        }
    }
    consume(directory.path());

    let snapshot = FjallStore::open(directory.path().join("store"))
        .unwrap()
        .snapshot()
        .unwrap();
    let counts = snapshot.prefix(b"counts/").map(|entry| {
        let (key, count) = entry.unwrap();
        (
            key.escape_ascii().to_string(),
            str::from_utf8(&count).unwrap().parse().unwrap(),
        )
    });
    assert_eq!(counts.collect::<BTreeMap<_, u64>>(), expected);
}
