use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, StringArray};
use sluicedb_rows::*;

fn sample(weights: Vec<i64>) -> ChangeBatch {
    let numbers: ArrayRef = Arc::new(Int64Array::from(vec![1, 2, 3]));
    let texts: ArrayRef = Arc::new(StringArray::from(vec![Some("a"), None, Some("c")]));
    ChangeBatch::new(vec![numbers, texts], weights)
}

#[test]
fn weights_become_copies_in_bounded_batches() {
    let (mut rest, mut counts) = (Some(sample(vec![1, 10_000, 2])), [0; 3]);
    while let Some(batch) = rest {
        let copies;
        (copies, rest) = batch.split_off_copies();
        assert!(copies.len() <= BATCH_ROWS && copies.weights().iter().all(|&weight| weight == 1));
        for &number in copies.columns()[0].as_primitive::<Int64Type>().values() {
            counts[number as usize - 1] += 1;
        }
    }
    assert_eq!(counts, [1, 10_000, 2]);
}

#[test]
fn a_batch_survives_serde() {
    let batch = sample(vec![1, -1, 7]).slice(1, 2);
    let read: ChangeBatch = serde_json::from_str(&serde_json::to_string(&batch).unwrap()).unwrap();
    assert_eq!(
        (read.columns(), read.weights()),
        (batch.columns(), batch.weights())
    );
}

#[test]
fn stored_rows_give_just_the_wanted_columns() {
    let batch = sample(vec![1, -1, 7]);
    let (encoder, mut rows) = (RowEncoder::exact(batch.columns()), PackedRows::default());
    (0..3).for_each(|row| rows.push_with(batch.weights()[row], |out| encoder.encode(row, out)));
    let stored = [
        Column::new(4, "n", ColumnType::BigInt),
        Column::new(2, "t", ColumnType::Text),
    ];
    for wanted in [&[1, 0][..], &[1], &[0, 0], &[]] {
        let columns: Vec<_> = wanted
            .iter()
            .map(|&at: &usize| stored[at].clone())
            .collect();
        let read = NativeFormat::new(&stored, &columns)
            .unwrap()
            .decode(&rows, 0..3, &mut Failures::default())
            .unwrap();
        assert_eq!(
            (read.columns(), read.weights()),
            (&batch.select(wanted)[..], batch.weights())
        );
    }
}

#[test]
fn large_rows_make_short_batches() {
    let mut rows = PackedRows::default();
    for megabytes in [3, 5, 1, 1] {
        rows.push(&vec![0; megabytes << 20], 1);
    }
    assert_eq!(rows.batches().collect::<Vec<_>>(), [0..1, 1..2, 2..4]);
}

#[test]
fn a_retraction_cancels_a_failure() {
    let mut failures = Failures::default();
    failures.add("division by zero".into(), 2);
    failures.add("division by zero".into(), -1);
    assert_eq!(
        failures.iter().collect::<Vec<_>>(),
        [("division by zero", 1)]
    );
    failures.add("division by zero".into(), -1);
    assert!(failures.is_empty());
}
