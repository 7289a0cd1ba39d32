//! Any payload behind a good checksum. The input is a byte of choices, a byte that says where to
//! cut the payload into two blocks, and the payload.

use sluicedb_xlog::{Body, FileType, Reader, Row, Writer};

use crate::journal::{self, END_MARKER, Mode, Reading, block, header};

const COMPRESS: u8 = 1;
/// The payload is taken for a zstd frame as it is.
const IS_FRAME: u8 = 2;

/// Encoded rows: some transactions of the example, and bodies that it lacks.
pub(crate) fn samples() -> Vec<Vec<u8>> {
    let mut samples = [
        &b"\x82\x00\x1f\x03\x01\x84\x02\x01\x03\x05\x53\x02\x26\x81\x01\x05"[..],
        b"\x81\x00\x1e\x84\x00\x02\x01\x01\x03\x81\x01\x05\x05\xc3",
        b"\x81\x00\x09\x84\x10\x01\x15\x01\x28\x90\x21\x91\x01",
        b"\x81\x00\x12\x83\x10\x01\x37\x91\x01\x38\x90",
        b"\x81\x00\x11\x82\x10\x01\x36\xd4\x08\x00",
        b"\x81\x00\x02\x81\x21\x92\x05\x81\x01\x02",
        b"\x83\x00\x0c\x03\x01\x08\x00\x84\x00\x0c\x03\x02\x08\x01\x09\x07",
    ]
    .map(Vec::from)
    .to_vec();
    let mut reader = Reader::new(journal::EXAMPLES[1]).unwrap();
    while let Some(transaction) = reader.next_transaction().unwrap() {
        samples.push(transaction.bytes().to_vec());
    }
    samples
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let forms = |rows: &Vec<u8>| {
        let frame = zstd::bulk::compress(rows, 1).unwrap();
        [(0, rows), (COMPRESS, rows), (IS_FRAME, &frame)]
            .map(|(choices, payload)| [&[choices, 0], &payload[..]].concat())
    };
    samples().iter().flat_map(forms).collect()
}

pub(crate) fn check(input: &[u8]) {
    let [choices, cut, ref payload @ ..] = *input else {
        return;
    };
    let header = header([FileType::Xlog, FileType::Snap][usize::from(choices >> 7)]);
    let file_of = |frame: &dyn Fn(&[u8]) -> Vec<u8>| {
        let (first, second) = payload.split_at(payload.len().min(cut.into()));
        let parts = [first, second].into_iter().filter(|part| !part.is_empty());
        let mut file = header.to_string().into_bytes();
        parts.for_each(|part| file.extend(frame(part)));
        [&file[..], if choices & 4 == 0 { END_MARKER } else { b"" }].concat()
    };
    let file = file_of(&|part| block(part, choices & IS_FRAME != 0));
    let reading = journal::read_every_way(&file);
    if choices & (COMPRESS | IS_FRAME) == COMPRESS {
        let packed = file_of(&|part| block(&zstd::bulk::compress(part, 1).unwrap(), true));
        let unpacked = journal::read_every_way(&packed);
        assert_eq!(unpacked.rows, reading.rows);
        assert_eq!(unpacked.error.is_some(), reading.error.is_some());
    }

    let mut reader = journal::options().read(&file[..]).unwrap();
    let mut writer = unordered_writer();
    while let Ok(Some(transaction)) = reader.next_transaction() {
        transaction.rows().for_each(check_body);
        writer.copy_transaction(&transaction).unwrap();
        check_encoding(transaction.first());
    }
    let copy = Reading::of(&writer.finish().unwrap()[..], Mode::Transactions, false);
    assert_eq!((copy.rows, copy.error), (reading.rows, None));
}

/// A snapshot, unlike an xlog, takes LSNs in any order.
fn unordered_writer() -> Writer<Vec<u8>> {
    journal::writer(&header(FileType::Snap))
}

/// A row that was read can be written as a transaction of its own, and reads back the same.
fn check_encoding(mut row: Row<'_>) {
    row.tsn = row.lsn;
    row.flags.0 |= 1;
    let mut writer = unordered_writer();
    writer.write_transaction([row]).unwrap();
    let written = Reading::of(&writer.finish().unwrap()[..], Mode::Rows, false);
    assert_eq!(written.rows, [journal::OwnedRow::of(row)]);
}

fn check_body(row: Row<'_>) {
    match row.decode() {
        Ok(Body::Dml(dml)) => {
            assert_eq!(row.space_id(), Ok(Some(dml.space_id)));
            assert_eq!(dml.encode(&mut Vec::new()).dml(), Ok(dml));
        }
        Ok(Body::Synchro(synchro)) => {
            let again = &mut Vec::new();
            assert_eq!(synchro.encode(row.row_type, again).synchro(), Ok(synchro));
            synchro.vclock();
        }
        Ok(Body::Raft(raft)) => _ = raft.vclock(),
        _ => _ = row.space_id(),
    }
    let _ = row.fields().map(Iterator::count);
    let _ = row.vylog_record().map(|record| record.fields.count());
}
