//! Directories that must be refused, and disks that fail.

use std::fs;
use std::path::Path;

use sluicedb_store::Durability::{Buffered, Synced};
use sluicedb_store::{Error, FjallStore, KeyRange, Store, Version};
use tempfile::{TempDir, tempdir};

use crate::{child, put};

fn store_with_three_commits() -> TempDir {
    let directory = tempdir().unwrap();
    let store = FjallStore::open(&directory).unwrap();
    for key in ["first", "second", "third"] {
        store.commit(put(key, "value"), Synced).unwrap();
    }
    // The reopen cuts the journal from its preallocated size.
    drop(store);
    FjallStore::open(&directory).unwrap();
    directory
}

fn position_of(text: &[u8], file: &Path) -> usize {
    fs::read(file)
        .unwrap()
        .windows(text.len())
        .position(|window| window == text)
        .unwrap()
}

fn flip(file: &Path, position: usize) {
    let mut bytes = fs::read(file).unwrap();
    bytes[position] ^= 0xff;
    fs::write(file, bytes).unwrap();
}

#[test]
fn a_second_process_is_refused() {
    if let Some(directory) = child::directory() {
        let error = FjallStore::open(&directory).unwrap_err();
        assert!(matches!(error, Error::InUse { .. }), "{error}");
        assert!(error.to_string().contains(directory.to_str().unwrap()));
        return;
    }
    let directory = tempdir().unwrap();
    let store = FjallStore::open(&directory).unwrap();
    child::run(directory.path(), "");
    store.commit(put("still", "works"), Synced).unwrap();
}

#[test]
fn a_snapshot_keeps_the_directory_locked() {
    let directory = tempdir().unwrap();
    let snapshot = FjallStore::open(&directory).unwrap().snapshot().unwrap();
    assert!(matches!(
        FjallStore::open(&directory),
        Err(Error::InUse { .. })
    ));
    drop(snapshot);
    FjallStore::open(&directory).unwrap();
}

#[test]
fn a_newer_or_unknown_format_is_refused() {
    let directory = store_with_three_commits();
    let format = directory.path().join("format");
    let original = fs::read(&format).unwrap();
    fs::write(&format, "sluicedb-store format 3\nwith more to say\n").unwrap();
    let error = FjallStore::open(&directory).unwrap_err();
    assert!(
        matches!(
            error,
            Error::NewerFormat {
                found: 3,
                supported: 2,
                ..
            }
        ),
        "{error}"
    );
    fs::write(&format, "something else").unwrap();
    assert!(matches!(
        FjallStore::open(&directory),
        Err(Error::Damaged { .. })
    ));
    fs::remove_file(&format).unwrap();
    assert!(matches!(
        FjallStore::open(&directory),
        Err(Error::Damaged { .. })
    ));

    fs::write(&format, original).unwrap();
    assert_eq!(
        FjallStore::open(&directory).unwrap().synced_version(),
        Version::new(3)
    );
}

#[test]
fn an_interrupted_creation_starts_again() {
    let directory = tempdir().unwrap();
    fs::write(directory.path().join("format.new"), "sluice").unwrap();
    fs::create_dir(directory.path().join("fjall")).unwrap();
    fs::write(directory.path().join("fjall/0.jnl"), "").unwrap();
    let store = FjallStore::open(&directory).unwrap();
    assert_eq!(
        store.commit(put("a", "1"), Synced).unwrap(),
        Version::new(1)
    );
}

#[test]
fn a_journal_that_lost_synced_commits_is_refused() {
    let directory = store_with_three_commits();
    let journal = directory.path().join("fjall/0.jnl");
    let mut bytes = fs::read(&journal).unwrap();
    let second = position_of(b"second", &journal);
    bytes[second - 30..second].fill(0xee);
    fs::write(&journal, bytes).unwrap();
    for _ in 0..2 {
        let error = FjallStore::open(&directory).unwrap_err();
        let Error::LostCommits { found, synced, .. } = error else {
            panic!("{error}")
        };
        assert_eq!((found.get(), synced.get()), (1, 3));
    }
}

#[test]
fn a_changed_byte_in_the_journal_is_refused() {
    let directory = store_with_three_commits();
    let journal = directory.path().join("fjall/0.jnl");
    flip(&journal, position_of(b"second", &journal));
    assert!(matches!(
        FjallStore::open(&directory),
        Err(Error::Damaged { .. })
    ));
}

#[test]
fn a_gap_between_journals_is_refused() {
    let directory = store_with_three_commits();
    let journal = directory.path().join("fjall/0.jnl");
    let bytes = fs::read(&journal).unwrap();
    // Each batch ends with fjall's magic bytes. The second is torn, and the third in the next file.
    let ends = bytes
        .windows(4)
        .enumerate()
        .filter(|(_, window)| window == b"FJL\x03");
    let ends: Vec<_> = ends.map(|(at, _)| at + 4).collect();
    assert_eq!(ends.len(), 3);
    fs::write(&journal, &bytes[..ends[1] - 10]).unwrap();
    fs::write(directory.path().join("fjall/1.jnl"), &bytes[ends[1]..]).unwrap();
    let error = FjallStore::open(&directory).unwrap_err();
    assert!(
        error.to_string().contains("followed version 1 are missing"),
        "{error}"
    );
}

#[test]
fn missing_data_files_are_refused() {
    let directory = store_with_three_commits();
    fs::remove_dir_all(directory.path().join("fjall")).unwrap();
    let fjall = directory.path().join("fjall");
    assert!(matches!(
        FjallStore::open(&directory),
        Err(Error::Damaged { path, .. }) if path.starts_with(&fjall)
    ));
    assert!(!fjall.exists());
}

#[test]
fn one_torn_sync_record_is_survived_and_two_are_reported() {
    for (slots, opens) in [(&[0][..], true), (&[4096], true), (&[0, 4096], false)] {
        let directory = store_with_three_commits();
        slots
            .iter()
            .for_each(|&slot| flip(&directory.path().join("synced"), slot));
        match FjallStore::open(&directory) {
            Ok(store) => assert!(opens && store.synced_version() == Version::new(3)),
            Err(error) => assert!(!opens && matches!(error, Error::Damaged { .. }), "{error}"),
        }
    }
}

#[test]
fn a_changed_byte_in_a_sorted_file_fails_the_read() {
    let directory = tempdir().unwrap();
    let store = FjallStore::options()
        .write_buffer_bytes(16 << 10)
        .open(&directory)
        .unwrap();
    store
        .commit(put("block", "needle".repeat(1000)), Buffered)
        .unwrap();
    // Later buffers wait for the first to be flushed, and are too few to be merged with it.
    for filler in 0..14 {
        store
            .commit(put(&filler.to_string(), [0; 5000]), Buffered)
            .unwrap();
    }
    let files = fs::read_dir(directory.path().join("fjall/keyspaces/1/tables")).unwrap();
    let file = files.map(|own| own.unwrap().path()).min().unwrap();
    flip(&file, position_of(b"needle", &file));
    let snapshot = store.snapshot().unwrap();
    assert!(matches!(snapshot.get(b"block"), Err(Error::Damaged { .. })));
    let mut scan = snapshot.prefix(b"b");
    assert!(matches!(scan.next(), Some(Err(Error::Damaged { .. }))));
    assert!(scan.next().is_none());
}

#[test]
fn a_failed_write_stops_the_store_until_it_is_reopened() {
    if let Some(directory) = child::directory() {
        let store = FjallStore::open(&directory).unwrap();
        store.commit(put("fourth", "fits"), Synced).unwrap();
        let error = store
            .commit(put("fifth", vec![0; 1 << 20]), Synced)
            .unwrap_err();
        assert!(matches!(error, Error::OutcomeUnknown { .. }), "{error}");
        assert!(error.to_string().contains("File too large"), "{error}");
        assert!(matches!(
            store.commit(put("a", "1"), Buffered),
            Err(Error::Stopped { .. })
        ));
        assert!(matches!(
            store.stage(put("a", "1")),
            Err(Error::Stopped { .. })
        ));
        assert!(matches!(store.sync(), Err(Error::Stopped { .. })));
        assert_eq!(store.head().unwrap().range(KeyRange::all()).count(), 4);
        return;
    }
    let directory = store_with_three_commits();
    child::run(directory.path(), "trap '' XFSZ; ulimit -f 200");
    let store = FjallStore::open(&directory).unwrap();
    assert_eq!(store.snapshot().unwrap().get(b"fifth").unwrap(), None);
    assert_eq!(
        store.commit(put("fifth", "fits"), Synced).unwrap(),
        Version::new(5)
    );
}

#[test]
fn a_failed_flush_stops_the_store_and_does_not_hang_it() {
    let directory = tempdir().unwrap();
    let store = FjallStore::options()
        .write_buffer_bytes(0)
        .open(&directory)
        .unwrap();
    let tables = directory.path().join("fjall/keyspaces/1/tables");
    fs::remove_dir(&tables).unwrap();
    let commit = |n: u64| store.commit(put(&format!("{n:4000}"), [0; 1000]), Synced);
    let acknowledged = (0..100).take_while(|&n| commit(n).is_ok()).count();
    assert!((1..10).contains(&acknowledged), "{acknowledged}");
    assert!(matches!(commit(100), Err(Error::Stopped { .. })));

    drop(store);
    fs::create_dir(&tables).unwrap();
    let snapshot = FjallStore::open(&directory).unwrap().snapshot().unwrap();
    assert_eq!(snapshot.range(KeyRange::all()).count(), acknowledged);
}
