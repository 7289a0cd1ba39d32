//! The comparison that all verdicts rest on.

use sluicedb_tests::Row;
use sluicedb_tests::compare::{Kind, difference};

use crate::support::row;

fn agree(kind: Kind, expected: &str, actual: &str) -> bool {
    difference(&[kind], &[row([expected])], &[row([actual])]).is_none()
}

#[test]
fn spelling_is_ignored_and_value_is_not() {
    assert!(agree(Kind::Exact, "1.50", "1.5"));
    assert!(agree(Kind::Exact, "1E-10", "0.0000000001"));
    assert!(!agree(Kind::Exact, "9007199254740993", "9007199254740992"));
    assert!(agree(Kind::Float, "0.10000000000000001", "0.1"));
    assert!(!agree(Kind::Float, "0.30000000000000004", "0.3"));
    assert!(agree(
        Kind::Quotient,
        "0.66666666666666666667",
        "0.6666666667"
    ));
    assert!(agree(
        Kind::Quotient,
        "0.33333333333333333333",
        "0.3333333333"
    ));
    assert!(!agree(
        Kind::Quotient,
        "0.33333333333333333333",
        "0.333333333"
    ));
    assert!(agree(
        Kind::Json,
        r#"{"a":1,"b":[]}"#,
        r#"{"b": [], "a": 1}"#
    ));
    assert!(!agree(Kind::Json, "{}", "[]"));
    assert!(agree(Kind::Boolean, "t", "true"));
    assert!(!agree(Kind::Text, "1.0", "1"));
}

#[test]
fn order_is_ignored_and_counts_and_nulls_are_not() {
    let differ = |left: &[Row], right: &[Row]| difference(&[Kind::Text], left, right).is_some();
    assert!(!differ(
        &[row(["a"]), row(["b"])],
        &[row(["b"]), row(["a"])]
    ));
    assert!(differ(&[row(["a"]), row(["a"])], &[row(["a"])]));
    assert!(differ(&[row(["a"])], &[row(["a"]), row(["a"])]));
    assert!(differ(&[row([""])], &[vec![None]]));
    assert!(differ(&[row(["a"])], &[row(["a", "b"])]));
}

#[test]
fn times_are_compared_by_what_they_stand_for() {
    assert!(agree(
        Kind::Instant,
        "2024-03-31 03:00:00+02",
        "2024-03-31 01:00:00+00"
    ));
    assert!(agree(
        Kind::Instant,
        "1800-01-01 01:05:21.5+01:05:21",
        "1800-01-01 00:00:00.5+00"
    ));
    assert!(!agree(
        Kind::Instant,
        "2024-03-31 03:00:00+02",
        "2024-03-31 03:00:00-02"
    ));
    assert!(agree(
        Kind::Interval,
        "1 mon -1 days +25:00:00",
        "1 mon 01:00:00"
    ));
    assert!(!agree(Kind::Interval, "1 mon", "30 days"));
    assert!(!agree(Kind::Interval, "-00:00:01.5", "00:00:01.5"));
}

#[test]
fn rounded_numbers_agree_in_their_leading_digits() {
    assert!(agree(
        Kind::Rounded,
        "3074457345618258602",
        "3074457345618258602.3333333333"
    ));
    assert!(agree(
        Kind::Rounded,
        "0.33333333333333333333",
        "0.3333333333"
    ));
    assert!(!agree(
        Kind::Rounded,
        "0.33333333333333333333",
        "0.333333333"
    ));
    assert!(!agree(Kind::Rounded, "1000000001", "1000000000"));
    assert!(!agree(Kind::Rounded, "NaN", "0"));
}
