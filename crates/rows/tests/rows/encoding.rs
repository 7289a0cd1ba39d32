use std::fmt::Debug;
use std::sync::Arc;

use arrow_array::*;
use arrow_buffer::IntervalMonthDayNano;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use sluicedb_rows::{ColumnType, RowDecoder, RowEncoder, Value, value_length, write_canonical};

fn encode(encoder: &RowEncoder<'_>, row: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encoder.encode(row, &mut bytes);
    bytes
}

/// The values come back, their encodings sort as they do, and no cut encoding decodes.
fn check<T: PartialOrd + Debug>(values: &[Option<T>], array: impl Array + 'static) {
    let column_type = ColumnType::from_arrow(array.data_type()).unwrap();
    let columns: [ArrayRef; 1] = [Arc::new(array)];
    let encoder = RowEncoder::exact(&columns);
    let rows: Vec<_> = (0..values.len()).map(|row| encode(&encoder, row)).collect();
    let mut decoder = RowDecoder::new(&[column_type]);
    for (row, value) in rows.iter().zip(values) {
        let followed = [row.as_slice(), b"\0rest of it"].concat();
        assert_eq!(
            Value::read(column_type, &mut &row[..]).map(|own| format!("{own:?}")),
            Value::read(column_type, &mut &followed[..]).map(|own| format!("{own:?}"))
        );
        assert_eq!(value_length(column_type, &followed), Ok(row.len()));
        let mut input = followed.as_slice();
        decoder.push(&mut input).unwrap();
        assert_eq!(input, b"\0rest of it");
        for cut in 0..row.len() {
            assert!(
                RowDecoder::new(&[column_type])
                    .push(&mut &row[..cut])
                    .is_err()
            );
        }
        for (other_row, other) in rows.iter().zip(values) {
            if (value.is_none(), value) < (other.is_none(), other) {
                assert!(row < other_row, "{value:?} sorts after {other:?}");
            }
        }
    }
    assert_eq!(decoder.finish().unwrap(), columns);
}

#[test]
fn a_byte_that_needs_an_escape_is_found_at_any_place_among_any_others() {
    for filler in [2, 0x7f, 0x80, 0x81, 0xff] {
        let one = |(place, byte)| {
            let mut bytes = vec![filler; 19];
            bytes[place] = byte;
            Some(bytes)
        };
        let all: Vec<_> = (0..19)
            .flat_map(|place| [(place, 0), (place, 1)])
            .map(one)
            .collect();
        check(&all, BinaryArray::from_iter(&all));
    }
}

fn values<T: Debug>(value: impl Strategy<Value = T>) -> impl Strategy<Value = Vec<Option<T>>> {
    prop::collection::vec(prop::option::weighted(0.9, value), 0..12)
}

fn any_width() -> impl Strategy<Value = i128> {
    (any::<i128>(), 0..128_u32).prop_map(|(bits, shift)| bits >> shift)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn integers(wide in values(any_width())) {
        macro_rules! narrowed {
            ($($native:ty => $array:ty),*) => {$(
                let values: Vec<_> = wide.iter().map(|value| value.map(|value| value as $native)).collect();
                check(&values, <$array>::from(values.clone()));
            )*};
        }
        narrowed!(i16 => Int16Array, i32 => Int32Array, i32 => Date32Array, i64 => Int64Array, u64 => UInt64Array,
            i64 => Time64MicrosecondArray, i64 => TimestampMicrosecondArray, i128 => Decimal128Array);
    }

    #[test]
    fn floats(doubles in values(any::<f64>()), reals in values(any::<f32>())) {
        check(&doubles, Float64Array::from(doubles.clone()));
        check(&reals, Float32Array::from(reals.clone()));
    }

    #[test]
    fn strings(texts in values("[\0\x01\x02aé]{0,4}"), bytes in values(prop::collection::vec(prop::sample::select(&[0_u8, 1, 2, 255][..]), 0..4))) {
        check(&texts, StringArray::from(texts.clone()));
        check(&bytes, bytes.iter().map(Option::as_deref).collect::<BinaryArray>());
    }

    #[test]
    fn arrays_sort_by_element_with_null_last(lists in values(prop::collection::vec(prop::option::weighted(0.7, -1..2_i32), 0..4))) {
        let null_last = |list: &Vec<Option<i32>>| list.iter().map(|&n| (n.is_none(), n)).collect::<Vec<_>>();
        let order: Vec<_> = lists.iter().map(|list| list.as_ref().map(null_last)).collect();
        check(&order, ListArray::from_iter_primitive::<types::Int32Type, _, _>(lists));
    }

    #[test]
    fn booleans_and_uuids(booleans in values(any::<bool>()), uuids in values(any::<[u8; 16]>())) {
        check(&booleans, BooleanArray::from(booleans.clone()));
        check(&uuids, FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids.iter().copied(), 16).unwrap());
    }

    #[test]
    fn intervals_sort_by_their_span(parts in values(any::<(i32, i32, i64)>())) {
        let span = |(months, days, nanos): (i32, i32, i64)| (i128::from(months) * 30 + i128::from(days)) * 86_400_000_000_000 + i128::from(nanos);
        let spans: Vec<_> = parts.iter().map(|parts| parts.map(span)).collect();
        let intervals = parts.iter().map(|parts| parts.map(|(months, days, nanos)| IntervalMonthDayNano::new(months, days, nanos)));
        check(&spans, intervals.collect::<IntervalMonthDayNanoArray>());
    }
}

#[test]
fn equal_values_make_equal_keys() {
    let pairs: [ArrayRef; 3] = [
        Arc::new(Float64Array::from(vec![0.0, -0.0])),
        Arc::new(Float32Array::from(vec![f32::NAN, -f32::NAN])),
        Arc::new(IntervalMonthDayNanoArray::from(vec![
            IntervalMonthDayNano::new(1, 0, 0),
            IntervalMonthDayNano::new(0, 29, 86_400_000_000_000),
        ])),
    ];
    let (keys, exact) = (RowEncoder::canonical(&pairs), RowEncoder::exact(&pairs));
    assert_eq!(encode(&keys, 0), encode(&keys, 1));
    assert_ne!(encode(&exact, 0), encode(&exact, 1));
}

#[test]
fn arrays_pass_through_values_and_make_keys() {
    let array = |zero: f64| Value::Array(vec![Value::Null, zero.into(), 1.5.into()]);
    let own = "float8[]".parse().unwrap();
    let (positive, negative) = (
        [array(0.0).to_array().unwrap()],
        [array(-0.0).to_array().unwrap()],
    );
    assert_eq!(Value::of_array(&positive[0], 0), Some(array(0.0)));
    let key = encode(&RowEncoder::exact(&positive), 0);
    assert_eq!(Value::read(own, &mut &key[..]), Ok(array(0.0)));
    assert_eq!(encode(&RowEncoder::canonical(&negative), 0), key);
    let (exact, mut canonical) = (encode(&RowEncoder::exact(&negative), 0), Vec::new());
    write_canonical(own, &exact, &mut canonical).unwrap();
    assert_ne!(exact, key);
    assert_eq!(canonical, key);
    assert_eq!(array(0.0).to_string(), "{NULL,0,1.5}");
    assert!(Value::Array(vec![array(0.0)]).to_array().is_err());
    assert!(Value::Array(vec![1.into(), "a".into()]).to_array().is_err());
}

#[test]
fn the_stored_form_does_not_change() {
    let columns: [ArrayRef; 6] = [
        Arc::new(Int64Array::from(vec![5])),
        Arc::new(Int64Array::from(vec![300])),
        Arc::new(Int32Array::from(vec![-2])),
        Arc::new(StringArray::from(vec!["a\0"])),
        Arc::new(StringArray::from(vec![None::<&str>])),
        Arc::new(Float64Array::from(vec![1.0])),
    ];
    let expected = [
        &[0x45][..],
        &[0xc1, 1, 44],
        &[0x3f, 0xfe],
        &[2, b'a', 1, 1, 0],
        &[0xff],
        &[2, 0xbf, 0xf0, 0, 0, 0, 0, 0, 0],
    ];
    assert_eq!(encode(&RowEncoder::exact(&columns), 0), expected.concat());
}

#[test]
fn type_names_read_back() {
    for name in [
        "BIGINT UNSIGNED",
        "DOUBLE PRECISION",
        "NUMERIC(12,2)",
        "TIMESTAMPTZ",
        "JSON",
        "NUMERIC(12,2)[]",
    ] {
        assert_eq!(
            name.to_lowercase()
                .parse::<ColumnType>()
                .unwrap()
                .to_string(),
            name
        );
    }
    assert_eq!(
        "decimal ( 5 )".parse::<ColumnType>().unwrap().to_string(),
        "NUMERIC(5,0)"
    );
    for name in [
        "numeric(39)",
        "numeric(2,3)",
        "numeric(0)",
        "text(3)",
        "int[][]",
        "",
    ] {
        assert!(name.parse::<ColumnType>().is_err(), "{name}");
    }
}
