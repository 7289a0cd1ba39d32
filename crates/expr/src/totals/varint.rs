//! Signed numbers in groups of seven bits, lowest first, with the sign in the lowest bit.

use crate::{Error, Result};

pub(super) fn write(value: impl Into<i128>, out: &mut Vec<u8>) {
    let value: i128 = value.into();
    let mut rest = ((value << 1) ^ (value >> 127)) as u128;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

pub(super) fn read<T: TryFrom<i128>>(input: &mut &[u8]) -> Result<T> {
    let mut bits = 0_u128;
    for shift in (0..128).step_by(7) {
        let byte = *input.split_off_first().ok_or_else(damaged)?;
        let group = u128::from(byte & 0x7f);
        if group.leading_zeros() < shift {
            break;
        }
        bits |= group << shift;
        if byte < 0x80 {
            let value = (bits >> 1) as i128 ^ -((bits & 1) as i128);
            return T::try_from(value).map_err(|_| damaged());
        }
    }
    Err(damaged())
}

pub(super) fn damaged() -> Error {
    Error::new("a stored total is damaged")
}
