//! The types that each function takes and gives.

mod arrays;
mod math;
mod time;

use sluicedb_rows::ColumnType::{self, *};
use sluicedb_rows::ElementType;

use crate::coercion::{
    Operand, common_type, comparison_type, in_queries, is_accepted, is_castable, is_integer,
    is_number, pair, wider_integer,
};
use crate::error::type_name;
use crate::function::{
    Arithmetic, ArrayFunction, Bitwise, Function, JsonFunction, Math, RegexFunction, TextFunction,
};
use crate::kernels::{format, regex};
use crate::numeric::{Digits, numeric_type, product_type, quotient_type, scale_after_dividing};
use crate::{Error, Result, TimeZone};

const TEXTS: ColumnType = Array(ElementType::Text);

/// The types to cast a call's arguments to, and that of its result.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct Signature {
    pub(crate) arguments: Vec<ColumnType>,
    pub(crate) result: ColumnType,
    /// Where a `TIMESTAMPTZ` among them has its date and time of day.
    #[serde(default, skip_serializing_if = "TimeZone::is_utc")]
    pub(crate) zone: TimeZone,
}

impl Signature {
    /// The call as a session in `zone` means it.
    pub(crate) fn in_zone(mut self, zone: TimeZone) -> Self {
        let is_zoned = |own: &ColumnType| own.element().unwrap_or(*own) == TimestampTz;
        if is_zoned(&self.result) || self.arguments.iter().any(is_zoned) {
            self.zone = zone;
        }
        self
    }
}

pub(crate) fn signature(arguments: impl Into<Vec<ColumnType>>, result: ColumnType) -> Signature {
    Signature {
        arguments: arguments.into(),
        result: in_queries(result),
        zone: TimeZone::UTC,
    }
}

/// The function that one spelling stands for with these operands.
pub(crate) fn overload(function: Function, operands: &[Operand]) -> Function {
    let has_text = operands.iter().any(|own| own.column_type == Some(Text));
    match (function, operands) {
        (Function::Text(TextFunction::Append), &[a, b]) => {
            arrays::concatenation(a, b).map_or(function, Function::Array)
        }
        (Function::Text(TextFunction::Substring), [_, from])
            if from.text().is_some() || from.column_type == Some(Text) =>
        {
            Function::Regex(RegexFunction::Substring)
        }
        (Function::Math(Math::Log), [_]) => Function::Math(Math::Log10),
        (Function::Array(ArrayFunction::Contains), _) if has_text => {
            Function::Json(JsonFunction::Contains)
        }
        (Function::Array(ArrayFunction::ContainedBy), _) if has_text => {
            Function::Json(JsonFunction::ContainedBy)
        }
        _ => function,
    }
}

pub(crate) fn resolve(function: Function, operands: &[Operand]) -> Result<Signature> {
    let found = match (overload(function, operands), operands) {
        (Function::Compare(_), &[a, b]) => {
            let (a, b) = pair(a, b)?;
            comparison_type(a, b).map(|_| signature([a, b], Boolean))
        }
        (Function::NullIf, &[a, b]) => {
            let (a, b) = pair(a, b)?;
            comparison_type(a, b).map(|_| null_if(a, b))
        }
        (Function::Case, [branches @ .., otherwise]) if branches.len() % 2 == 0 => {
            Some(case(branches, *otherwise)?)
        }
        (Function::Coalesce | Function::Greatest | Function::Least, [_, ..]) => {
            let common = common_type(&function.name(), operands)?;
            Some(signature(vec![common; operands.len()], common))
        }
        (Function::Cast(to), [operand]) => Some(cast(operand.column_type.unwrap_or(Text), to)?),
        (Function::Arithmetic(operator), &[a, b]) => arithmetic(operator, a, b)?,
        (Function::Negate, [operand]) => match operand.column_type {
            Some(UnsignedBigInt) => Some(signature([UnsignedBigInt], BigInt)),
            Some(own) if is_number(own) || own == Interval => Some(signature([own], own)),
            _ => None,
        },
        (Function::Bitwise(Bitwise::ShiftLeft | Bitwise::ShiftRight), &[a, b]) => {
            let own = pair(a, b)?.0;
            let own = if own == UnsignedBigInt { BigInt } else { own };
            declared(&[b], &[BigInt], 0, own)
                .filter(|_| is_integer(own))
                .map(|_| signature([own, BigInt], own))
        }
        (Function::Bitwise(_), &[a, b]) => {
            let (a, b) = pair(a, b)?;
            (is_integer(a) && is_integer(b)).then(|| signature([a, b], wider_integer(a, b)))
        }
        (Function::Rounding(rounding), _) => math::round(rounding, operands),
        (Function::Math(function), _) => math::mathematical(function, operands)?,
        (Function::Text(text), _) => textual(text, operands)?,
        (Function::Time(function), _) => time::temporal(function, operands)?,
        (Function::Array(array), _) => arrays::resolve(array, operands)?,
        (Function::Quantified(comparison, _), &[value, array]) => {
            Some(arrays::quantified(comparison, value, array)?)
        }
        (Function::QuantifiedLike(..), _) => declared(operands, &[Text, TEXTS], 0, Boolean),
        (Function::OrderedSet(function), &[values, _, ref fraction @ ..]) => {
            arrays::ordered_set(function, values, fraction)?
        }
        (Function::Json(json), _) => of_json(json, operands),
        (Function::Regex(function), _) => {
            regex::check_literals(function, operands)?;
            with_pattern(function, operands)
        }
        (Function::Now(result) | Function::Parameter(_, Some(result)), []) => {
            Some(signature([], result))
        }
        (Function::RowCount, [_]) => declared(operands, &[BigInt], 0, BigInt),
        (Function::RowKey, [_, ..]) => {
            let own = operands.iter().map(|own| own.column_type.unwrap_or(Text));
            Some(signature(Vec::from_iter(own), Bytea))
        }
        (Function::OnlyRow, [_, value]) => {
            let own = value.column_type.unwrap_or(Text);
            declared(operands, &[BigInt, own], 0, own)
        }
        _ => None,
    };
    found.ok_or_else(|| {
        let types: Vec<_> = operands.iter().map(|operand| operand.type_name()).collect();
        Error::invalid(match (function.symbol(), &types[..]) {
            (Some(symbol), [a]) => format!("operator does not exist: {symbol} {a}"),
            (Some(symbol), [a, b, ..]) => format!("operator does not exist: {a} {symbol} {b}"),
            _ => {
                let (name, types) = (function.name(), types.join(", "));
                format!("function {name}({types}) does not exist")
            }
        })
    })
}

/// A signature whose last `optional` parameters may be left out.
fn declared(
    operands: &[Operand],
    parameters: &[ColumnType],
    optional: usize,
    result: ColumnType,
) -> Option<Signature> {
    let given = parameters.get(..operands.len())?;
    let mut pairs = operands.iter().zip(given);
    let fits = pairs.all(|(&operand, &parameter)| is_accepted(operand, parameter));
    (fits && given.len() + optional >= parameters.len()).then(|| signature(given, result))
}

pub(crate) fn cast(from: ColumnType, to: ColumnType) -> Result<Signature> {
    if !is_castable(from, to) {
        let (from, to) = (type_name(from), type_name(to));
        return Err(Error::invalid(format!("cannot cast type {from} to {to}")));
    }
    Ok(signature([from], to))
}

/// The result has the type that `=` takes on its left.
fn null_if(a: ColumnType, b: ColumnType) -> Signature {
    let result = match (Digits::of(a), b) {
        (Some(_), Real | Double) => Double,
        (Some(digits), Numeric { .. }) => numeric_type(digits.whole, digits.scale),
        _ => a,
    };
    signature([result, b], result)
}

pub(crate) fn require_boolean(construct: &str, operand: Operand) -> Result<()> {
    if is_accepted(operand, Boolean) {
        return Ok(());
    }
    let name = operand.type_name();
    let message = format!("argument of {construct} must be type boolean, not type {name}");
    Err(Error::invalid(message))
}

fn case(branches: &[Operand], otherwise: Operand) -> Result<Signature> {
    let mut results = vec![otherwise];
    for branch in branches.chunks(2) {
        require_boolean("CASE/WHEN", branch[0])?;
        results.push(branch[1]);
    }
    let common = common_type("CASE", &results)?;
    let mut arguments = [Boolean, common].repeat(branches.len() / 2);
    arguments.push(common);
    Ok(signature(arguments, common))
}

fn arithmetic(operator: Arithmetic, a: Operand, b: Operand) -> Result<Option<Signature>> {
    use Arithmetic::{Add, Divide, Multiply, Remainder, Subtract};
    let magnitude = b.magnitude().unwrap_or(0);
    let (a, b) = match (operator, a.column_type, b.column_type) {
        (_, None, None) => return Ok(None),
        (Add, Some(own @ (Time | Timestamp | TimestampTz)), None) => (own, Interval),
        (Add, None, Some(own @ (Time | Timestamp | TimestampTz))) => (Interval, own),
        (Multiply | Divide, Some(Interval), None) => (Interval, Double),
        (Multiply, None, Some(Interval)) => (Double, Interval),
        _ => pair(a, b)?,
    };
    if let (Some(x), Some(y)) = (Digits::of(a), Digits::of(b)) {
        let both = x.union(y);
        let result = match operator {
            _ if is_integer(a) && is_integer(b) => wider_integer(a, b),
            Add | Subtract => numeric_type(both.whole + 1, both.scale),
            Multiply => product_type(x, y)
                .ok_or_else(|| Error::unsupported("a product with more than 38 decimals"))?,
            Divide => {
                let least_scale = both.scale.max(scale_after_dividing(x, magnitude));
                quotient_type(x.whole + y.scale, least_scale)
            }
            Remainder => numeric_type(x.whole.min(y.whole), both.scale),
        };
        return Ok(Some(signature([a, b], result)));
    }
    let with_time = |own| if own == Date { Timestamp } else { own };
    Ok(Some(match (operator, a, b) {
        (Remainder, ..) => return Ok(None),
        (_, Real, Real) => signature([Real, Real], Real),
        _ if is_number(a) && is_number(b) => signature([Double, Double], Double),
        (Add | Subtract, Date, _) if is_integer(b) => signature([a, b], Date),
        (Add, _, Date) if is_integer(a) => signature([a, b], Date),
        (Subtract, Date, Date) => signature([a, b], Integer),
        (Add, Date, Time) => signature([Timestamp, Time], Timestamp),
        (Add, Time, Date) => signature([Time, Timestamp], Timestamp),
        (Add | Subtract, Date | Time | Timestamp | TimestampTz | Interval, Interval) => {
            signature([with_time(a), b], with_time(a))
        }
        (Add, Interval, Date | Time | Timestamp | TimestampTz) => {
            signature([a, with_time(b)], with_time(b))
        }
        (Subtract, Date | Timestamp, TimestampTz) | (Subtract, TimestampTz, Date | Timestamp) => {
            signature([TimestampTz; 2], Interval)
        }
        (Subtract, Time, Time)
        | (Subtract, Date | Timestamp | TimestampTz, Date | Timestamp | TimestampTz) => {
            signature([with_time(a), with_time(b)], Interval)
        }
        (Multiply | Divide, Interval, _) if is_number(b) => signature([a, Double], Interval),
        (Multiply, _, Interval) if is_number(a) => signature([Double, b], Interval),
        _ => return Ok(None),
    }))
}

fn textual(function: TextFunction, operands: &[Operand]) -> Result<Option<Signature>> {
    use TextFunction as T;
    let own = operands.iter().map(|one| one.column_type.unwrap_or(Text));
    let own: Vec<_> = own.collect();
    let (parameters, optional, result): (&[ColumnType], _, _) = match (function, &own[..]) {
        (T::Append, [Bytea, _] | [_, Bytea])
            if operands.iter().all(|&one| is_accepted(one, Bytea)) =>
        {
            (&[Bytea, Bytea], 0, Bytea)
        }
        (T::Append, [Text, _] | [_, Text])
        | (T::Concat, [_, ..])
        | (T::ConcatWs, [Text, _, ..]) => {
            return Ok(Some(signature(own, Text)));
        }
        (T::Format, [Text, ..]) => {
            operands[0].text().map(format::check).transpose()?;
            return Ok(Some(signature(own, Text)));
        }
        (T::Append | T::Concat | T::ConcatWs | T::Format, _) => return Ok(None),
        (T::Substr | T::Substring, [_, _, _])
            if operands[1..].iter().all(|one| one.text().is_some()) =>
        {
            return Err(Error::unsupported("substring with an SQL pattern"));
        }
        (T::Length | T::OctetLength, [Bytea]) => (&[Bytea], 0, Integer),
        (T::Length | T::OctetLength | T::Ascii, _) => (&[Text], 0, Integer),
        (T::Lower | T::Upper | T::Initcap | T::Reverse, _) => (&[Text], 0, Text),
        (T::Md5, [Bytea]) => (&[Bytea], 0, Text),
        (T::Md5, _) => (&[Text], 0, Text),
        (T::Substr | T::Substring, _) => (&[Text, BigInt, BigInt], 1, Text),
        (T::Left | T::Right | T::Repeat, _) => (&[Text, BigInt], 0, Text),
        (T::Btrim | T::Ltrim | T::Rtrim, _) => (&[Text, Text], 1, Text),
        (T::Lpad | T::Rpad, _) => (&[Text, BigInt, Text], 1, Text),
        (T::Replace | T::Translate, _) => (&[Text, Text, Text], 0, Text),
        (T::Strpos, _) => (&[Text, Text], 0, Integer),
        (T::SplitPart, _) => (&[Text, Text, BigInt], 0, Text),
        (T::StartsWith, _) => (&[Text, Text], 0, Boolean),
        (T::Chr, _) => (&[BigInt], 0, Text),
        (T::Like | T::Ilike, _) => (&[Text, Text, Text], 0, Boolean),
    };
    Ok(declared(operands, parameters, optional, result))
}

fn of_json(function: JsonFunction, operands: &[Operand]) -> Option<Signature> {
    use JsonFunction as J;
    match function {
        J::Member | J::MemberText => declared(operands, &[Text, Text], 0, Text)
            .or_else(|| declared(operands, &[Text, BigInt], 0, Text)),
        J::Path | J::PathText => declared(operands, &[Text, TEXTS], 0, Text),
        J::TypeOf => declared(operands, &[Text], 0, Text),
        J::ArrayLength => declared(operands, &[Text], 0, Integer),
        J::Contains | J::ContainedBy | J::HasKey => declared(operands, &[Text; 2], 0, Boolean),
        J::HasAnyKey | J::HasAllKeys => declared(operands, &[Text, TEXTS], 0, Boolean),
        J::Elements | J::ElementTexts | J::Keys | J::Values | J::ValueTexts => {
            declared(operands, &[Text], 0, TEXTS)
        }
    }
}

/// What may be left out are the flags.
fn with_pattern(function: RegexFunction, operands: &[Operand]) -> Option<Signature> {
    use RegexFunction as R;
    match function {
        R::Matches | R::MatchesAnyCase => declared(operands, &[Text; 2], 0, Boolean),
        R::Groups | R::Split => declared(operands, &[Text; 3], 1, TEXTS),
        R::Replace => declared(operands, &[Text; 4], 1, Text),
        R::Substring => declared(operands, &[Text; 2], 0, Text),
    }
}
