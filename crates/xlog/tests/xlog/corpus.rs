//! Files from Tarantool 2.11 and 3.0, against listings made by the Go library.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use sluicedb_xlog::{
    Body, Directory, Ending, FileType, FollowOptions, Reader, Request, Row, RowType, VClock,
};

use crate::support::{assert_same_but_for_compression, drain, encode_again, json};

/// Each journal file under `directory` that has a listing.
fn listed_files(directory: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(listed_files(&path));
        } else if path
            .extension()
            .is_some_and(|extension| extension == "golden")
        {
            files.push(path.with_extension(""));
        }
    }
    files
}

/// The `key=value` pairs of a line. JSON and floats are put in one spelling.
fn parse(mut line: &str) -> BTreeMap<String, String> {
    let mut pairs = BTreeMap::new();
    while let Some((key, rest)) = line.split_once('=') {
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        let (value, len) = if rest.starts_with(['[', '"']) {
            (
                values.next().unwrap().unwrap().to_string(),
                values.byte_offset(),
            )
        } else {
            let word = rest.split(' ').next().unwrap();
            let is_time = key.ends_with(" ts");
            (
                if is_time {
                    word.parse::<f64>().unwrap().to_string()
                } else {
                    word.to_owned()
                },
                word.len(),
            )
        };
        pairs.insert(key.trim().to_owned(), value);
        line = &rest[len..];
    }
    pairs
}

fn compact(vclock: Option<&VClock>) -> String {
    vclock
        .cloned()
        .unwrap_or_default()
        .to_string()
        .replace(' ', "")
}

fn hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .fold("0x".to_owned(), |text, byte| format!("{text}{byte:02x}"))
}

fn list(file_type: FileType, row: &Row<'_>) -> String {
    let start = format!("row lsn={} replica={} type=", row.lsn, row.replica_id);
    if file_type == FileType::Vylog {
        let record = row.vylog_record().unwrap();
        let Ok(Request::Insert { tuple }) = row.run_statement() else {
            panic!("{row:?}")
        };
        let fields: Value = record
            .fields
            .map(Result::unwrap)
            .map(|(key, value)| (key.to_string(), json(value)))
            .collect();
        let shown = if fields == serde_json::json!({}) {
            json(tuple).to_string()
        } else {
            hex(tuple)
        };
        assert_eq!(json(tuple), serde_json::json!([record.record_type, fields]));
        // The Go library does not find the record's type.
        return format!(
            "{start}{} vylog rectype=0 keys={{33:{shown}}}",
            row.row_type.0
        );
    }
    if matches!(file_type, FileType::Run | FileType::Index) {
        assert!(row.fields().unwrap().all(|field| field.is_ok()));
        assert_eq!(row.run_statement().is_ok(), row.row_type.is_dml());
        return format!("{start}{} body={}", row.row_type.0, hex(row.body));
    }
    let body = match row.decode().unwrap() {
        Body::Dml(dml) => {
            let request = match dml.request {
                Request::Insert { tuple } | Request::Replace { tuple } => {
                    format!("tuple={}", json(tuple))
                }
                Request::Update { key, ops } => format!("tuple={} key={}", json(ops), json(key)),
                Request::Delete { key } => format!("key={}", json(key)),
                Request::Upsert { tuple, ops } => {
                    format!("tuple={} ops={}", json(tuple), json(ops))
                }
                other => panic!("{other:?}"),
            };
            let extras = if dml.index_base == 0 {
                String::new()
            } else {
                format!(" extras={{21:{}}}", dml.index_base)
            };
            format!("dml space={} {request}{extras}", dml.space_id)
        }
        Body::Synchro(synchro) => {
            // The Go library reads the term from the wrong key, and always lists 0.
            // Here the one election is of term 2, and the first snapshot comes before it.
            let is_first_snapshot = file_type == FileType::Snap && synchro.lsn == 0;
            let has_term = row.row_type == RowType::PROMOTE && !is_first_snapshot;
            assert_eq!(synchro.term, has_term.then_some(2));
            format!(
                "synchro replica={} lsn={} term=0",
                synchro.replica_id, synchro.lsn
            )
        }
        Body::Raft(raft) => format!(
            "raft term={} vote={} state={} leader={} leader_seen={} vclock={}",
            raft.term,
            raft.vote,
            raft.state,
            raft.leader_id,
            raft.is_leader_seen,
            compact(raft.vclock().as_ref()),
        ),
        other => panic!("{other:?}"),
    };
    let prefix = if row.row_type == RowType::PROMOTE {
        "RAFT_"
    } else {
        ""
    };
    format!(
        "{start}{prefix}{} tsn={} commit={} flags={:#04x} group={} ts={} {body}",
        row.row_type,
        row.tsn,
        row.is_commit(),
        row.flags.0,
        row.group_id,
        row.timestamp,
    )
}

#[test]
fn listings_agree() {
    let Some(corpus) = sluicedb_harness::corpus() else {
        return;
    };
    let mut file_types = std::collections::HashSet::new();
    for path in listed_files(&corpus) {
        let mut reader = Reader::open(&path).unwrap();
        let header = reader.header().clone();
        file_types.insert(header.file_type);
        assert!(header.extras.is_empty());
        let mut lines = vec![format!(
            "meta filetype={} format={} version={:?} instance={} vclock={} prev_vclock={} extras={{}}",
            header.file_type,
            header.format,
            header.version.unwrap(),
            header.instance,
            compact(Some(&header.vclock)),
            compact(header.prev_vclock.as_ref()),
        )];
        while let Some(transaction) = reader.next_transaction().unwrap() {
            lines.extend(transaction.rows().map(|row| list(header.file_type, &row)));
        }
        assert!(matches!(
            reader.ending(),
            Some(Ending::Closed | Ending::Open)
        ));
        let golden = fs::read_to_string(path.with_added_extension("golden")).unwrap();
        assert_eq!(lines.len(), golden.lines().count(), "{}", path.display());
        for (ours, theirs) in lines.iter().zip(golden.lines()) {
            assert_eq!(parse(ours), parse(theirs), "{}", path.display());
        }
    }
    assert_eq!(file_types.len(), 5);
}

#[test]
fn encoding_gives_tarantools_bytes() {
    let Some(corpus) = sluicedb_harness::corpus() else {
        return;
    };
    let files = listed_files(&corpus);
    assert!(!files.is_empty());
    for path in files {
        let original = fs::read(&path).unwrap();
        assert_same_but_for_compression(&encode_again(&original), &original);
    }
}

#[test]
fn directories_are_followed_to_their_ends() {
    let Some(corpus) = sluicedb_harness::corpus() else {
        return;
    };
    for version in ["2.11", "3.0"] {
        let index = Directory::open(corpus.join(version)).unwrap();
        index.check_chain().unwrap();
        let end = &index.xlogs().last().unwrap().header.vclock;
        let mut follower = FollowOptions::new().open(index.path()).unwrap();
        assert_eq!(drain(&mut follower).len() as u64, end.sum());
        assert_eq!(follower.vclock(), end);
        let (major, minor, _) = follower.header().unwrap().server_version().unwrap();
        assert_eq!(format!("{major}.{minor}"), version);
    }
}
