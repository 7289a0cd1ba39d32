//! Closing, dropping, and opening again.

use std::fs;
use std::path::Path;

use futures::StreamExt;
use futures::executor::block_on;
use sluicedb::{Database, ErrorKind};

use super::{FILL, TABLE, assert_fails, ids, next};

fn count(dir: &Path) -> usize {
    let mut connection = Database::open(dir).unwrap().connect();
    connection.query_one("SELECT count(*) FROM t", ()).unwrap()
}

#[test]
fn close_frees_the_directory_whatever_is_still_held() {
    let dir = tempfile::tempdir().unwrap();
    let database = Database::open(dir.path()).unwrap();
    let (clone, mut connection) = (database.clone(), database.connect());
    connection
        .execute_script(&format!("{TABLE}; {FILL}"))
        .unwrap();
    let mut unread = connection.query("SELECT * FROM t").unwrap();
    let mut unstarted = connection.subscribe("SUBSCRIBE TO t").unwrap();
    let mut waiting = connection
        .subscribe("SUBSCRIBE TO (SELECT count(*) FROM t)")
        .unwrap();
    assert!(next(&mut waiting).is_last());
    let waiting = std::thread::spawn(move || waiting.recv());
    let mut other = database.connect_async();
    block_on(other.execute_script("BEGIN; DELETE FROM t WHERE id = 2")).unwrap();
    let mut transaction = connection.transaction().unwrap();
    transaction.execute("DELETE FROM t WHERE id = 1").unwrap();

    database.close().unwrap();
    assert_eq!(count(dir.path()), 60_000);

    assert_fails(transaction.commit(), ErrorKind::Closed, "closed");
    assert_fails(
        block_on(other.execute("COMMIT")),
        ErrorKind::Closed,
        "closed",
    );
    assert_fails(
        clone.connect().query("SELECT 1"),
        ErrorKind::Closed,
        "closed",
    );
    assert_fails(
        unread.find(Result::is_err).unwrap(),
        ErrorKind::Closed,
        "closed",
    );
    assert_fails(waiting.join().unwrap(), ErrorKind::Closed, "closed");
    assert!(block_on(unstarted.next()).is_none());
    assert_eq!(clone.statistics().commits, 2);
    clone.close().unwrap();
}

#[test]
fn close_keeps_every_commit_that_was_acknowledged_meanwhile() {
    let dir = tempfile::tempdir().unwrap();
    let database = Database::open(dir.path()).unwrap();
    database.connect().execute(TABLE).unwrap();
    let writers: Vec<_> = (0..4)
        .map(|writer| {
            let mut connection = database.connect();
            std::thread::spawn(move || {
                let (mut written, insert) = (0, "INSERT INTO t VALUES ($1)");
                loop {
                    match connection.execute_with(insert, [written * 4 + writer]) {
                        Ok(_) => written += 1,
                        refused => break assert_fails(refused, ErrorKind::Closed, "closed"),
                    }
                }
                written
            })
        })
        .collect();
    while database.statistics().commits < 40 && !writers.iter().all(|own| own.is_finished()) {
        std::thread::yield_now();
    }
    database.close().unwrap();
    let written = writers.into_iter().map(|writer| writer.join().unwrap());
    assert_eq!(written.sum::<usize>(), count(dir.path()));
}

#[test]
fn the_last_handle_of_any_kind_closes_it() {
    let dir = tempfile::tempdir().unwrap();
    let connect = || Database::open(dir.path()).unwrap().connect();
    connect()
        .execute_script(&format!("{TABLE}; {FILL}"))
        .unwrap();

    let rows = connect().query("SELECT * FROM t").unwrap();
    assert_fails(
        Database::open(dir.path()),
        ErrorKind::Storage,
        "already open",
    );
    drop(rows);
    let mut subscription = connect().subscribe("SUBSCRIBE TO t").unwrap();
    assert!(next(&mut subscription).is_initial());
    drop(subscription);
    connect().execute_script("BEGIN; TRUNCATE t").unwrap();
    drop(Database::open(dir.path()).unwrap().connect_async());
    assert_eq!(count(dir.path()), 60_000);
}

#[test]
fn a_directory_that_has_lost_a_part_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let (data, aside) = (dir.path().join("data"), dir.path().join("aside"));
    let script = format!("{TABLE}; INSERT INTO t VALUES (1)");
    Database::open(&data)
        .unwrap()
        .connect()
        .execute_script(&script)
        .unwrap();
    for part in ["tables", "epochs", "journal"].map(|part| data.join(part)) {
        let message = format!("{} is missing", part.display());
        fs::rename(&part, &aside).unwrap();
        assert_fails(Database::open(&data), ErrorKind::Storage, &message);
        fs::create_dir(&part).unwrap();
        assert_fails(Database::open(&data), ErrorKind::Storage, &message);
        fs::rename(&aside, &part).unwrap();
        assert_eq!(ids(&mut Database::open(&data).unwrap().connect()), [1]);
    }
}

#[test]
fn a_creation_that_was_cut_short_is_finished() {
    let dir = tempfile::tempdir().unwrap();
    Database::open(dir.path()).unwrap().close().unwrap();
    fs::remove_file(dir.path().join("created")).unwrap();
    fs::remove_dir_all(dir.path().join("journal")).unwrap();
    fs::remove_dir_all(dir.path().join("epochs")).unwrap();
    Database::open(dir.path())
        .unwrap()
        .connect()
        .execute(TABLE)
        .unwrap();
    assert_eq!(count(dir.path()), 0);
}
