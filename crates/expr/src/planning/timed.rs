//! The aggregates of one-off queries that take a value and its time.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};
use sluicedb_rows::ColumnType::{self, *};

use crate::value::{column_type_of, exact_values};
use crate::{Error, assign, type_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    First,
    Last,
    Weighted,
}

pub(super) fn all() -> [Arc<AggregateUDF>; 4] {
    let named = [
        ("first", Kind::First),
        ("last", Kind::Last),
        ("twavg", Kind::Weighted),
        ("time_weighted_avg", Kind::Weighted),
    ];
    named.map(|(name, kind)| {
        let signature = Signature::variadic_any(Volatility::Immutable);
        Arc::new(AggregateUDF::from(Timed {
            name,
            kind,
            signature,
        }))
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Timed {
    name: &'static str,
    kind: Kind,
    signature: Signature,
}

impl AggregateUDFImpl for Timed {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arrow: &[DataType]) -> Result<DataType> {
        let types = arrow
            .iter()
            .map(column_type_of)
            .collect::<crate::Result<Vec<ColumnType>>>()?;
        let form = match (self.kind, &types[..]) {
            (
                Kind::Weighted,
                [value, Timestamp | TimestampTz]
                | [
                    value,
                    Timestamp | TimestampTz,
                    Timestamp | TimestampTz | Date | Text,
                ],
            ) if value.to_arrow().is_numeric() => {
                return Ok(DataType::Float64);
            }
            (Kind::Weighted, _) => "a number, its timestamp, and perhaps the end of the range",
            (
                _,
                [
                    _,
                    Timestamp | TimestampTz | Date | Time | SmallInt | Integer | BigInt,
                ],
            ) => {
                return Ok(arrow[0].clone());
            }
            _ => "a value, and the time or integer that orders it",
        };
        let types: Vec<String> = types.into_iter().map(type_name).collect();
        let (name, types) = (self.name, types.join(", "));
        Err(Error::invalid(format!(
            "function {name}({types}) does not exist; it takes {form}"
        ))
        .into())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let types = match self.kind {
            Kind::Weighted => [DataType::LargeBinary, DataType::Int64],
            _ => [args.return_type().clone(), DataType::Int64],
        };
        let field = |(part, own): (&str, DataType)| {
            Arc::new(Field::new(format_state_name(args.name, part), own, true))
        };
        Ok(["value", "time"]
            .into_iter()
            .zip(types)
            .map(field)
            .collect())
    }

    fn create_sliding_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Err(Error::unsupported(format_args!("{} over a frame whose start moves", self.name)).into())
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if args.is_distinct {
            return Err(Error::unsupported(format_args!("DISTINCT in {}", self.name)).into());
        }
        if !args.order_bys.is_empty() {
            return Err(Error::unsupported(format_args!("ORDER BY in {}", self.name)).into());
        }
        Ok(match self.kind {
            Kind::Weighted => Box::new(Weighted::default()),
            kind => Box::new(Outermost {
                is_last: kind == Kind::Last,
                value: ScalarValue::try_from(args.return_type())?,
                time: None,
            }),
        })
    }
}

/// Each row that has a time, with that time.
fn timed_rows(times: &ArrayRef) -> impl Iterator<Item = (i64, usize)> + '_ {
    let units = exact_values(times);
    (0..times.len())
        .filter(|&row| times.is_valid(row))
        .map(move |row| (units[row] as i64, row))
}

#[derive(Debug)]
struct Outermost {
    is_last: bool,
    value: ScalarValue,
    time: Option<i64>,
}

impl Accumulator for Outermost {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let rows = timed_rows(&values[1]);
        let found = if self.is_last { rows.max() } else { rows.min() };
        if let Some((time, row)) = found
            && self.time.is_none_or(|own| (time >= own) == self.is_last)
        {
            self.value = ScalarValue::try_from_array(&values[0], row)?.compacted();
            self.time = Some(time);
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.value.clone(), ScalarValue::Int64(self.time)])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.value.clone())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.value.size()
    }
}

/// Rows come in any order, so all are kept.
#[derive(Debug, Default)]
struct Weighted {
    /// A time, the bits of a value, and whether there is one.
    points: Vec<(i64, u64, bool)>,
    until: Option<i64>,
}

impl Weighted {
    fn reach(&mut self, ends: &ArrayRef) {
        self.until = self.until.max(timed_rows(ends).map(|(end, _)| end).max());
    }
}

impl Accumulator for Weighted {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        let values = assign(&arguments[0], Double)?;
        let values = values.as_primitive::<Float64Type>();
        let point = |(time, row)| (time, values.value(row).to_bits(), values.is_valid(row));
        self.points.extend(timed_rows(&arguments[1]).map(point));
        if let Some(ends) = arguments.get(2) {
            self.reach(&assign(ends, TimestampTz)?);
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for state in states[0].as_binary::<i64>().iter().flatten() {
            for point in state.as_chunks::<17>().0 {
                let (words, flag) = point.as_chunks::<8>();
                let (time, bits) = (i64::from_le_bytes(words[0]), u64::from_le_bytes(words[1]));
                self.points.push((time, bits, flag[0] != 0));
            }
        }
        self.reach(&states[1]);
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let mut state = Vec::with_capacity(17 * self.points.len());
        for &(time, bits, is_known) in &self.points {
            state.extend(time.to_le_bytes());
            state.extend(bits.to_le_bytes());
            state.push(is_known.into());
        }
        Ok(vec![
            ScalarValue::LargeBinary(Some(state)),
            ScalarValue::Int64(self.until),
        ])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.points.sort_unstable();
        let (mut integral, mut duration) = (0.0, 0.0);
        for (place, &(time, bits, is_known)) in self.points.iter().enumerate() {
            let next = self.points.get(place + 1).map(|next| next.0);
            let end = next.into_iter().chain(self.until).min().unwrap_or(time);
            if is_known && end > time {
                integral += f64::from_bits(bits) * end.abs_diff(time) as f64;
                duration += end.abs_diff(time) as f64;
            }
        }
        Ok(ScalarValue::Float64(
            (duration > 0.0).then(|| integral / duration),
        ))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.points.capacity() * size_of::<(i64, u64, bool)>()
    }
}
