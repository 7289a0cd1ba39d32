//! The test backend fails as it says.

use sluicedb_store::Durability::{Buffered, Synced};
use sluicedb_store::{Error, Fault, FaultyStore, KeyRange, Store, Version};

use crate::put;

fn keys(store: &FaultyStore) -> String {
    let scan = store.head().unwrap().range(KeyRange::all());
    scan.map(|entry| entry.unwrap().0.escape_ascii().to_string())
        .collect()
}

#[test]
fn a_crash_loses_what_is_staged_or_not_synced() {
    let store = FaultyStore::new();
    store.commit(put("a", ""), Buffered).unwrap();
    store.stage(put("b", "")).unwrap();
    store.sync().unwrap();
    store.commit(put("c", ""), Buffered).unwrap();
    assert_eq!(
        (store.synced_version(), store.sync_count()),
        (Version::new(1), 1)
    );

    let reopened = store.crash();
    assert!(matches!(
        store.commit(put("d", ""), Synced),
        Err(Error::Stopped { .. })
    ));
    assert_eq!(
        reopened.commit(put("e", ""), Synced).unwrap(),
        Version::new(2)
    );
    assert_eq!(keys(&reopened), "ae");
}

#[test]
fn a_refused_write_can_be_repeated() {
    let store = FaultyStore::new();
    store.fail_write(1, Fault::Refused);
    store.commit(put("a", ""), Synced).unwrap();
    assert!(matches!(
        store.commit(put("b", ""), Synced),
        Err(Error::Backend { .. })
    ));
    assert_eq!(keys(&store), "a");
    assert_eq!(store.commit(put("b", ""), Synced).unwrap(), Version::new(2));
}

#[test]
fn a_failed_sync_stops_writes_and_may_go_either_way() {
    for (fault, after_crash) in [(Fault::Lost, ""), (Fault::Unacknowledged, "ab")] {
        let store = FaultyStore::new();
        store.stage(put("a", "")).unwrap();
        store.fail_write(0, fault);
        assert!(matches!(
            store.commit(put("b", ""), Synced),
            Err(Error::OutcomeUnknown { .. })
        ));
        assert!(matches!(store.sync(), Err(Error::Stopped { .. })));
        assert_eq!(store.snapshot().unwrap().version(), Version::new(0));
        assert_eq!(keys(&store.crash()), after_crash);
    }
}

#[test]
fn reads_fail_on_demand() {
    let store = FaultyStore::new();
    store.commit(put("a", ""), Synced).unwrap();
    let snapshot = store.snapshot().unwrap();
    store.fail_reads(true);
    assert!(matches!(snapshot.get(b"a"), Err(Error::Backend { .. })));
    assert!(matches!(
        snapshot.prefix(b"").collect::<Vec<_>>()[..],
        [Err(Error::Backend { .. })]
    ));
    store.fail_reads(false);
    assert!(snapshot.contains(b"a").unwrap());
}
