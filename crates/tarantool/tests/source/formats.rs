//! Reading stored values as each SQL type.

use serde_json::{Value, json};
use sluicedb_connector::Connector;
use sluicedb_rows::{Column, ColumnType, Failures, PackedRows};
use sluicedb_tarantool::Tarantool;
use sluicedb_xlog::ext::{Adjust, Datetime, Extension, Interval};

use crate::engine::decode;
use crate::judge::assert_says;
use crate::values::{cells, extension, pack};

/// The cell, or the message of the failure.
fn read(value: &Value, column_type: &str) -> Result<String, String> {
    let columns = [Column::new(0, "c", column_type.parse().unwrap())];
    let (batch, failures) = decode("t", &columns, &[&pack(&json!([value]))]);
    match failures.iter().next() {
        Some((message, _)) if batch.is_empty() => Err(message.to_owned()),
        _ => Ok(cells(&batch, 0).remove(0)),
    }
}

fn instant(seconds: i64, nanoseconds: u32, offset_minutes: i16) -> Value {
    extension(Extension::Datetime(Datetime {
        seconds,
        nanoseconds,
        offset_minutes,
        zone_index: 0,
    }))
}

fn span(adjust: Adjust) -> Value {
    extension(Extension::Interval(Interval {
        years: 1,
        months: 2,
        weeks: 1,
        minutes: -1,
        adjust,
        ..Interval::default()
    }))
}

const UUID: &str = "00112233-4455-6677-8899-aabbccddeeff";

#[test]
fn values_that_fit_are_exact() {
    let uuid = json!(format!("raw:d802{}", UUID.replace('-', "")));
    let digits = "1234567890123456789012345678.0123456789";
    for (value, column_type, expected) in [
        (json!(null), "uuid", "NULL"),
        (json!(false), "boolean", "false"),
        (json!(-32768), "smallint", "-32768"),
        (json!(3.0), "integer", "3"),
        (json!("d:4.00"), "bigint", "4"),
        (
            json!(9223372036854775808.0),
            "bigint unsigned",
            "9223372036854775808",
        ),
        (json!(1u64 << 60), "double", "1152921504606847000"),
        (json!("d:0.1"), "double", "0.1"),
        (json!("d:0.1"), "real", "0.1"),
        (json!(0.25), "real", "0.25"),
        (
            json!(format!("d:-{digits}")),
            "numeric",
            &format!("-{digits}"),
        ),
        (json!("d:1e5"), "numeric(8,2)", "100000.00"),
        (
            json!(format!("d:1.5{}", "0".repeat(60))),
            "numeric(2,1)",
            "1.5",
        ),
        (json!(0.1), "numeric(3,2)", "0.10"),
        (json!(" -1.5e1 "), "numeric(3,1)", "-15.0"),
        (json!(u64::MAX), "numeric(20,0)", "18446744073709551615"),
        (json!("d:0.10"), "text", "0.10"),
        (json!(1.5), "text", "1.5"),
        (uuid.clone(), "text", UUID),
        (json!("raw:c40201ff"), "text", "\\x01ff"),
        (json!({"a": [1]}), "text", r#"{"a":[1]}"#),
        (
            instant(0, 5, 90),
            "text",
            "1970-01-01T01:30:00.000000005+01:30",
        ),
        (json!("a\"\n"), "json", r#""a\"\n""#),
        (
            json!(["raw:a1ff", "raw:ca7fc00000", "raw:d40907"]),
            "json",
            r#"["\\xff","NaN",{"ext":9,"data":"\\x07"}]"#,
        ),
        (
            json!("raw:83 0102 c0c3 9101 80"),
            "json",
            r#"{"1":2,"null":true,"\\x9101":{}}"#,
        ),
        (
            span(Adjust::Last),
            "json",
            r#"{"year":1,"month":2,"week":1,"min":-1,"adjust":"last"}"#,
        ),
        (json!("raw:a1ff"), "bytea", "ff"),
        (json!([1, 2]), "bytea", "920102"),
        (json!(UUID), "uuid", &UUID.replace('-', "")),
        (uuid, "uuid", &UUID.replace('-', "")),
        (json!("2024-02-29"), "date", "2024-02-29"),
        (instant(86_400 - 3600, 0, 60), "date", "1970-01-02"),
        (json!("12:30:00.25"), "time", "12:30:00.250"),
        (json!(1_700_000_000), "timestamp", "2023-11-14 22:13:20"),
        (
            json!(1_700_000_000.123_456),
            "timestamptz",
            "2023-11-14 22:13:20.123456",
        ),
        (json!(-0.5), "timestamp", "1969-12-31 23:59:59.500"),
        (
            json!("2024-01-01T01:00:00+02:00"),
            "timestamptz",
            "2023-12-31 23:00:00",
        ),
        (
            json!("1500-01-01 00:00:00"),
            "timestamp",
            "1500-01-01 00:00:00",
        ),
        (
            instant(60, 1000, 180),
            "timestamptz",
            "1970-01-01 00:01:00.000001",
        ),
        (
            span(Adjust::None),
            "interval",
            "14 months 7 days -60000000000 ns",
        ),
    ] {
        assert_eq!(
            read(&value, column_type).as_deref(),
            Ok(expected),
            "{value} as {column_type}"
        );
    }
}

#[test]
fn a_value_that_does_not_fit_fails_with_an_override_that_reads_it() {
    for (value, column_type, shown, advised) in [
        (
            json!("d:0.12345678901"),
            "NUMERIC(38,10)",
            "0.12345678901",
            "NUMERIC(38,11)",
        ),
        (json!("d:100"), "NUMERIC(4,2)", "100", "NUMERIC(38,2)"),
        (
            json!("d:1e30"),
            "NUMERIC(38,10)",
            "1000000",
            "NUMERIC(38,0)",
        ),
        (json!("d:1e200"), "NUMERIC(38,10)", "1E+200", "TEXT"),
        (
            json!(u64::MAX),
            "BIGINT",
            "18446744073709551615",
            "NUMERIC(38,0)",
        ),
        (json!(-1), "BIGINT UNSIGNED", "-1", "NUMERIC(38,0)"),
        (json!(1.5), "INTEGER", "1.5", "NUMERIC(38,1)"),
        (
            json!((1u64 << 53) + 1),
            "DOUBLE PRECISION",
            "9007199254740993",
            "NUMERIC(38,10)",
        ),
        (
            json!(u64::MAX),
            "DOUBLE PRECISION",
            "18446744073709551615",
            "NUMERIC(38,10)",
        ),
        (
            json!("d:0.1000000000000000001"),
            "DOUBLE PRECISION",
            "0.1000",
            "NUMERIC(38,19)",
        ),
        (json!(0.1), "REAL", "0.1", "NUMERIC(38,10)"),
        (
            json!("raw:ca7f800000"),
            "NUMERIC(38,10)",
            "Infinity",
            "TEXT",
        ),
        (
            json!("raw:a261ff"),
            "TEXT",
            "x61ff\", which is not UTF-8",
            "BYTEA",
        ),
        (json!("x".repeat(5000)), "UUID", "xxx…", "TEXT"),
        (json!([1]), "BOOLEAN", "[1]", "JSON"),
        (json!("2024-01-01 12:00:00"), "DATE", "2024", "TEXT"),
        (json!(1e300), "TIMESTAMP", "1e+300", "TEXT"),
        (instant(0, 1, 0), "TIMESTAMPTZ", "00.000000001Z", "TEXT"),
        (instant(1 << 50, 0, 0), "TIMESTAMPTZ", "\"ext\":4", "TEXT"),
        (span(Adjust::Last), "INTERVAL", "last", "TEXT"),
    ] {
        let message = read(&value, column_type).expect_err(&value.to_string());
        let (column, advice) = (format!("t.c is {column_type},"), format!("'t.c {advised}'"));
        assert_says(&message, &[&column, shown, &advice]);
        assert!(read(&value, advised).is_ok(), "{value} as {advised}");
    }
}

#[test]
fn only_the_wanted_fields_of_the_wanted_rows_are_read() {
    let mut rows = PackedRows::default();
    for (tuple, weight) in [
        (json!(["outside"]), 1),
        (json!([1, "raw:a1ff", "a"]), 2),
        (json!(["bad", 0, "b"]), 3),
        (json!([4]), -4),
        (json!(["bad", 1, "c"]), -1),
    ] {
        rows.push(&pack(&tuple), weight);
    }
    let text = Column::new(2, "text", ColumnType::Text);
    let columns = [text.clone(), Column::new(0, "id", ColumnType::BigInt), text];
    let mut failures = Failures::default();
    let batch = Tarantool
        .row_format("t", &columns)
        .decode(&rows, 1..5, &mut failures)
        .unwrap();
    assert_eq!(
        [cells(&batch, 0), cells(&batch, 1)],
        [["a", "1", "a"], ["NULL", "4", "NULL"]]
    );
    assert_eq!(batch.weights()[..], [2, -4]);
    assert_eq!(
        failures
            .iter()
            .map(|(_, weight)| weight)
            .collect::<Vec<_>>(),
        [2]
    );

    let no_columns = Tarantool
        .row_format("t", &[])
        .decode(&rows, 0..5, &mut failures);
    assert_eq!(no_columns.unwrap().len(), 5);
    rows.push(b"\x93\x01\xa5ab", 1);
    assert!(
        Tarantool
            .row_format("t", &columns)
            .decode(&rows, 5..6, &mut failures)
            .is_err()
    );
}

#[test]
fn json_has_no_limit_on_depth() {
    let deep = json!(format!("raw:{}01", "91".repeat(100_000)));
    assert_eq!(
        read(&deep, "json").unwrap(),
        format!("{}1{}", "[".repeat(100_000), "]".repeat(100_000))
    );
}
