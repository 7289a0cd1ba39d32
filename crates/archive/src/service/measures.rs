//! Which measures of a table give an aggregation.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{ArrayRef, Float64Array, Int64Array};
use arrow_cast::cast;
use arrow_schema::DataType;

use super::shape::{SOURCE_ROWS, Shape};
use crate::backend::{ENTITY, Measure, MeasureKind, StoredColumn};
use crate::error::invalid_query;
use crate::{Aggregation, ColumnType, Function, Result, Rollup};

/// Aggregations over one archive.
pub(super) struct Plan {
    /// None is there twice.
    pub(super) measures: Vec<Measure>,
    outputs: Vec<Output>,
}

struct Output {
    name: String,
    function: Function,
    /// The places of one measure, or of a dividend and a divisor.
    parts: Vec<usize>,
}

/// What follows the name of a quotient in the names of its stored parts.
fn suffixes(function: Function) -> &'static [&'static str] {
    match function {
        Function::Average => &["sum", "count"],
        Function::TimeWeightedAverage => &["integral", "duration"],
        _ => &[],
    }
}

impl Plan {
    pub(super) fn new(source: &Shape, aggregations: &[Aggregation]) -> Result<Self> {
        let mut plan = Self {
            measures: Vec::new(),
            outputs: Vec::new(),
        };
        for own in aggregations {
            let parts = match source.rollup() {
                Ok((rollup, _)) if is_original(rollup, own) => combined(source, rollup, own)?,
                _ => direct(source, own)?,
            };
            let parts = parts.into_iter().map(|part| plan.add(part)).collect();
            plan.outputs.push(Output {
                name: own.name().to_owned(),
                function: own.function,
                parts,
            });
        }
        Ok(plan)
    }

    /// Returns its place.
    pub(super) fn add(&mut self, measure: Measure) -> usize {
        let known = self.measures.iter().position(|own| *own == measure);
        known.unwrap_or_else(|| {
            self.measures.push(measure);
            self.measures.len() - 1
        })
    }

    pub(super) fn is_weighted(&self) -> bool {
        self.measures.iter().any(|own| own.kind.is_weighted())
    }

    /// What a rollup stores: each result, and after a quotient its parts.
    pub(super) fn stored_columns(&self) -> Vec<StoredColumn> {
        let mut columns = Vec::new();
        for own in &self.outputs {
            let result = match own.parts[..] {
                [only] => self.measures[only].result,
                _ => ColumnType::Double,
            };
            columns.push(StoredColumn::new(&own.name, result));
            for (suffix, &part) in suffixes(own.function).iter().zip(&own.parts) {
                let name = format!("{}_{suffix}", own.name);
                columns.push(StoredColumn::new(name, self.measures[part].result));
            }
        }
        columns
    }

    /// The values of [`Self::stored_columns`], from those of the measures.
    pub(super) fn stored(&self, measures: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let mut arrays = Vec::new();
        for own in &self.outputs {
            arrays.push(own.result(measures)?);
            if own.parts.len() > 1 {
                arrays.extend(own.parts.iter().map(|&part| measures[part].clone()));
            }
        }
        Ok(arrays)
    }

    /// Each result with its name.
    pub(super) fn results(&self, measures: &[ArrayRef]) -> Result<Vec<(String, ArrayRef)>> {
        let named = |own: &Output| Ok((own.name.clone(), own.result(measures)?));
        self.outputs.iter().map(named).collect()
    }
}

impl Output {
    fn result(&self, measures: &[ArrayRef]) -> Result<ArrayRef> {
        let first = &measures[self.parts[0]];
        if self.function == Function::Count {
            let counts = first.as_primitive::<Int64Type>().iter();
            return Ok(Arc::new(Int64Array::from_iter_values(
                counts.map(|own| own.unwrap_or(0)),
            )));
        }
        let Some(&divisor) = self.parts.get(1) else {
            return Ok(first.clone());
        };
        let dividends = cast(first, &DataType::Float64)?;
        let divisors = cast(&measures[divisor], &DataType::Int64)?;
        let dividends = dividends.as_primitive::<Float64Type>().iter();
        let quotients = (dividends.zip(divisors.as_primitive::<Int64Type>()))
            .map(|(dividend, divisor)| Some(dividend? / divisor.filter(|&own| own != 0)? as f64));
        Ok(Arc::new(quotients.collect::<Float64Array>()))
    }
}

pub(super) fn measure(kind: MeasureKind, column: &str, result: ColumnType) -> Measure {
    Measure {
        kind,
        column: column.to_owned(),
        result,
    }
}

/// Over the values of a column of the archive itself.
fn direct(source: &Shape, own: &Aggregation) -> Result<Vec<Measure>> {
    let column = source.column(&own.column)?;
    let own_type = column.column_type;
    let of = |kind: MeasureKind, result: ColumnType| measure(kind, &column.name, result);
    let sum = match own_type {
        ColumnType::Integer => of(MeasureKind::Sum, ColumnType::BigInt),
        ColumnType::BigInt => of(MeasureKind::Sum, ColumnType::WideInteger),
        other => of(MeasureKind::Sum, other),
    };
    let count = of(MeasureKind::Count, ColumnType::BigInt);
    Ok(match own.function {
        Function::Count => vec![count],
        Function::Min => vec![of(MeasureKind::Min, own_type)],
        Function::Max => vec![of(MeasureKind::Max, own_type)],
        Function::First => vec![of(MeasureKind::First(None), own_type)],
        Function::Last => vec![of(MeasureKind::Last(None), own_type)],
        Function::Sum if own_type.is_number() || own_type == ColumnType::Interval => vec![sum],
        Function::Average if own_type.is_number() => vec![sum, count],
        Function::TimeWeightedAverage if own_type.is_number() => vec![
            of(MeasureKind::Integral, ColumnType::Double),
            of(MeasureKind::Duration, ColumnType::Interval),
        ],
        Function::StateDuration => match own.state().and_then(|state| own_type.accept(&state)) {
            Some(state) => vec![of(MeasureKind::DurationOf(state), ColumnType::Interval)],
            None => {
                return invalid_query(format_args!(
                    "\"{}\" needs a state of type {own_type}, and a state is a number, boolean or text",
                    own.name()
                ));
            }
        },
        function => {
            return invalid_query(format_args!(
                "{} needs numbers, and \"{}\" is of type {own_type}",
                function.token(),
                own.column
            ));
        }
    })
}

/// Whether it is about the rows that went into the rollup.
fn is_original(rollup: &Rollup, own: &Aggregation) -> bool {
    (own.function, own.column.as_str()) == (Function::Count, ENTITY)
        || rollup
            .aggregations
            .iter()
            .any(|other| other.column == own.column)
}

/// Over the parts that a rollup stores.
fn combined(source: &Shape, rollup: &Rollup, own: &Aggregation) -> Result<Vec<Measure>> {
    let stored = |function: Function, suffix: &str| {
        let mut all = rollup.aggregations.iter();
        let found = all.find(|other| {
            (&other.column, other.function) == (&own.column, function)
                && (function != Function::StateDuration || other.state == own.state)
        });
        Some(format!("{}{suffix}", found?.name()))
    };
    let sum = || stored(Function::Sum, "").or_else(|| stored(Function::Average, "_sum"));
    let count = || match own.column.as_str() {
        ENTITY => Some(SOURCE_ROWS.to_owned()),
        _ => stored(Function::Count, "").or_else(|| stored(Function::Average, "_count")),
    };
    let itself = |suffix: &str| stored(own.function, suffix);
    let has_rows = || Some(SOURCE_ROWS.to_owned());
    let (kind, names) = match own.function {
        Function::Count => (MeasureKind::Sum, vec![count()]),
        Function::Sum => (MeasureKind::Sum, vec![sum()]),
        Function::Average => (MeasureKind::Sum, vec![sum(), count()]),
        Function::TimeWeightedAverage => (
            MeasureKind::Sum,
            vec![itself("_integral"), itself("_duration")],
        ),
        Function::StateDuration => (MeasureKind::Sum, vec![itself("")]),
        Function::Min => (MeasureKind::Min, vec![itself("")]),
        Function::Max => (MeasureKind::Max, vec![itself("")]),
        Function::First => (MeasureKind::First(has_rows()), vec![itself("")]),
        Function::Last => (MeasureKind::Last(has_rows()), vec![itself("")]),
    };
    let part = |name: Option<String>| match name {
        Some(name) => Ok(measure(
            kind.clone(),
            &name,
            source.table.column(&name)?.column_type,
        )),
        None => invalid_query(format_args!(
            "{} of \"{}\" can't be derived from what rollup \"{}\" stores",
            own.function.token(),
            own.column,
            source.table.name
        )),
    };
    names.into_iter().map(part).collect()
}
