//! Space comes back, and memory stays bounded.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use sluicedb_store::Durability::Buffered;
use sluicedb_store::{Batch, Bytes, FjallStore, KeyRange, MemoryStore, Store};

use crate::put;

fn size_of(path: &Path) -> u64 {
    // Compaction may remove a file at any moment.
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| size_of(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |metadata| metadata.len()),
    }
}

#[test]
fn memory_frees_a_value_once_its_last_reader_is_gone() {
    let store = MemoryStore::new();
    let value: Arc<[u8]> = Arc::from(*b"old");
    let mut batch = Batch::new();
    batch.put("key", Bytes::from_owner(Arc::clone(&value)));
    store.commit(batch, Buffered).unwrap();
    let reader = store.snapshot().unwrap();
    store.commit(put("key", "new"), Buffered).unwrap();
    assert_eq!(Arc::strong_count(&value), 2);
    drop(reader);
    store.commit(Batch::new(), Buffered).unwrap();
    assert_eq!(Arc::strong_count(&value), 1);
}

#[test]
fn the_space_of_old_values_and_undo_records_comes_back() {
    let directory = tempfile::tempdir().unwrap();
    let store = FjallStore::options()
        .write_buffer_bytes(64 << 10)
        .open(&directory)
        .unwrap();
    let rewrite = |rounds| {
        for round in 0..rounds {
            let mut batch = put("small", vec![round as u8; 1500]);
            batch.put(format!("block/{round}"), vec![1; 4096]);
            batch.remove(format!("block/{}", (round + rounds - 20) % rounds));
            store.commit(batch, Buffered).unwrap();
        }
    };
    let files = directory.path().join("fjall/keyspaces");
    let reader = store.snapshot().unwrap();
    rewrite(1000);
    assert!(
        size_of(&files) > 4 << 20,
        "the reader's versions must be on disk"
    );
    drop(reader);
    rewrite(1000);
    assert!(
        size_of(&files) < 2 << 20,
        "{} bytes are left",
        size_of(&files)
    );
}

#[cfg(target_os = "linux")]
#[test]
fn memory_stays_bounded_under_large_stages_and_idle_readers() {
    fn peak_mib() -> u64 {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .unwrap();
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024
    }
    let Some(directory) = crate::child::directory() else {
        return crate::child::run(tempfile::tempdir().unwrap().path(), "");
    };
    let options = FjallStore::options()
        .cache_bytes(256 << 10)
        .write_buffer_bytes(256 << 10);
    let store = options.open(directory).unwrap();
    let bufferful = |prefix: &str, round: u32| {
        let mut batch = Batch::new();
        (0..16).for_each(|n| batch.put(format!("{prefix}/{round}/{n}"), vec![7; 16 << 10]));
        batch
    };
    store.commit(bufferful("first", 0), Buffered).unwrap();
    let before = peak_mib();
    let mut idle_scan = store.snapshot().unwrap().range(KeyRange::all());
    idle_scan.next().unwrap().unwrap();

    for round in 0..64 {
        store
            .commit(bufferful("committed", round), Buffered)
            .unwrap();
    }
    for round in 0..64 {
        store.stage(bufferful("staged", round)).unwrap();
    }
    let mut batch = Batch::new();
    batch.remove_range(KeyRange::prefix(b"committed"));
    store.stage(batch).unwrap();
    store.discard_staged().unwrap();

    assert_eq!(idle_scan.map(Result::unwrap).count(), 15);
    let head = store.head().unwrap();
    assert_eq!(
        head.range(KeyRange::all()).map(Result::unwrap).count(),
        65 * 16
    );
    assert!(
        peak_mib() - before < 10,
        "grew from {before} to {} MiB",
        peak_mib()
    );
}
