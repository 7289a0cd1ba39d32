//! Offsets as values.

use std::cmp::Ordering::{Equal, Greater, Less};

use chrono::{DateTime, Utc};
use sluicedb_offsets::Offset::{self, Custom, Earliest, Latest, Timestamp, VClock};

use crate::seq;

fn time(seconds: i64) -> Offset {
    Timestamp(DateTime::from_timestamp(seconds, 0).unwrap())
}

fn file(path: &str, position: u64) -> Offset {
    Offset::File {
        path: path.to_owned(),
        position,
    }
}

#[test]
fn printed_and_stored_forms_are_fixed() {
    for (offset, printed, stored) in [
        (seq(5), "seq:5", r#"{"sequence":5}"#),
        (
            time(60),
            "ts:1970-01-01T00:01:00+00:00",
            r#"{"timestamp":"1970-01-01T00:01:00Z"}"#,
        ),
        (Custom("x".to_owned()), "custom:x", r#"{"custom":"x"}"#),
        (Offset::default(), "earliest", r#""earliest""#),
        (Latest, "latest", r#""latest""#),
        (
            VClock([(1, 10), (2, 7)].into()),
            "vclock:{1: 10, 2: 7}",
            r#"{"vclock":{"1":10,"2":7}}"#,
        ),
        (
            file("a.csv", 9),
            "file:a.csv@9",
            r#"{"file":{"path":"a.csv","position":9}}"#,
        ),
    ] {
        assert_eq!(offset.to_string(), printed);
        assert_eq!(serde_json::to_string(&offset).unwrap(), stored);
        assert_eq!(serde_json::from_str::<Offset>(stored).unwrap(), offset);
    }
}

#[test]
fn extreme_offsets_survive_being_stored() {
    for offset in [
        seq(u64::MAX),
        Timestamp(DateTime::<Utc>::MIN_UTC),
        Timestamp(DateTime::<Utc>::MAX_UTC),
        VClock([(u32::MAX, u64::MAX)].into()),
        Custom("\0\"\n".to_owned()),
    ] {
        let stored = serde_json::to_string(&offset).unwrap();
        assert_eq!(serde_json::from_str::<Offset>(&stored).unwrap(), offset);
    }
}

#[test]
fn only_a_sequence_below_the_last_increments() {
    assert_eq!(seq(5).increment(), Some(seq(6)));
    assert_eq!(seq(u64::MAX).increment(), None);
    assert_eq!(time(5).increment(), None);
    assert_eq!(Earliest.increment(), None);
}

#[test]
fn the_order_is_partial() {
    for (a, b, order) in [
        (Earliest, Earliest, Some(Equal)),
        (Earliest, seq(0), Some(Less)),
        (Latest, Custom("z".to_owned()), Some(Greater)),
        (seq(2), seq(10), Some(Less)),
        (time(2), time(1), Some(Greater)),
        (seq(1), time(1), None),
        (Custom("a".to_owned()), Custom("b".to_owned()), None),
        (file("a", 1), file("a", 2), Some(Less)),
        (file("a", 1), file("b", 2), None),
        (
            VClock([(1, 5)].into()),
            VClock([(1, 5), (2, 1)].into()),
            Some(Less),
        ),
        (
            VClock([(1, 6)].into()),
            VClock([(1, 5), (2, 1)].into()),
            None,
        ),
    ] {
        assert_eq!(a.partial_cmp(&b), order, "{a} against {b}");
        assert_eq!(
            b.partial_cmp(&a),
            order.map(std::cmp::Ordering::reverse),
            "{b} against {a}"
        );
    }
}
