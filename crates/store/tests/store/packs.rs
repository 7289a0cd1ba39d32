//! The files that take the large values of large batches.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use sluicedb_store::Durability::{Buffered, Synced};
use sluicedb_store::{Batch, Bytes, Error, FjallStore, KeyRange, Snapshot, Store};
use tempfile::tempdir;

use crate::put;

const VALUE_BYTES: usize = 4096;

fn open(directory: &Path) -> sluicedb_store::Result<FjallStore> {
    FjallStore::options()
        .write_buffer_bytes(16 << 10)
        .open(directory)
}

fn packs(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory.join("packs")).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn values_on_disk(directory: &Path) -> usize {
    let lengths = packs(directory)
        .into_iter()
        .map(|own| own.metadata().unwrap().len());
    lengths.sum::<u64>() as usize / VALUE_BYTES
}

type Model = BTreeMap<Bytes, Bytes>;

/// Of each batch one value stays for good, so that no pack ever empties by itself.
fn batch_of(round: u32, model: &mut Model) -> Batch {
    let mut batch = Batch::new();
    for key in (0..7)
        .map(|n| format!("hot/{n}"))
        .chain([format!("cold/{round}")])
    {
        let value: Bytes = format!("{key} {round}")
            .bytes()
            .cycle()
            .take(VALUE_BYTES)
            .collect();
        model.insert(key.clone().into(), value.clone());
        batch.put(key, value);
    }
    batch
}

#[track_caller]
fn check(snapshot: &Snapshot, model: &Model) {
    let found: Model = snapshot
        .range(KeyRange::all())
        .map(Result::unwrap)
        .collect();
    assert!(found == *model, "{snapshot:?} is wrong");
}

#[test]
fn garbage_goes_while_old_readers_keep_their_values() {
    let (directory, mut model) = (tempdir().unwrap(), Model::new());
    let (mut store, mut readers) = (open(directory.path()).unwrap(), Vec::new());
    for round in 0..200 {
        let (before, batch) = (model.clone(), batch_of(round, &mut model));
        store.stage(batch).unwrap();
        if round % 7 == 0 {
            store.discard_staged().unwrap();
            model = before;
        }
        store.commit(Batch::new(), Buffered).unwrap();
        if round % 40 == 10 {
            readers.push((store.snapshot().unwrap(), model.clone()));
        }
        if round % 100 == 99 {
            readers.drain(..).for_each(|(old, then)| check(&old, &then));
            drop(store);
            store = open(directory.path()).unwrap();
        }
    }
    check(&store.snapshot().unwrap(), &model);
    let kept = values_on_disk(directory.path());
    assert!(
        (model.len()..3 * model.len()).contains(&kept),
        "{kept} values for {} keys",
        model.len()
    );

    let mut batch = Batch::new();
    batch.remove_range(KeyRange::all());
    store.commit(batch, Buffered).unwrap();
    drop(store);
    assert!(values_on_disk(directory.path()) <= 24);
}

#[test]
fn a_retained_version_keeps_its_packs_across_a_reopen() {
    let (directory, mut model) = (tempdir().unwrap(), Model::new());
    let store = open(directory.path()).unwrap();
    let version = store.commit(batch_of(0, &mut model), Buffered).unwrap();
    store.retain_from(Some(version)).unwrap();
    for round in 1..40 {
        store
            .commit(batch_of(round, &mut Model::new()), Buffered)
            .unwrap();
    }
    drop(store);
    let store = open(directory.path()).unwrap();
    store.drop_above(version).unwrap();
    store.retain_from(None).unwrap();
    store.commit(Batch::new(), Synced).unwrap();
    check(&store.snapshot().unwrap(), &model);
    assert_eq!(packs(directory.path()).len(), 1);
}

#[test]
fn damage_is_reported_with_its_file() {
    let directory = tempdir().unwrap();
    open(directory.path())
        .unwrap()
        .commit(put("key", [7; 20_000]), Synced)
        .unwrap();
    let pack = packs(directory.path()).remove(0);
    let (whole, mut changed) = (fs::read(&pack).unwrap(), fs::read(&pack).unwrap());
    changed[5000] ^= 1;
    let read = || open(directory.path())?.snapshot()?.get(b"key");
    for (contents, fault) in [
        (Some(&changed[..]), "at byte 11 has a wrong checksum"),
        (Some(&whole[..9000]), "9000 of its 20011 bytes"),
        (None, "missing"),
    ] {
        contents
            .map_or_else(|| fs::remove_file(&pack), |own| fs::write(&pack, own))
            .unwrap();
        let error = read().unwrap_err();
        assert!(
            matches!(&error, Error::Damaged { path, detail } if *path == pack && detail.contains(fault)),
            "{error}"
        );
    }
    // What a crash leaves: a torn tail, and a pack that nothing points into.
    fs::write(&pack, [&whole[..], b"torn"].concat()).unwrap();
    fs::write(pack.with_file_name("9"), "torn").unwrap();
    assert_eq!(read().unwrap().unwrap(), [7; 20_000][..]);
    assert_eq!(packs(directory.path()), [pack]);
}
