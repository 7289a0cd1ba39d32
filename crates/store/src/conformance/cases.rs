//! The cases that `conformance_suite!` declares. Each panics or fails if the backend does.

#![allow(missing_docs)]

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::thread;

use bytes::Bytes;

use super::{Backend, machine};
use crate::Durability::{Buffered, Synced};
use crate::{Batch, Error, KEY_BYTES_MAX, KeyRange, Result, Scan, Snapshot, Version};

/// Puts written as `a=1 b=2`.
fn puts(text: &'static str) -> Batch {
    let mut batch = Batch::new();
    for (key, value) in text.split(' ').filter_map(|pair| pair.split_once('=')) {
        batch.put(key, value);
    }
    batch
}

fn show(scan: Scan) -> Result<String> {
    let pair =
        |(key, value): (Bytes, Bytes)| format!("{}={}", key.escape_ascii(), value.escape_ascii());
    Ok(scan
        .map(|entry| entry.map(pair))
        .collect::<Result<Vec<_>>>()?
        .join(" "))
}

fn all(snapshot: &Snapshot) -> Result<String> {
    show(snapshot.range(KeyRange::all()))
}

fn keys(scan: Scan) -> Result<Vec<Bytes>> {
    scan.map(|entry| Ok(entry?.0)).collect()
}

fn number(n: u32) -> Bytes {
    Bytes::copy_from_slice(&n.to_be_bytes())
}

pub fn starts_empty(backend: &Backend) -> Result<()> {
    let store = backend.create()?;
    for snapshot in [
        store.snapshot()?,
        store.head()?,
        store.snapshot_at(Version::new(0))?,
    ] {
        assert_eq!(snapshot.version(), Version::new(0));
        assert_eq!(all(&snapshot)?, "");
        assert_eq!(snapshot.get(b"")?, None);
    }
    assert_eq!(store.retained_from(), None);
    assert!(matches!(
        store.snapshot_at(Version::new(1)),
        Err(Error::Unpublished { .. })
    ));
    Ok(())
}

pub fn commits_count_up(backend: &Backend) -> Result<()> {
    let store = backend.create()?;
    assert_eq!(store.commit(puts("a=1"), Synced)?, Version::new(1));
    assert_eq!(store.synced_version(), Version::new(1));
    assert_eq!(store.commit(Batch::new(), Buffered)?, Version::new(2));
    assert_eq!(store.snapshot()?.version(), Version::new(2));
    assert_eq!(store.sync()?, Version::new(2));
    assert_eq!(store.synced_version(), Version::new(2));
    Ok(())
}

pub fn later_operation_wins(backend: &Backend) -> Result<()> {
    let store = backend.create()?;
    store.commit(puts("c=old r1=old r2=old"), Buffered)?;
    let mut batch = puts("a=1 a=2 b=1 r3=early");
    batch.remove("b");
    batch.remove("c");
    batch.remove_range(KeyRange::prefix(b"r"));
    batch.append(puts("c=new r2=late r4=late"));
    batch.remove_range(KeyRange::prefix(b"r4"));
    store.commit(batch, Buffered)?;
    assert_eq!(all(&store.snapshot()?)?, "a=2 c=new r2=late");
    assert_eq!(all(&store.reopen()?.snapshot()?)?, "a=2 c=new r2=late");
    Ok(())
}

pub fn scans_keep_order_and_bounds(backend: &Backend) -> Result<()> {
    let store = backend.create()?;
    store.commit(puts("c=4 ab=2 a=1 b=3"), Buffered)?;
    let snapshot = store.snapshot()?;
    assert_eq!(
        show(snapshot.range_rev(KeyRange::all()))?,
        "c=4 b=3 ab=2 a=1"
    );
    assert_eq!(show(snapshot.prefix(b"a"))?, "a=1 ab=2");
    assert_eq!(show(snapshot.prefix_rev(b"a"))?, "ab=2 a=1");
    for (start, end, expected) in [
        (Excluded("a"), Included("b"), "ab=2 b=3"),
        (Included("ab"), Excluded("b"), "ab=2"),
        (Included("b"), Included("b"), "b=3"),
        (Excluded("b"), Unbounded, "c=4"),
        (Excluded("b"), Excluded("b"), ""),
        (Included("c"), Included("a"), ""),
        (Unbounded, Excluded(""), ""),
    ] {
        let range = KeyRange::new(start.map(Bytes::from), end.map(Bytes::from));
        assert_eq!(
            show(snapshot.range(range))?,
            expected,
            "{start:?} to {end:?}"
        );
    }
    Ok(())
}

pub fn long_scans_are_complete(backend: &Backend) -> Result<()> {
    let store = backend.create()?;
    let mut batch = Batch::new();
    (0..3000).for_each(|n| batch.put(number(n * 7 % 3000), "value"));
    store.commit(batch, Buffered)?;
    let before = store.snapshot()?;
    let mut begun = before.range(KeyRange::all());
    assert_eq!(begun.next().transpose()?, Some((number(0), "value".into())));

    let mut batch = Batch::new();
    batch.remove_range(KeyRange::new(Included(number(5)), Excluded(number(2990))));
    store.commit(batch, Buffered)?;
    store.commit(Batch::new(), Buffered)?;
    store.commit(Batch::new(), Buffered)?;
    assert_eq!(keys(begun)?, Vec::from_iter((1..3000).map(number)));
    assert_eq!(
        keys(before.range_rev(KeyRange::all()))?,
        Vec::from_iter((0..3000).rev().map(number))
    );
    let left = keys(store.snapshot()?.range(KeyRange::all()))?;
    assert_eq!(left, Vec::from_iter((0..5).chain(2990..3000).map(number)));
    Ok(())
}

pub fn paused_scans_go_on_where_they_were(backend: &Backend) -> Result<()> {
    let store = backend.create()?;
    let fill = |value: &'static str| {
        let mut batch = Batch::new();
        (0..300).for_each(|n| batch.put(number(n), value));
        batch
    };
    store.commit(fill("old"), Buffered)?;
    let before = store.snapshot()?;
    let mut forward = before.range(KeyRange::all());
    let mut reverse = before.range_rev(KeyRange::all());
    for n in 0..300 {
        assert_eq!(forward.next().transpose()?, Some((number(n), "old".into())));
        assert_eq!(
            reverse.next().transpose()?,
            Some((number(299 - n), "old".into()))
        );
        match n {
            20 => store.stage(fill("staged"))?,
            40 => store.discard_staged()?,
            60.. => {
                let mut batch = Batch::new();
                batch.put(number(250), "again and again");
                batch.put(number(n * 7 % 300), "new");
                store.commit(batch, Buffered)?;
            }
            _ => {}
        }
    }
    assert!(forward.next().is_none() && reverse.next().is_none());
    Ok(())
}

pub fn keys_of_every_length_work(backend: &Backend) -> Result<()> {
    let store = backend.create()?;
    let mut expected = vec![Bytes::new()];
    for byte in [0, 0xff] {
        expected.extend([1, 63, 64, 300, KEY_BYTES_MAX].map(|n| Bytes::from(vec![byte; n])));
    }
    let mut batch = Batch::new();
    expected
        .iter()
        .for_each(|key| batch.put(key.clone(), key.clone()));
    store.commit(batch, Buffered)?;
    let mut batch = Batch::new();
    batch.remove_range(KeyRange::all());
    store.stage(batch)?;

    let store = store.reopen()?;
    let snapshot = store.snapshot()?;
    assert!(keys(snapshot.range(KeyRange::all()))? == expected);
    for key in &expected {
        assert!(
            snapshot.get(key)?.as_ref() == Some(key),
            "{} bytes",
            key.len()
        );
    }
    let huge = Bytes::from(vec![0; 100_000]);
    assert_eq!(snapshot.get(&huge)?, None);
    assert!(!snapshot.contains(&huge)?);
    assert!(keys(snapshot.prefix(&huge))?.is_empty());
    assert!(
        keys(snapshot.range(KeyRange::new(Included(huge.clone()), Unbounded)))? == expected[6..]
    );
    assert!(keys(snapshot.range(KeyRange::new(Unbounded, Excluded(huge))))? == expected[..6]);
    Ok(())
}

pub fn oversized_key_writes_nothing(backend: &Backend) -> Result<()> {
    let store = backend.create()?;
    let mut batch = puts("a=1");
    batch.put(vec![1; KEY_BYTES_MAX + 1], "");
    assert!(matches!(
        store.stage(batch.clone()),
        Err(Error::KeyTooLong { index: 1, .. })
    ));
    assert!(matches!(
        store.commit(batch, Synced),
        Err(Error::KeyTooLong { index: 1, .. })
    ));
    assert_eq!(store.commit(puts("b=2"), Buffered)?, Version::new(1));
    assert_eq!(all(&store.snapshot()?)?, "b=2");
    Ok(())
}

pub fn snapshots_do_not_change(backend: &Backend) -> Result<()> {
    let store = backend.create()?;
    store.commit(puts("a=1 b=1"), Buffered)?;
    let (snapshot, head) = (store.snapshot()?, store.head()?);
    let mut batch = puts("a=2 c=2");
    batch.remove("b");
    store.commit(batch, Buffered)?;
    drop(store.store);
    assert_eq!(all(&snapshot)?, "a=1 b=1");
    assert_eq!(all(&head)?, "a=1 b=1");
    Ok(())
}

pub fn versions_are_collected_below_the_oldest_reader(backend: &Backend) -> Result<()> {
    let store = backend.create()?;
    let first = store.commit(puts("a=1"), Buffered)?;
    let second = store.commit(puts("a=2"), Buffered)?;
    let reader = store.snapshot()?.prefix(b"a");
    let third = store.commit(puts("a=3"), Buffered)?;
    store.commit(puts("a=4"), Buffered)?;
    assert!(
        matches!(store.snapshot_at(first), Err(Error::Collected { oldest, .. }) if oldest == second)
    );
    assert_eq!(all(&store.snapshot_at(third)?)?, "a=3");
    assert_eq!(show(reader)?, "a=2");
    assert!(matches!(
        store.snapshot_at(third),
        Err(Error::Collected { .. })
    ));
    Ok(())
}

pub fn staged_batches_wait_for_the_commit(backend: &Backend) -> Result<()> {
    let store = backend.create()?;
    store.commit(puts("a=1"), Buffered)?;
    store.stage(puts("a=2 b=2"))?;
    let early = store.head()?;
    store.stage(puts("b=3 c=3"))?;
    assert_eq!(all(&store.snapshot()?)?, "a=1");
    assert_eq!(all(&store.head()?)?, "a=2 b=3 c=3");
    assert_eq!(store.head()?.version(), Version::new(2));
    assert!(matches!(
        store.snapshot_at(Version::new(2)),
        Err(Error::Unpublished { .. })
    ));
    assert_eq!(store.commit(puts("c=4"), Buffered)?, Version::new(2));
    assert_eq!(all(&store.snapshot()?)?, "a=2 b=3 c=4");
    assert_eq!(all(&early)?, "a=2 b=2");
    Ok(())
}

pub fn staged_batches_can_be_discarded(backend: &Backend) -> Result<()> {
    let store = backend.create()?;
    store.commit(puts("a=1 b=1"), Buffered)?;
    let mut batch = puts("a=2 c=2");
    batch.remove("b");
    store.stage(batch)?;
    store.stage(puts("a=3"))?;
    let staged = store.head()?;
    store.discard_staged()?;
    assert_eq!(all(&store.head()?)?, "a=1 b=1");
    assert_eq!(store.commit(puts("d=4"), Buffered)?, Version::new(2));
    assert_eq!(all(&store.snapshot()?)?, "a=1 b=1 d=4");
    assert_eq!(all(&staged)?, "a=3 c=2");
    Ok(())
}

pub fn retained_versions_can_be_dropped_back_to(backend: &Backend) -> Result<()> {
    let store = backend.create()?;
    let first = store.commit(puts("a=1"), Buffered)?;
    let second = store.commit(puts("a=2"), Buffered)?;
    assert!(matches!(
        store.retain_from(Some(first)),
        Err(Error::NotRetained { .. })
    ));
    store.retain_from(Some(second))?;
    let third = store.commit(puts("a=3 b=3"), Buffered)?;
    let fourth = store.commit(puts("a=4 c=4"), Buffered)?;

    let store = store.reopen()?;
    assert_eq!(store.retained_from(), Some(second));
    assert_eq!(all(&store.snapshot_at(second)?)?, "a=2");
    assert!(matches!(
        store.drop_above(first),
        Err(Error::NotRetained { .. })
    ));
    let dropped = store.snapshot()?;
    store.drop_above(third)?;
    assert_eq!(all(&store.snapshot()?)?, "a=3 b=3");
    assert_eq!(store.commit(puts("d=5"), Buffered)?, fourth);
    store.commit(puts("a=6"), Buffered)?;
    assert_eq!(all(&dropped)?, "a=4 b=3 c=4");
    drop(dropped);

    let store = store.reopen()?;
    assert_eq!(all(&store.snapshot_at(fourth)?)?, "a=3 b=3 d=5");
    store.retain_from(None)?;
    assert!(matches!(
        store.snapshot_at(fourth),
        Err(Error::Collected { .. })
    ));
    Ok(())
}

pub fn readers_of_dropped_writes_outlast_later_commits(backend: &Backend) -> Result<()> {
    let store = backend.create()?;
    let kept = store.commit(puts("a=1"), Buffered)?;
    store.retain_from(Some(kept))?;
    store.commit(puts("a=2 b=2"), Buffered)?;
    let dropped = store.snapshot()?;
    store.drop_above(kept)?;
    store.retain_from(None)?;
    store.stage(puts("c=3"))?;
    let discarded = store.head()?;
    store.discard_staged()?;
    for round in 0..8 {
        let mut batch = Batch::new();
        batch.put("bulk", vec![round; 32 << 10]);
        store.commit(batch, Buffered)?;
        assert_eq!(all(&dropped)?, "a=2 b=2");
        assert_eq!(all(&discarded)?, "a=1 c=3");
    }
    Ok(())
}

pub fn rewritten_keys_read_right_at_every_version(backend: &Backend) -> Result<()> {
    let store = backend.create()?;
    store.commit(puts("a=0 c=0 e=0"), Buffered)?;
    let oldest = store.snapshot()?;
    for round in 2..400 {
        let mut batch = Batch::new();
        batch.put("b", round.to_string());
        match round % 2 {
            0 => batch.put("d", "even"),
            _ => batch.remove("d"),
        }
        store.commit(batch, Buffered)?;
    }
    assert_eq!(all(&oldest)?, "a=0 c=0 e=0");
    for round in (2..400).step_by(7).chain([398, 399]) {
        let snapshot = store.snapshot_at(Version::new(round))?;
        let d = if round % 2 == 0 { " d=even" } else { "" };
        assert_eq!(all(&snapshot)?, format!("a=0 b={round} c=0{d} e=0"));
        assert_eq!(
            show(snapshot.range_rev(KeyRange::all()))?,
            format!("e=0{d} c=0 b={round} a=0")
        );
    }
    Ok(())
}

pub fn reopen_keeps_only_what_is_published(backend: &Backend) -> Result<()> {
    let store = backend.create()?;
    store.stage(puts("a=1"))?;
    store.commit(puts("b=1"), Buffered)?;
    store.stage(puts("a=2 c=2"))?;
    let store = store.reopen()?;
    assert_eq!(all(&store.head()?)?, "a=1 b=1");
    assert_eq!(store.synced_version(), Version::new(1));
    assert_eq!(store.commit(Batch::new(), Buffered)?, Version::new(2));
    assert_eq!(all(&store.reopen()?.snapshot()?)?, "a=1 b=1");
    Ok(())
}

pub fn concurrent_readers_see_whole_versions(backend: &Backend) -> Result<()> {
    const COMMITS: u32 = 150;
    let subject = backend.create()?;
    let store = &*subject;
    let fill = |keys: std::ops::Range<u32>, version| {
        let mut batch = Batch::new();
        keys.for_each(|key| batch.put(number(key), number(version)));
        batch
    };
    let check = |snapshot: &Snapshot| -> Result<()> {
        let values = snapshot.range(KeyRange::all()).map(|entry| Ok(entry?.1));
        let expected = vec![number(snapshot.version().get() as u32); 20];
        assert_eq!(values.collect::<Result<Vec<_>>>()?, expected);
        Ok(())
    };
    store.commit(fill(0..20, 1), Buffered)?;
    thread::scope(|scope| {
        let writer = scope.spawn(|| -> Result<()> {
            for version in 2..=COMMITS {
                if version % 5 == 0 {
                    store.stage(fill(5..25, 0))?;
                    store.discard_staged()?;
                }
                let split = if version % 2 == 0 { 10 } else { 0 };
                if split > 0 {
                    store.stage(fill(0..split, version))?;
                }
                store.commit(fill(split..20, version), Buffered)?;
            }
            Ok(())
        });
        while !writer.is_finished() {
            let held = store.snapshot()?;
            for _ in 0..10 {
                check(&store.snapshot()?)?;
                check(&held)?;
                thread::yield_now();
            }
        }
        writer.join().expect("the writer panicked")
    })?;
    assert_eq!(store.snapshot()?.version(), Version::new(COMMITS.into()));
    check(&store.snapshot()?)
}

pub fn behaves_like_the_model(backend: &Backend) -> Result<()> {
    machine::run(backend);
    Ok(())
}
