//! Following files as they grow, come, go and change.

use std::fs;
use std::io::Write;
use std::sync::Arc;

use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use sluicedb::arrow::array::{
    ArrayRef, Int64Array, RecordBatch, StringArray, TimestampNanosecondArray,
};
use sluicedb_harness::wait_until;

use super::folder::{Folder, changes};

const SOURCE: &str =
    "CREATE SOURCE s (id INT, name TEXT) WITH (connector = 'file', path = '~/in/*'";
const ALL: &str = "SELECT * FROM s ORDER BY id";

fn source(options: &str) -> String {
    format!("{SOURCE}{options})")
}

/// Several pieces.
fn many_rows(first: usize, count: usize) -> String {
    (first..first + count)
        .map(|id| format!("{id},\"name, \"\"{id}\"\"\n{}\"\n", "x".repeat(100)))
        .collect()
}

#[test]
fn a_half_written_line_is_never_a_row() {
    let mut ours = Folder::new();
    ours.write("in/a.csv", "id,name\n1,one\n2,tw");
    ours.warns(
        &source(""),
        &["~/in/a.csv: line 3 has no line end", "complete = true"],
    );
    ours.run("CREATE MATERIALIZED VIEW v AS SELECT count(*) AS n, max(name) AS last FROM s");
    for (more, rows) in [
        ("o", "1,one"),
        ("\n3,\"x\n", "2,two"),
        ("y\"", "2,two"),
        ("\"\"\r", "2,two"),
        ("\n", "3,x\ny\""),
    ] {
        ours.append("in/a.csv", more);
        assert_eq!(ours.flushed("SELECT * FROM v"), rows);
        ours.reopen();
    }
    assert_eq!(ours.flushed("SELECT warning FROM system.sources"), "-");
    ours.write("in/b.ndjson", "{\"id\": 4}\n{\"id\": 5");
    assert_eq!(ours.flushed("SELECT max(id) FROM s"), "4");
    ours.append("in/b.ndjson", "0}");
    ours.write("in/c.csv", "6,six");
    // Nobody has to ask.
    wait_until("the new row", || ours.text("SELECT n FROM v") == "5");
    ours.run("ALTER SOURCE s SET (complete = true);; VERIFY v");
    assert_eq!(
        ours.text("SELECT id FROM s ORDER BY 1"),
        "1; 2; 3; 4; 6; 50"
    );
}

#[test]
fn large_files_go_through_views_whenever_those_are_created() {
    let mut ours = Folder::new();
    ours.warns(&source(", ingestion_time = 'seen'"), &["no file matches"]);
    ours.run("CREATE MATERIALIZED VIEW early AS SELECT count(*) AS n, sum(id) AS total, count(seen) AS seen FROM s");
    ours.write("in/1.csv", many_rows(0, 20_000));
    ours.write("in/.hidden.csv", "junk\n");
    ours.write("in/3.csv.tmp", "junk\n");
    ours.run("FLUSH;; CREATE MATERIALIZED VIEW late AS SELECT count(name) AS n FROM s");
    ours.reopen();
    ours.append("in/1.csv", many_rows(20_000, 10));
    ours.write("in/2.csv", many_rows(20_010, 9_990));
    assert_eq!(
        ours.flushed("SELECT * FROM early, late"),
        "30000,449985000,30000,30000"
    );
    ours.run("VERIFY early;; VERIFY late");
    ours.fails("DROP SOURCE s", &["depend on it: early, late"]);
    ours.fails("CREATE TABLE s (n INT)", &["source \"s\" already exists"]);
    ours.warns("DROP SOURCE s CASCADE", &["early, late"]);
}

#[test]
fn a_file_that_is_truncated_replaced_or_gone_is_named() {
    let mut ours = Folder::new();
    ours.write("in/a.csv", "1,a\n2,b\n");
    ours.write("in/b.csv", "3,c\n");
    ours.run(&source(""));
    ours.run(
        "CREATE MATERIALIZED VIEW v AS SELECT id, name FROM s;
         CREATE MATERIALIZED VIEW above AS SELECT count(*) AS n FROM v;
         CREATE SINK out FROM v WITH (connector = 'file', path = '~/out', format = 'csv')",
    );
    fs::write(ours.path("in/a.csv"), "1,a\n").unwrap();
    ours.fails(
        "FLUSH",
        &["~/in/a.csv: it has been truncated", "ALTER SOURCE s RESYNC"],
    );
    ours.write("in/a.csv", "1,a\n2,B\n4,d\n");
    ours.fails("FLUSH", &["~/in/a.csv: it has been replaced"]);
    ours.fails(ALL, &["~/in/a.csv can't be read again: it has changed"]);
    assert_eq!(ours.text("SELECT * FROM above"), "3");

    ours.run("ALTER SOURCE s RESYNC;; FLUSH;; VERIFY v;; VERIFY above");
    let later: Vec<_> = changes(&ours.path("out"))
        .into_iter()
        .filter(|own| own.0 > 1)
        .collect();
    assert_eq!(
        later,
        [
            (2, -1, "2,b".to_owned()),
            (2, 1, "2,B".to_owned()),
            (2, 1, "4,d".to_owned())
        ]
    );

    // An editor saves it anew, with the same start.
    ours.write("in/a.csv", "1,a\n2,B\n4,d\n5,e\n");
    fs::remove_file(ours.path("in/b.csv")).unwrap();
    assert_eq!(ours.flushed("SELECT * FROM above"), "5");
    ours.fails(
        ALL,
        &[
            "~/in/b.csv can't be read again: it is gone",
            "retain = true",
        ],
    );
}

#[test]
fn a_change_deep_in_a_large_file_is_noticed() {
    let mut ours = Folder::new();
    let rows = many_rows(0, 20_000);
    ours.write("in/a.csv", &rows);
    ours.run(&source(""));
    ours.write(
        "in/a.csv",
        rows.replace("\"\"10000\"\"", "\"\"1oooo\"\"") + "20000,more\n",
    );
    ours.fails("FLUSH", &["replaced or changed"]);
}

#[test]
fn retained_rows_outlive_their_files_and_rotated_files_are_read_once() {
    let mut ours = Folder::new();
    ours.write("in/app.log", "1,a\n");
    ours.run(&source(""));
    ours.run(&source(", retain = true").replace(" s ", " kept "));
    for (id, older) in [(2, "in/app.log.1"), (3, "in/app.log.2")] {
        ours.close();
        ours.append("in/app.log", format!("{id}0,before\n"));
        fs::rename(ours.path("in/app.log"), ours.path(older)).unwrap();
        ours.write("in/app.log", format!("{id},after\n"));
        ours.reopen();
        ours.run("FLUSH");
    }
    let rows = "1,a; 2,after; 3,after; 20,before; 30,before";
    assert_eq!(ours.text(ALL), rows);
    fs::remove_dir_all(ours.path("in")).unwrap();
    assert_eq!(ours.flushed("SELECT * FROM kept ORDER BY id"), rows);
}

#[test]
fn compressed_files_are_read_as_far_as_they_go() {
    let (mut ours, rows) = (Folder::new(), many_rows(0, 10_000));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(rows.as_bytes()).unwrap();
    let gzip = gzip.finish().unwrap();
    let mut bzip = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    bzip.write_all(b"id;name\n-1;bzip").unwrap();
    ours.write("in/a.csv.gz", &gzip[..gzip.len() / 2]);
    ours.write("in/b.csv.bz2", bzip.finish().unwrap());
    ours.write(
        "in/c.ndjson.zst",
        zstd::encode_all(&b"{\"id\": -2}\n"[..], 1).unwrap(),
    );
    ours.write("in/d.xz", liblzma::encode_all(&b"-3,xz\n"[..], 1).unwrap());
    ours.warns(
        &source(""),
        &["~/in/a.csv.gz: its compressed data is cut short"],
    );
    assert_eq!(
        ours.text("SELECT * FROM s WHERE id < 0 ORDER BY id"),
        "-3,xz; -2,-; -1,bzip"
    );
    ours.append("in/a.csv.gz", &gzip[gzip.len() / 2..]);
    assert_eq!(
        ours.flushed("SELECT count(*), count(DISTINCT id) FROM s WHERE length(name) > 100"),
        "10000,10000"
    );
}

#[test]
fn parquet_is_read_once_it_is_whole() {
    let column = |name: &str, array: ArrayRef| (name.to_owned(), array);
    let rows = RecordBatch::try_from_iter([
        column(
            "Name",
            Arc::new(StringArray::from(vec![Some("a"), None, Some("c")])),
        ),
        column("ID", Arc::new(Int64Array::from(vec![1, 1 << 40, 3]))),
        column(
            "Seen At",
            Arc::new(TimestampNanosecondArray::from(vec![1_000_000_000; 3])),
        ),
    ]);
    let (rows, groups) = (
        rows.unwrap(),
        WriterProperties::builder().set_max_row_group_row_count(Some(2)),
    );
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(groups.build())).unwrap();
    writer.write(&rows).unwrap();
    let (bytes, mut ours) = (writer.into_inner().unwrap(), Folder::new());
    ours.write("in/a.parquet", &bytes[..40]);
    ours.warns(
        &source(", on_error = 'skip'"),
        &["its end has not been written"],
    );
    ours.append("in/a.parquet", &bytes[40..]);
    assert_eq!(ours.flushed(ALL), "1,a; 3,c");
    assert_eq!(
        ours.text("SELECT line, column_name FROM system.rejected_rows"),
        "2,id"
    );
    ours.run("CREATE SOURCE inferred WITH (connector = 'file', path = '~/in')");
    assert_eq!(
        ours.text("SELECT name, id, seen_at FROM inferred WHERE id > 3"),
        "-,1099511627776,1970-01-01 00:00:01"
    );
}

#[test]
fn a_bad_row_stops_the_source_until_it_is_mended_or_skipped() {
    let mut ours = Folder::new();
    ours.write("in/a.csv", "id,name\n1,\"two\nlines\"\nx,bad\n3,c\n");
    let place = "~/in/a.csv, line 4, column \"id\": invalid input syntax for type integer: \"x\"";
    ours.warns(&source(""), &[place]);
    ours.fails(
        "FLUSH",
        &["source \"s\" has stopped", place, "on_error = 'skip'"],
    );
    assert_eq!(ours.text("SELECT id FROM s"), "1");
    ours.write(
        "in/a.csv",
        b"id,name\n1,\"two\nlines\"\n2,good\n3,c\n4\n5,\xe9\n6,\"a\"b\n7,g\n",
    );
    ours.fails("FLUSH", &["line 6: it has 1 field"]);
    ours.run("ALTER SOURCE s SET (on_error = 'skip')");
    ours.write(
        "in/b.ndjson",
        "{\"id\": 8}\n{\"id\": 8.5}\n[9]\n{\"id\": 1, \"id\": 2}\n"
            .replace("{\"id\": 8}", "{\"ID\": 8.0}"),
    );
    ours.reopen();
    assert_eq!(ours.flushed("SELECT id FROM s ORDER BY 1"), "1; 2; 3; 7; 8");
    assert_eq!(
        ours.text("SELECT source, file, line, column_name, text FROM system.rejected_rows"),
        "s,~/in/a.csv,6,-,4; s,~/in/a.csv,7,-,5,\u{fffd}; s,~/in/a.csv,8,-,6,\"a\"b; \
         s,~/in/b.ndjson,2,id,{\"id\": 8.5}; s,~/in/b.ndjson,3,-,[9]; s,~/in/b.ndjson,4,id,{\"id\": 1, \"id\": 2}"
    );
}

#[test]
fn a_watermark_drops_late_rows_and_frees_state() {
    let mut ours = Folder::new();
    let rows = |minutes: std::ops::Range<u32>| {
        minutes
            .map(|own| format!("1,2026-01-01 {:02}:{:02}:00\n", own / 60, own % 60))
            .collect::<String>()
    };
    ours.write(
        "in/a.csv",
        "1,2026-01-01 00:00:10\n2,2026-01-01 00:00:06\n4,2026-01-01 00:00:05\n8,\n",
    );
    ours.run(
        "CREATE SOURCE bid (price BIGINT, ts TIMESTAMP, WATERMARK FOR ts AS ts - INTERVAL '4' SECOND) WITH (connector = 'file', path = '~/in/*.csv');
         CREATE TABLE own (ts TIMESTAMP, WATERMARK FOR ts AS ts);
         CREATE MATERIALIZED VIEW v AS SELECT window_start, sum(price) AS total FROM tumble(bid, ts, INTERVAL '1' MINUTE) GROUP BY 1;
         CREATE MATERIALIZED VIEW pairs AS SELECT count(*) AS n FROM bid JOIN own USING (ts)",
    );
    assert_eq!(ours.text("SELECT total FROM v"), "3");
    assert_eq!(
        ours.text("SELECT watermark, late_rows FROM system.sources"),
        "2026-01-01 00:00:06,2"
    );
    ours.reopen();
    for hour in 0..20 {
        ours.append("in/a.csv", rows(60 * hour + 1..60 * hour + 61));
        ours.run(&format!(
            "INSERT INTO own VALUES ('2026-01-01 {hour:02}:30');; FLUSH"
        ));
    }
    ours.run("VERIFY v;; VERIFY pairs");
    assert_eq!(
        ours.text("SELECT count(*), max(n) FROM v, pairs"),
        "1201,20"
    );
    // Without a watermark, both sides of the join would keep all their rows.
    assert_eq!(
        ours.text("SELECT sum(state_rows) < 800 FROM system.fragments WHERE view = 'pairs'"),
        "true"
    );
    ours.fails("ALTER SOURCE bid RESYNC", &["watermark"]);
}

#[test]
fn what_can_not_work_is_refused_at_create() {
    let mut ours = Folder::new();
    ours.write("book.xlsx", b"PK\x03\x04....");
    for (columns, options, part) in [
        (
            "(a INT)",
            "path = '~/nope.csv'",
            "~/nope.csv: there is no such file",
        ),
        (
            "(a INT)",
            "path = '~/nope/*.csv'",
            "there is no such file or folder",
        ),
        ("", "path = '~/in'", "there is no row to infer columns from"),
        ("", "path = '~/book.xlsx'", "it is a workbook"),
        (
            "(a INT)",
            "path = '~/in', delimiter = 'ab'",
            "\"delimiter\" is wrong",
        ),
        (
            "(a INT)",
            "path = '~/in', seperator = ';'",
            "unknown option \"seperator\"",
        ),
        (
            "(a INT PRIMARY KEY)",
            "path = '~/in'",
            "a primary key in a source",
        ),
        ("(a INT, a TEXT)", "path = '~/in'", "more than once"),
    ] {
        ours.fails(
            &format!("CREATE SOURCE s {columns} WITH (connector = 'file', {options})"),
            &[part],
        );
    }
    assert_eq!(ours.text("SELECT count(*) FROM system.sources"), "0");
}
