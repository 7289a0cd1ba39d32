//! Builders and listings that the tests share.

use std::fs::{self, OpenOptions};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;
use sluicedb_xlog::ext::Extension;
use sluicedb_xlog::msgpack::{Cursor, Token};
use sluicedb_xlog::{
    Error, FileHeader, FileType, Follower, Reader, Row, RowType, Transaction, Uuid, VClock,
    WriteOptions,
};

pub(crate) const INSTANCE: Uuid = Uuid::from_u128(0x1111_2222_3333_4444_5555_6666_7777_8888);
pub(crate) const END_MARKER: [u8; 4] = [0xd5, 0x10, 0xad, 0xed];
/// Space 519, tuple `[5]`.
pub(crate) const BODY: &[u8] = b"\x82\x10\xcd\x02\x07\x21\x91\x05";
pub(crate) const ROW: Row<'static> = Row::new(RowType::REPLACE, BODY);

/// Asserts that a result is an error of a kind, and gives the error.
macro_rules! assert_fails {
    ($result:expr, $kind:pat $(if $guard:expr)?) => {
        match $result {
            Ok(_) => panic!("expected {}, but it succeeded", stringify!($kind)),
            Err(error) => {
                assert!(matches!(error.kind(), $kind $(if $guard)?), "unexpected: {error:?}");
                error
            }
        }
    };
}
pub(crate) use assert_fails;

pub(crate) fn cases(cases: u32) -> Config {
    let rng_seed = RngSeed::Fixed(sluicedb_harness::seed(1));
    Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Config::default()
    }
}

pub(crate) fn vclock(text: &str) -> VClock {
    text.parse().unwrap()
}

pub(crate) fn header(start: &str) -> FileHeader {
    FileHeader::new(FileType::Xlog, INSTANCE, vclock(start))
}

/// A closed file with a block for each transaction, given by its LSNs on replica 1.
pub(crate) fn file(header: &FileHeader, transactions: &[&[u64]]) -> Vec<u8> {
    let mut writer = WriteOptions::new()
        .block_bytes(0)
        .write(Vec::new(), header)
        .unwrap();
    for lsns in transactions {
        writer
            .write_transaction(lsns.iter().map(|lsn| ROW.at(1, *lsn)))
            .unwrap();
    }
    writer.finish().unwrap()
}

/// The blocks of such a file, with no header or end marker.
pub(crate) fn blocks(transactions: &[&[u64]]) -> Vec<u8> {
    let file = file(&header("{}"), transactions);
    file[header("{}").to_string().len()..file.len() - END_MARKER.len()].to_vec()
}

/// Frames any payload, without the writer's help or its checks.
pub(crate) fn frame(payload: &[u8], is_compressed: bool) -> Vec<u8> {
    let mut block = vec![
        0xd5,
        0xba,
        0x0b,
        if is_compressed { 0xba } else { 0xab },
        0xce,
    ];
    block.extend(u32::try_from(payload.len()).unwrap().to_be_bytes());
    block.extend([0, 0xce]);
    block.extend((!crc32c::crc32c_append(!0, payload)).to_be_bytes());
    block.extend([0xa3, 0, 0, 0]);
    block.extend(payload);
    block
}

/// A file of the empty vclock, made of these parts.
pub(crate) fn assemble(parts: &[&[u8]]) -> Vec<u8> {
    [header("{}").to_string().as_bytes(), &parts.concat()].concat()
}

/// Puts a file under the name that its header calls for.
pub(crate) fn put(directory: impl AsRef<Path>, header: &FileHeader, parts: &[&[u8]]) -> PathBuf {
    let path = directory.as_ref().join(header.file_name());
    fs::write(
        &path,
        [header.to_string().as_bytes(), &parts.concat()].concat(),
    )
    .unwrap();
    path
}

pub(crate) fn append(path: &Path, bytes: &[u8]) {
    OpenOptions::new()
        .append(true)
        .open(path)
        .unwrap()
        .write_all(bytes)
        .unwrap();
}

pub(crate) fn cut(path: &Path, bytes: u64) {
    let file = OpenOptions::new().write(true).open(path).unwrap();
    file.set_len(file.metadata().unwrap().len() - bytes)
        .unwrap();
}

pub(crate) fn names(directory: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    let mut names: Vec<_> = entries
        .map(|e| e.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

pub(crate) fn lsns(transaction: &Transaction<'_>) -> Vec<u64> {
    transaction.rows().map(|row| row.lsn).collect()
}

/// The LSNs of each transaction, up to the end or the first error.
pub(crate) fn read_lsns<R: Read>(reader: &mut Reader<R>) -> (Vec<Vec<u64>>, Result<(), Error>) {
    let mut read = Vec::new();
    loop {
        match reader.next_transaction() {
            Ok(Some(transaction)) => read.push(lsns(&transaction)),
            end => return (read, end.map(drop)),
        }
    }
}

/// The LSNs of all rows that are there now.
#[track_caller]
pub(crate) fn drain(follower: &mut Follower) -> Vec<u64> {
    let mut read = Vec::new();
    while let Some(transaction) = follower.poll().unwrap() {
        read.extend(lsns(&transaction));
    }
    read
}

/// A MessagePack value as JSON, with decimals and UUIDs as text.
pub(crate) fn json(bytes: &[u8]) -> Value {
    fn value(cursor: &mut Cursor<'_>) -> Value {
        match cursor.read_token().unwrap() {
            Token::Nil => Value::Null,
            Token::Bool(boolean) => boolean.into(),
            Token::Uint(number) => number.into(),
            Token::Int(number) => number.into(),
            Token::F32(number) => number.into(),
            Token::F64(number) => number.into(),
            Token::Str(bytes) | Token::Bin(bytes) => String::from_utf8_lossy(bytes).into(),
            Token::Array(len) => (0..len).map(|_| value(cursor)).collect(),
            Token::Map(len) => (0..len)
                .map(|_| match value(cursor) {
                    Value::String(key) => (key, value(cursor)),
                    key => (key.to_string(), value(cursor)),
                })
                .collect(),
            Token::Ext(code, payload) => match Extension::decode(code, payload).unwrap() {
                Extension::Decimal(decimal) => decimal.to_string().into(),
                Extension::Uuid(uuid) => uuid.to_string().into(),
                other => format!("{other:?}").into(),
            },
        }
    }
    let mut cursor = Cursor::new(bytes);
    let json = value(&mut cursor);
    assert!(cursor.is_empty(), "bytes follow {json}");
    json
}

/// The tuple `[id, text]`.
pub(crate) fn tuple(id: u64, text: &str) -> Vec<u8> {
    let mut tuple = vec![0x92];
    rmp::encode::write_uint(&mut tuple, id).unwrap();
    rmp::encode::write_str(&mut tuple, text).unwrap();
    tuple
}

/// Encodes a file again from its typed bodies, keeping its blocks' boundaries.
pub(crate) fn encode_again(original: &[u8]) -> Vec<u8> {
    use sluicedb_xlog::Body;

    let mut reader = Reader::new(original).unwrap();
    let is_vinyl = !matches!(reader.header().file_type, FileType::Xlog | FileType::Snap);
    let options = WriteOptions::new().block_bytes(usize::MAX);
    let mut writer = options.write(Vec::new(), reader.header()).unwrap();
    let is_xlog = reader.header().file_type == FileType::Xlog;
    while let Some(transaction) = reader.next_transaction().unwrap() {
        let encode = |row: Row<'_>| match (!is_vinyl).then(|| row.decode().unwrap()) {
            // A snapshot pads its space ids, so only an xlog's bodies come out the same.
            Some(Body::Dml(dml)) if is_xlog => dml.encode(&mut Vec::new()).body.to_vec(),
            Some(Body::Synchro(synchro)) => {
                synchro.encode(row.row_type, &mut Vec::new()).body.to_vec()
            }
            _ => row.body.to_vec(),
        };
        let bodies: Vec<_> = transaction.rows().map(encode).collect();
        let rows = transaction
            .rows()
            .zip(&bodies)
            .map(|(row, body)| row.with_body(body));
        writer.write_transaction(rows).unwrap();
        if reader.offset() > reader.block_offset() {
            writer.end_block().unwrap();
        }
    }
    writer.finish().unwrap()
}

/// Asserts that two files have the same bytes, but for how each block is compressed.
#[track_caller]
pub(crate) fn assert_same_but_for_compression(ours: &[u8], theirs: &[u8]) {
    let parts = |file: &[u8]| {
        let mut reader = Reader::new(file).unwrap();
        let mut parts = vec![file[..reader.offset() as usize].escape_ascii().to_string()];
        while let Some(block) = reader.next_block().unwrap() {
            let bytes = match block.is_compressed() {
                true => zstd::decode_all(block.payload()).unwrap(),
                false => block.bytes().to_vec(),
            };
            parts.push(bytes.escape_ascii().to_string());
        }
        parts
    };
    let (ours, theirs) = (parts(ours), parts(theirs));
    assert_eq!(ours.len(), theirs.len());
    for (ours, theirs) in ours.iter().zip(&theirs) {
        assert_eq!(ours, theirs);
    }
}
