//! The Tarantool connector. The first byte picks a column type to read a tuple as, or a replay.

use sluicedb_connector::Connector;
use sluicedb_rows::{Column, ColumnType, Failures, PackedRows};
use sluicedb_tarantool::Tarantool;

use crate::msgpack::VALUES;
use crate::replay;
use crate::stored::TYPES;

const REPLAY: u8 = 0xff;

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let tuples = (0..TYPES.len() as u8)
        .flat_map(|choice| VALUES.map(|value| [&[choice, 0x91], value].concat()));
    let replays = replay::seeds().into_iter();
    (tuples.chain(replays.map(|seed| [vec![REPLAY], seed].concat()))).collect()
}

pub(crate) fn check(input: &[u8]) {
    match input {
        [] => {}
        [REPLAY, requests @ ..] => replay::check(requests),
        [choice, tuple @ ..] => {
            let column_type = TYPES[usize::from(*choice) % TYPES.len()];
            check_tuple(&[0, 2].map(|id| Column::new(id, "c", column_type)), tuple);
        }
    }
}

/// A tuple becomes a valid row or one failure, and does not disturb its neighbour.
pub(crate) fn check_tuple(columns: &[Column], tuple: &[u8]) {
    let mut rows = PackedRows::default();
    rows.push(tuple, 2);
    rows.push(b"\x90", 3);
    let mut failures = Failures::default();
    let format = Tarantool.row_format("t", columns);
    let Ok(batch) = format.decode(&rows, 0..2, &mut failures) else {
        return;
    };
    let failed = failures.iter().map(|(_, weight)| weight);
    let weights: Vec<i64> = failed.chain(batch.weights().iter().copied()).collect();
    assert_eq!(weights, [2, 3]);
    for (array, column) in batch.columns().iter().zip(columns) {
        assert_eq!(*array.data_type(), column.column_type.to_arrow());
        assert_eq!(array.len(), batch.len());
        array.to_data().validate_full().unwrap();
        if column.column_type == ColumnType::Json {
            let texts = arrow_array::cast::as_string_array(array);
            for text in texts.iter().flatten() {
                serde_json::from_str::<serde::de::IgnoredAny>(text).unwrap();
            }
        }
    }
}
