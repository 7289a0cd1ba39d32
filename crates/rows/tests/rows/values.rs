use std::time::{Duration, UNIX_EPOCH};

use arrow_array::{Int8Array, NullArray};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use sluicedb_rows::{ColumnType, RowDecoder, RowEncoder, Value, write_canonical};

const PRICE: ColumnType = ColumnType::Numeric {
    precision: 5,
    scale: 2,
};

fn numeric(units: i128, scale: u8) -> Value {
    Value::Numeric { units, scale }
}

fn written(value: &Value, column_type: ColumnType) -> Vec<u8> {
    let mut bytes = Vec::new();
    value.write(column_type, &mut bytes).unwrap();
    bytes
}

/// Compares by debug output, which tells -0 from 0 and holds NaN equal to itself.
#[track_caller]
fn assert_same(found: &Value, expected: &Value) {
    assert_eq!(format!("{found:?}"), format!("{expected:?}"));
}

/// A value agrees with the decoder and with both encoders, whichever way it goes.
fn check(value: &Value, column_type: ColumnType) {
    let bytes = written(value, column_type);
    let followed = [bytes.as_slice(), b"rest"].concat();
    let mut input = followed.as_slice();
    assert_same(&Value::read(column_type, &mut input).unwrap(), value);
    assert_eq!(input, b"rest");
    for cut in 0..bytes.len() {
        assert!(Value::read(column_type, &mut &bytes[..cut]).is_err());
    }

    let mut decoder = RowDecoder::new(&[column_type]);
    decoder.push(&mut bytes.as_slice()).unwrap();
    let decoded = decoder.finish().unwrap();
    let natural = [value.to_array().unwrap()];
    for columns in [&decoded[..], &natural] {
        assert_same(&Value::of_array(&columns[0], 0).unwrap(), value);
    }
    let (mut exact, mut key, mut our_key) = (Vec::new(), Vec::new(), Vec::new());
    RowEncoder::exact(if value.is_null() { &decoded } else { &natural }).encode(0, &mut exact);
    RowEncoder::canonical(&decoded).encode(0, &mut key);
    write_canonical(column_type, &bytes, &mut our_key).unwrap();
    assert_eq!((exact, key), (bytes, our_key), "{value}");
}

fn check_every_type(bits: i128, text: &str) {
    let (narrow, scale) = (bits as i64, (bits as u8) % 39);
    for (column_type, value) in [
        (ColumnType::Boolean, (bits & 1 == 1).into()),
        (ColumnType::SmallInt, (bits as i16).into()),
        (ColumnType::Integer, (bits as i32).into()),
        (ColumnType::BigInt, narrow.into()),
        (ColumnType::UnsignedBigInt, (bits as u64).into()),
        (ColumnType::Real, f32::from_bits(bits as u32).into()),
        (ColumnType::Double, f64::from_bits(bits as u64).into()),
        (
            ColumnType::Numeric {
                precision: 38,
                scale,
            },
            numeric(bits % 10_i128.pow(38), scale),
        ),
        (ColumnType::Text, text.into()),
        (ColumnType::Json, text.into()),
        (ColumnType::Bytea, bits.to_le_bytes().to_vec().into()),
        (ColumnType::Uuid, Value::Uuid(bits.to_le_bytes())),
        (ColumnType::Date, Value::Date(bits as i32)),
        (ColumnType::Time, Value::Time(narrow)),
        (ColumnType::Timestamp, Value::Timestamp(narrow)),
        (ColumnType::TimestampTz, Value::TimestampTz(narrow)),
        (
            ColumnType::Interval,
            Value::Interval {
                months: bits as i32,
                days: (bits >> 9) as i32,
                nanoseconds: narrow,
            },
        ),
    ] {
        check(&value, column_type);
        check(&Value::Null, column_type);
        assert_eq!(value.to_string().is_empty(), value.as_str() == Some(""));
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn values_agree_with_the_encoders(bits in any::<i128>(), shift in 0..128_u32, text in "[\0\x01\x02aé]{0,4}") {
        check_every_type(bits >> shift, &text);
    }
}

#[test]
fn the_ends_of_each_width_agree_too() {
    for end in [15, 31, 63].map(|shift| 1_i128 << shift) {
        [end - 1, end, -end]
            .into_iter()
            .for_each(|bits| check_every_type(bits, ""));
    }
}

#[test]
fn numbers_are_converted_when_nothing_is_lost() {
    for (value, column_type, expected) in [
        (Value::Unsigned(7), ColumnType::SmallInt, Value::Integer(7)),
        (7.into(), ColumnType::UnsignedBigInt, Value::Unsigned(7)),
        ((-999).into(), PRICE, numeric(-99_900, 2)),
        (numeric(1500, 3), PRICE, numeric(150, 2)),
        (numeric(0, 200), PRICE, numeric(0, 2)),
        (numeric(-300, 2), ColumnType::Integer, (-3).into()),
        (4.0.into(), ColumnType::BigInt, 4.into()),
        ((1 << 24).into(), ColumnType::Real, 16_777_216.0.into()),
    ] {
        assert_eq!(
            written(&value, column_type),
            written(&expected, column_type),
            "{value}"
        );
    }
}

#[test]
fn anything_else_is_refused_by_name() {
    for (value, column_type, name) in [
        (Value::from(32_768), ColumnType::SmallInt, "32768"),
        ((-1).into(), ColumnType::UnsignedBigInt, "-1"),
        (u64::MAX.into(), ColumnType::BigInt, "18446744073709551615"),
        (i64::MAX.into(), ColumnType::Double, "9223372036854775807"),
        (1000.into(), PRICE, "1000"),
        (numeric(-5, 3), PRICE, "-0.005"),
        (0.1.into(), ColumnType::Real, "the float 0.1"),
        (0.5.into(), ColumnType::Integer, "the float 0.5"),
        (f64::NAN.into(), ColumnType::Integer, "the float NaN"),
        (1e300.into(), PRICE, "the float 1e300"),
        ("1".into(), ColumnType::Integer, "the text \"1\""),
        (
            "é".repeat(500).into(),
            ColumnType::Bytea,
            "text of 1000 bytes",
        ),
        (true.into(), ColumnType::Integer, "true"),
        (Value::Date(-1), ColumnType::Timestamp, "1969-12-31"),
        (Value::Time(1_000), ColumnType::BigInt, "00:00:00.001"),
        (
            Value::TimestampTz(0),
            ColumnType::Timestamp,
            "1970-01-01 00:00:00+00",
        ),
        (
            Value::Uuid([0xab; 16]),
            ColumnType::Text,
            "abababab-abab-abab-abab-abababababab",
        ),
    ] {
        let mut out = Vec::new();
        let error = value.write(column_type, &mut out).unwrap_err();
        assert_eq!(
            error.to_string(),
            format!("{name} is not a value of type {column_type}")
        );
        assert!(out.is_empty());
    }
    assert!(numeric(10_i128.pow(38), 0).to_array().is_err());
    assert!(numeric(1, 39).to_array().is_err());
}

#[test]
fn rust_values_go_in_and_come_out() {
    assert_eq!(Value::from(None::<i32>), Value::Null);
    assert_eq!(Value::from(Some("a")).as_str(), Some("a"));
    assert_eq!(
        Value::from(UNIX_EPOCH - Duration::from_nanos(1)),
        Value::TimestampTz(-1)
    );
    assert_eq!(
        Value::from(UNIX_EPOCH + Duration::from_nanos(1999)),
        Value::TimestampTz(1)
    );
    assert_eq!(
        (numeric(300, 2).as_i64(), numeric(310, 2).as_i64()),
        (Some(3), None)
    );
    assert_eq!(numeric(310, 2).as_f64(), Some(3.1));
    assert_eq!(Value::from(u64::MAX).as_i64(), None);
    assert_eq!(Value::of_array(&NullArray::new(1), 1), None);
    assert_eq!(Value::of_array(&Int8Array::from(vec![1]), 0), None);
}
