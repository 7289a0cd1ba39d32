//! Kills a writer at arbitrary moments.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use sluicedb_store::{Batch, Bytes, Durability, FjallStore, KeyRange, Snapshot, Store, Version};

use crate::child;

fn open(directory: &Path) -> FjallStore {
    FjallStore::options()
        .write_buffer_bytes(32 << 10)
        .open(directory)
        .unwrap()
}

/// What a version holds: blocks that come and go, and keys that are rewritten.
fn contents(version: u64) -> BTreeMap<Bytes, Bytes> {
    let blocks = (version.saturating_sub(5)..version)
        .map(|n| (format!("block/{n:08}"), vec![n as u8; 4096]));
    let rewritten = (0..12 * version.min(1))
        .map(|n| (format!("key/{n}"), vec![version as u8; 300 * n as usize]));
    blocks
        .chain(rewritten)
        .map(|(key, value)| (key.into(), value.into()))
        .collect()
}

fn check(snapshot: &Snapshot) {
    let found: Result<BTreeMap<_, _>, _> = snapshot.range(KeyRange::all()).collect();
    assert!(
        found.unwrap() == contents(snapshot.version().get()),
        "{snapshot:?} is wrong"
    );
}

fn advance(store: &FjallStore, durability: Durability) -> Version {
    let version = store.snapshot().unwrap().version().get() + 1;
    let mut batch = Batch::new();
    batch.remove_range(KeyRange::all());
    for (index, (key, value)) in contents(version).into_iter().enumerate() {
        batch.put(key, value);
        if version.is_multiple_of(2) && index % 6 == 0 {
            store.stage(std::mem::take(&mut batch)).unwrap();
        }
    }
    store.commit(batch, durability).unwrap()
}

fn write_for_ever(store: &FjallStore) {
    loop {
        let kept = advance(store, Durability::Synced);
        println!("synced {kept}");
        let slow_reader = store.snapshot().unwrap();
        for _ in 0..4 {
            advance(store, Durability::Buffered);
        }
        check(&slow_reader);

        let mut junk = Batch::new();
        (0..20).for_each(|n| junk.put(format!("key/{n}"), vec![0xee; 3000]));
        store.stage(junk).unwrap();
        store.discard_staged().unwrap();

        let floor = advance(store, Durability::Buffered);
        store.retain_from(Some(floor)).unwrap();
        for _ in 0..3 {
            advance(store, Durability::Buffered);
        }
        store.drop_above(floor.next()).unwrap();
        store.retain_from(None).unwrap();
    }
}

#[test]
fn a_killed_writer_leaves_whole_versions_and_loses_no_synced_one() {
    if let Some(directory) = child::directory() {
        return write_for_ever(&open(&directory));
    }
    let directory = tempfile::tempdir().unwrap();
    for round in 0..12 {
        let mut writer = child::command(directory.path(), "")
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut synced = BufReader::new(writer.stdout.take().unwrap())
            .lines()
            .filter_map(|line| line.unwrap().strip_prefix("synced ")?.parse::<u64>().ok());
        let first = synced.next().expect("the writer failed");
        std::thread::sleep(Duration::from_millis(round * 37 % 150));
        assert!(writer.try_wait().unwrap().is_none(), "the writer failed");
        writer.kill().unwrap();
        writer.wait().unwrap();
        let acknowledged = synced.last().unwrap_or(first);

        let store = open(directory.path());
        let newest = store.head().unwrap().version();
        assert!(
            newest.get() >= acknowledged,
            "round {round}: {newest} < {acknowledged}"
        );
        for version in store.retained_from().unwrap_or(newest).get()..=newest.get() {
            check(&store.snapshot_at(Version::new(version)).unwrap());
        }
    }
}
