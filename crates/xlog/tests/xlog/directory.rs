//! The index of a directory.

use std::fs;

use sluicedb_xlog::{Directory, Entry, ErrorKind, FileHeader, FileType, Uuid};
use tempfile::TempDir;

use crate::support::{END_MARKER, INSTANCE, assert_fails, header, put, vclock};

fn chain() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let mut previous = None;
    for start in ["{1: 10}", "{1: 20}", "{1: 20, 2: 5}", "{1: 30, 2: 5}"] {
        let mut header = header(start);
        header.prev_vclock = previous.replace(header.vclock.clone());
        put(&directory, &header, &[&END_MARKER]);
    }
    put(
        &directory,
        &FileHeader::new(FileType::Snap, INSTANCE, vclock("{1: 20}")),
        &[&END_MARKER],
    );
    directory
}

#[test]
fn rows_and_positions_are_located() {
    let directory = chain();
    for ignored in [
        "00000000000000000040.xlog",
        "00000000000000000041.xlog.inprogress",
        "7.xlog",
        "notes",
    ] {
        fs::write(directory.path().join(ignored), "").unwrap();
    }
    let index = Directory::open(&directory).unwrap();
    index.check_chain().unwrap();
    assert_eq!((index.xlogs().len(), index.instance()), (4, Some(INSTANCE)));
    let signature = |entry: Option<&Entry>| entry.map(|entry| entry.signature);
    let found = [10, 11, 20, 21, 30, 31].map(|lsn| signature(index.locate_lsn(1, lsn)));
    assert_eq!(
        found,
        [None, Some(10), Some(10), Some(25), Some(25), Some(35)]
    );
    let found = ["{1: 9, 2: 99}", "{1: 20}", "{1: 99, 2: 4}", "{1: 30, 2: 5}"]
        .map(|position| signature(index.locate_vclock(&vclock(position))));
    assert_eq!(found, [None, Some(20), Some(20), Some(35)]);
    assert_eq!(signature(index.snapshot_at(&vclock("{1: 19}"))), None);
    assert_eq!(signature(index.snapshot_at(&vclock("{1: 20}"))), Some(20));
}

#[test]
fn a_missing_file_breaks_the_chain() {
    let directory = chain();
    fs::remove_file(directory.path().join("00000000000000000020.xlog")).unwrap();
    let error = assert_fails!(
        Directory::open(&directory).unwrap().check_chain(),
        ErrorKind::BrokenChain { .. }
    );
    assert!(error.path().unwrap().ends_with("00000000000000000025.xlog"));
}

#[test]
fn files_that_do_not_belong_are_refused() {
    let with = |name: &str, text: String| {
        let directory = chain();
        fs::write(directory.path().join(name), text).unwrap();
        Directory::open(&directory)
    };
    let mut stranger = header("{1: 50}");
    assert_fails!(
        with("00000000000000000051.xlog", stranger.to_string()),
        ErrorKind::WrongName { sum: 50 }
    );
    assert_fails!(
        with("00000000000000000050.snap", stranger.to_string()),
        ErrorKind::WrongFileType { .. }
    );
    assert_fails!(
        with("00000000000000000015.xlog", String::new()),
        ErrorKind::IncompleteHeader
    );
    stranger.instance = Uuid::from_u128(2);
    assert_fails!(
        with("00000000000000000050.xlog", stranger.to_string()),
        ErrorKind::WrongInstance { .. }
    );
}
