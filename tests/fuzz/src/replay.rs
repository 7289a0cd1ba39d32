//! Any requests, schema changes among them, replayed from a journal on disk.
//!
//! A request is a byte that picks its kind and its space, then two MessagePack values.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::{env, fs};

use sluicedb_connector::{
    Connector, KeyedRow, Options, Progress, Result, Setup, SourceTableId as Id, SourceTables,
};
use sluicedb_rows::Column;
use sluicedb_tarantool::Tarantool;
use sluicedb_xlog::msgpack::Cursor;
use sluicedb_xlog::{Dml, FileType, Request};

use crate::journal::{header, writer};
use crate::msgpack::VALUES;
use crate::tarantool::check_tuple;

/// A user's space, `_space`, `_index` and `_truncate`.
const SPACES: [u32; 4] = [512, 280, 288, 330];

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let space =
        b"\x10\x97\xcd\x02\0\x01\xa1t\xa5memtx\0\x80\x91\x82\xa4name\xa1k\xa4type\xa3any\xc0";
    let index = b"\x20\x96\xcd\x02\0\0\xa2pk\xa4tree\x81\xa6unique\xc3\x91\x92\0\xa6scalar\xc0";
    let seed = |(value, operator): (&&[u8], &u8)| {
        let tuple = [b"\x93", *value, value, b"\x81\xa1a\x91\x01"].concat();
        let key = [b"\x91", *value].concat();
        let ops = [
            b"\x92\x93\xa1=\xa8[3].a[1]\x02\x93\xa1",
            &[*operator, 1][..],
            value,
        ]
        .concat();
        let splice = b"\x91\x95\xa1:\x01\x01\x01\xa1x";
        let requests: [&[u8]; 13] = [
            space,
            index,
            b"\0",
            &tuple,
            b"\xc0\x02",
            &key,
            &ops,
            b"\x03",
            &tuple,
            &ops,
            b"\x02",
            &key,
            splice,
        ];
        // Only a string can be spliced.
        let is_string = Cursor::new(value).read_str().is_ok();
        requests[..if is_string { 13 } else { 10 }].concat()
    };
    let operators = b"=!+-&+-=#!|+^=!".iter();
    let seeds: Vec<_> = VALUES.iter().zip(operators).map(seed).collect();
    // Were they all refused at the schema, the fuzzer would never reach an update.
    let tables = replay(&write_journal(&seeds[2]), false).unwrap();
    let rows = tables.readable.keys().flat_map(|id| tables.rows_of(*id));
    assert_eq!(rows.count(), 1, "the seed with an integer key leaves a row");
    seeds
}

fn log_of(input: &[u8]) -> Vec<u8> {
    let mut log = writer(&header(FileType::Xlog));
    let (mut rest, mut lsn) = (input, 0);
    while let [choice, values @ ..] = rest {
        let mut cursor = Cursor::new(values).with_nesting_limit(100);
        let (Ok(first), Ok(ops)) = (cursor.read_raw(), cursor.read_raw()) else {
            break;
        };
        rest = cursor.remaining();
        let request = match choice & 7 {
            0 => Request::Insert { tuple: first },
            1 => Request::Delete { key: first },
            2 => Request::Update { key: first, ops },
            3 => Request::Upsert { tuple: first, ops },
            _ => Request::Replace { tuple: first },
        };
        let mut dml = Dml::new(SPACES[usize::from(choice >> 4 & 3)], request);
        dml.index_base = (choice >> 7).into();
        lsn += 1;
        log.write_transaction([dml.encode(&mut Vec::new()).at(1, lsn)])
            .unwrap();
    }
    log.finish().unwrap()
}

fn write_journal(input: &[u8]) -> Setup {
    let dir = PathBuf::from(env::var_os("SLUICEDB_FUZZ_SCRATCH").expect("a folder to write in"));
    let snapshot = dir.join(FileType::Snap.file_name(0));
    if !snapshot.exists() {
        fs::write(snapshot, writer(&header(FileType::Snap)).finish().unwrap()).unwrap();
    }
    // Truncating a file makes some file systems flush it.
    let log = dir.join(FileType::Xlog.file_name(0));
    let _ = fs::remove_file(&log);
    fs::write(log, log_of(input)).unwrap();
    Setup::new("fuzz", Options::from_iter([("dir", dir.to_str().unwrap())]))
}

/// A source that restarts after every transaction ends with the same tables as one that runs on.
pub(crate) fn check(input: &[u8]) {
    let setup = write_journal(input);
    let (steady, restarted) = (replay(&setup, false), replay(&setup, true));
    assert_eq!(steady.is_ok(), restarted.is_ok());
    let (Ok(steady), Ok(restarted)) = (steady, restarted) else {
        return;
    };
    assert_eq!(steady.readable, restarted.readable);
    for (id, (_, columns)) in &steady.readable {
        assert_eq!(steady.rows_of(*id), restarted.rows_of(*id));
        for (_, tuple) in steady.rows_of(*id) {
            let mut cursor = Cursor::new(&tuple);
            assert!(cursor.skip().is_ok() && cursor.is_empty(), "{tuple:x?}");
            check_tuple(columns, &tuple);
        }
    }
}

fn replay(setup: &Setup, restarts: bool) -> Result<Tables> {
    let mut tables = Tables {
        is_full: restarts,
        ..Tables::default()
    };
    let mut source = Tarantool.source(setup, None)?;
    finish(source.mark())?;
    while finish(source.read(&mut tables))? == Progress::Behind {
        if restarts && source.offset().is_some() {
            source = Tarantool.source(setup, source.offset())?;
            finish(source.mark())?;
        }
    }
    Ok(tables)
}

fn finish<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => panic!("only `wait` waits"),
    }
}

#[derive(Default)]
struct Tables {
    rows: BTreeMap<Id, BTreeMap<Vec<u8>, Vec<u8>>>,
    readable: BTreeMap<Id, (String, Vec<Column>)>,
    is_full: bool,
}

impl Tables {
    fn rows_of(&self, table: Id) -> Vec<KeyedRow> {
        let rows = self.rows.get(&table).cloned();
        rows.into_iter().flatten().collect()
    }
}

impl SourceTables for Tables {
    fn get(&mut self, table: Id, key: &[u8]) -> Result<Option<&[u8]>> {
        let row = self.rows.get(&table).and_then(|rows| rows.get(key));
        Ok(row.map(Vec::as_slice))
    }

    fn put(&mut self, table: Id, key: &[u8], row: &[u8]) -> Result<()> {
        let rows = self.rows.entry(table).or_default();
        rows.insert(key.to_vec(), row.to_vec());
        Ok(())
    }

    fn remove(&mut self, table: Id, key: &[u8]) -> Result<()> {
        self.rows.entry(table).or_default().remove(key);
        Ok(())
    }

    fn clear(&mut self, table: Id) -> Result<()> {
        self.rows.remove(&table);
        Ok(())
    }

    fn part(&mut self, table: Id, part: usize) -> Result<Option<Vec<KeyedRow>>> {
        Ok((part == 0).then(|| self.rows_of(table)))
    }

    fn declare(&mut self, table: Id, name: &str, columns: Vec<Column>) {
        self.readable.insert(table, (name.to_owned(), columns));
    }

    fn stop(&mut self, table: Id, _: String) {
        self.readable.remove(&table);
    }

    fn drop_table(&mut self, table: Id) -> Result<()> {
        self.readable.remove(&table);
        self.clear(table)
    }

    fn is_full(&self) -> bool {
        self.is_full
    }
}
