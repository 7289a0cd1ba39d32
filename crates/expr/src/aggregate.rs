use std::fmt;

use serde::{Deserialize, Serialize};
use sluicedb_rows::ColumnType;

use crate::error::type_name;
use crate::numeric::{Digits, MAX_DIGITS, numeric_type, quotient_type};
use crate::{Error, Result};

/// An aggregate function that a view can keep current.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AggregateFunction {
    /// The number of rows, or of values that are not NULL.
    Count,
    /// The exact sum, rounded once if it is a float.
    Sum,
    /// The sum divided by the count.
    Avg,
    /// The least value.
    Min,
    /// The greatest value.
    Max,
}

impl AggregateFunction {
    /// The function with this name in SQL.
    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Count, Self::Sum, Self::Avg, Self::Min, Self::Max]
            .into_iter()
            .find(|function| function.name().eq_ignore_ascii_case(name))
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::Sum => "sum",
            Self::Avg => "avg",
            Self::Min => "min",
            Self::Max => "max",
        }
    }

    /// The type of the function's value. Only `count(*)` has no argument.
    pub fn result_type(self, argument: Option<ColumnType>) -> Result<ColumnType> {
        use ColumnType::{BigInt, Double, Integer, Interval, Real, SmallInt};
        Ok(match (self, argument, argument.and_then(Digits::of)) {
            (Self::Count, ..) | (Self::Sum, Some(SmallInt | Integer), _) => BigInt,
            (Self::Min | Self::Max, Some(same), _)
            | (Self::Sum, Some(same @ (Real | Double | Interval)), _) => same,
            (Self::Sum, _, Some(digits)) => numeric_type(MAX_DIGITS, digits.scale),
            (Self::Avg, _, Some(digits)) => quotient_type(digits.whole, digits.scale),
            (Self::Avg, Some(Real | Double), _) => Double,
            (Self::Avg, Some(Interval), _) => Interval,
            _ => {
                let argument = argument.map(type_name).unwrap_or_default();
                let message = format!("function {self}({argument}) does not exist");
                return Err(Error::invalid(message));
            }
        })
    }
}

impl fmt::Display for AggregateFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
