//! Any transactions come back as they were written, by every way of reading and copying.

use std::io::{self, Read};

use proptest::prelude::*;
use sluicedb_xlog::{
    Ending, FileHeader, FileType, Flags, OwnedTransaction, Reader, Row, RowType, Transaction,
    VClock, WriteOptions, Writer,
};

use crate::support::{END_MARKER, INSTANCE, ROW, assemble, cases, frame, header, read_lsns};

/// Transactions, each as the headers and bodies that a reader must return.
#[derive(Debug, Clone)]
pub(crate) struct Log(pub(crate) Vec<Vec<(Row<'static>, Vec<u8>)>>);

impl Log {
    pub(crate) fn write(&self, header: &FileHeader, options: &WriteOptions) -> Vec<u8> {
        let mut writer = options.write(Vec::new(), header).unwrap();
        for rows in &self.0 {
            let unassigned = rows.iter().map(|(row, body)| {
                let mut row = row.with_body(body);
                (row.tsn, row.flags.0) = (77, row.flags.0 ^ Flags::COMMIT.0);
                row
            });
            writer.write_transaction(unassigned).unwrap();
        }
        writer.finish().unwrap()
    }

    pub(crate) fn read<R: Read>(reader: &mut Reader<R>) -> (Self, sluicedb_xlog::Result<()>) {
        let mut log = Vec::new();
        loop {
            match reader.next_transaction() {
                Ok(Some(transaction)) => log.push(transaction.rows().map(own).collect()),
                end => return (Self(log), end.map(drop)),
            }
        }
    }
}

fn own(row: Row<'_>) -> (Row<'static>, Vec<u8>) {
    (row.with_body(&[]), row.body.to_vec())
}

pub(crate) fn log(transactions: usize, body_bytes: usize) -> impl Strategy<Value = Log> {
    let row_type = prop::sample::select(vec![
        RowType::INSERT,
        RowType::NOP,
        RowType::CONFIRM,
        RowType(300),
    ]);
    // Few distinct bytes, so that bodies compress, and those of the markers, to mislead a reader.
    let data = prop::collection::vec(
        prop::sample::select(vec![0, 0xd5, 0xba, 0x0b, 0xab]),
        0..body_bytes,
    );
    let step = prop_oneof![Just(1u64), 1..1u64 << 40];
    let row = (row_type, prop::bool::weighted(0.2), step, 0..3u64, data);
    let transaction = (1..32u32, 0..4u8, 0..2u32, prop::collection::vec(row, 1..4));
    prop::collection::vec(transaction, 0..transactions).prop_map(|transactions| {
        let mut clock = VClock::new();
        let mut log = Vec::new();
        for (replica_id, wait_flags, time, specs) in transactions {
            let mut rows = Vec::new();
            for (row_type, is_local, step, stream_id, data) in specs {
                let replica_id = if is_local { 0 } else { replica_id };
                let mut row = Row::new(row_type, &[]).at(replica_id, clock.get(replica_id) + step);
                clock.advance(&row);
                (row.group_id, row.stream_id, row.flags) = (is_local.into(), stream_id, Flags(0));
                row.timestamp = f64::from(time) * 1.7e9;
                let mut body = Vec::new();
                if row_type != RowType::NOP {
                    rmp::encode::write_bin(&mut body, &data).unwrap();
                }
                rows.push((row, body));
            }
            let tsn = rows
                .iter()
                .find(|(row, _)| !row.is_local())
                .unwrap_or(&rows[0])
                .0
                .lsn;
            rows.iter_mut().for_each(|(row, _)| row.tsn = tsn);
            rows.last_mut().unwrap().0.flags = Flags(wait_flags << 1 | 1);
            log.push(rows);
        }
        Log(log)
    })
}

pub(crate) fn options() -> impl Strategy<Value = WriteOptions> {
    let block_bytes = prop_oneof![Just(0), 0..300usize, Just(128 << 10)];
    (block_bytes, prop::option::of(1..4), 0..200usize).prop_map(|(block_bytes, level, from)| {
        WriteOptions::new()
            .block_bytes(block_bytes)
            .compression(level)
            .compress_from_bytes(from)
    })
}

/// Copies the transactions that `keep` accepts, in their blocks where it accepts all.
fn filter(file: &[u8], keep: impl Fn(&Transaction<'_>) -> bool) -> Vec<u8> {
    let mut reader = Reader::new(file).unwrap();
    let mut copy = Writer::new(Vec::new(), reader.header()).unwrap();
    loop {
        if let Some(block) = reader.next_block_if(&keep).unwrap() {
            copy.write_block(&block).unwrap();
        } else if let Some(transaction) = reader.next_transaction().unwrap() {
            if keep(&transaction) {
                copy.copy_transaction(&transaction).unwrap();
            }
        } else {
            return copy.finish().unwrap();
        }
    }
}

/// Gives a few bytes at a time, and is interrupted in between.
struct Trickle<'a>(&'a [u8], usize, bool);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.2 = !self.2;
        if self.2 {
            return Err(io::ErrorKind::Interrupted.into());
        }
        (&mut self.0).take(self.1 as u64).read(buffer)
    }
}

proptest! {
    #![proptest_config(cases(100))]

    #[test]
    fn transactions_come_back(
        log in log(30, 400),
        options in options(),
        file_type in prop::sample::select(vec![FileType::Xlog, FileType::Snap, FileType::Vylog, FileType::Run, FileType::Index]),
        read_bytes in 1..300usize,
    ) {
        let header = FileHeader::new(file_type, INSTANCE, VClock::new());
        let file = log.write(&header, &options);

        let mut reader = Reader::new(Trickle(&file, read_bytes, false)).unwrap();
        prop_assert_eq!(reader.header(), &header);
        let (read, end) = Log::read(&mut reader);
        end.unwrap();
        prop_assert_eq!(&read.0, &log.0);
        prop_assert_eq!(reader.ending(), Some(Ending::Closed));

        let (mut reader, mut rows) = (Reader::new(&file[..]).unwrap(), Vec::new());
        while let Some(row) = reader.next_row().unwrap() {
            rows.push(own(row));
        }
        prop_assert_eq!(rows, log.0.concat());

        let mut reader = Reader::new(&file[..]).unwrap();
        let mut copy = Writer::new(Vec::new(), &header).unwrap();
        while let Some(block) = reader.next_block().unwrap() {
            prop_assert!(file[block.offset() as usize..].starts_with(block.bytes()));
            copy.write_block(&block).unwrap();
        }
        prop_assert_eq!(&copy.finish().unwrap(), &file);

        let mut reader = Reader::new(&file[..]).unwrap();
        let mut copy = options.write(Vec::new(), &header).unwrap();
        while let Some(transaction) = reader.next_transaction().unwrap() {
            copy.copy_transaction(&OwnedTransaction::from(transaction).as_transaction()).unwrap();
        }
        prop_assert_eq!(&copy.finish().unwrap(), &file);
    }

    #[test]
    fn a_transaction_may_span_blocks(log in log(8, 60), splits in prop::collection::vec(0..3, 24)) {
        let whole = log.write(&header("{}"), &WriteOptions::new().compression(None));
        let mut reader = Reader::new(&whole[..]).unwrap();
        let payload = reader.next_block().unwrap().map_or(Vec::new(), |block| block.payload().to_vec());
        let mut rows = sluicedb_xlog::msgpack::Cursor::new(&payload);
        let (mut blocks, mut pending) = (Vec::new(), Vec::new());
        for ((_, body), split) in log.0.concat().iter().zip(splits) {
            pending.extend(rows.read_raw().unwrap());
            if !body.is_empty() {
                pending.extend(rows.read_raw().unwrap());
            }
            match split {
                0 => continue,
                1 => blocks.extend(frame(&pending, false)),
                _ => blocks.extend(frame(&zstd::encode_all(&pending[..], 1).unwrap(), true)),
            }
            pending.clear();
        }
        let file = assemble(&[&blocks, &frame(&pending, false), &END_MARKER]);
        let (read, end) = Log::read(&mut Reader::new(&file[..]).unwrap());
        end.unwrap();
        prop_assert_eq!(&read.0, &log.0);

        let copy = filter(&file, |transaction| transaction.row_count() != 2);
        let kept: Vec<_> = log.0.into_iter().filter(|rows| rows.len() != 2).collect();
        prop_assert_eq!(Log::read(&mut Reader::new(&copy[..]).unwrap()).0.0, kept);
    }
}

#[test]
fn a_transaction_may_be_larger_than_every_buffer() {
    for compression in [None, Some(1)] {
        let options = WriteOptions::new().compression(compression);
        let mut writer = options.write(Vec::new(), &header("{}")).unwrap();
        let expected = [
            vec![1],
            (2..40_000).collect(),
            (40_000..44_098).collect(),
            vec![44_098],
        ];
        for lsns in &expected {
            writer
                .write_transaction(lsns.iter().map(|lsn| ROW.at(1, *lsn)))
                .unwrap();
            writer.end_block().unwrap();
        }
        let file = writer.finish().unwrap();
        let (read, end) = read_lsns(&mut Reader::new(&file[..]).unwrap());
        end.unwrap();
        assert!(read == expected);

        let mut reader = Reader::new(&file[..]).unwrap();
        let mut copy = Writer::new(Vec::new(), reader.header()).unwrap();
        while let Some(block) = reader.next_block().unwrap() {
            copy.write_block(&block).unwrap();
        }
        assert_eq!(copy.size(), file.len() as u64 - 4);
        assert!(copy.finish().unwrap() == file);
    }
}

#[test]
fn a_filter_can_forward_the_blocks_that_it_keeps_whole() {
    let mut writer = WriteOptions::new()
        .compress_from_bytes(0)
        .write(Vec::new(), &header("{}"))
        .unwrap();
    for lsn in 1..=30 {
        writer.write_transaction([ROW.at(1, lsn)]).unwrap();
        if lsn % 10 == 0 {
            writer.end_block().unwrap();
        }
    }
    let file = writer.finish().unwrap();

    let copy = filter(&file, |transaction| transaction.tsn() != 15);
    let kept: Vec<_> = (1..=30).filter(|lsn| *lsn != 15).collect();
    assert_eq!(
        read_lsns(&mut Reader::new(&copy[..]).unwrap()).0.concat(),
        kept
    );
    let mut reader = Reader::new(&copy[..]).unwrap();
    let compressed = [(); 3].map(|()| reader.next_block().unwrap().unwrap().is_compressed());
    assert_eq!(compressed, [true, false, true]);
}
