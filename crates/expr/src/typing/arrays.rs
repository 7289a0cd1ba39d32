//! The types that functions of arrays take and give.

use sluicedb_rows::ColumnType::{self, *};

use super::time::common_moment;
use super::{Signature, TEXTS, declared, signature};
use crate::coercion::{
    Operand, array_of, common_type, comparison_type, is_accepted, is_integer, is_number, pair,
};
use crate::function::{ArrayFunction, Comparison, Function, OrderedSet};
use crate::{Error, Result, type_name};

fn element(operand: Operand) -> Option<ColumnType> {
    operand.column_type?.element()
}

fn typed(column_type: ColumnType) -> Operand<'static> {
    Operand {
        column_type: Some(column_type),
        literal: None,
    }
}

/// What `||` does if an operand is an array. A literal beside an array is one too.
pub(super) fn concatenation(a: Operand, b: Operand) -> Option<ArrayFunction> {
    let is_scalar = |one: Operand| one.column_type.is_some() && element(one).is_none();
    element(a).or(element(b))?;
    Some(match (is_scalar(a), is_scalar(b)) {
        (true, _) => ArrayFunction::Prepend,
        (_, true) => ArrayFunction::Append,
        _ => ArrayFunction::Concat,
    })
}

/// The types of a value and of the elements of an array beside it. None unless that is an array.
fn beside(value: Operand, array: Operand) -> Result<Option<(ColumnType, ColumnType)>> {
    let known = value.column_type.or(element(array)).unwrap_or(Text);
    let elements = array.type_beside(array_of(known)?)?.element();
    let own = value.type_beside(known)?;
    Ok(elements.map(|elements| (own, elements)))
}

pub(super) fn quantified(by: Comparison, value: Operand, array: Operand) -> Result<Signature> {
    let (own, elements) = beside(value, array)?
        .ok_or_else(|| Error::invalid("op ANY/ALL (array) requires array on right side"))?;
    super::resolve(Function::Compare(by), &[typed(own), typed(elements)])?;
    Ok(signature([own, array_of(elements)?], Boolean))
}

pub(super) fn ordered_set(
    function: OrderedSet,
    values: Operand,
    fraction: &[Operand],
) -> Result<Option<Signature>> {
    let Some(own) = element(values) else {
        return Ok(None);
    };
    let result = match function {
        OrderedSet::PercentileCont if is_number(own) => Double,
        OrderedSet::PercentileCont if own == Time => Interval,
        OrderedSet::PercentileCont if own != Interval => {
            return Err(Error::invalid(format!(
                "percentile_cont takes numbers or intervals, not {}; use percentile_disc",
                type_name(own)
            )));
        }
        _ => own,
    };
    let values = array_of(result)?;
    match (function, fraction) {
        (OrderedSet::Mode, []) => Ok(Some(signature([values, Boolean], result))),
        (OrderedSet::Mode, _) | (_, [] | [_, _, ..]) => Ok(None),
        (_, &[fraction]) if is_accepted(fraction, Double) => {
            Ok(Some(signature([values, Boolean, Double], result)))
        }
        (_, [other]) => Err(Error::unsupported(format_args!(
            "a percentile of type {}",
            other.type_name()
        ))),
    }
}

pub(super) fn resolve(function: ArrayFunction, operands: &[Operand]) -> Result<Option<Signature>> {
    use ArrayFunction as A;
    let united = |(a, b)| common_type("ARRAY", &[typed(a), typed(b)]).ok();
    let shared = |value, array| -> Result<_> {
        let common = beside(value, array)?.and_then(united);
        Ok(common.zip(common.and_then(ColumnType::array_of)))
    };
    Ok(match (function, operands) {
        (A::Make, [_, ..]) => {
            let common = common_type("ARRAY", operands)?;
            Some(signature(vec![common; operands.len()], array_of(common)?))
        }
        (A::Concat, &[a, b]) => (united(pair(a, b)?).filter(|own| own.element().is_some()))
            .map(|common| signature([common; 2], common)),
        (A::Contains | A::ContainedBy | A::Overlaps, &[a, b]) => {
            let (a, b) = pair(a, b)?;
            (comparison_type(a, b).filter(|own| own.element().is_some()))
                .map(|common| signature([common; 2], Boolean))
        }
        (A::Append | A::Remove, &[array, value]) => {
            shared(value, array)?.map(|(value, array)| signature([array, value], array))
        }
        (A::Prepend, &[value, array]) => {
            shared(value, array)?.map(|(value, array)| signature([value, array], array))
        }
        (A::Position, &[array, value]) => {
            shared(value, array)?.map(|(value, array)| signature([array, value], Integer))
        }
        (A::FromText, _) => declared(operands, &[Text; 3], 1, TEXTS),
        (A::Series, [_, _] | [_, _, _]) => series(operands)?,
        (_, &[array, ..])
            if let (Some(own), Some(element)) = (array.column_type, element(array)) =>
        {
            match function {
                A::Subscript | A::Slice
                    if !operands[1..].iter().all(|&one| is_accepted(one, BigInt)) =>
                {
                    return Err(Error::invalid("array subscript must have type integer"));
                }
                A::Subscript => declared(operands, &[own, BigInt], 0, element),
                A::Slice => declared(operands, &[own, BigInt, BigInt], 0, own),
                A::Cardinality => declared(operands, &[own], 0, Integer),
                A::Length => declared(operands, &[own, BigInt], 0, Integer),
                A::ToText => declared(operands, &[own, Text, Text], 1, Text),
                _ => None,
            }
        }
        (A::Subscript | A::Slice, [other, ..]) => {
            let own = other.type_name();
            let message = format!("cannot subscript type {own} because it is not an array");
            return Err(Error::invalid(message));
        }
        _ => None,
    })
}

fn series(operands: &[Operand]) -> Result<Option<Signature>> {
    let types = || operands.iter().filter_map(|operand| operand.column_type);
    let has = |wanted| types().any(|own| own == wanted);
    let found = if has(Date) || has(Timestamp) || has(TimestampTz) || has(Interval) {
        let own = common_moment(operands);
        declared(operands, &[own, own, Interval], 0, array_of(own)?)
    } else {
        let known = types().next().map(|_| common_type("series", operands));
        let own = match known.unwrap_or(Ok(Integer)) {
            Ok(SmallInt | Integer) => Some(Integer),
            Ok(own) if is_integer(own) => Some(BigInt),
            Ok(own @ Numeric { .. }) => Some(own),
            _ => None,
        };
        let array = own.and_then(ColumnType::array_of);
        (own.zip(array)).map(|(own, array)| signature(vec![own; operands.len()], array))
    };
    found.map(Some).ok_or_else(|| {
        let types: Vec<_> = operands.iter().map(|operand| operand.type_name()).collect();
        let types = types.join(", ");
        Error::invalid(format!("function generate_series({types}) does not exist"))
    })
}
