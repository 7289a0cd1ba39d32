//! Totals against arithmetic of unlimited precision.

use std::sync::Arc;

use bigdecimal::{BigDecimal, RoundingMode};
use datafusion::arrow::array::{
    ArrayRef, Decimal128Array, Float32Array, Float64Array, UInt64Array,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sluicedb_expr::AggregateFunction::{self, Avg, Count, Min, Sum};
use sluicedb_expr::Totals;
use sluicedb_rows::ColumnType;

use crate::engine::{NULL, array, texts};

fn empty(function: AggregateFunction, values: &ArrayRef) -> Totals {
    let mut totals = Totals::new(function, ColumnType::from_arrow(values.data_type())).unwrap();
    totals.resize(1);
    totals
}

fn add(totals: &mut Totals, values: &ArrayRef, weights: &[i64]) {
    totals.add(Some(values), &vec![0; values.len()], weights);
}

fn written(totals: &Totals) -> Vec<u8> {
    let mut bytes = Vec::new();
    totals.write(0, &mut bytes);
    bytes
}

/// The value, or none if it does not fit.
fn value(totals: &Totals) -> Option<String> {
    let (values, failed) = totals.finish();
    let value = texts(&values).remove(0);
    assert!(failed.is_empty() || value == NULL);
    failed.is_empty().then_some(value)
}

/// The total of the first rows, one for each weight. The rows after them are added in between,
/// and taken away again by a stored delta.
fn total(function: AggregateFunction, values: &ArrayRef, weights: &[i64]) -> Option<String> {
    let kept = values.slice(0, weights.len());
    let passing = values.slice(weights.len(), values.len() - weights.len());
    let [mut direct, mut before, mut delta, mut merged] = [(); 4].map(|()| empty(function, values));
    add(&mut direct, &kept, weights);
    add(&mut before, &passing, &vec![i64::MAX / 64; passing.len()]);
    add(&mut delta, &passing, &vec![-(i64::MAX / 64); passing.len()]);
    for (row, &weight) in weights.iter().enumerate().rev() {
        let target = if row % 2 == 0 {
            &mut before
        } else {
            &mut delta
        };
        add(target, &kept.slice(row, 1), &[weight]);
    }
    let stored = [written(&before), written(&delta)].concat();
    let mut rest = &stored[..];
    merged.merge(0, &mut rest).unwrap();
    merged.merge(0, &mut rest).unwrap();
    assert!(rest.is_empty());
    assert_eq!(written(&merged), written(&direct));
    assert_eq!(value(&merged), value(&direct));
    value(&merged)
}

fn exact_sum(values: impl Iterator<Item = BigDecimal>, weights: &[i64]) -> BigDecimal {
    values
        .zip(weights)
        .map(|(value, weight)| value * weight)
        .sum()
}

fn weights() -> impl Strategy<Value = Vec<i64>> {
    vec(prop_oneof![4 => 1..3_i64, 1 => 1..1_i64 << 58], 1..8)
}

fn doubles() -> impl Strategy<Value = Vec<f64>> {
    use proptest::num::f64::{NEGATIVE, NORMAL, POSITIVE, SUBNORMAL, ZERO};
    // Powers of two meet in ties, and neighbours of one size cancel.
    let power = (-110..3, any::<bool>())
        .prop_map(|(n, minus)| 2_f64.powi(n) * if minus { -1.0 } else { 1.0 });
    prop_oneof![
        vec(POSITIVE | NEGATIVE | NORMAL | SUBNORMAL | ZERO, 10),
        vec(POSITIVE | NEGATIVE | SUBNORMAL, 10),
        vec(-1e6..1e6, 10),
        vec(power, 10),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(sluicedb_harness::seed(1)),
        failure_persistence: None,
        ..ProptestConfig::with_cases(500)
    })]

    #[test]
    fn float_sums_are_correctly_rounded(values in doubles(), weights in weights()) {
        let exact = |value: f64| BigDecimal::try_from(value).unwrap();
        let sum = exact_sum(values.iter().copied().map(exact), &weights).to_string();
        let found = total(Sum, &(Arc::new(Float64Array::from(values.clone())) as _), &weights);
        let expected = sum.parse::<f64>().ok().filter(|sum| sum.is_finite());
        prop_assert_eq!(found.map(|text| text.parse().unwrap()), expected);

        let reals: Vec<_> = values.iter().map(|&n| (n as f32).clamp(f32::MIN, f32::MAX)).collect();
        let sum = exact_sum(reals.iter().map(|&n| exact(n.into())), &weights).to_string();
        let found = total(Sum, &(Arc::new(Float32Array::from(reals)) as _), &weights);
        let expected = sum.parse::<f32>().ok().filter(|sum| sum.is_finite());
        prop_assert_eq!(found.map(|text| text.parse().unwrap()), expected);
    }

    #[test]
    fn variances_are_exact(values in doubles(), weights in weights()) {
        let exact = || values.iter().map(|&value| BigDecimal::try_from(value).unwrap());
        let count = BigDecimal::from(weights.iter().sum::<i64>());
        let sum = exact_sum(exact(), &weights);
        let squares = exact_sum(exact().map(|value| &value * &value), &weights);
        let expected = (&count * squares - &sum * &sum) / (&count * &count);
        let expected: f64 = expected.to_scientific_notation().parse().unwrap();
        let found = total(AggregateFunction::VarPop, &(Arc::new(Float64Array::from(values)) as _), &weights);
        prop_assert_eq!(found.map(|text| text.parse().unwrap()), expected.is_finite().then_some(expected));
    }

    #[test]
    fn bits_forget_what_is_taken_away(values in vec(any::<i64>(), 10), weights in weights()) {
        let kept = || values.iter().zip(&weights);
        let array: ArrayRef = Arc::new(values.iter().copied().collect::<datafusion::arrow::array::Int64Array>());
        for (function, expected) in [
            (AggregateFunction::BitAnd, kept().fold(-1, |all, (value, _)| all & value)),
            (AggregateFunction::BitOr, kept().fold(0, |all, (value, _)| all | value)),
            (AggregateFunction::BitXor, kept().fold(0, |all, (value, weight)| all ^ (value * (weight % 2)))),
        ] {
            prop_assert_eq!(total(function, &array, &weights), Some(expected.to_string()));
        }
    }

    #[test]
    fn many_floats_at_once_add_up_as_their_weights_would(values in doubles(), copies in 2..300_usize) {
        let repeated: ArrayRef = Arc::new(Float64Array::from(values.repeat(copies)));
        let values: ArrayRef = Arc::new(Float64Array::from(values));
        let (mut at_once, mut weighted) = (empty(Sum, &values), empty(Sum, &values));
        add(&mut at_once, &repeated, &vec![1; repeated.len()]);
        add(&mut weighted, &values, &vec![copies as i64; values.len()]);
        prop_assert_eq!(written(&at_once), written(&weighted));
    }

    #[test]
    fn numeric_totals_are_exact_or_fail(
        units in vec((1 - 10_i128.pow(38)..10_i128.pow(38), 0..127), 10),
        scale in 0..=38_i8,
        weights in weights(),
    ) {
        let units: Vec<i128> = units.into_iter().map(|(units, shift)| units >> shift).collect();
        let numbers = units.iter().map(|&units| BigDecimal::new(units.into(), scale.into()));
        let sum = exact_sum(numbers, &weights);
        let values = Decimal128Array::from(units).with_precision_and_scale(38, scale).unwrap();
        let values: ArrayRef = Arc::new(values);
        let average = &sum / BigDecimal::from(weights.iter().sum::<i64>());
        let average_scale = scale.max(10).max(scale.min(16));
        for (function, exact, scale) in [(Sum, sum, scale), (Avg, average, average_scale)] {
            let expected = exact.with_scale_round(scale.into(), RoundingMode::HalfUp);
            let found = total(function, &values, &weights).map(|text| text.parse().unwrap());
            prop_assert_eq!(found, (expected.digits() <= 38).then_some(expected));
        }
    }

    #[test]
    fn unsigned_totals_are_exact(values in vec(any::<u64>(), 10), weights in weights()) {
        let sum = exact_sum(values.iter().map(BigDecimal::from), &weights);
        let count: i64 = weights.iter().sum();
        let average = (&sum / BigDecimal::from(count)).with_scale_round(16, RoundingMode::HalfUp);
        let values: ArrayRef = Arc::new(UInt64Array::from(values));
        for (function, expected) in [(Sum, sum), (Avg, average), (Count, count.into())] {
            let found = total(function, &values, &weights).map(|text| text.parse().unwrap());
            prop_assert_eq!(found, Some(expected));
        }
    }

    #[test]
    fn damaged_bytes_never_panic(bytes in vec(any::<u8>(), 0..40)) {
        use ColumnType::{BigInt, Double, Interval, Real};
        for argument in [BigInt, ColumnType::NUMERIC, Real, Double, Interval] {
            let mut totals = Totals::new(Avg, Some(argument)).unwrap();
            totals.resize(1);
            match totals.merge(0, &mut &bytes[..]) {
                Ok(()) => prop_assert_eq!(totals.finish().0.len(), 1),
                Err(error) => prop_assert_eq!(error.to_string(), "a stored total is damaged"),
            }
        }
    }
}

#[test]
fn special_and_huge_floats_can_be_retracted() {
    let values = array(
        "float8",
        &["1e-39", "1e38", "Infinity", "-Infinity", "NaN", NULL],
    );
    let mut totals = empty(Sum, &values);
    let mut change = |row, weight| {
        add(&mut totals, &values.slice(row, 1), &[weight]);
        value(&totals).unwrap()
    };
    let added = [5, 0, 1, 2, 3, 4].map(|row| change(row, 1));
    assert_eq!(added, [NULL, "1e-39", "1e+38", "Infinity", "NaN", "NaN"]);
    let removed = [2, 4, 3, 1, 0].map(|row| change(row, -1));
    assert_eq!(removed, ["NaN", "-Infinity", "1e+38", "1e-39", NULL]);
}

#[test]
fn only_the_group_that_overflows_fails() {
    let values = array("integer", &["2147483647", "5", NULL]);
    let mut sums = empty(Sum, &values);
    sums.resize(3);
    sums.add(Some(&values), &[1, 0, 2], &[1 << 40, 2, 1]);
    let (totals, failed) = sums.finish();
    assert_eq!(texts(&totals), ["10", NULL, NULL]);
    assert_eq!(failed, [(1, "bigint out of range".to_owned())]);

    let mut counts = Totals::new(Count, None).unwrap();
    counts.resize(2);
    counts.add(None, &[1, 1], &[3, -1]);
    assert_eq!(texts(&counts.finish().0), ["0", "2"]);
    counts.clear();
    counts.resize(2);
    assert_eq!(texts(&counts.finish().0), ["0", "0"]);
    assert!(Totals::new(Min, Some(ColumnType::Integer)).is_err());
}

#[test]
fn the_stored_form_does_not_change() {
    let cases: [(_, _, &[u8]); 4] = [
        ("bigint", "-100", &[2, 199, 1]),
        ("numeric(5,2)", "-0.01", &[2, 1, 0]),
        ("float8", "-1", &[2, 3, 32, 0, 0, 0, 0, 0, 0, 4, 0]),
        ("interval", "1 mon 2 days", &[2, 2, 4, 0]),
    ];
    for (type_name, text, bytes) in cases {
        let values = array(type_name, &[text]);
        let mut totals = empty(Sum, &values);
        add(&mut totals, &values, &[1]);
        assert_eq!(written(&totals), bytes, "{type_name}");
        for length in 0..bytes.len() {
            assert!(empty(Sum, &values).merge(0, &mut &bytes[..length]).is_err());
        }
    }
}
