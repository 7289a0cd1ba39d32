//! Makes journal files, and reads them in every mode.

use std::io::Read;

use sluicedb_xlog::{
    Ending, FileHeader, FileType, Limits, ReadOptions, Reader, Result, Row, Uuid, VClock, Writer,
};

pub(crate) const END_MARKER: &[u8] = b"\xd5\x10\xad\xed";

pub(crate) const EXAMPLES: [&[u8]; 2] = [
    include_bytes!("../../../docs/examples/journal/00000000000000000152.snap"),
    include_bytes!("../../../docs/examples/journal/00000000000000000152.xlog"),
];

pub(crate) fn header(file_type: FileType) -> FileHeader {
    FileHeader::new(file_type, Uuid::from_u128(1), VClock::new())
}

pub(crate) fn writer(header: &FileHeader) -> Writer<Vec<u8>> {
    Writer::new(Vec::new(), header).unwrap()
}

/// Frames any payload with a good checksum.
pub(crate) fn block(payload: &[u8], is_compressed: bool) -> Vec<u8> {
    let marker = [0xd5, 0xba, 0x0b, if is_compressed { 0xba } else { 0xab }];
    let len = (payload.len() as u32).to_be_bytes();
    let checksum = (!crc32c::crc32c_append(!0, payload)).to_be_bytes();
    let fields: [&[u8]; 5] = [b"\xce", &len, b"\0\xce", &checksum, b"\xa3\0\0\0"];
    [&marker, &fields.concat()[..], payload].concat()
}

/// A small limit keeps a compression bomb quick.
pub(crate) fn options() -> ReadOptions {
    ReadOptions::new().limits(Limits::default().decoded_bytes(1 << 17))
}

/// A row that owns its body, and equals itself even if its timestamp is NaN.
#[derive(Debug, PartialEq)]
pub(crate) struct OwnedRow(Row<'static>, Vec<u8>);

impl OwnedRow {
    pub(crate) fn of(mut row: Row<'_>) -> Self {
        if row.timestamp.is_nan() {
            row.timestamp = f64::MAX;
        }
        Self(row.with_body(&[]), row.body.to_vec())
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Mode {
    Blocks,
    Rows,
    Transactions,
    /// Whole blocks where `next_block_if` gives them, and transactions elsewhere.
    Mixed,
}

/// All that a reader reports.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Reading {
    pub(crate) blocks: Vec<u8>,
    pub(crate) rows: Vec<OwnedRow>,
    pub(crate) skipped: Vec<String>,
    pub(crate) ending: Option<Ending>,
    pub(crate) error: Option<String>,
}

impl Reading {
    pub(crate) fn of(source: impl Read, mode: Mode, salvage: bool) -> Self {
        let mut reading = Self::default();
        let mut reader = options().salvage(salvage).read(source).unwrap();
        while let Ok(true) = reading.step(&mut reader, mode) {}
        // Neither an error nor the end moves the reader, so asking again gives the same.
        match reading.step(&mut reader, mode) {
            Ok(has_more) => assert!(!has_more, "{mode:?} went on after it had stopped"),
            Err(error) => {
                assert!(!salvage && error.offset().is_some(), "{error}");
                reading.error = Some(error.to_string());
            }
        }
        reading.ending = reader.ending();
        assert_ne!(reading.ending.is_some(), reading.error.is_some());
        let skipped = reader.skipped().iter();
        reading.skipped = skipped.map(|part| format!("{part:?}")).collect();
        reading
    }

    fn step(&mut self, reader: &mut Reader<impl Read>, mode: Mode) -> Result<bool> {
        let step = match mode {
            Mode::Blocks => (reader.next_block()?).map(|block| self.blocks.extend(block.bytes())),
            Mode::Rows => (reader.next_row()?).map(|row| self.rows.push(OwnedRow::of(row))),
            Mode::Transactions => reader.next_transaction()?.map(|transaction| {
                assert_eq!(transaction.rows().count(), transaction.row_count());
                for (number, row) in (1..).zip(transaction.rows()) {
                    assert_eq!(row.tsn, transaction.tsn());
                    assert_eq!(row.is_commit(), number == transaction.row_count());
                    self.rows.push(OwnedRow::of(row));
                }
            }),
            Mode::Mixed => {
                let mut offered = Vec::new();
                let block = reader.next_block_if(|transaction| {
                    offered.extend(transaction.rows().map(OwnedRow::of));
                    transaction.tsn() % 4 != 3
                })?;
                if block.is_none() {
                    return self.step(reader, Mode::Transactions);
                }
                self.rows.append(&mut offered);
                Some(())
            }
        };
        Ok(step.is_some())
    }
}

/// Checks that the modes agree on a file with a good header, and returns its transactions.
pub(crate) fn read_every_way(file: &[u8]) -> Reading {
    let whole = Reading::of(file, Mode::Transactions, false);
    let rows = Reading::of(file, Mode::Rows, false);
    assert!(rows.rows.starts_with(&whole.rows));
    assert_eq!(Reading::of(file, Mode::Mixed, false), whole);
    let salvaged = Reading::of(file, Mode::Transactions, true);
    assert!(salvaged.rows.starts_with(&whole.rows));
    match whole.error {
        None => assert_eq!(salvaged, whole),
        Some(_) => assert!(!salvaged.skipped.is_empty(), "salvage hid the damage"),
    }
    let [alone, shared] = [1, 2].map(|threads| {
        let mut reader = options().threads(threads).read(file).unwrap();
        reader
            .verify()
            .map(|found| (found.rows, found.vclock, found.ending))
    });
    assert_eq!(format!("{alone:?}"), format!("{shared:?}"));
    if let Ok((rows, _, ending)) = alone {
        assert_eq!(
            (rows, Some(ending)),
            (whole.rows.len() as u64, whole.ending)
        );
    }
    if whole.ending == Some(Ending::Closed) {
        assert_eq!(rows, whole);
    }
    whole
}
