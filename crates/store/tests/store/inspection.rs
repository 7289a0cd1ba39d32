//! Reading a store without opening it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use sluicedb_store::{Durability, Error, FjallStore, Inspection, Store};

use crate::put;

fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|own| own.unwrap().path());
    let below = |path: PathBuf| match path.is_dir() {
        true => files(&path),
        false => [(path.clone(), fs::read(path).unwrap())].into(),
    };
    paths.flat_map(below).collect()
}

/// It has sorted files, packs, and a staged write that an opener must undo.
fn store() -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    let options = FjallStore::options().write_buffer_bytes(12 << 10);
    let store = options.open(&directory).unwrap();
    for number in 0..200 {
        let length = if number % 50 == 0 { 10_000 } else { 500 };
        store
            .commit(
                put(&format!("{number:03}"), vec![7; length]),
                Durability::Buffered,
            )
            .unwrap();
    }
    store.stage(put("staged", "never published")).unwrap();
    directory
}

#[test]
fn it_sees_what_an_opener_would_and_changes_nothing() {
    let directory = store();
    let before = files(directory.path());
    let inspection = Inspection::open(&directory).unwrap();
    assert_eq!(
        inspection.verify().unwrap(),
        200 * 3 + 196 * 500 + 4 * 10_000
    );
    let snapshot = inspection.snapshot();
    drop(inspection);
    assert_eq!(snapshot.get(b"staged").unwrap(), None);
    assert!(matches!(
        FjallStore::open(&directory),
        Err(Error::InUse { .. })
    ));
    drop(snapshot);
    assert!(files(directory.path()) == before);
    let _open = FjallStore::open(&directory).unwrap();
    assert!(matches!(
        Inspection::open(&directory),
        Err(Error::InUse { .. })
    ));
}

#[test]
fn a_damaged_manifest_is_refused_before_it_costs_a_file() {
    let directory = store();
    let keyspace = directory.path().join("fjall/keyspaces/1");
    let number = fs::read(keyspace.join("current")).unwrap()[0];
    let manifest = keyspace.join(format!("v{number}"));
    let (sound, before) = (
        fs::read(&manifest).unwrap(),
        files(&keyspace.join("tables")),
    );
    for at in (0..sound.len()).step_by(7) {
        let mut flipped = sound.clone();
        flipped[at] ^= 1;
        fs::write(&manifest, flipped).unwrap();
        let error = FjallStore::open(&directory).unwrap_err();
        assert!(
            matches!(&error, Error::Damaged { path, .. } if *path == manifest),
            "{error}"
        );
    }
    let error = Inspection::open(&directory).unwrap_err();
    assert!(
        matches!(&error, Error::Damaged { path, .. } if *path == manifest),
        "{error}"
    );
    assert!(files(&keyspace.join("tables")) == before);
}
