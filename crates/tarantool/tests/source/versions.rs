//! Rules that the installed Tarantool is too old to show.

use serde_json::{Value, json};
use sluicedb_xlog::ext::{Datetime, Extension};
use sluicedb_xlog::{Request, RowType};

use crate::engine::Engine;
use crate::judge::assert_says;
use crate::values::{extension, pack};
use crate::written::{Statement, T, Written, delete, insert, update, upsert};

fn upserted(version: &str, tuple: &Value, operations: &Value) -> String {
    let mut journal = Written::new(version);
    journal.each([
        insert(T, tuple.clone()),
        upsert(json!([1]), operations.clone()),
    ]);
    journal.tuples().remove(0)
}

#[test]
fn an_upsert_follows_the_release_that_logged_it() {
    let nines = "9".repeat(38);
    for (tuple, operations, (before, old), (since, new)) in [
        (
            json!([1]),
            json!([["=", 3, 7]]),
            ("2.7.3", "[1]"),
            ("2.8.1", "[1, nil, nil, 7]"),
        ),
        (
            json!([1]),
            json!([["!", 2, 7]]),
            ("2.7.3", "[1]"),
            ("2.10.0", "[1, nil, 7]"),
        ),
        (
            json!([1, 5]),
            json!([["+", 1, 1], ["+", 1, 10]]),
            ("2.11.5", "[1, 6]"),
            ("3.0.0", "[1, 16]"),
        ),
        (
            json!([1, 5]),
            json!([["=", 1, {"a": 1}], ["+", "[2].a", 1]]),
            ("2.11.5", "[1, {'a': 1}]"),
            ("3.0.0", "[1, {'a': 2}]"),
        ),
        (
            json!([1, {"a": {"b": 1}}]),
            json!([["+", "[2].a.b", 1], ["=", "[2].a", 0]]),
            ("2.11.5", "[1, {'a': {'b': 2}}]"),
            ("3.0.0", "[1, {'a': 0}]"),
        ),
        (
            json!([1, "raw:c4020102"]),
            json!([[":", 1, 1, 1, "a"]]),
            ("3.1.2", "[1, x'0102']"),
            ("3.2.0", "[1, x'0161']"),
        ),
        (
            json!([1, format!("d:{nines}")]),
            json!([["+", 1, 1.5]]),
            ("3.4.1", &format!("[1, {nines}d]")),
            ("3.5.0", &format!("[1, 1{}.5d]", "0".repeat(38))),
        ),
    ] {
        assert_eq!(upserted(before, &tuple, &operations), old, "{operations}");
        assert_eq!(upserted(since, &tuple, &operations), new, "{operations}");
    }
}

#[test]
fn wide_decimals_round_to_76_digits_whatever_their_exponents() {
    let result = |operations| upserted("3.5.0", &json!([1, "d:1"]), &operations);
    let one = format!("[1, 1.{}d]", "0".repeat(75));
    assert_eq!(result(json!([["-", 1, "d:1e-900000"]])), one);
    assert_eq!(result(json!([["+", 1, "d:4e-76"]])), one);
    assert_eq!(
        result(json!([["+", 1, "d:5e-76"]])),
        one.replace("0d", "1d")
    );
}

#[test]
fn a_logged_update_replays_by_the_newest_rules() {
    let mut journal = Written::new("2.6.3");
    let operations = json!([
        ["=", 3, 1],
        ["+", 3, 1],
        ["+", 3, 1],
        ["#", 9, 1],
        ["#", "[2].x", 1]
    ]);
    journal.each([insert(T, json!([1, {}])), update(json!([1]), operations)]);
    assert_eq!(journal.tuples(), ["[1, {}, nil, 3]"]);
}

#[test]
fn later_vinyl_ignores_an_upsert_that_breaks_the_format() {
    for (version, expected) in [("2.6.0", "[1, -3]"), ("2.6.1", "[1, 2]")] {
        let format = json!([{"name": "id", "type": "unsigned"}, {"name": "n", "type": "unsigned"}]);
        let mut journal = Written::with_space(version, "vinyl", format, json!([[0, "unsigned"]]));
        journal.each([
            insert(T, json!([1, 1])),
            upsert(json!([1, 0]), json!([["-", 1, 5]])),
            upsert(json!([1, 0]), json!([["+", 1, 1]])),
        ]);
        assert_eq!(journal.tuples(), [expected]);
    }
}

#[test]
fn newer_field_types_become_columns() {
    let types = [
        "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64",
        "datetime", "interval", "novel",
    ];
    let mut format: Vec<_> = types
        .iter()
        .map(|name| json!({"name": name, "type": name}))
        .collect();
    format.push(json!({"name": "money", "type": "decimal64", "scale": 2}));
    format.push(json!({"name": "hundreds", "type": "decimal32", "scale": -2}));
    let mut journal = Written::with_space("3.5.0", "memtx", format.into(), json!([[0, "uint8"]]));
    journal.each([
        insert(T, json!([1, 2, 3, 4, 5, 6, 7, "raw:ca3f800000", 1.0])),
        update(
            json!([1]),
            json!([["+", "float32", 0.1], ["+", "float64", 0.5]]),
        ),
    ]);
    let engine = Engine::over(journal.dir());
    assert_eq!(
        engine.columns("t"),
        "uint8 SMALLINT, int16 SMALLINT, uint16 INTEGER, int32 INTEGER, uint32 BIGINT, \
         int64 BIGINT, uint64 BIGINT UNSIGNED, float32 REAL, float64 DOUBLE PRECISION, \
         datetime TIMESTAMPTZ, interval INTERVAL, novel JSON, money NUMERIC(18,2), \
         hundreds NUMERIC(11,0)"
    );
    assert_eq!(engine.tuples("t"), ["[1, 2, 3, 4, 5, 6, 7, 1.1f, 1.5]"]);
}

#[test]
fn keys_match_whatever_their_width_or_zone() {
    let instant = |offset_minutes| {
        extension(Extension::Datetime(Datetime {
            seconds: 100,
            offset_minutes,
            ..Datetime::default()
        }))
    };
    let parts = json!([[0, "integer"], [1, "datetime"], [2, "double"]]);
    let mut journal = Written::with_space("3.0.0", "memtx", json!([]), parts);
    journal.each([
        insert(T, json!([5, instant(0), 9007199254740992.0])),
        insert(T, json!([-5, instant(0), 0.0])),
        insert(T, json!([0, instant(0), "raw:ca7f800000"])),
    ]);
    assert_eq!(journal.tuples().len(), 3);
    journal.each([
        delete(json!([0, instant(0), "raw:cb7ff0000000000000"])),
        delete(json!([
            "raw:d30000000000000005",
            instant(60),
            9007199254740993u64
        ])),
        delete(json!(["raw:d1fffb", instant(-60), -0.0])),
    ]);
    assert_eq!(journal.tuples(), [""; 0]);
}

fn delete_range(begin: Value, end: Value) -> Statement {
    let (begin, end) = (&pack(&begin), &pack(&end));
    Statement::request(T, Request::DeleteRange { begin, end })
}

#[test]
fn a_range_is_deleted_in_the_order_of_the_index() {
    let parts = json!([
        {"field": 0, "type": "string", "collation": 2},
        {"field": 1, "type": "number", "sort_order": "desc"},
    ]);
    let mut journal = Written::with_space("3.9.0", "memtx", json!([]), parts);
    let keys = json!([
        ["a", 1],
        ["B", 10],
        ["b", 2.5],
        ["b", "d:-0.5"],
        ["b", -1],
        ["C", 1],
        ["d", 1]
    ]);
    journal.each(
        keys.as_array()
            .unwrap()
            .iter()
            .map(|key| insert(T, key.clone())),
    );
    journal.each([delete_range(json!(["b", 3]), json!(["B", -1]))]);
    assert_eq!(
        journal.tuples(),
        ["['B', 10]", "['C', 1]", "['a', 1]", "['b', -1]", "['d', 1]"]
    );
    journal.each([
        delete_range(json!(["c"]), json!([])),
        delete_range(json!([]), json!(["B"])),
    ]);
    assert_eq!(journal.tuples(), ["['B', 10]", "['b', -1]"]);
}

#[test]
fn an_update_that_cannot_be_applied_stops_its_table_after_what_came_before() {
    let mut journal = Written::new("3.0.0");
    let mut engine = Engine::over(journal.dir());
    journal.each([
        insert(T, json!([1, "text"])),
        update(json!([1]), json!([["+", 1, 1]])),
    ]);
    engine.mark().unwrap();
    engine.read().unwrap();
    assert_eq!(engine.tuples("t"), ["[1, 'text']"]);
    engine.flush();
    engine.restart();
    engine.flush();
    assert_says(
        engine.stop("t").unwrap(),
        &["UPDATE with LSN 4", ".xlog at byte", "Truncate"],
    );
    journal.each([insert(330, json!([T, 1])), insert(T, json!([2]))]);
    engine.flush();
    assert_eq!(engine.tuples("t"), ["[2]"]);
}

#[test]
fn what_is_not_supported_stops_its_table() {
    let stop = |journal: &Written| Engine::over(journal.dir()).stop("t").unwrap().to_owned();
    let collated = |id| {
        let parts = json!([{"field": 0, "type": "string", "collation": id}]);
        Written::with_space("3.3.0", "memtx", json!([]), parts)
    };
    let mut journal = Written::new("3.3.0");
    journal.each([Statement::request(
        T,
        Request::InsertArrow {
            batch: b"\xd4\x08\x00",
        },
    )]);
    assert_says(&stop(&journal), &["INSERT_ARROW", "not supported"]);

    let journal = Written::with_space("3.3.0", "memcs", json!([]), json!([[0, "unsigned"]]));
    assert_says(&stop(&journal), &["memcs", "memtx space"]);
    assert_says(&stop(&collated(9)), &["\"odd\"", "strength = immense"]);

    let mut journal = Written::with_space("2.6.0", "vinyl", json!([]), json!([[0, "unsigned"]]));
    let unnoticed = json!([["!", 9, 0], ["+", -2, 10]]);
    journal.each([insert(T, json!([2, 0])), upsert(json!([2]), unnoticed)]);
    assert_says(&stop(&journal), &["UPSERT", "changed the primary key"]);

    let mut journal = collated(2);
    journal.each([insert(T, json!(["a"])), insert(T, json!(["A"]))]);
    assert_says(&stop(&journal), &["equal keys"]);

    let mut journal = Written::new("3.3.0");
    journal.each([insert(
        280,
        json!([513, 1, "u", "memtx", 0, {"type": "data-temporary"}, []]),
    )]);
    assert_says(
        Engine::over(journal.dir()).stop("u").unwrap(),
        &["data-temporary"],
    );
}

#[test]
fn a_row_that_is_not_understood_stops_the_source_before_its_transaction() {
    for (bad, cause) in [
        (Statement::raw(RowType(77), b"\x80"), "type 77"),
        (Statement::raw(RowType::INSERT, b"\x80"), "is missing"),
    ] {
        let mut journal = Written::new("3.9.0");
        journal.each([insert(T, json!([1]))]);
        journal.commit(1, [insert(T, json!([2])), bad]);
        let mut engine = Engine::new(journal.dir());
        assert_says(&engine.failure(), &[".xlog at byte", cause, "RESYNC"]);
        assert_eq!(
            (engine.tuples("t"), engine.lsn(1)),
            (vec!["[1]".to_owned()], 3)
        );
    }
}
