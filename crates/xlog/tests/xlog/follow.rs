//! Following, through each state in which a writer can leave its files.

use std::time::Duration;
use std::{fs, thread};

use futures::executor::block_on_stream;
use futures::{FutureExt, StreamExt};
use sluicedb_xlog::{
    DirectoryWriter, ErrorKind, FileHeader, FileType, FollowOptions, Follower, SyncMode, Uuid,
    VClock, WriteOptions,
};
use tempfile::{TempDir, tempdir};

use crate::support::{
    END_MARKER, INSTANCE, ROW, append, assert_fails, blocks, cut, drain, header, lsns, put, vclock,
};

const NOTHING: [u64; 0] = [];

fn follow(directory: &TempDir, after: &str) -> Follower {
    Follower::open(directory, vclock(after)).unwrap()
}

fn linked(start: &str, previous: &str) -> FileHeader {
    let mut header = header(start);
    header.prev_vclock = Some(vclock(previous));
    header
}

#[test]
fn a_log_that_grows_by_the_byte_gives_whole_transactions() {
    let directory = tempdir().unwrap();
    let mut follower = follow(&directory, "{}");
    assert!(follower.header().is_none());
    let mut read = Vec::new();
    for (header, rows) in [
        (header("{}"), blocks(&[&[1, 2], &[3]])),
        (linked("{1: 3}", "{}"), blocks(&[&[4, 5]])),
    ] {
        let path = directory.path().join(header.file_name());
        fs::write(&path, "").unwrap();
        for byte in [header.to_string().as_bytes(), &rows, &END_MARKER].concat() {
            assert!(follower.poll().unwrap().is_none());
            append(&path, &[byte]);
            read.extend(follower.poll().unwrap().as_ref().map(lsns));
        }
        assert_eq!(
            (follower.header(), follower.path()),
            (Some(&header), Some(&*path))
        );
    }
    assert_eq!(read, [vec![1, 2], vec![3], vec![4, 5]]);
    assert_eq!(*follower.vclock(), vclock("{1: 5}"));
}

#[test]
fn covered_rows_are_skipped() {
    let directory = tempdir().unwrap();
    put(
        &directory,
        &header("{}"),
        &[&blocks(&[&[1], &[2]]), &END_MARKER],
    );
    let last = put(
        &directory,
        &linked("{1: 2}", "{}"),
        &[&blocks(&[&[3], &[4, 5]])],
    );
    for start in [0, 1, 2, 3, 5] {
        let mut follower = follow(&directory, &format!("{{1: {start}}}"));
        assert_eq!(drain(&mut follower), Vec::from_iter(start + 1..=5));
    }
    let mut inside = follow(&directory, "{1: 4}");
    assert_fails!(inside.poll(), ErrorKind::InsideTransaction { tsn: 4 });
    assert_fails!(inside.poll(), ErrorKind::InsideTransaction { tsn: 4 });

    let mut ahead = follow(&directory, "{1: 6}");
    assert_eq!(drain(&mut ahead), NOTHING);
    assert!(ahead.log_vclock() < ahead.vclock());
    append(&last, &blocks(&[&[6], &[7]]));
    assert_eq!(lsns(&ahead.poll().unwrap().unwrap()), [7]);
    assert_eq!(
        ahead
            .last_transaction()
            .map(|(transaction, _)| transaction.tsn()),
        Some(7)
    );
    assert!(ahead.poll().unwrap().is_none() && ahead.last_transaction().is_none());
}

#[test]
fn a_foreign_position_says_nothing_of_local_rows() {
    let directory = tempdir().unwrap();
    let mut local = ROW;
    local.group_id = 1;
    let mut log = DirectoryWriter::open(&directory, &header("{0: 100}")).unwrap();
    for _ in 0..3 {
        log.append(1, [local]).unwrap();
        log.append(1, [ROW]).unwrap();
        log.rotate().unwrap();
    }
    for foreign in ["{1: 2}", "{0: 999, 1: 2}"] {
        let mut follower = FollowOptions::new()
            .after_foreign(vclock(foreign))
            .open(&directory)
            .unwrap();
        assert_eq!(drain(&mut follower), [103, 3]);
        assert_eq!(follower.vclock(), log.vclock());
    }
    assert_fails!(
        Follower::open(&directory, vclock("{1: 2}")),
        ErrorKind::Collected { .. }
    );
}

#[test]
fn a_crashed_file_is_finished_once_it_has_a_successor() {
    let directory = tempdir().unwrap();
    let crashed = put(&directory, &header("{}"), &[&blocks(&[&[1]])]);
    let mut follower = follow(&directory, "{}");
    assert_eq!(drain(&mut follower), [1]);
    append(&crashed, &blocks(&[&[2], &[3, 4, 5]]));
    cut(&crashed, 3);
    put(
        &directory,
        &linked("{1: 2}", "{}"),
        &[&blocks(&[&[3], &[4]])],
    );
    assert_eq!(drain(&mut follower), [2, 3, 4]);
}

#[test]
fn the_end_marker_of_a_file_without_rows_is_not_final() {
    let directory = tempdir().unwrap();
    let path = put(&directory, &header("{}"), &[&END_MARKER]);
    let mut followers = [
        follow(&directory, "{}"),
        FollowOptions::new().open_file(&path).unwrap(),
    ];
    for follower in &mut followers {
        assert_eq!((drain(follower), follower.is_finished()), (vec![], false));
    }
    cut(&path, 4);
    append(&path, &[&blocks(&[&[1]])[..], &END_MARKER].concat());
    let seen = followers.map(|mut follower| (drain(&mut follower), follower.is_finished()));
    assert_eq!(seen, [(vec![1], false), (vec![1], true)]);
}

#[test]
fn a_failed_write_is_taken_back() {
    let failed = &blocks(&[&[2, 3, 4, 5, 6]])[..60];
    // The torn bytes are met by a poll, or only read ahead.
    for is_seen in [true, false] {
        let directory = tempdir().unwrap();
        let path = put(&directory, &header("{}"), &[&blocks(&[&[1]]), failed]);
        let mut follower = follow(&directory, "{}");
        assert!(follower.poll().unwrap().is_some());
        assert!(!is_seen || follower.poll().unwrap().is_none());
        cut(&path, 60);
        append(&path, &blocks(&[&[2], &[3], &[4], &[5]]));
        assert_eq!(drain(&mut follower), [2, 3, 4, 5]);
    }
}

#[test]
fn losing_rows_that_were_read_is_an_error() {
    let directory = tempdir().unwrap();
    let path = put(&directory, &header("{}"), &[&blocks(&[&[1], &[2]])]);
    let mut follower = follow(&directory, "{}");
    assert_eq!(drain(&mut follower), [1, 2]);
    put(&directory, &linked("{1: 1}", "{}"), &[&blocks(&[&[2]])]);
    assert_fails!(follower.poll(), ErrorKind::Diverged { .. });
    cut(&path, 5);
    assert_fails!(follower.poll(), ErrorKind::Shrunk { .. });
}

#[test]
fn a_repeated_lsn_is_an_error_that_stays() {
    let directory = tempdir().unwrap();
    put(
        &directory,
        &header("{}"),
        &[&blocks(&[&[1, 2]]), &blocks(&[&[2], &[3]])],
    );
    let mut follower = follow(&directory, "{}");
    assert!(follower.poll().unwrap().is_some());
    for _ in 0..3 {
        assert_fails!(follower.poll(), ErrorKind::LsnOrder { lsn: 2, .. });
    }
}

#[test]
fn a_gap_is_an_error_until_it_is_filled() {
    let directory = tempdir().unwrap();
    put(&directory, &header("{}"), &[&blocks(&[&[1]]), &END_MARKER]);
    let after = put(&directory, &linked("{1: 2}", "{1: 1}"), &[&blocks(&[&[3]])]);
    let mut follower = follow(&directory, "{}");
    assert!(follower.poll().unwrap().is_some());
    assert_eq!(
        assert_fails!(follower.poll(), ErrorKind::Gap { .. }).path(),
        Some(&*after)
    );
    let mut lenient = FollowOptions::new()
        .allow_gaps(true)
        .open(&directory)
        .unwrap();
    assert!(lenient.poll().unwrap().is_some());
    assert_fails!(lenient.poll(), ErrorKind::BrokenChain { .. });

    let middle = put(&directory, &linked("{1: 1}", "{}"), &[]);
    assert_fails!(follower.poll(), ErrorKind::Gap { .. });
    assert_eq!(drain(&mut lenient), [3]);
    append(&middle, &blocks(&[&[2]]));
    assert_eq!(drain(&mut follower), [2, 3]);
}

#[test]
fn collected_logs_are_an_error() {
    let directory = tempdir().unwrap();
    let first = put(&directory, &header("{}"), &[&blocks(&[&[1]])]);
    let mut follower = follow(&directory, "{}");
    fs::remove_file(first).unwrap();
    assert_eq!(drain(&mut follower), [1]);
    let later = put(&directory, &linked("{1: 5}", "{1: 1}"), &[]);
    assert_fails!(follower.poll(), ErrorKind::Collected { .. });
    assert_fails!(
        Follower::open(&directory, vclock("{1: 4}")),
        ErrorKind::Collected { .. }
    );

    // With no xlog left, only the snapshot tells.
    fs::remove_file(later).unwrap();
    let snapshot = FileHeader::new(FileType::Snap, INSTANCE, vclock("{1: 5}"));
    put(&directory, &snapshot, &[&END_MARKER]);
    let end = follower.end().unwrap();
    assert_fails!(follower.poll_until(end), ErrorKind::Collected { .. });
    let elsewhere = FollowOptions::new()
        .after(vclock("{1: 4}"))
        .snap_dir(directory.path());
    assert_fails!(
        elsewhere.open(tempdir().unwrap().path()),
        ErrorKind::Collected { .. }
    );
    assert_eq!(drain(&mut follow(&directory, "{1: 5}")), NOTHING);
}

#[test]
fn another_instances_files_are_refused() {
    let directory = tempdir().unwrap();
    put(&directory, &header("{}"), &[&blocks(&[&[1]])]);
    let mut stranger = linked("{1: 1}", "{}");
    stranger.instance = Uuid::from_u128(2);
    let expecting = FollowOptions::new().instance(stranger.instance);
    assert_fails!(expecting.open(&directory), ErrorKind::WrongInstance { .. });
    let mut follower = follow(&directory, "{}");
    assert_eq!(drain(&mut follower), [1]);
    put(&directory, &stranger, &[&blocks(&[&[2]])]);
    assert_fails!(follower.poll(), ErrorKind::WrongInstance { .. });
}

#[test]
fn a_file_replaced_by_a_longer_copy_is_followed() {
    let (directory, staging) = (tempdir().unwrap(), tempdir().unwrap());
    let path = put(&directory, &header("{}"), &[&blocks(&[&[1]])]);
    let mut follower = follow(&directory, "{}");
    assert_eq!(drain(&mut follower), [1]);
    fs::rename(
        put(&staging, &header("{}"), &[&blocks(&[&[1], &[2]])]),
        &path,
    )
    .unwrap();
    assert_eq!(drain(&mut follower), [2]);
    fs::rename(put(&staging, &header("{}"), &[&blocks(&[&[1]])]), &path).unwrap();
    assert_fails!(follower.poll(), ErrorKind::Shrunk { .. });
}

#[test]
fn an_end_bounds_reading_while_the_log_grows() {
    let directory = tempdir().unwrap();
    let options = WriteOptions::new().file_bytes(200).sync(SyncMode::Never);
    let mut log = options.open_directory(&directory, &header("{}")).unwrap();
    let mut follower = follow(&directory, "{}");
    let mut write_block = || {
        (0..3).for_each(|_| log.append(1, [ROW]).unwrap());
        log.flush().unwrap();
    };
    (0..5).for_each(|_| write_block());
    let (end, lag) = (follower.end().unwrap(), follower.lag_bytes().unwrap());
    let sizes = fs::read_dir(&directory)
        .unwrap()
        .map(|entry| entry.unwrap().metadata().unwrap().len());
    assert_eq!(lag + follower.position().offset, sizes.sum::<u64>());
    while follower.poll_until(end).unwrap().is_some() {
        write_block();
    }
    assert_eq!((follower.position(), follower.vclock().get(1)), (end, 15));
    assert!(follower.lag_bytes().unwrap() > lag);
    log.finish().unwrap();
    assert_eq!(drain(&mut follower).len(), 45);
    assert_eq!(follower.lag_bytes().unwrap(), 0);
}

#[test]
fn a_quiet_log_is_still_watched() {
    let directories = [tempdir().unwrap(), tempdir().unwrap()];
    let paths = directories
        .each_ref()
        .map(|directory| put(directory, &header("{1: 1}"), &[&blocks(&[&[2]])]));
    let mut followers = directories
        .each_ref()
        .map(|directory| follow(directory, "{1: 1}"));
    assert_eq!(followers.each_mut().map(drain), [[2], [2]]);
    // Long enough for a follower to start trusting modification times.
    thread::sleep(Duration::from_millis(2100));
    for _ in 0..3 {
        assert_eq!(followers.each_mut().map(drain), [NOTHING, NOTHING]);
    }
    append(&paths[0], &blocks(&[&[3]]));
    put(
        &directories[1],
        &linked("{1: 2}", "{1: 1}"),
        &[&blocks(&[&[3]])],
    );
    assert_eq!(followers.each_mut().map(drain), [[3], [3]]);
}

#[test]
fn waiting_and_streaming_keep_up_with_a_writer() {
    let directory = tempdir().unwrap();
    let mut waiting = follow(&directory, "{}");
    let mut stream = follow(&directory, "{}").into_stream().unwrap();
    assert!(waiting.wait(Duration::from_millis(20)).unwrap().is_none());
    assert!(stream.next().now_or_never().is_none());
    let options = WriteOptions::new().file_bytes(1000).sync(SyncMode::Never);
    let mut log = options.open_directory(&directory, &header("{}")).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            for _ in 0..2000 {
                log.append(1, [ROW, ROW]).unwrap();
                log.flush().unwrap();
            }
        });
        let mut stream = block_on_stream(stream);
        for lsn in (1..4000).step_by(2) {
            assert_eq!(
                lsns(&waiting.wait(sluicedb_harness::DEADLINE).unwrap().unwrap()),
                [lsn, lsn + 1]
            );
            assert_eq!(
                lsns(&stream.next().unwrap().unwrap().as_transaction()),
                [lsn, lsn + 1]
            );
        }
    });
}

#[test]
fn a_stream_ends_with_its_file_or_with_an_error() {
    let directory = tempdir().unwrap();
    let crashed = put(&directory, &header("{}"), &[&blocks(&[&[1], &[2]])]);
    put(&directory, &linked("{1: 9}", "{}"), &[]);
    let outcomes = |follower: Follower| -> Vec<_> {
        block_on_stream(follower.into_stream().unwrap())
            .map(|item| item.is_ok())
            .collect()
    };
    assert_eq!(
        outcomes(FollowOptions::new().open_file(crashed).unwrap()),
        [true, true]
    );
    assert_eq!(
        outcomes(Follower::open(&directory, VClock::new()).unwrap()),
        [true, true, false]
    );
}
