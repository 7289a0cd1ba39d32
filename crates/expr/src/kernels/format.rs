//! `format`, with `%s` and `%L`, each perhaps with a position and a width, and `%%`.

use std::iter;

use datafusion::arrow::array::ArrayRef;

use super::Call;
use super::string::grown;
use crate::text::parse::quoted;
use crate::value::Value;
use crate::{Error, Result, TextColumn};

/// What follows a `%`, as in `2$-10s`.
struct Slot {
    position: Option<usize>,
    is_padded_after: bool,
    width: usize,
    is_literal: bool,
}

/// Each text and the slot after it.
fn parse(pattern: &str) -> Result<Vec<(&str, Option<Slot>)>> {
    let (mut pieces, mut rest) = (Vec::new(), pattern);
    while let Some(start) = rest.find('%') {
        let (text, after) = (&rest[..start], &rest[start + 1..]);
        if let Some(after) = after.strip_prefix('%') {
            pieces.push((&rest[..=start], None));
            rest = after;
            continue;
        }
        let (slot, after) = slot(after).ok_or_else(|| {
            Error::unsupported(format_args!("the format {}", quoted(&rest[start..])))
        })?;
        pieces.push((text, Some(slot)));
        rest = after;
    }
    pieces.push((rest, None));
    Ok(pieces)
}

fn slot(text: &str) -> Option<(Slot, &str)> {
    let (options, rest) = text.split_at(text.find(['s', 'L'])?);
    let number = |digits: &str| {
        digits
            .parse::<usize>()
            .ok()
            .filter(|_| !digits.starts_with('+'))
    };
    let (position, width) = match options.split_once('$') {
        Some((position, width)) => (Some(number(position).filter(|&own| own > 0)?), width),
        None => (None, options),
    };
    let slot = Slot {
        position,
        is_padded_after: width.starts_with('-'),
        width: match width.trim_start_matches('-') {
            "" => 0,
            digits => number(digits)?,
        },
        is_literal: rest.starts_with('L'),
    };
    Some((slot, &rest[1..]))
}

/// Refuses a literal pattern while planning, so that no view is made of it.
pub(crate) fn check(pattern: &str) -> Result<()> {
    parse(pattern).map(drop)
}

pub(super) fn compute(call: &Call) -> Result<ArrayRef> {
    let column = |value: &Value| TextColumn::in_zone(&value.array, call.zone);
    let columns = call.values.iter().map(column).collect::<Result<Vec<_>>>()?;
    let (pattern, mut text) = (call.values[0].texts(), String::new());
    let mut pieces = Vec::new();
    call.strict_in(0..1).texts(|row, out| {
        if pieces.is_empty() || !call.values[0].is_constant {
            pieces = parse(pattern(row))?;
        }
        let (start, mut position) = (out.len(), 0);
        for (before, slot) in &pieces {
            out.push_str(before);
            let Some(slot) = slot else { continue };
            position = slot.position.unwrap_or(position + 1);
            let value = call.values.get(position);
            let value = value.ok_or_else(|| Error::new("too few arguments for format()"))?;
            text.clear();
            let has_value =
                !value.is_null(row) && columns[position].write_briefly(value.index(row), &mut text);
            if slot.is_literal {
                text = if has_value {
                    literal(&text)
                } else {
                    "NULL".to_owned()
                };
            }
            let missing = slot.width.saturating_sub(text.chars().count());
            grown(
                missing as i128 + (out.len() - start + text.len()) as i128,
                1,
            )?;
            let (ahead, behind) = if slot.is_padded_after {
                (&*text, "")
            } else {
                ("", &*text)
            };
            out.push_str(ahead);
            out.extend(iter::repeat_n(' ', missing));
            out.push_str(behind);
        }
        Ok(())
    })
}

fn literal(text: &str) -> String {
    let prefix = if text.contains('\\') { "E" } else { "" };
    format!(
        "{prefix}'{}'",
        text.replace('\\', r"\\").replace('\'', "''")
    )
}
