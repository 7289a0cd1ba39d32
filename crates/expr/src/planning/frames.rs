//! Checks the frame of a window, and gives its offsets their types.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::WindowFrameBound::{CurrentRow, Following, Preceding};
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};
use sluicedb_rows::ColumnType::{self, *};

use crate::coercion::{is_integer, natural_numeric_type};
use crate::numeric::Digits;
use crate::text::{parse, parse_time};
use crate::{Error, Result, type_name};

/// DataFusion keeps an offset of `RANGE` as text. `prepare` starts that of an interval with this.
pub(super) const INTERVAL_MARK: &str = "interval ";

pub(super) fn has_offset(frame: &WindowFrame) -> bool {
    let is_offset = |bound: &WindowFrameBound| *bound != CurrentRow && !bound.is_unbounded();
    is_offset(&frame.start_bound) || is_offset(&frame.end_bound)
}

/// `key` is the type of the first key of `ORDER BY`.
pub(super) fn bind(frame: &mut WindowFrame, key: Option<ColumnType>) -> Result<()> {
    let start = match (&frame.start_bound, &frame.end_bound) {
        (CurrentRow, Preceding(_)) => Some("current"),
        (Following(_), Preceding(_) | CurrentRow) => Some("following"),
        _ => None,
    };
    if let Some(start) = start {
        let message = format!("frame starting from {start} row cannot have preceding rows");
        return Err(Error::invalid(message));
    }
    let (WindowFrameUnits::Range, Some(key)) = (frame.units, key) else {
        return Ok(());
    };
    // DataFusion takes no range over these, and without offsets the two kinds are one.
    if matches!(key, Bytea | Uuid | Time | Interval | Array(_)) && !has_offset(frame) {
        frame.units = WindowFrameUnits::Groups;
    }
    for bound in [&mut frame.start_bound, &mut frame.end_bound] {
        if let Preceding(offset) | Following(offset) = bound
            && let ScalarValue::Utf8(Some(text)) = offset
        {
            *offset = typed_offset(text, key)?;
        }
    }
    Ok(())
}

fn typed_offset(text: &str, key: ColumnType) -> Result<ScalarValue> {
    let negative = || Error::invalid("invalid preceding or following size in window function");
    Ok(match (key, text.strip_prefix(INTERVAL_MARK)) {
        (Date | Timestamp | TimestampTz, Some(text)) => {
            let offset = parse_time::interval(text)?;
            if offset.span() < 0 {
                return Err(negative());
            }
            ScalarValue::IntervalMonthDayNano(Some(offset.narrow()?))
        }
        _ if text.starts_with('-') => return Err(negative()),
        (Real | Double, None) => parse::float(text, Double)?.into(),
        (Numeric { .. }, None) => {
            let digits = Digits::of(natural_numeric_type(text)?).expect("a numeric");
            let units = parse::numeric(text)?.units(digits.scale);
            ScalarValue::Decimal128(Some(units), digits.whole + digits.scale, digits.scale as i8)
        }
        (_, None)
            if is_integer(key)
                && let Ok(offset) = text.parse::<i64>() =>
        {
            offset.into()
        }
        _ => {
            let (key, offset) = (type_name(key), parse::quoted(text));
            return Err(Error::unsupported(format_args!(
                "RANGE with the offset {offset} over a key of type {key}"
            )));
        }
    })
}
