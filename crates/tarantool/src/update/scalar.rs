//! The operations that compute a new value from the old one. Each appends it as MessagePack.

use rmp::encode;
use sluicedb_xlog::ext;
use sluicedb_xlog::msgpack::{Cursor, Token};

use super::Result;
use super::UpdateError::{Invalid, Refused};
use crate::decimal::Decimal;
use crate::rules::Rules;
use crate::schema::FloatWidth;
use crate::tuple::written;

#[inline]
pub(super) fn add(
    old: Token<'_>,
    operand: Token<'_>,
    subtracts: bool,
    width: impl FnOnce() -> Option<FloatWidth>,
    rules: Rules,
    out: &mut Vec<u8>,
) -> Result<()> {
    if let (Some(old), Some(operand)) = (integer(old), integer(operand)) {
        let sum = if subtracts {
            old - operand
        } else {
            old + operand
        };
        match (u64::try_from(sum), i64::try_from(sum)) {
            (Ok(sum), _) => written(encode::write_uint(out, sum)),
            (_, Ok(sum)) => written(encode::write_sint(out, sum)),
            _ => return Err(Refused("an integer overflows")),
        }
    } else if let (Some(old), Some(operand)) = (float(old), float(operand)) {
        let sum = if subtracts {
            old - operand
        } else {
            old + operand
        };
        let is_narrow = match width() {
            Some(width) => width == FloatWidth::Single,
            None => sum.is_finite() && f64::from(sum as f32) == sum,
        };
        written(match is_narrow {
            true => encode::write_f32(out, sum as f32),
            false => encode::write_f64(out, sum),
        });
    } else {
        let mut operand = decimal(operand, rules)?;
        operand.is_negative ^= subtracts;
        let sum = decimal(old, rules)?.add(operand, rules);
        sum.ok_or(Refused("a decimal overflows"))?.encode(out);
    }
    Ok(())
}

#[inline]
fn integer(value: Token<'_>) -> Option<i128> {
    match value {
        Token::Uint(value) => Some(value.into()),
        Token::Int(value) => Some(value.into()),
        _ => None,
    }
}

fn float(value: Token<'_>) -> Option<f64> {
    match value {
        Token::F64(value) => Some(value),
        Token::F32(value) => Some(value.into()),
        Token::Uint(value) => Some(value as f64),
        Token::Int(value) => Some(value as f64),
        _ => None,
    }
}

fn decimal(value: Token<'_>, rules: Rules) -> Result<Decimal> {
    if let Token::Ext(ext::DECIMAL, payload) = value {
        return Ok(Decimal::decode(payload)?);
    }
    (integer(value).map(Decimal::from_integer))
        .or_else(|| Decimal::from_operand(float(value)?, rules))
        .ok_or(Refused(
            "arithmetic meets a value that is not a fitting number",
        ))
}

pub(super) fn combine_bits(old: Token<'_>, mask: u64, code: u8, out: &mut Vec<u8>) -> Result<()> {
    let Token::Uint(old) = old else {
        return Err(Refused(
            "a bit operation meets a value that is not unsigned",
        ));
    };
    let bits = match code {
        b'&' => old & mask,
        b'|' => old | mask,
        _ => old ^ mask,
    };
    written(encode::write_uint(out, bits));
    Ok(())
}

pub(super) fn splice(
    old: Token<'_>,
    mut arguments: Cursor<'_>,
    index_base: u32,
    takes_binary: bool,
    out: &mut Vec<u8>,
) -> Result<()> {
    let (position, cut) = (arguments.read_int()?, arguments.read_int()?);
    let (Token::Str(paste) | Token::Bin(paste)) = arguments.read_token()? else {
        return Err(Invalid("a splice has no text"));
    };
    let text = match old {
        Token::Str(text) => text,
        Token::Bin(bytes) if takes_binary => bytes,
        _ => return Err(Refused("a splice meets a value that is not a string")),
    };
    let length = text.len() as i128;
    let start = match position {
        0.. => (position - i128::from(index_base)).min(length),
        _ => length + 1 + position,
    };
    if start < 0 {
        return Err(Refused("a splice starts before its string"));
    }
    let end = match cut {
        0.. => (start + cut).min(length),
        _ => (length + cut).max(start),
    };
    let pieces = [&text[..start as usize], paste, &text[end as usize..]];
    let length = pieces.iter().map(|piece| piece.len()).sum::<usize>() as u32;
    written(match old {
        Token::Str(_) => encode::write_str_len(out, length),
        _ => encode::write_bin_len(out, length),
    });
    pieces.iter().for_each(|piece| out.extend_from_slice(piece));
    Ok(())
}
