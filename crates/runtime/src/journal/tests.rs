use std::fs;
use std::path::{Path, PathBuf};

use sluicedb_catalog::Change;
use sluicedb_rows::{ColumnType, PackedRows, Value};
use sluicedb_store::Bytes;
use sluicedb_xlog::ext::Extension;
use sluicedb_xlog::msgpack::{Cursor, Token};
use sluicedb_xlog::{Directory, Ending, Reader, Request};
use tempfile::tempdir;
use xxhash_rust::xxh3::xxh3_128;

use super::record::encode_within;
use super::writer::FILE_BYTES;
use super::{Encoded, Entry, Journal, Record, encode, read};
use crate::{Error, Result};

const TABLE: u32 = 7;
const TYPES: &[ColumnType] = &[ColumnType::BigInt, ColumnType::Text];
const WIDE: ColumnType = ColumnType::Numeric {
    precision: 38,
    scale: 5,
};

fn packed(types: &[ColumnType], rows: &[(Vec<Value>, i64)]) -> PackedRows {
    let mut packed = PackedRows::default();
    for (values, weight) in rows {
        packed.push_with(*weight, |out| {
            for (value, &column_type) in values.iter().zip(types) {
                value.write(column_type, out).unwrap();
            }
        });
    }
    packed
}

fn of_rows(types: &[ColumnType], rows: &PackedRows) -> Encoded {
    let rows = vec![(TABLE, types, rows)];
    encode(&Record {
        rows,
        ..Record::default()
    })
    .unwrap()
}

/// A commit of `count` rows, each with `len` letters.
fn commit(count: i64, len: usize) -> Encoded {
    let row = |id: i64| (vec![id.into(), "x".repeat(len).into()], 1);
    of_rows(
        TYPES,
        &packed(TYPES, &(0..count).map(row).collect::<Vec<_>>()),
    )
}

fn append(journal: &mut Journal, commit: &Encoded) -> bool {
    journal.append([commit].into_iter()).unwrap()
}

/// Writes a commit to a new journal, and reads it back.
fn through_journal(dir: &Path, commit: &Encoded) -> Entry {
    let mut journal = Journal::open(dir, [0, 0]).unwrap();
    append(&mut journal, commit);
    assert_eq!(journal.version(), commit.row_count());
    let entry = read(dir, 0, journal.version())
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    assert_eq!(entry.version, journal.version());
    entry
}

fn versions(dir: &Path, after: u64, through: u64) -> Result<Vec<u64>> {
    read(dir, after, through)?
        .map(|entry| Ok(entry?.version))
        .collect()
}

fn files(dir: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.sort();
    files
}

/// Where each block of a file starts, and where the last ends.
fn offsets(path: &Path) -> Vec<usize> {
    let mut reader = Reader::open(path).unwrap();
    let mut offsets = vec![reader.offset() as usize];
    while reader.next_block().unwrap().is_some() {
        offsets.push(reader.offset() as usize);
    }
    offsets
}

#[track_caller]
fn assert_fault<T>(outcome: Result<T>, expected: &str) {
    match outcome {
        Err(Error::Fault(message)) => assert!(message.contains(expected), "{message}"),
        Err(other) => panic!("{other:?}"),
        Ok(_) => panic!("no fault with {expected:?}"),
    }
}

#[track_caller]
fn assert_same(found: &PackedRows, expected: &PackedRows) {
    assert_eq!(found.len(), expected.len());
    found
        .iter()
        .zip(expected.iter())
        .for_each(|(found, expected)| assert_eq!(found, expected));
}

/// A value of each type, made of the low bits of a number.
fn every_type(bits: i128) -> Vec<(ColumnType, Value)> {
    let (narrow, bytes) = (bits as i64, bits.to_le_bytes());
    let text = String::from_utf8_lossy(&bytes).into_owned();
    vec![
        (ColumnType::Boolean, (bits & 1 == 1).into()),
        (ColumnType::SmallInt, (bits as i16).into()),
        (ColumnType::Integer, (bits as i32).into()),
        (ColumnType::BigInt, narrow.into()),
        (ColumnType::UnsignedBigInt, (bits as u64).into()),
        (ColumnType::Real, f32::from_bits(bits as u32).into()),
        (ColumnType::Double, f64::from_bits(bits as u64).into()),
        (
            WIDE,
            Value::Numeric {
                units: bits % 10_i128.pow(38),
                scale: 5,
            },
        ),
        (ColumnType::Text, text.clone().into()),
        (ColumnType::Json, text.into()),
        (ColumnType::Bytea, bytes.to_vec().into()),
        (ColumnType::Uuid, Value::Uuid(bytes)),
        (
            "uuid[]".parse().unwrap(),
            Value::Array(vec![Value::Null, Value::Uuid(bytes)]),
        ),
        (ColumnType::Date, Value::Date(bits as i32)),
        (ColumnType::Time, Value::Time(narrow)),
        (ColumnType::Timestamp, Value::Timestamp(narrow)),
        (ColumnType::TimestampTz, Value::TimestampTz(narrow)),
        (
            ColumnType::Interval,
            Value::Interval {
                months: bits as i32,
                days: (bits >> 7) as i32,
                nanoseconds: narrow,
            },
        ),
    ]
}

#[test]
fn every_value_comes_back_bit_for_bit() {
    let random = (0..3000_u32).map(|n| xxh3_128(&n.to_le_bytes()).cast_signed() >> (n % 128));
    // The ends of each width, which are also -0 and NaN.
    let powers = (0..127).map(|shift| 1 << shift);
    let infinities = [
        f64::INFINITY.to_bits().into(),
        f32::INFINITY.to_bits().into(),
    ];
    let ends = [
        10_i128.pow(38),
        86_400_000_000,
        253_402_300_800_000_000,
        62_135_596_800_000_000,
    ];
    let edges = powers
        .chain(infinities)
        .chain(ends)
        .flat_map(|n| [n - 1, n, n + 1, 1 - n, -n, -n - 1]);
    let (types, _): (Vec<_>, Vec<_>) = every_type(0).into_iter().unzip();
    let values = |bits| {
        every_type(bits)
            .into_iter()
            .map(|(_, value)| value)
            .collect()
    };
    let mut rows: Vec<_> = random.chain(edges).map(|bits| (values(bits), 1)).collect();
    rows.push((vec![Value::Null; types.len()], -1));
    let rows = packed(&types, &rows);

    let dir = tempdir().unwrap();
    let entry = through_journal(dir.path(), &of_rows(&types, &rows));
    assert_same(&entry.rows(|_| Some(types.clone())).unwrap()[0].1, &rows);
    let verified = Reader::open(&files(dir.path())[0])
        .unwrap()
        .verify()
        .unwrap();
    assert_eq!(
        (verified.rows, verified.ending),
        (rows.len() as u64, Ending::Open)
    );
}

#[test]
fn a_number_with_more_digits_than_its_column_comes_back() {
    let unlimited = [ColumnType::Numeric {
        precision: u8::MAX,
        scale: 5,
    }];
    let rows = [i128::MIN, i128::MAX].map(|units| (vec![Value::Numeric { units, scale: 5 }], 1));
    let rows = packed(&unlimited, &rows);
    let entry = through_journal(tempdir().unwrap().path(), &of_rows(&[WIDE], &rows));
    assert_same(&entry.rows(|_| Some(vec![WIDE])).unwrap()[0].1, &rows);
}

#[test]
fn other_readers_see_plain_values() {
    let (types, values): (Vec<_>, Vec<_>) = [
        (ColumnType::Integer, Value::from(-3)),
        (ColumnType::Text, "tea".into()),
        (
            WIDE,
            Value::Numeric {
                units: -1234,
                scale: 2,
            },
        ),
        (ColumnType::Uuid, Value::Uuid([0x11; 16])),
        (ColumnType::Date, Value::Date(2)),
        (ColumnType::TimestampTz, Value::TimestampTz(-1)),
        (ColumnType::Time, Value::Time(3_600_000_000)),
        (ColumnType::Time, Value::Time(45_296_000_500)),
    ]
    .into_iter()
    .unzip();
    let dir = tempdir().unwrap();
    through_journal(
        dir.path(),
        &of_rows(&types, &packed(&types, &[(values, 1)])),
    );

    let mut reader = Reader::open(&files(dir.path())[0]).unwrap();
    let dml = reader.next_row().unwrap().unwrap().dml().unwrap();
    let (519, Request::Insert { tuple }) = (dml.space_id, dml.request) else {
        panic!("{dml:?}")
    };
    let mut fields = Cursor::new(tuple);
    let shown = (0..fields.read_array_len().unwrap()).map(|_| match fields.read_token().unwrap() {
        Token::Int(number) => number.to_string(),
        Token::Str(text) => text.escape_ascii().to_string(),
        Token::Ext(code, payload) => match Extension::decode(code, payload).unwrap() {
            Extension::Decimal(decimal) => decimal.to_string(),
            Extension::Uuid(uuid) => uuid.to_string(),
            Extension::Datetime(time) => format!("{}s+{}ns", time.seconds, time.nanoseconds),
            other => panic!("{other:?}"),
        },
        other => panic!("{other:?}"),
    });
    assert_eq!(
        shown.collect::<Vec<_>>().join(" "),
        "-3 tea -12.34000 11111111-1111-1111-1111-111111111111 172800s+0ns -1s+999999000ns 01:00:00 12:34:56.000500"
    );
}

#[test]
fn every_part_of_a_record_comes_back_and_secrets_are_not_legible() {
    let change = |kind, json: Option<&str>| Change {
        kind,
        id: 3,
        json: json.map(str::to_owned),
    };
    let definitions = [
        change('t', Some(r#"{"name":"orders"}"#)),
        change('s', Some(r#"{"password":"sésame hunter2"}"#)),
        change('i', None),
    ];
    let notes = [
        (Bytes::from("a"), Some(Bytes::new())),
        (Bytes::from("b"), None),
    ];
    let replacements = [(9, vec![0, 255], Vec::new())];
    let weighted =
        [-1, 1, 3, i64::MIN, 1, i64::MAX].map(|weight| (vec![weight.into(), "a".into()], weight));
    let (rows, no_columns) = (packed(TYPES, &weighted), packed(&[], &[(Vec::new(), 2)]));
    let record = Record {
        definitions: &definitions,
        rows: vec![(0, TYPES, &rows), (8, TYPES, &rows), (9, &[], &no_columns)],
        notes: &notes,
        replacements: &replacements,
    };
    let dir = tempdir().unwrap();
    let entry = through_journal(dir.path(), &encode(&record).unwrap());
    assert!(entry.definitions == definitions);
    assert_eq!(entry.notes, notes);
    assert_eq!(entry.replacements, replacements);
    let found = entry
        .rows(|relation| (relation != 8).then(|| TYPES.to_vec()))
        .unwrap();
    let [(0, first), (9, second)] = &found[..] else {
        panic!("{found:?}")
    };
    assert_same(first, &rows);
    assert_same(second, &no_columns);

    let file = fs::read(&files(dir.path())[0]).unwrap();
    let file = String::from_utf8_lossy(&file);
    assert!(file.contains("orders") && !file.contains("hunter2"));
}

#[test]
fn an_empty_record_still_has_a_version() {
    let entry = through_journal(
        tempdir().unwrap().path(),
        &encode(&Record::default()).unwrap(),
    );
    assert_eq!(entry.version, 1);
    assert!(entry.rows(|_| Some(Vec::new())).unwrap().is_empty());
}

#[test]
fn a_row_may_lack_columns_but_must_fit_those_it_has() {
    let rows = packed(
        TYPES,
        &[(vec![1.into()], -1), (vec![1.into(), "a".into()], 1)],
    );
    let entry = through_journal(tempdir().unwrap().path(), &of_rows(TYPES, &rows));
    let wider = [TYPES, &[ColumnType::Date]].concat();
    assert_same(&entry.rows(|_| Some(wider.clone())).unwrap()[0].1, &rows);
    for types in [&TYPES[..1], &[ColumnType::BigInt; 2]] {
        assert_fault(
            entry.rows(|_| Some(types.to_vec())),
            "does not fit the columns of relation 7",
        );
    }
    let rows = vec![(TABLE, &TYPES[..1], &rows)];
    assert_fault(
        encode(&Record {
            rows,
            ..Record::default()
        }),
        "damaged",
    );
}

#[test]
fn a_record_past_the_limit_is_refused() {
    let rows = packed(TYPES, &[(vec![1.into(), "x".repeat(1000).into()], 1)]);
    let record = Record {
        rows: vec![(TABLE, TYPES, &rows)],
        ..Record::default()
    };
    let size = encode(&record).unwrap().size();
    assert!(encode_within(&record, size).is_ok());
    assert!(matches!(
        encode_within(&record, size - 1),
        Err(Error::TooLarge(_))
    ));
}

#[test]
fn a_group_is_one_block_of_commits_that_are_read_by_version() {
    let dir = tempdir().unwrap();
    let dir = &dir.path().join("journal");
    let mut journal = Journal::open(dir, [0, 0]).unwrap();
    let group = [commit(2, 100_000), commit(1, 1), commit(3, 100_000)];
    assert!(!journal.append(group.iter()).unwrap());
    assert_eq!(offsets(&files(dir)[0]).len(), 2);
    assert_eq!(versions(dir, 0, 6).unwrap(), [2, 3, 6]);
    assert_eq!(versions(dir, 2, 3).unwrap(), [3]);
    assert!(versions(dir, 6, 6).unwrap().is_empty());
    assert_fault(
        versions(dir, 0, 7),
        "it ends at version 6, before version 7",
    );
    assert_fault(versions(dir, 0, 5), "no commit has version 5");
    assert_fault(versions(dir, 1, 6), ".xlog at byte");
    assert_fault(Journal::open(dir, [0, 0]), "another writer");
}

#[test]
fn a_torn_tail_is_dropped_unless_the_database_has_reached_it() {
    let dir = tempdir().unwrap();
    let dir = dir.path();
    let mut journal = Journal::open(dir, [0, 0]).unwrap();
    append(&mut journal, &commit(1, 5));
    append(&mut journal, &commit(2, 5));
    drop(journal);
    let path = &files(dir)[0];
    let (whole, offsets) = (fs::read(path).unwrap(), offsets(path));
    for stop in (offsets[1]..offsets[2]).step_by(11) {
        for zeros in [0, 4096] {
            files(dir)
                .iter()
                .for_each(|file| fs::remove_file(file).unwrap());
            let torn = [&whole[..stop], &vec![0; zeros]].concat();
            fs::write(path, &torn).unwrap();
            let place = format!(
                "{} at byte {}: it ends at version 1",
                path.display(),
                offsets[1]
            );
            assert_fault(Journal::open(dir, [0, 3]), &place);
            assert_eq!(fs::read(path).unwrap(), torn);

            let mut journal = Journal::open(dir, [0, 1]).unwrap();
            assert_eq!(journal.version(), 1);
            append(&mut journal, &commit(4, 5));
            assert_eq!(versions(dir, 0, 5).unwrap(), [1, 5]);
        }
    }
}

#[test]
fn damage_and_holes_are_refused_with_their_place() {
    let dir = tempdir().unwrap();
    let dir = dir.path();
    for _ in 0..3 {
        let mut journal = Journal::open(dir, [0, 0]).unwrap();
        (0..2).for_each(|_| assert!(!append(&mut journal, &commit(1, 5))));
    }
    let files = files(dir);
    for path in &files {
        let (whole, offsets) = (fs::read(path).unwrap(), offsets(path));
        let (mut flipped, mut zeroed) = (whole.clone(), whole.clone());
        flipped[offsets[2] - 1] ^= 1;
        zeroed[offsets[0]..offsets[1]].fill(0);
        for (damaged, offset) in [(flipped, offsets[1]), (zeroed, offsets[0])] {
            fs::write(path, damaged).unwrap();
            let place = format!("{} at byte {offset}: damaged block", path.display());
            assert_fault(Journal::open(dir, [0, 0]), &place);
            assert_fault(versions(dir, 0, 6), &place);
        }
        fs::write(path, whole).unwrap();
    }
    fs::remove_file(&files[1]).unwrap();
    assert_fault(
        Journal::open(dir, [0, 0]),
        &format!("{} does not follow", files[2].display()),
    );
    assert_fault(versions(dir, 0, 6), &files[2].display().to_string());
}

#[test]
fn a_journal_that_is_gone_is_not_made_anew() {
    let dir = tempdir().unwrap();
    assert_fault(
        Journal::open(dir.path(), [0, 5]),
        "has no files, but the database has reached version 5",
    );
    let missing = dir.path().join("journal");
    assert_fault(
        Journal::open(&missing, [0, 5]),
        &missing.display().to_string(),
    );
    assert!(files(dir.path()).is_empty());
}

#[test]
fn full_files_are_closed_and_trimmed_whole() {
    let dir = tempdir().unwrap();
    let dir = dir.path();
    let mut journal = Journal::open(dir, [0, 0]).unwrap();
    let half = commit(1, FILE_BYTES as usize / 2);
    assert!(!append(&mut journal, &half));
    assert!(append(&mut journal, &half));
    assert!(!append(&mut journal, &commit(1, 5)));
    journal.trim(1).unwrap();
    assert_eq!(versions(dir, 1, 3).unwrap(), [2, 3]);
    journal.trim(2).unwrap();
    assert_eq!(versions(dir, 2, 3).unwrap(), [3]);
    assert_fault(versions(dir, 1, 3), ".xlog");
}

#[test]
fn reopening_piles_up_no_files() {
    let dir = tempdir().unwrap();
    let dir = dir.path();
    let mut version = 0;
    for round in 0..12 {
        let mut journal = Journal::open(dir, [0, version]).unwrap();
        assert_eq!(journal.version(), version);
        if round % 3 == 0 {
            append(&mut journal, &commit(1, 5));
            version += 1;
            journal.trim(version).unwrap();
        }
        if round % 2 == 0 {
            journal.close().unwrap();
        }
        assert!(files(dir).len() <= 2, "{:?}", files(dir));
        Directory::open(dir).unwrap().check_chain().unwrap();
    }
}
