//! Files from Tarantool 2.11 and 3.0, against listings made by the Go library.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::Value;

use super::{cat, json_rows, text};
use crate::log;

/// What follows `key=` in a line: a JSON value if it is one, or else the word.
fn field(line: &str, key: &str) -> Value {
    let Some((_, rest)) = line.split_once(&format!(" {key}=")) else {
        return Value::Null;
    };
    let mut values = serde_json::Deserializer::from_str(rest).into_iter();
    let word = rest.split(' ').next().unwrap();
    values.next().unwrap().unwrap_or_else(|_| word.into())
}

fn assert_agrees(row: &Value, line: &str, file_type: &str) {
    let (header, body) = (&row["HEADER"], &row["BODY"]);
    // The Go library lists the zeros that a row leaves out.
    let same = |ours: &Value, line: &str, key: &str| {
        let or_zero = |value: Value| if value.is_null() { 0.into() } else { value };
        assert_eq!(
            or_zero(ours.clone()),
            or_zero(field(line, key)),
            "{key} in {line}"
        );
    };
    same(&header["lsn"], line, "lsn");
    same(&header["replica_id"], line, "replica");
    let row_type = field(line, "type").to_string();
    let name = match row_type.trim_matches('"') {
        "2" => "INSERT",
        "100" => "RUNINFO",
        "101" => "PAGEINFO",
        "102" => "ROWINDEX",
        "RAFT_PROMOTE" => "PROMOTE",
        name => name,
    };
    assert_eq!(header["type"], name, "{line}");
    if !matches!(file_type, "XLOG" | "SNAP") {
        return;
    }

    same(header.get("tsn").unwrap_or(&header["lsn"]), line, "tsn");
    same(&header["group_id"], line, "group");
    let commits = header["tsn"].is_null() || header["commit"] == true;
    let flags = [
        commits,
        header["wait_sync"] == true,
        header["wait_ack"] == true,
    ];
    let flags: u8 = (0..)
        .zip(flags)
        .map(|(bit, is_set)| u8::from(is_set) << bit)
        .sum();
    assert!(line.contains(&format!(" flags={flags:#04x} ")), "{line}");
    let drift = header["timestamp"].as_f64().unwrap() - field(line, "ts").as_f64().unwrap();
    assert!(drift.abs() < 0.000_051, "{line}");

    let (listed, keys): (_, &[_]) = match name {
        "RAFT" => (" raft", &[("term", "term"), ("vote", "vote")]),
        "PROMOTE" | "CONFIRM" => (" synchro", &[("replica_id", "replica"), ("lsn", "lsn")]),
        _ => (
            " dml",
            &[
                ("space_id", "space"),
                ("tuple", "tuple"),
                ("key", "key"),
                ("operations", "ops"),
            ],
        ),
    };
    let (_, listed) = line.split_once(listed).unwrap();
    for (ours, theirs) in keys {
        same(&body[ours], listed, theirs);
    }
}

#[test]
fn listings_agree() {
    let Some(corpus) = sluicedb_harness::corpus() else {
        return;
    };
    for version in ["2.11", "3.0"] {
        let shown = log(&["stat", text(&corpus.join(version)), "--format=json"]).clean();
        let shown: Value = serde_json::from_str(&shown).unwrap();
        let mut file_types = BTreeSet::new();
        for file in shown["files"].as_array().unwrap() {
            let path = Path::new(file["path"].as_str().unwrap());
            let golden = fs::read_to_string(path.with_added_extension("golden")).unwrap();
            let (meta, lines) = golden.split_once('\n').unwrap();
            assert_eq!(file["type"], field(meta, "filetype"));
            assert_eq!(file["version"], field(meta, "version"));
            assert_eq!(file["rows"], lines.lines().count());

            let file_type = file["type"].as_str().unwrap();
            file_types.insert(file_type);
            let rows = json_rows(&cat(path, &["--show-system", "--format=json"]));
            assert_eq!(file["rows"], rows.len());
            for (row, line) in rows.iter().zip(lines.lines()) {
                assert_agrees(row, line, file_type);
            }
        }
        assert_eq!(file_types.len(), 5);
    }
}
