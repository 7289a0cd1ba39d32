//! `sluicedb log stat`.

use std::fs;

use serde_json::{Value, json};
use sluicedb_harness::Tarantool;

use super::{text, write_xlog};
use crate::log;

#[test]
fn the_counts_are_those_of_what_the_server_did() {
    if !Tarantool::available() {
        return;
    }
    let server = Tarantool::start();
    let start = server.eval(
        "box.schema.space.create('a'):create_index('id')
         box.schema.space.create('own', {is_local = true}):create_index('id')
         box.schema.space.create('v', {engine = 'vinyl'}):create_index('id')
         box.space.v:insert{1}
         box.snapshot()
         local start, a = box.info.lsn, box.space.a
         a:insert{1, ('x'):rep(5000)}
         box.begin() a:replace{2} a:delete{1} box.commit()
         box.space.own:insert{1}
         return start",
    );
    let start = start.as_u64().unwrap();
    let shown = log(&["stat", text(server.dir()), "--format=json"]).clean();
    let shown: Value = serde_json::from_str(&shown).unwrap();
    let files = shown["files"].as_array().unwrap();
    let types: Value = files.iter().map(|file| file["type"].clone()).collect();
    let expected = [
        "SNAP", "VYLOG", "XLOG", "SNAP", "VYLOG", "XLOG", "INDEX", "RUN",
    ];
    assert_eq!(types, json!(expected));

    let end = json!({"0": 1, "1": start + 3});
    let live = json!({
        "format": "0.13",
        "version": server.eval("return box.info.version"),
        "instance": server.eval("return box.info.uuid"),
        "prev_vclock": {},
        "vclock": {"1": start},
        "end_vclock": end,
        "blocks": 3,
        "compressed_blocks": 1,
        "transactions": 3,
        "rows": 4,
        "rows_by_type": {"INSERT": 2, "REPLACE": 1, "DELETE": 1},
        "rows_by_space": {"512": 3, "513": 1},
        "rows_by_replica": {"0": 1, "1": 3},
        "ending": "open",
    });
    for (key, value) in live.as_object().unwrap() {
        assert_eq!(files[5][key], *value, "{key}");
    }
    assert!(files[5]["stored_bytes"].as_u64() < Some(500));
    assert!(files[5]["row_bytes"].as_u64() > Some(5000));
    assert_eq!(
        (&files[2]["rows"], &files[2]["ending"]),
        (&json!(start), &json!("closed"))
    );

    let total = &shown["total"];
    assert_eq!((&total["vclock"], &total["end_vclock"]), (&json!({}), &end));
    for key in ["bytes", "blocks", "transactions", "rows"] {
        let sum: u64 = files.iter().map(|file| file[key].as_u64().unwrap()).sum();
        assert_eq!(total[key], sum, "{key}");
    }
}

#[test]
fn the_text_says_how_each_file_ends() {
    let directory = tempfile::tempdir().unwrap();
    let (path, offsets) = write_xlog(directory.path(), &[b"\x91\x01"; 3]);
    let mut bytes = fs::read(&path).unwrap();
    bytes.truncate(offsets[2] + 5);
    fs::write(&path, &bytes).unwrap();
    let expected = format!(
        "{}
  type          XLOG 0.13
  instance      00000000-0000-0000-0000-000000000001
  vclock        {{}} to {{1: 2}}
  time          2026-01-01T00:00:00Z to 2026-01-01T00:00:01Z
  bytes         {}
  blocks        2
  transactions  2
  rows          2
  by type       REPLACE: 2
  by space      512: 2
  by replica    1: 2
  ending        torn at byte {}
",
        path.display(),
        bytes.len(),
        offsets[2]
    );
    assert_eq!(log(&["stat", text(&path)]).clean(), expected);

    let damaged = directory.path().join("damaged");
    bytes[offsets[2] - 1] ^= 1;
    fs::write(&damaged, &bytes).unwrap();
    let ran = log(&["stat", text(&damaged), text(&path)]);
    let fault = format!(
        "error: {} at byte {}: damaged",
        damaged.display(),
        offsets[1]
    );
    assert!(ran.status == 1 && ran.stderr.starts_with(&fault), "{ran:?}");
    for part in [&fault, &expected, "total of 2 files", "  rows          3\n"] {
        assert!(ran.stdout.contains(part), "{part} in {}", ran.stdout);
    }
}
