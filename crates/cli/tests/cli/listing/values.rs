//! Values that the installed server cannot write or its tool cannot print, and our own filters.

use std::fs;

use sluicedb_harness::{Tarantool, lua_string};
use sluicedb_xlog::{Row, RowType};

use super::{NEW_YEAR, cat, json_rows, lsns, text, write_rows, write_xlog};
use crate::log;

/// MessagePack, with its YAML and its JSON.
const VALUES: &[(&[u8], &str, &str)] = &[
    (
        b"\xcb\x3f\xd5\x55\x55\x55\x55\x55\x55",
        "0.3333333333333333",
        "0.3333333333333333",
    ),
    (b"\xcb\x80\0\0\0\0\0\0\0", "-0", "-0"),
    (b"\xca\xff\x80\0\0", "-inf", r#""-inf""#),
    (b"\xcb\x7f\xf8\0\0\0\0\0\0", "nan", r#""nan""#),
    (b"\xa2\xff\xfe", "!!binary //4=", r#"{"$binary":"//4="}"#),
    (b"\xc4\x04text", "!!binary dGV4dA==", r#""text""#),
    (b"\xc4\0", "!!binary ''", r#""""#),
    (b"\xd6\x01\x02\x01\x23\x4d", "-12.34", r#""-12.34""#),
    (
        b"\xd7\x04\0\xb9\x55\x69\0\0\0\0",
        "'2026-01-01T00:00:00Z'",
        r#""2026-01-01T00:00:00Z""#,
    ),
    (
        b"\xd8\x04\0\xb9\x55\x69\0\0\0\0\x01\0\0\0\xb4\0\0\0",
        "'2026-01-01T03:00:00.000000001+03:00'",
        r#""2026-01-01T03:00:00.000000001+03:00""#,
    ),
    (
        b"\xc7\x07\x06\x03\x00\x01\x03\xfe\x08\x01",
        "'+1 years, -2 days'",
        r#""+1 years, -2 days""#,
    ),
    (
        b"\xd4\x63\x07",
        "{'$ext': 99, '$binary': !!binary Bw==}",
        r#"{"$ext":99,"$binary":"Bw=="}"#,
    ),
    // A UUID that is too short.
    (
        b"\xd4\x02\x07",
        "{'$ext': 2, '$binary': !!binary Bw==}",
        r#"{"$ext":2,"$binary":"Bw=="}"#,
    ),
    (
        b"\x84\xff\x01\xc0\x02\x91\x01\x03\xa1\xff\x04",
        "{-1: 1, null: 2, ? [1] : 3, !!binary /w==: 4}",
        r#"{"-1":1,"null":2,"$msgpack:kQE=":3,"$msgpack:of8=":4}"#,
    ),
    (
        b"\x82\xa1a\x01\xa1a\x02",
        "{'a': 1, 'a': 2}",
        r#"{"a":1,"a":2}"#,
    ),
];

fn numbered_tuples() -> Vec<Vec<u8>> {
    let tuple = |(id, (value, ..)): (u8, &(&[u8], _, _))| [&[0x92, id], *value].concat();
    (0..).zip(VALUES).map(tuple).collect()
}

#[test]
fn every_kind_of_value_has_an_exact_spelling() {
    let directory = tempfile::tempdir().unwrap();
    let (path, _) = write_xlog(directory.path(), &numbered_tuples());
    let (yaml, json) = (cat(&path, &[]), cat(&path, &["--format=json"]));
    assert_eq!(json_rows(&json).len(), VALUES.len());
    for (id, (_, as_yaml, as_json)) in VALUES.iter().enumerate() {
        assert!(
            yaml.contains(&format!("  tuple: [{id}, {as_yaml}]\n")),
            "{as_yaml} in {yaml}"
        );
        assert!(
            json.contains(&format!("\"tuple\":[{id},{as_json}]")),
            "{as_json} in {json}"
        );
    }
}

#[test]
fn every_kind_of_value_replays_to_the_same_bytes() {
    if !Tarantool::available() {
        return;
    }
    let mut tuples = numbered_tuples();
    tuples.push([&[0x92, 100][..], &[0x91; 300], &[1]].concat());
    let directory = tempfile::tempdir().unwrap();
    let (path, _) = write_xlog(directory.path(), &tuples);
    let script = directory.path().join("replay.lua");
    fs::write(&script, cat(&path, &["--format=lua"])).unwrap();
    let stored = Tarantool::start().eval(&format!(
        "box.schema.space.create('s'):create_index('id')
         dofile({})
         return box.space.s:pairs():map(require('msgpack').encode):map(string.hex):totable()",
        lua_string(text(&script))
    ));
    let hex = |tuple: &Vec<u8>| {
        tuple
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect::<String>()
    };
    assert_eq!(
        stored,
        tuples.iter().map(hex).collect::<serde_json::Value>()
    );
}

#[test]
fn the_deepest_nesting_is_printed_at_a_modest_size() {
    let directory = tempfile::tempdir().unwrap();
    let arrays = [&[0x91; 1023][..], &[1]].concat();
    let keys = [&[0x91][..], &[0x81; 1022], &[1; 1023]].concat();
    let (path, _) = write_xlog(directory.path(), &[arrays, keys]);
    let json = cat(&path, &["--format=json"]);
    assert!(json.contains(&format!("{}1{}", "[".repeat(1023), "]".repeat(1023))));
    for format in ["yaml", "json", "lua"] {
        let len = cat(&path, &["--format", format]).len();
        assert!((2_000..100_000).contains(&len), "{format}: {len}");
    }
}

#[test]
fn deeper_nesting_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("deep.xlog");
    let limits = sluicedb_xlog::Limits::default().nesting(u32::MAX);
    let header = sluicedb_xlog::FileHeader::new(
        sluicedb_xlog::FileType::Xlog,
        sluicedb_xlog::Uuid::nil(),
        sluicedb_xlog::VClock::new(),
    );
    let options = sluicedb_xlog::WriteOptions::new().limits(limits);
    let mut writer = options.create(&path, &header).unwrap();
    let body = [&[0x81, 0x21][..], &vec![0x91; 200_000], &[1]].concat();
    let row = Row::new(RowType::INSERT, &body).at(1, 1);
    writer.write_transaction([row]).unwrap();
    writer.finish().unwrap();
    let ran = log(&["cat", text(&path)]);
    assert_eq!((ran.status, ran.stdout.as_str()), (1, ""));
    assert!(ran.stderr.contains("nested more than 1024 deep"), "{ran:?}");
}

#[test]
fn rows_are_chosen_by_time_and_by_vclock() {
    let directory = tempfile::tempdir().unwrap();
    let places = [(1, 10), (2, 1), (1, 11), (0, 4), (2, 2)];
    let rows = (0..).zip(places).map(|(second, (replica, lsn))| {
        let mut row = Row::new(RowType::NOP, &[]).at(replica, lsn);
        row.timestamp = NEW_YEAR + f64::from(second) + 0.25;
        row
    });
    let (path, _) = write_rows(directory.path(), &rows.collect::<Vec<_>>());
    let cases: [(&[&str], &[u64]); 10] = [
        (&["--since", "2026-01-01 00:00:02.25"], &[11, 4, 2]),
        (&["--until", "vclock:{0: 4, 1: 10}"], &[10, 4]),
        (&["--since", "2026-01-01T00:00:02.25Z"], &[11, 4, 2]),
        (&["--until", "2026-01-01 03:00:02.25+03:00"], &[10, 1, 11]),
        (&["--since", "1767225601", "--until", "1767225602"], &[1]),
        (&["--since", "{1: 10, 2: 1}"], &[11, 4, 2]),
        (&["--until", "{1: 10, 2: 1}"], &[10, 1]),
        (&["--to", "3"], &[1, 2]),
        (&["--replica", "0"], &[4]),
        (&["--type", "insert"], &[]),
    ];
    for (flags, expected) in cases {
        let listing = cat(&path, &[flags, &["--format=json"]].concat());
        assert_eq!(lsns(&listing), expected, "{flags:?}");
    }
    for (flag, hint) in [
        ("--since=120", "neither a vclock"),
        ("--until=nan", "neither a vclock"),
        ("--until={40: 1}", "replica ids go from 0 to 31"),
        ("--type=merge", "one of insert, replace"),
        ("--replica=32", "32 is not in"),
    ] {
        let ran = log(&["cat", text(&path), flag]);
        assert!(ran.status == 2 && ran.stderr.contains(hint), "{ran:?}");
    }
}
