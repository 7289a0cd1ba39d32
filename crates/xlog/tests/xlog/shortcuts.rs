//! The quick ways through a file agree with reading it a transaction at a time.

use std::fmt;
use std::io::{self, Read};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use sluicedb_xlog::{
    Dml, Ending, ErrorKind, FileType, Limits, ReadOptions, Reader, Request, Result, Row, RowType,
    VClock, WriteOptions,
};

use crate::support::{BODY, END_MARKER, ROW, assemble, blocks, cases, frame, header};

/// The type and body of a row. The first five are sound.
fn contents(choice: usize) -> (RowType, Vec<u8>) {
    match choice {
        0 => (RowType::REPLACE, BODY.into()),
        1 => (RowType::NOP, Vec::new()),
        2 => (RowType::CONFIRM, b"\x82\x02\x01\x03\x05".into()),
        3 => (RowType::DELETE, b"\x82\x10\x07\x20\x91\x05".into()),
        // Data that a search for the start of a block takes for one.
        4 => {
            let mut body = b"\x82\x10\xcd\x02\x07\x21\x91".to_vec();
            rmp::encode::write_bin(&mut body, &blocks(&[&[900], &[901], &[902]])).unwrap();
            (RowType::INSERT, body)
        }
        5 => (RowType::UPDATE, BODY.into()),
        6 => (RowType::CONFIRM, b"\x81\x02\x01".into()),
        _ => (RowType::INSERT, b"\x82\x10\xcd\x02\x07\x21\x05".into()),
    }
}

#[derive(Debug, Clone)]
struct RowPlan {
    contents: usize,
    replica_id: u32,
    repeats_lsn: bool,
    commits: bool,
    ends_block: bool,
    compresses: bool,
}

fn row_plans() -> impl Strategy<Value = RowPlan> {
    let contents = prop_oneof![1000 => Just(0), 500 => 1..5usize, 1 => 5..8usize];
    let replica_id = prop_oneof![8 => Just(1), 1 => 0..3u32];
    let chances = [0.002, 0.7, 0.4, 0.3].map(prop::bool::weighted);
    (contents, replica_id, chances).prop_map(
        |(contents, replica_id, [repeats_lsn, commits, ends_block, compresses])| RowPlan {
            contents,
            replica_id,
            repeats_lsn,
            commits,
            ends_block,
            compresses,
        },
    )
}

/// Encodes the rows by hand, since a writer would refuse some. `split` is a row after which a block
/// ends in any case, followed by an empty one.
fn encode(plans: &[RowPlan], split: usize) -> Vec<u8> {
    let (mut file, mut payload) = (Vec::new(), Vec::new());
    let (mut vclock, mut tsn) = (VClock::new(), None);
    for (index, plan) in plans.iter().enumerate() {
        let (row_type, body) = contents(plan.contents);
        let lsn = vclock.get(plan.replica_id) + u64::from(!plan.repeats_lsn);
        vclock.set(plan.replica_id, lsn);
        let is_last = index + 1 == plans.len();
        let commits = plan.commits || is_last;
        let header = [
            (0, row_type.0.into()),
            (2, plan.replica_id.into()),
            (3, lsn),
            (8, lsn.wrapping_sub(*tsn.get_or_insert(lsn))),
            (9, commits.into()),
        ];
        payload.push(0x85);
        for (key, value) in header {
            payload.push(key);
            rmp::encode::write_uint(&mut payload, value).unwrap();
        }
        payload.extend(body);
        tsn = tsn.filter(|_| !commits);
        if commits && plan.ends_block || is_last || index == split {
            if plan.compresses {
                payload = zstd::bulk::compress(&payload, 1).unwrap();
            }
            file.extend(frame(&std::mem::take(&mut payload), plan.compresses));
        }
        if index == split {
            file.extend(frame(&[], false));
        }
    }
    file
}

#[derive(Clone)]
struct Case {
    file: Vec<u8>,
    /// Whether reading fails where the file would end.
    fails: bool,
    options: ReadOptions,
}

impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (file, fails, options) = (self.file.escape_ascii(), self.fails, &self.options);
        write!(f, "b\"{file}\", fails: {fails}, {options:?}")
    }
}

struct Failing(bool);

impl Read for Failing {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        match std::mem::take(&mut self.0) {
            true => Err(io::Error::other("the disk is gone")),
            false => Ok(0),
        }
    }
}

impl Case {
    fn open(&self, threads: usize) -> Reader<impl Read> {
        let source = self.file.chain(Failing(self.fails));
        self.options.clone().threads(threads).read(source).unwrap()
    }
}

fn files() -> impl Strategy<Value = Case> {
    let file_type = prop_oneof![5 => Just(FileType::Xlog), 1 => Just(FileType::Snap)];
    let damage = [0.3, 0.2].map(|chance| prop::option::weighted(chance, any::<Index>()));
    let choices = [0.1, 0.3, 0.1].map(prop::bool::weighted);
    let plans = (vec(row_plans(), 1..250), 0..600usize);
    (plans, file_type, damage, choices).prop_map(
        |((plans, split), file_type, [flip, cut], [fails, salvage, is_limited])| {
            let mut blocks = [&encode(&plans, split)[..], &END_MARKER].concat();
            if let Some(place) = flip {
                *place.get_mut(&mut blocks) ^= 0x10;
            }
            blocks.truncate(cut.map_or(usize::MAX, |place| place.index(blocks.len())));
            let mut header = header("{}");
            header.file_type = file_type;
            let limits = match is_limited {
                true => Limits::default().decoded_bytes(500).block_bytes(600),
                false => Limits::default(),
            };
            Case {
                file: [header.to_string().as_bytes(), &blocks].concat(),
                fails,
                options: ReadOptions::new().salvage(salvage).limits(limits),
            }
        },
    )
}

/// An outcome, with where the reader stopped and what it passed over.
fn describe<T: fmt::Debug>(outcome: Result<T>, reader: &Reader<impl Read>) -> String {
    let (offset, ending, skipped) = (reader.offset(), reader.ending(), reader.skipped());
    format!("{outcome:?} at {offset}, {ending:?}, skipped {skipped:?}")
}

type Summary = (u64, u64, VClock, Option<Ending>);

fn verify_slowly(reader: &mut Reader<impl Read>) -> Result<Summary> {
    let is_xlog = reader.header().file_type == FileType::Xlog;
    let (mut transactions, mut rows, mut vclock) = (0, 0, reader.header().vclock.clone());
    while let Some(transaction) = reader.next_transaction()? {
        for row in transaction.rows() {
            row.decode().map_err(|cause| transaction.locate(cause))?;
            rows += 1;
        }
        for row in transaction.rows().filter(|_| is_xlog) {
            if vclock.covers(&row) {
                return Err(transaction.locate(ErrorKind::LsnOrder {
                    replica_id: row.replica_id,
                    lsn: row.lsn,
                    previous: vclock.get(row.replica_id),
                }));
            }
            vclock.advance(&row);
        }
        transactions += 1;
    }
    Ok((transactions, rows, vclock, reader.ending()))
}

#[track_caller]
fn assert_verifies_alike(case: &Case) -> String {
    let mut reader = case.open(1);
    let expected = describe(verify_slowly(&mut reader), &reader);
    for threads in [1, 3] {
        let mut reader = case.open(threads);
        let outcome = (reader.verify()).map(|found| {
            let ending = Some(found.ending);
            (found.transactions, found.rows, found.vclock, ending)
        });
        assert_eq!(describe(outcome, &reader), expected, "{threads} threads");
    }
    expected
}

type OwnedRows = Vec<(Row<'static>, Vec<u8>)>;

fn own(rows: &mut OwnedRows, row: &Row<'_>) {
    rows.push((row.with_body(&[]), row.body.to_vec()));
}

fn rows_in(blocks: &[u8]) -> OwnedRows {
    let (file, mut rows) = (assemble(&[blocks]), Vec::new());
    let mut reader = Reader::new(&file[..]).unwrap();
    while let Some(transaction) = reader.next_transaction().unwrap() {
        transaction.rows().for_each(|row| own(&mut rows, &row));
    }
    assert_eq!(reader.ending(), Some(Ending::Open));
    rows
}

/// Reads all rows, by the shortcuts wherever `accept` allows. Returns how many came in stretches.
fn read(
    reader: &mut Reader<impl Read>,
    accept: impl Fn(&Row<'_>) -> bool + Sync,
    rows: &mut OwnedRows,
) -> Result<u64> {
    let note = |seen: &mut OwnedRows, row: &Row<'_>| {
        own(seen, row);
        accept(row)
    };
    let mut in_stretches = 0;
    loop {
        reader.pass_stretches(&Vec::new(), note, |stretch, mut seen| {
            assert_eq!(rows_in(stretch.bytes()), seen);
            assert!(seen.iter().all(|(row, _)| accept(row)));
            let commits = seen.iter().filter(|(row, _)| row.is_commit()).count();
            assert_eq!(stretch.transactions(), commits as u64);
            assert_eq!(stretch.rows(), seen.len() as u64);
            in_stretches += stretch.rows();
            rows.append(&mut seen);
            Ok(true)
        })?;
        let mut seen = Vec::new();
        if let Some((block, count)) = reader.next_block_if_rows(|row| note(&mut seen, row))? {
            assert_eq!(rows_in(block.bytes()), seen);
            assert!(seen.iter().all(|(row, _)| accept(row)));
            assert_eq!(count, seen.len() as u64);
            rows.append(&mut seen);
        } else if let Some(transaction) = reader.next_transaction()? {
            transaction.rows().for_each(|row| own(rows, &row));
        } else {
            return Ok(in_stretches);
        }
    }
}

proptest! {
    #![proptest_config(cases(400))]

    #[test]
    fn verify_finds_what_a_plain_reading_does(case in files()) {
        assert_verifies_alike(&case);
    }

    #[test]
    fn whole_blocks_hold_the_rows_that_a_plain_reading_gives(case in files(), refused in 1..300u64) {
        let (mut reader, mut expected) = (case.open(1), Vec::new());
        let outcome = loop {
            match reader.next_transaction() {
                Ok(Some(found)) => found.rows().for_each(|row| own(&mut expected, &row)),
                end => break end.map(drop),
            }
        };
        let end = describe(outcome, &reader);
        for threads in [1, 3] {
            let (mut reader, mut rows) = (case.open(threads), Vec::new());
            let outcome = read(&mut reader, |row| row.lsn != refused, &mut rows).map(drop);
            prop_assert_eq!(&describe(outcome, &reader), &end);
            prop_assert_eq!(&rows, &expected);
        }
    }
}

#[test]
fn an_lsn_out_of_order_is_found_wherever_threads_divide_the_file() {
    for repeated in 2..60 {
        let lsns = (1..60).map(|lsn| lsn - u64::from(lsn == repeated));
        let parts: Vec<_> = lsns.map(|lsn| blocks(&[&[lsn]])).collect();
        let case = Case {
            file: assemble(&[&parts.concat()]),
            fails: false,
            options: ReadOptions::new(),
        };
        assert!(assert_verifies_alike(&case).contains("LsnOrder"));
    }
}

#[test]
fn threads_take_a_long_file_but_for_its_largest_blocks() {
    let options = WriteOptions::new().block_bytes(0).compression(None);
    let mut writer = options.write(Vec::new(), &header("{}")).unwrap();
    for lsn in 1..=1000 {
        let len = match lsn {
            900 => 5 << 20,
            _ if lsn % 100 == 0 => 300 << 10,
            _ => 10 << 10,
        };
        let (mut tuple, mut body) = (vec![0x91], Vec::new());
        rmp::encode::write_bin(&mut tuple, &vec![7; len]).unwrap();
        let row = Dml::new(512, Request::Insert { tuple: &tuple }).encode(&mut body);
        let rows = [row.at(1, 2 * lsn - 1), ROW.at(1, 2 * lsn)];
        writer.write_transaction(rows).unwrap();
    }
    let mut case = Case {
        file: writer.finish().unwrap(),
        fails: false,
        options: ReadOptions::new(),
    };
    assert!(assert_verifies_alike(&case).starts_with("Ok((1000, 2000"));
    let mut rows = Vec::new();
    let in_stretches = read(&mut case.open(2), |_| true, &mut rows).unwrap();
    assert_eq!((rows.len(), in_stretches), (2000, 1998));

    case.file[9 << 20] ^= 1;
    assert!(assert_verifies_alike(&case).starts_with("Err"));
}
