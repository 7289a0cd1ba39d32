//! `sluicedb log cat` and `sluicedb log stat`.

mod corpus;
mod damage;
mod follow;
mod stat;
mod tarantoolctl;
mod values;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use sluicedb_xlog::{Dml, FileHeader, FileType, Request, Row, Uuid, VClock, WriteOptions};

use crate::log;

/// The time of the first row that [`write_xlog`] writes: 2026-01-01T00:00:00Z.
const NEW_YEAR: f64 = 1_767_225_600.0;

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// The files of a directory with an extension, in order.
fn files_in(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.retain(|path| path.extension().is_some_and(|found| found == extension));
    files.sort();
    files
}

#[track_caller]
fn cat(path: &Path, flags: &[&str]) -> String {
    log(&[&["cat", text(path)], flags].concat()).clean()
}

fn json_rows(listing: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap();
    listing.lines().map(parse).collect()
}

fn lsns(listing: &str) -> Vec<u64> {
    let lsn = |row: &Value| row["HEADER"]["lsn"].as_u64().unwrap();
    json_rows(listing).iter().map(lsn).collect()
}

/// Writes a first xlog with a plain block for each row, and returns it with the blocks' offsets.
fn write_rows(directory: &Path, rows: &[Row<'_>]) -> (PathBuf, Vec<usize>) {
    let path = directory.join(FileType::Xlog.file_name(0));
    let header = FileHeader::new(FileType::Xlog, Uuid::from_u128(1), VClock::new());
    let options = WriteOptions::new().compression(None);
    let mut writer = options.create(&path, &header).unwrap();
    let mut offsets = Vec::new();
    for row in rows {
        offsets.push(writer.size() as usize);
        writer.write_transaction([*row]).unwrap();
        writer.end_block().unwrap();
    }
    writer.finish().unwrap();
    (path, offsets)
}

/// As [`write_rows`], with a REPLACE in space 512 for each tuple, a second apart and from LSN 1.
fn write_xlog(directory: &Path, tuples: &[impl AsRef<[u8]>]) -> (PathBuf, Vec<usize>) {
    let mut bodies = vec![Vec::new(); tuples.len()];
    let rows = (0..).zip(tuples).zip(&mut bodies);
    let rows = rows.map(|((index, tuple), body)| {
        let tuple = tuple.as_ref();
        let request = Dml::new(512, Request::Replace { tuple });
        let mut row = request.encode(body).at(1, index + 1);
        row.timestamp = NEW_YEAR + index as f64;
        row
    });
    write_rows(directory, &rows.collect::<Vec<_>>())
}
