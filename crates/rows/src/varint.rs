//! Integers of any width in as few bytes as they need, ordered as their values are.
//!
//! The first byte is `SMALL + n` for 0 to 127. Otherwise it gives the number of big-endian bytes
//! that follow, counting up from `LAST_SMALL` for positive values and down from `SMALL` for negative.

use crate::DamagedRow;

const SMALL: u8 = 0x40;
const LAST_SMALL: u8 = SMALL + 127;

/// Appends a `BIGINT` that is not NULL.
#[inline]
pub fn write_integer(value: i64, out: &mut Vec<u8>) {
    write_i64(value, out);
}

/// Takes such a value off the start of `input`.
#[inline]
pub fn read_integer(input: &mut &[u8]) -> Result<i64, DamagedRow> {
    read(input)
        .and_then(|own| own.try_into().ok())
        .ok_or(DamagedRow)
}

#[inline]
pub(crate) fn write_i64(value: i64, out: &mut Vec<u8>) {
    if (0..128).contains(&value) {
        return out.push(SMALL + value as u8);
    }
    let width = (71 - ((value ^ (value >> 63)) | 1).leading_zeros()) / 8;
    out.push(tag(value < 0, width));
    // A copy of fixed size and a cut are quicker than a copy of variable size.
    let end = out.len() + width as usize;
    out.extend_from_slice(&(value << (64 - 8 * width)).to_be_bytes());
    out.truncate(end);
}

#[inline]
pub(crate) fn write_i128(value: i128, out: &mut Vec<u8>) {
    if let Ok(narrow) = i64::try_from(value) {
        return write_i64(narrow, out);
    }
    let width = (135 - (value ^ (value >> 127)).leading_zeros()) / 8;
    out.push(tag(value < 0, width));
    out.extend_from_slice(&value.to_be_bytes()[16 - width as usize..]);
}

#[inline]
fn tag(negative: bool, width: u32) -> u8 {
    if negative {
        SMALL - width as u8
    } else {
        LAST_SMALL + width as u8
    }
}

#[inline]
pub(crate) fn read(input: &mut &[u8]) -> Option<i128> {
    let (&tag, rest) = input.split_first()?;
    let (width, sign): (u8, i128) = match tag {
        SMALL..=LAST_SMALL => {
            *input = rest;
            return Some(i128::from(tag - SMALL));
        }
        0x30..SMALL => (SMALL - tag, -1),
        0xc0..=0xcf => (tag - LAST_SMALL, 0),
        _ => return None,
    };
    let (word, (digits, rest)) = (
        rest.first_chunk(),
        rest.split_at_checked(usize::from(width))?,
    );
    *input = rest;
    if width < 8 {
        if let Some(&word) = word {
            let bits = 8 * u32::from(width);
            let low = (u64::from_be_bytes(word) >> (64 - bits)).cast_signed();
            return Some(((sign as i64) << bits | low).into());
        }
        return Some(
            digits
                .iter()
                .fold(sign as i64, |n, &byte| n << 8 | i64::from(byte))
                .into(),
        );
    }
    Some(
        digits
            .iter()
            .fold(sign, |n, &byte| n << 8 | i128::from(byte)),
    )
}
