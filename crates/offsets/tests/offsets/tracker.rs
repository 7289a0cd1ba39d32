//! Commit strategies and reset policies.

use std::sync::Arc;

use sluicedb_offsets::Offset::{Earliest, Latest};
use sluicedb_offsets::{
    CommitStrategy, InMemoryOffsetStore, OffsetError, OffsetResetPolicy, OffsetTracker,
    StoreOffsets,
};
use sluicedb_store::{Fault, FaultyStore};

use crate::{assert_fails, seq};

fn tracker() -> OffsetTracker {
    OffsetTracker::new(Box::new(InMemoryOffsetStore::new()))
}

#[test]
fn each_strategy_commits_when_it_says() {
    for (tracker, expected) in [
        (tracker(), [seq(1), seq(2), seq(3), seq(4)]),
        (
            tracker().with_strategy(CommitStrategy::Periodic(0)),
            [seq(1), seq(2), seq(3), seq(4)],
        ),
        (
            tracker().with_strategy(CommitStrategy::Periodic(2)),
            [Earliest, seq(2), seq(2), seq(4)],
        ),
        (
            tracker().with_strategy(CommitStrategy::Manual),
            [Earliest, Earliest, Earliest, Earliest],
        ),
    ] {
        for (record, expected) in (1..).zip(expected) {
            tracker.record("other", seq(0)).unwrap();
            tracker.record("a", seq(record)).unwrap();
            assert_eq!(tracker.get_offset("a").unwrap(), expected, "{tracker:?}");
        }
        tracker.commit("a").unwrap();
        assert_eq!(tracker.get_offset("a").unwrap(), seq(4));
    }
}

#[test]
fn the_reset_policy_answers_only_for_unknown_sources() {
    assert_eq!(
        tracker()
            .with_reset_policy(OffsetResetPolicy::Latest)
            .get_offset("a")
            .unwrap(),
        Latest
    );
    let strict = tracker().with_reset_policy(OffsetResetPolicy::None);
    assert_fails!(strict.get_offset("a"), OffsetError::SourceNotFound(source) if source == "a");
    strict.record("a", seq(1)).unwrap();
    assert_eq!(strict.get_offset("a").unwrap(), seq(1));
}

#[test]
fn reset_and_clear_drop_what_is_pending() {
    let tracker = tracker().with_strategy(CommitStrategy::Manual);
    for source in ["a", "b", "c"] {
        tracker.record(source, seq(9)).unwrap();
    }
    tracker.reset("a", seq(1)).unwrap();
    tracker.clear("b").unwrap();
    tracker.commit_all().unwrap();
    let expected = [("a".to_owned(), seq(1)), ("c".to_owned(), seq(9))];
    assert_eq!(tracker.get_all_committed().unwrap(), expected.into());
    assert!(tracker.get_all_pending().is_empty());
}

#[test]
fn a_failed_commit_keeps_offsets_pending() {
    let store = Arc::new(FaultyStore::new());
    let tracker = OffsetTracker::new(Box::new(StoreOffsets::new(store.clone(), "")));
    store.fail_write(0, Fault::Refused);
    assert_fails!(tracker.record("a", seq(1)), OffsetError::Store(_));
    store.fail_write(0, Fault::Refused);
    assert_fails!(tracker.commit_all(), OffsetError::Store(_));
    tracker.commit_all().unwrap();
    assert_eq!(tracker.get_offset("a").unwrap(), seq(1));
}
