//! Rotation, crashes, and files that are damaged, missing or someone else's.

use std::fs;

use sluicedb_connector::Progress;
use sluicedb_harness::{Tarantool, corpus};
use tempfile::TempDir;

use crate::engine::Engine;
use crate::judge::{agree, assert_says, cluster, files, lsn, mirror, server};

fn cut_last_log(server: &Tarantool, bytes: usize) {
    let path = files(server.dir(), "xlog").pop().unwrap();
    let file = fs::File::options().write(true).open(path).unwrap();
    file.set_len(file.metadata().unwrap().len() - bytes as u64)
        .unwrap();
}

#[test]
fn rotation_checkpoints_and_collection_are_followed() {
    let server = server!(
        Tarantool::builder()
            .cfg("wal_max_size", 500)
            .cfg("checkpoint_count", 1)
    );
    let mut engine = Engine::new(server.dir());
    for round in 0..6 {
        server.eval(&format!(
            "for i = 1, 30 do box.space.t:replace{{i, {round}}} end"
        ));
        agree(&mut engine, &server, "t");
        server.eval("box.snapshot()");
        if round % 2 == 0 {
            engine.restart();
        }
        agree(&mut engine, &server, "t");
        engine.wait();
    }
    assert_eq!((engine.lsn(1), engine.lag_bytes()), (lsn(&server), 0));
}

#[test]
fn clean_restarts_and_crashes_with_a_torn_block() {
    let mut server = server!();
    let mut engine = Engine::over(server.dir());
    for id in 0..2 {
        server.stop();
        engine.flush();
        server.restart();
        server.eval(&format!("box.space.t:insert{{{id}}}"));
        agree(&mut engine, &server, "t");
    }
    server.eval("box.space.t:insert{2, 'torn'}");
    server.kill();
    cut_last_log(&server, 3);
    assert_eq!(
        (engine.flush(), engine.tuples("t").len()),
        (Progress::Reached, 2)
    );
    server.restart();
    server.eval("box.space.t:insert{3}");
    agree(&mut engine, &server, "t");
    agree(&mut Engine::new(server.dir()), &server, "t");
}

#[test]
fn a_server_that_lost_rows_we_read_stops_the_source() {
    let mut server = server!();
    server.eval("box.space.t:insert{1}");
    let mut engine = Engine::over(server.dir());
    server.eval("box.space.t:insert{2, 'lost'}");
    engine.flush();
    server.kill();
    cut_last_log(&server, 3);
    assert_says(&engine.failure(), &["shrank", "RESYNC"]);
    assert_says(&engine.failure(), &["is behind", "FLUSH", "RESYNC"]);
    server.restart();
    server.eval("box.space.t:insert{3} box.space.t:insert{4}");
    assert_says(&engine.failure(), &["has diverged", ".xlog", "RESYNC"]);
    assert_eq!(engine.tuples("t"), ["[1]", "[2, 'lost']"]);
}

#[test]
fn collected_logs_stop_the_source_until_they_are_restored() {
    let server = server!(Tarantool::builder().cfg("checkpoint_count", 1));
    let mut engine = Engine::over(server.dir());
    engine.restart();
    let backup = TempDir::new().unwrap();
    server.eval("box.space.t:insert{1}");
    mirror(server.dir(), backup.path());
    server.eval("box.snapshot()");
    let first = &files(backup.path(), "xlog")[0];
    let original = server.dir().join(first.file_name().unwrap());
    sluicedb_harness::wait_until("the log to be collected", || !original.exists());
    for step in ["", "box.space.t:insert{2}"] {
        server.eval(step);
        assert_says(
            &engine.failure(),
            &["are gone", "collected", "FLUSH", "ALTER SOURCE"],
        );
    }
    fs::copy(first, original).unwrap();
    agree(&mut engine, &server, "t");
}

#[test]
fn a_bad_checksum_stops_the_source_after_what_came_before() {
    let server = server!();
    server.eval("box.space.t:insert{1}");
    let copy = TempDir::new().unwrap();
    let log = &files(server.dir(), "xlog")[0];
    let block = fs::metadata(log).unwrap().len() as usize;
    server.eval("box.space.t:insert{2} box.space.t:insert{3}");
    mirror(server.dir(), copy.path());
    let damage = |extension, at: usize| {
        let path = files(copy.path(), extension).remove(0);
        let mut bytes = fs::read(&path).unwrap();
        bytes[at] ^= 1;
        fs::write(&path, bytes).unwrap();
        path.display().to_string()
    };
    let place = format!("{} at byte {block}", damage("xlog", block + 25));
    let mut engine = Engine::new(copy.path());
    assert_says(&engine.failure(), &[&place, "checksum", "Restore the file"]);
    assert_eq!(engine.tuples("t"), ["[1]"]);
    mirror(server.dir(), copy.path());
    agree(&mut engine, &server, "t");

    let snapshot = damage("snap", 1000);
    assert_says(
        &Engine::new(copy.path()).failure(),
        &[&snapshot, "checksum"],
    );
}

#[test]
fn another_clusters_files_stop_the_source() {
    let (ours, theirs) = (
        server!(Tarantool::builder().cfg("wal_max_size", 200)),
        server!(),
    );
    ours.eval("for i = 1, 9 do box.space.t:insert{i} end");
    let ids = [cluster(&ours), cluster(&theirs)];
    let phrases = ["another cluster", &ids[0], &ids[1], "ALTER SOURCE"];
    let dir = TempDir::new().unwrap();
    mirror(ours.dir(), dir.path());
    let mut engine = Engine::over(dir.path());

    mirror(theirs.dir(), dir.path());
    assert_says(&engine.failure(), &phrases);
    engine.move_to(theirs.dir());
    assert_says(&engine.failure(), &phrases);

    mirror(ours.dir(), dir.path());
    let stray = files(theirs.dir(), "xlog").remove(0);
    fs::copy(&stray, dir.path().join(stray.file_name().unwrap())).unwrap();
    engine.move_to(dir.path());
    let instances = [&ours, &theirs].map(|server| server.eval("return box.info.uuid"));
    assert_says(
        &engine.failure(),
        &instances.each_ref().map(|id| id.as_str().unwrap()),
    );

    let empty = TempDir::new().unwrap();
    engine.move_to(empty.path());
    assert_says(&engine.failure(), &["holds no .xlog or .snap"]);
    let mut mixed = Engine::new(ours.dir()).with("snap_dir", theirs.dir().to_str().unwrap());
    assert_says(&mixed.failure(), &["but the snapshots in"]);

    engine.move_to(ours.dir());
    agree(&mut engine, &ours, "t");
}

#[test]
fn the_sample_journals_of_later_releases_load() {
    let Some(corpus) = corpus() else { return };
    for release in ["2.11", "3.0"] {
        let dir = corpus.join(release);
        let newest = Engine::over(&dir);
        assert_eq!(newest.lsn(1), 23);
        let tuples = newest.tuples("test");
        for tuple in [
            "[1, 'alpha2']",
            "[3, 'gamma']",
            "[12, 'tx-c']",
            "[201, 'post-snap-2']",
        ] {
            assert!(
                tuples.iter().any(|ours| ours == tuple),
                "{tuple} in {release}"
            );
        }

        // Replaying the whole log must give what Tarantool put in its later snapshot.
        let snapshots = TempDir::new().unwrap();
        let first = &files(&dir, "snap")[0];
        fs::copy(first, snapshots.path().join(first.file_name().unwrap())).unwrap();
        let mut replayed = Engine::new(&dir).with("snap_dir", snapshots.path().to_str().unwrap());
        replayed.flush();
        assert_eq!(replayed.names(), newest.names());
        let (stopped, whole): (Vec<_>, Vec<_>) = newest
            .names()
            .into_iter()
            .partition(|name| newest.stop(name).is_some());
        assert_eq!((stopped.len(), whole.len()), (1, 2));
        assert_says(newest.stop(stopped[0]).unwrap(), &["vinyl"]);
        assert!(!replayed.tuples(stopped[0]).is_empty());
        for name in whole {
            assert_eq!(replayed.select(name), (newest.select(name).0, vec![]));
        }
    }
}

#[test]
fn a_damaged_file_matters_only_if_it_is_needed() {
    for content in ["", "not a header\n\n"] {
        let server = server!(Tarantool::builder().cfg("checkpoint_count", 9));
        let mut behind = Engine::over(server.dir());
        server.eval("box.space.t:insert{1} box.snapshot() box.space.t:insert{2}");
        let mut ahead = Engine::over(server.dir());
        server.eval("box.space.t:insert{3}");
        for extension in ["xlog", "snap"] {
            fs::write(&files(server.dir(), extension)[0], content).unwrap();
        }
        ahead.restart();
        agree(&mut ahead, &server, "t");
        agree(&mut Engine::new(server.dir()), &server, "t");
        behind.restart();
        assert_says(&behind.failure(), &["Restore"]);
    }
}

#[test]
fn a_directory_without_logs_is_warned_of() {
    let server = server!();
    assert_eq!(Engine::over(server.dir()).warnings(), [""; 0]);
    server.eval("box.snapshot() box.space.t:insert{1}");
    let (copy, empty) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let snapshot = files(server.dir(), "snap").pop().unwrap();
    fs::copy(&snapshot, copy.path().join(snapshot.file_name().unwrap())).unwrap();
    for dir in [copy.path(), empty.path()] {
        let mut engine = Engine::new(dir).with("snap_dir", copy.path().to_str().unwrap());
        engine.flush();
        assert_says(&engine.warnings().concat(), &["no .xlog", "wal_dir"]);
        let log = files(server.dir(), "xlog").pop().unwrap();
        fs::copy(&log, dir.join(log.file_name().unwrap())).unwrap();
        agree(&mut engine, &server, "t");
        assert_eq!(engine.warnings(), [""; 0]);
    }
}

#[test]
fn a_log_that_ends_before_until_is_warned_of() {
    let server = server!();
    let end = lsn(&server);
    let [mut by_lsn, _] =
        [format!("{{1: {}}}", end + 1), "2999-01-01 00:00:00".into()].map(|until| {
            let mut engine = Engine::new(server.dir()).with("until", &until);
            engine.flush();
            let phrases = [&until, &format!("ends at {{1: {end}}}"), "last change at 2"];
            assert_says(&engine.warnings().concat(), &phrases);
            engine
        });
    server.eval("box.space.t:insert{1}");
    assert_eq!(
        (by_lsn.flush(), by_lsn.warnings()),
        (Progress::Finished, vec![])
    );
}
