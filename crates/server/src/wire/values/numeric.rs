//! Binary `NUMERIC`: a count of digits, the weight of the first, a sign, the number of decimals, and
//! digits of base 10,000.

use bytes::{BufMut, BytesMut};
use sluicedb::{ColumnType, Value};

use crate::fault::{Fault, Result};
use crate::sqlstate;
use crate::wire::frontend::Reader;

const NEGATIVE: i16 = 0x4000;
/// In digits of base 10,000: far more than any column holds.
const HIGHEST_WEIGHT: i16 = 100;
/// Rounding to 38 digits must leave a parameter as many as a float has.
const FEWEST_DIGITS: i64 = 17;

/// `text` is a plain decimal number.
pub(super) fn write(text: &str, out: &mut BytesMut) {
    let size = text.trim_start_matches('-');
    let (whole, fraction) = size.split_once('.').unwrap_or((size, ""));
    let (before, after) = (
        whole.len().next_multiple_of(4),
        fraction.len().next_multiple_of(4),
    );
    let padded = format!("{whole:0>before$}{fraction:0<after$}");
    let digit = |four: &[u8]| {
        four.iter()
            .fold(0, |sum, own| sum * 10 + i16::from(own - b'0'))
    };
    let digits: Vec<i16> = padded.as_bytes().chunks(4).map(digit).collect();
    let first = digits.iter().position(|&own| own != 0);
    let end = digits
        .iter()
        .rposition(|&own| own != 0)
        .map_or(0, |last| last + 1);
    let kept = &digits[first.unwrap_or(0)..end];
    out.put_i16(kept.len() as i16);
    out.put_i16(first.map_or(0, |first| (before / 4) as i16 - 1 - first as i16));
    out.put_i16(if size.len() < text.len() { NEGATIVE } else { 0 });
    out.put_i16(fraction.len() as i16);
    kept.iter().for_each(|&own| out.put_i16(own));
}

/// As text, which the database rounds for the column that it goes to.
pub(super) fn read(reader: &mut Reader) -> Result<String> {
    let (count, weight, sign, _) = (reader.i16()?, reader.i16()?, reader.i16()?, reader.i16()?);
    let digits: Vec<i16> = (0..count).map(|_| reader.i16()).collect::<Result<_>>()?;
    let mut text = match sign {
        0 => String::from("0"),
        NEGATIVE => String::from("-0"),
        _ => {
            return Err(Fault::new(
                sqlstate::UNSUPPORTED,
                "NUMERIC has no NaN or infinity",
            ));
        }
    };
    if weight > HIGHEST_WEIGHT {
        return Err(Fault::new(sqlstate::OUT_OF_RANGE, "numeric field overflow"));
    } else if !digits.iter().all(|own| (0..10_000).contains(own)) {
        return Err(Fault::new(
            sqlstate::BAD_BINARY,
            "invalid digit in a binary NUMERIC",
        ));
    }
    let weight = i32::from(weight);
    let lowest = (weight + 1 - i32::from(count)).clamp(-i32::from(HIGHEST_WEIGHT), 0);
    for power in (lowest..=weight.max(0)).rev() {
        let digit = usize::try_from(weight - power)
            .ok()
            .and_then(|place| digits.get(place));
        text += &format!(
            "{}{:04}",
            if power == -1 { "." } else { "" },
            digit.unwrap_or(&0)
        );
    }
    Ok(text)
}

/// The places of a number's first and last digit other than 0. That before the point is 1, and
/// that after it 0.
fn extent(text: &str) -> Option<(i64, i64)> {
    let text = text.trim_matches(|own: char| !own.is_ascii_digit() && own != '.');
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let point = mantissa.find('.').unwrap_or(mantissa.len()) as i64;
    let point = point + i64::from(exponent.parse::<i32>().ok()?);
    let digits = mantissa.replace('.', "");
    let is_set = |own: char| own != '0';
    Some((
        point - digits.find(is_set)? as i64,
        point - digits.rfind(is_set)? as i64,
    ))
}

/// The type of a parameter, or another if that is a `NUMERIC` that would round the value or not hold it.
pub(in crate::wire) fn fitting_type(own: ColumnType, value: &Value) -> Result<ColumnType> {
    const MOST: u8 = ColumnType::PRECISION_MAX;
    let ColumnType::Numeric {
        precision: MOST,
        scale,
    } = own.element().unwrap_or(own)
    else {
        return Ok(own);
    };
    let values = match value {
        Value::Array(elements) => elements,
        _ => std::slice::from_ref(value),
    };
    let texts = values
        .iter()
        .filter_map(Value::as_str)
        .flat_map(|own| own.split(','));
    let extents: Vec<_> = texts.filter_map(extent).collect();
    let room = i64::from(MOST) - extents.iter().map(|own| own.0).fold(0, i64::max);
    let needed = extents
        .iter()
        .map(|own| 1 - own.1)
        .fold(0, i64::max)
        .min(room);
    if room < 0
        || extents
            .iter()
            .any(|(first, last)| 1 - last > room && first + room < FEWEST_DIGITS)
    {
        let message = format_args!("numeric field overflow: a NUMERIC has at most {MOST} digits");
        return Err(Fault::new(sqlstate::OUT_OF_RANGE, message));
    }
    let fitting = ColumnType::Numeric {
        precision: MOST,
        scale: needed as u8,
    };
    Ok(match own.element() {
        _ if (needed..=room).contains(&scale.into()) => own,
        Some(_) => ColumnType::array_of(fitting).unwrap_or(own),
        None => fitting,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_what_postgresql_does_and_reads_it_back() {
        for (text, words, read_back) in [
            ("0", vec![0, 0, 0, 0], "00000"),
            ("0.00", vec![0, 0, 0, 2], "00000"),
            (
                "-12345.60",
                vec![3, 1, NEGATIVE, 2, 1, 2345, 6000],
                "-000012345.6000",
            ),
            ("0.00001", vec![1, -2, 0, 5, 1000], "00000.00001000"),
            ("20000", vec![1, 1, 0, 0, 2], "000020000"),
        ] {
            let mut out = BytesMut::new();
            write(text, &mut out);
            let expected: Vec<u8> = words.iter().flat_map(|own| own.to_be_bytes()).collect();
            assert_eq!(out, expected, "{text}");
            assert_eq!(read(&mut Reader(&out)).unwrap(), read_back);
        }
    }

    #[test]
    fn a_parameter_is_widened_only_if_it_has_to_be() {
        let scale = |text: &str| match fitting_type(ColumnType::NUMERIC, &text.into()) {
            Ok(ColumnType::Numeric { scale, .. }) => Some(scale),
            _ => None,
        };
        assert_eq!(
            ["1.5", "0", "1.50000000000000", "1e27", ""].map(scale),
            [Some(10); 5]
        );
        let long = format!("0.{}", "3".repeat(50));
        assert_eq!(
            ["1e-15", "-0.123456789012", "1e30", &long].map(scale),
            [15, 12, 0, 38].map(Some)
        );
        assert_eq!(["1e40", "1e-50"].map(scale), [None; 2]);
    }
}
