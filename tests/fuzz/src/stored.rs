//! Any bytes as what SluiceDB itself stores. The first byte picks a column type or a state table.

use sluicedb_rows::{ColumnType, ColumnType::*, RowDecoder, RowEncoder, value_length};

use crate::state;

const STATE: u8 = 0xff;

#[rustfmt::skip]
pub(crate) const TYPES: [ColumnType; 19] = [
    Boolean, SmallInt, Integer, BigInt, UnsignedBigInt, Real, Double, Text, Json, Bytea, Uuid,
    Date, Time, Timestamp, TimestampTz, Interval, ColumnType::NUMERIC,
    Numeric { precision: 3, scale: 0 },
    Numeric { precision: 38, scale: 38 },
];

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let rows = (0..TYPES.len() as u8).map(|choice| [&[choice][..], &[0x81; 20], &[0]].concat());
    let tables = state::seeds().into_iter();
    (rows.chain(tables.map(|seed| [vec![STATE], seed].concat()))).collect()
}

pub(crate) fn check(input: &[u8]) {
    match input {
        [] => {}
        [STATE, parts @ ..] => state::check(parts),
        [choice, values @ ..] => check_values(TYPES[usize::from(*choice) % TYPES.len()], values),
    }
}

/// What decodes has the length that skipping gives it, is valid Arrow, and survives a round trip.
fn check_values(column_type: ColumnType, mut input: &[u8]) {
    let mut decoder = RowDecoder::new(&[column_type]);
    while !input.is_empty() {
        let (before, length) = (input.len(), value_length(column_type, input));
        if decoder.push(&mut input).is_err() {
            return;
        }
        assert_eq!(length, Ok(before - input.len()));
    }
    let Ok(columns) = decoder.finish() else {
        return;
    };
    assert_eq!(*columns[0].data_type(), column_type.to_arrow());
    columns[0].to_data().validate_full().unwrap();
    let encoder = RowEncoder::exact(&columns);
    for row in 0..columns[0].len() {
        let mut bytes = Vec::new();
        encoder.encode(row, &mut bytes);
        decoder.push(&mut &bytes[..]).unwrap();
    }
    let again = decoder.finish().unwrap();
    if matches!(column_type, Real | Double) {
        // All NaNs are stored as one, and they print alike.
        assert_eq!(format!("{again:?}"), format!("{columns:?}"));
    } else {
        assert_eq!(again, columns);
    }
}
