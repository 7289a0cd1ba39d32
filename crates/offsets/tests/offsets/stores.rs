//! The three offset stores.

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;

use sluicedb_offsets::{
    FileOffsetStore, InMemoryOffsetStore, Offset, OffsetBatch, OffsetError, OffsetStore,
    StoreOffsets,
};
use sluicedb_store::{Durability, FaultyStore, MemoryStore, Store};
use tempfile::tempdir;

use crate::{assert_fails, contents, put, seq};

fn for_each_store(check: impl Fn(&dyn OffsetStore)) {
    check(&InMemoryOffsetStore::new());
    let directory = tempdir().unwrap();
    check(&FileOffsetStore::new(directory.path().join("offsets.json")).unwrap());
    check(&StoreOffsets::new(Arc::new(MemoryStore::new()), "offsets/"));
}

#[test]
fn offsets_are_set_rewound_and_cleared() {
    for_each_store(|store| {
        assert_eq!(store.get("a").unwrap(), None);
        store.clear("a").unwrap();
        for (source, offset) in [
            ("a", seq(9)),
            ("a", seq(3)),
            ("", seq(1)),
            ("", Offset::Latest),
        ] {
            store.commit(source, offset.clone()).unwrap();
            assert_eq!(store.get(source).unwrap(), Some(offset));
        }
        store.clear("").unwrap();
        assert_eq!(
            store.get_all().unwrap(),
            HashMap::from([("a".to_owned(), seq(3))])
        );
        store.clear_all().unwrap();
        assert_eq!(store.get_all().unwrap(), HashMap::new());
    });
}

#[test]
fn a_reader_never_sees_part_of_a_batch() {
    for_each_store(|store| {
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                for round in 0..40 {
                    let mut batch = OffsetBatch::new();
                    (0..20).for_each(|source| batch.set(source.to_string(), seq(round)));
                    store.commit_batch(batch).unwrap();
                }
            });
            while !writer.is_finished() {
                let offsets: Vec<_> = store.get_all().unwrap().into_values().collect();
                assert!(offsets.is_empty() || offsets == vec![offsets[0].clone(); 20]);
            }
        });
    });
}

#[test]
fn writes_are_stored_or_refused_but_never_ignored() {
    for_each_store(|store| {
        let mut batch = OffsetBatch::new();
        batch.set("a", seq(1));
        batch.writes = put("row", 1);
        assert_eq!(store.commit_batch(batch).is_ok(), store.accepts_writes());
        assert_eq!(store.get("a").unwrap().is_some(), store.accepts_writes());
    });
}

#[test]
fn memory_is_seeded_and_shared_by_clones() {
    let store = InMemoryOffsetStore::with_offsets([("a", seq(1))]);
    store.clone().commit("b", seq(2)).unwrap();
    assert_eq!(
        (store.get("a").unwrap(), store.get("b").unwrap()),
        (Some(seq(1)), Some(seq(2)))
    );
}

#[test]
fn a_file_is_created_locked_and_read_again() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("not/yet/offsets.json");
    let store = FileOffsetStore::new(&path).unwrap();
    store.commit("a", seq(1)).unwrap();
    assert_fails!(FileOffsetStore::new(&path), OffsetError::Lock(_));
    drop(store);
    assert_eq!(
        FileOffsetStore::new(&path).unwrap().get("a").unwrap(),
        Some(seq(1))
    );
}

#[test]
fn an_empty_file_holds_no_offsets_and_a_bad_one_is_an_error() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("offsets.json");
    fs::write(&path, "").unwrap();
    assert!(
        FileOffsetStore::new(&path)
            .unwrap()
            .get_all()
            .unwrap()
            .is_empty()
    );
    fs::write(&path, r#"{"a": {"sequ"#).unwrap();
    assert_fails!(
        FileOffsetStore::new(&path),
        OffsetError::Serialization(text) if text.contains("offsets.json") && text.contains("column 12")
    );
    fs::create_dir(directory.path().join("folder")).unwrap();
    assert_fails!(
        FileOffsetStore::new(directory.path().join("folder")),
        OffsetError::Io { .. }
    );
}

#[test]
fn a_file_is_replaced_and_never_overwritten() {
    let directory = tempdir().unwrap();
    let (path, link) = (
        directory.path().join("offsets.json"),
        directory.path().join("link"),
    );
    let store = FileOffsetStore::new(&path).unwrap();
    store.commit("a", seq(1)).unwrap();
    fs::hard_link(&path, &link).unwrap();
    // As a crash in the middle of a commit would leave it.
    fs::write(
        directory.path().join("offsets.json.tmp"),
        "{\"torn".repeat(100),
    )
    .unwrap();
    store.commit("a", seq(2)).unwrap();
    drop(store);
    assert_eq!(
        FileOffsetStore::new(&link).unwrap().get("a").unwrap(),
        Some(seq(1))
    );
    assert_eq!(
        FileOffsetStore::new(&path).unwrap().get("a").unwrap(),
        Some(seq(2))
    );
}

#[test]
fn a_failed_file_write_changes_nothing() {
    let directory = tempdir().unwrap();
    let store = FileOffsetStore::new(directory.path().join("offsets.json")).unwrap();
    store.commit("a", seq(1)).unwrap();
    let obstacle = directory.path().join("offsets.json.tmp");
    fs::create_dir(&obstacle).unwrap();
    assert_fails!(store.commit("a", seq(2)), OffsetError::Io { .. });
    assert_fails!(store.clear_all(), OffsetError::Io { .. });
    fs::remove_dir(obstacle).unwrap();
    store.commit("b", seq(3)).unwrap();
    assert_eq!(store.get("a").unwrap(), Some(seq(1)));
}

#[test]
fn offsets_on_a_store_keep_to_their_prefix_and_their_snapshot() {
    let store = Arc::new(MemoryStore::new());
    store.commit(put("row", 1), Durability::Synced).unwrap();
    let offsets = StoreOffsets::new(store.clone(), "offsets/");
    offsets.commit("a", seq(1)).unwrap();
    let before = store.snapshot().unwrap();
    offsets.clear_all().unwrap();
    assert_eq!(contents(&*store), "row=1");
    assert_eq!(offsets.get_at(&before, "a").unwrap(), Some(seq(1)));

    store
        .commit(put("offsets/b", "junk"), Durability::Synced)
        .unwrap();
    assert_fails!(offsets.get_all(), OffsetError::Serialization(text) if text.contains("\"b\""));
}

#[test]
fn offsets_on_a_store_are_synced_unless_told_otherwise() {
    let store = Arc::new(FaultyStore::new());
    let offsets = StoreOffsets::new(store.clone(), "");
    offsets.commit("a", seq(1)).unwrap();
    offsets
        .with_durability(Durability::Buffered)
        .commit("a", seq(2))
        .unwrap();
    assert_eq!(contents(&store.crash()), r#"a={"sequence":1}"#);
}
