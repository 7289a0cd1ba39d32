//! Results as Rust values.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::{Duration, SystemTime};

use bigdecimal::BigDecimal;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use sluicedb::{Connection, ErrorKind};

use super::{FILL, assert_fails, with_table};

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Open,
    InTransit,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Id(u16);

#[derive(Debug, PartialEq, Deserialize)]
struct Order {
    id: Id,
    status: Status,
    note: Option<String>,
    price: f64,
    label: Vec<u8>,
}

#[track_caller]
fn reads<T: DeserializeOwned + Debug + PartialEq>(db: &mut Connection, columns: &str, expected: T) {
    let read: T = db.query_one(format!("SELECT {columns}"), ()).unwrap();
    assert_eq!(read, expected, "{columns}");
}

#[track_caller]
fn misfits<T: DeserializeOwned + Debug>(db: &mut Connection, columns: &str, part: &str) {
    let read = db.query_one::<T>(format!("SELECT {columns}"), ());
    assert_fails(read, ErrorKind::Conversion, part);
}

#[test]
fn rows_become_structs_tuples_maps_and_single_values() {
    let db = &mut with_table().1;
    let order = Order {
        id: Id(7),
        status: Status::InTransit,
        note: None,
        price: 0.3,
        label: vec![0, 255],
    };
    let columns = r"0.30 AS price, 'unused' AS other, 7 AS id, NULL AS note,
        'in_transit' AS status, '\x00ff'::BYTEA AS label";
    reads(db, columns, order);
    reads(db, "true, 'x', NULL::INTEGER", (true, 'x', None::<i32>));
    reads(
        db,
        "1 AS a, 2 AS b",
        BTreeMap::from([("a".to_owned(), 1), ("b".to_owned(), 2)]),
    );
    reads(
        db,
        "1 AS a, NULL AS b, 1.50 AS c",
        json!({"a": 1, "b": null, "c": "1.50"}),
    );
    reads(db, "NULL::INTEGER", None::<i32>);
    reads(db, "3", Some(Id(3)));
    reads(db, "3", (3,));
    reads(db, "'open'", Status::Open);
    reads(db, r"'\x0102'::BYTEA", vec![1_u8, 2]);
    reads(db, r"'\x0102'::BYTEA", [1_u8, 2]);
    reads(db, "12.00", 12_u8);
    reads(db, "18446744073709551615::NUMERIC(20,0)", u64::MAX);
    reads(
        db,
        "-100000000000000000000::NUMERIC(30,2)",
        -10_i128.pow(20),
    );
    reads(db, "INTERVAL '1 day 2 hours'", "1 day 02:00:00".to_owned());

    let digits = "12345678901234567890.0123456789";
    let text: String = db.query_one("SELECT $1::NUMERIC(30,10)", [digits]).unwrap();
    assert_eq!(text.parse::<BigDecimal>(), digits.parse());
    let time = SystemTime::UNIX_EPOCH + Duration::from_micros(86_400_000_001);
    reads(db, "TIMESTAMPTZ '1970-01-02 01:00:00.000001+01'", time);
    let text: String = db.query_one("SELECT $1::TIMESTAMPTZ", [time]).unwrap();
    assert_eq!(text, "1970-01-02T00:00:00.000001Z");
}

#[test]
fn a_value_that_does_not_fit_is_named_by_row_and_column() {
    let db = &mut with_table().1;
    misfits::<i32>(db, "NULL::INTEGER AS n", "row 1, column \"n\": it is NULL");
    misfits::<(i32, u8)>(db, "1 AS a, -1 AS b", "column \"b\"");
    misfits::<i64>(db, "1.5 AS n", "1.5");
    misfits::<i64>(db, "'1' AS n", "expected i64");
    misfits::<i64>(db, "1, 2", "one column");
    misfits::<(i32, i32)>(db, "1, 2, 3", "not 3");
    misfits::<[u8; 2]>(db, r"'\x010203'::BYTEA", "length 3");
    misfits::<Status>(db, "'lost' AS s", "lost");
    misfits::<Order>(db, "1 AS id", "no column \"status\"");
    misfits::<Order>(db, "1 AS id, 2 AS id", "two columns \"id\"");
    misfits::<i32>(db, "id FROM t", "no row");
    let none = db.query_optional::<i32>("SELECT id FROM t WHERE id = $1", [1]);
    assert_eq!(none.unwrap(), None);

    db.execute(FILL).unwrap();
    misfits::<i32>(db, "id FROM t", "more than one row");
    let late = db.query_as::<i16>("SELECT id FROM t ORDER BY id", ());
    assert_fails(late, ErrorKind::Conversion, "row 32768, column \"id\"");
}
