use std::fs;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, SystemTime};

use proptest::collection::vec;
use proptest::prelude::*;
use sluicedb_pipe::{Error, FileCopy, Restore, Until};
use sluicedb_xlog::{
    Directory, DirectoryWriter, Dml, FileType, Flags, Follower, Request, Row, RowType, SyncMode,
    Synchro, VClock, WriteOptions,
};
use tempfile::TempDir;

use crate::{go_on, header, seeded};

const SYNC_SPACE: u32 = 513;

/// A directory with a snapshot that defines the synchronous space, and a log that often rotates.
fn journal(version: &str) -> (TempDir, DirectoryWriter) {
    let folder = TempDir::new().unwrap();
    let options = WriteOptions::new()
        .sync(SyncMode::Never)
        .block_bytes(0)
        .file_bytes(500);
    let snapshot = header(FileType::Snap);
    let mut writer = options
        .create(folder.path().join(snapshot.file_name()), &snapshot)
        .unwrap();
    let tuple = b"\x97\xcd\x02\x01\x01\xa1s\xa5memtx\x00\x81\xa7is_sync\xc3\x90";
    let definition = Dml::new(280, Request::Insert { tuple });
    writer
        .write_transaction([definition.encode(&mut Vec::new())])
        .unwrap();
    writer.finish().unwrap();
    let mut first = header(FileType::Xlog);
    first.version = Some(version.to_owned());
    let log = options.open_directory(&folder, &first).unwrap();
    (folder, log)
}

fn insert(space: u32, body: &mut Vec<u8>) -> Row<'_> {
    Dml::new(space, Request::Insert { tuple: b"\x91\x01" }).encode(body)
}

/// The origin and LSN of each change, and whether a synchronous one lacks its confirmation.
fn changes(directory: &Path) -> (Vec<(u32, u64)>, bool) {
    Directory::open(directory).unwrap().check_chain().unwrap();
    let mut follower = Follower::open(directory, VClock::new()).unwrap();
    let (mut changes, mut last_synchronous, mut confirmed) = (Vec::new(), 0, 0);
    while let Some(transaction) = follower.poll().unwrap() {
        for row in transaction.rows() {
            assert_ne!(row.row_type, RowType::ROLLBACK);
            match row.space_id().unwrap() {
                Some(space) => {
                    changes.push((row.replica_id, row.lsn));
                    if space == SYNC_SPACE {
                        last_synchronous = row.lsn;
                    }
                }
                None => confirmed = row.synchro().unwrap().lsn,
            }
        }
    }
    (changes, last_synchronous > confirmed)
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn a_restore_holds_the_committed_transactions_up_to_its_point(
        steps in vec((0..8u8, any::<prop::sample::Index>()), 1..25),
        point: prop::sample::Index,
        has_flags: bool,
        by_time: bool,
    ) {
        let (folder, mut log) = journal(if has_flags { "2.11.0" } else { "2.6.0" });
        // Transactions, by the LSN of the second of their two rows. A row's time is its LSN.
        let (mut committed, mut queue, mut lsn) = (Vec::new(), Vec::<(u64, bool)>::new(), 0);
        for (step, choice) in steps {
            let body = &mut Vec::new();
            let waiting: Vec<_> = queue.iter().filter(|entry| entry.1).map(|entry| entry.0).collect();
            let mut rows = if step < 5 || waiting.is_empty() {
                let is_sync = step < 3;
                let mut row = insert(if is_sync { SYNC_SPACE } else { 512 }, body);
                if is_sync && has_flags {
                    row.flags = Flags::WAIT_SYNC | Flags::WAIT_ACK;
                }
                queue.push((lsn + 2, is_sync));
                vec![row, row]
            } else {
                let bound = *choice.get(&waiting);
                let kind = [RowType::CONFIRM, RowType::ROLLBACK, RowType::PROMOTE][step as usize - 5];
                if kind == RowType::ROLLBACK {
                    queue.retain(|entry| entry.0 < bound);
                } else {
                    queue.iter_mut().for_each(|entry| entry.1 &= entry.0 > bound);
                }
                if kind == RowType::PROMOTE {
                    queue.truncate(queue.iter().take_while(|entry| !entry.1).count());
                }
                vec![Synchro::new(1, bound).encode(kind, body)]
            };
            for row in &mut rows {
                lsn += 1;
                row.timestamp = lsn as f64;
            }
            log.append(1, rows).unwrap();
            let decided = queue.iter().take_while(|entry| !entry.1).count();
            committed.extend(queue.drain(..decided).map(|entry| entry.0));
        }
        log.sync().unwrap();

        let point = point.index(lsn as usize + 2) as u64;
        let until = match by_time {
            true => Until::from(SystemTime::UNIX_EPOCH + Duration::from_secs(point)),
            false => format!("{{1: {point}}}").parse().unwrap(),
        };
        let out = folder.path().join("out");
        Restore::new(until).run(&folder, &out, go_on).unwrap();
        committed.retain(|last| *last <= point);
        let expected = committed.iter().flat_map(|last| [(1, last - 1), (1, *last)]);
        prop_assert_eq!(changes(&out), (expected.collect(), false));
    }
}

#[test]
fn a_vclock_bounds_only_the_replicas_that_it_names() {
    let (folder, mut log) = journal("3.0.0");
    for replica in [2, 2, 1, 2, 1, 2, 1] {
        log.append(replica, [insert(512, &mut Vec::new())]).unwrap();
    }
    log.sync().unwrap();
    for (until, expected) in [
        ("{1: 2}", &[(2, 1), (2, 2), (1, 1), (2, 3), (1, 2)][..]),
        ("{1: 2, 2: 1}", &[(2, 1), (1, 1), (1, 2)]),
        ("vclock:{1: 1, 2: 0}", &[(1, 1)]),
    ] {
        let out = TempDir::new().unwrap();
        let out = out.path().join("out/");
        let restore = Restore::new(until.parse::<Until>().unwrap());
        assert!(restore.run(&folder, &out, go_on).unwrap().is_reached);
        assert_eq!(changes(&out).0, expected, "{until}");
    }
}

#[test]
fn times_are_in_utc_unless_they_have_a_zone() {
    let noon = Until::from(SystemTime::UNIX_EPOCH + Duration::from_millis(43_200_500));
    for text in [
        "1970-01-01 12:00:00.5",
        "1970-01-01T15:00:00.5+03:00",
        &noon.to_string(),
    ] {
        assert_eq!(text.parse(), Ok(noon.clone()), "{text}");
    }
}

#[test]
fn a_run_that_is_stopped_at_any_step_leaves_nothing() {
    let (folder, mut log) = journal("3.0.0");
    for _ in 0..30 {
        log.append(1, [insert(512, &mut Vec::new())]).unwrap();
    }
    log.sync().unwrap();
    for is_restore in [false, true] {
        let parent = TempDir::new().unwrap();
        let out = parent.path().join("out");
        for steps in 0.. {
            let mut left = 0..steps;
            let progress = |_| {
                left.next()
                    .map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()))
            };
            let outcome = match is_restore {
                true => Restore::new(SystemTime::now())
                    .run(&folder, &out, progress)
                    .map(drop),
                false => FileCopy::new().run(&folder, &out, progress).map(drop),
            };
            if outcome.is_ok() {
                assert!(steps > 3 && changes(&out).0.len() == 30);
                break;
            }
            assert!(matches!(outcome, Err(Error::Interrupted)), "{outcome:?}");
            assert_eq!(fs::read_dir(&parent).unwrap().count(), 0);
        }
    }
}
