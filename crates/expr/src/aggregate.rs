use std::fmt;

use serde::{Deserialize, Serialize};
use sluicedb_rows::ColumnType;

use crate::coercion::is_integer;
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
    /// The variance of a sample, which takes two values.
    VarSamp,
    /// The variance of a population.
    VarPop,
    /// The root of [`Self::VarSamp`].
    StddevSamp,
    /// The root of [`Self::VarPop`].
    StddevPop,
    /// The bits that all values have.
    BitAnd,
    /// The bits that any value has.
    BitOr,
    /// The bits that an odd number of values have.
    BitXor,
    /// The texts that are not NULL, each but the first after its own row's separator.
    StringAgg,
    /// All values, NULLs too.
    ArrayAgg,
}

/// A function's first name here is the one that messages use.
pub(crate) const AGGREGATES: &[(&str, AggregateFunction)] = {
    use AggregateFunction as F;
    &[
        ("count", F::Count),
        ("sum", F::Sum),
        ("avg", F::Avg),
        ("min", F::Min),
        ("max", F::Max),
        ("var_samp", F::VarSamp),
        ("variance", F::VarSamp),
        ("var_pop", F::VarPop),
        ("stddev_samp", F::StddevSamp),
        ("stddev", F::StddevSamp),
        ("stddev_pop", F::StddevPop),
        ("bit_and", F::BitAnd),
        ("bit_or", F::BitOr),
        ("bit_xor", F::BitXor),
        ("string_agg", F::StringAgg),
        ("array_agg", F::ArrayAgg),
    ]
};

impl AggregateFunction {
    /// The function with this name in SQL.
    pub fn from_name(name: &str) -> Option<Self> {
        let mut all = AGGREGATES.iter();
        Some(all.find(|(own, _)| own.eq_ignore_ascii_case(name))?.1)
    }

    pub(crate) fn name(self) -> &'static str {
        let found = AGGREGATES.iter().find(|(_, function)| *function == self);
        found.expect("every function has a name").0
    }

    /// Whether [`Totals`](crate::Totals) computes it. The others need all their values kept.
    pub fn has_total(self) -> bool {
        !matches!(
            self,
            Self::Min | Self::Max | Self::StringAgg | Self::ArrayAgg
        )
    }

    pub(crate) fn is_spread(self) -> bool {
        matches!(
            self,
            Self::VarSamp | Self::VarPop | Self::StddevSamp | Self::StddevPop
        )
    }

    pub(crate) fn is_bitwise(self) -> bool {
        matches!(self, Self::BitAnd | Self::BitOr | Self::BitXor)
    }

    /// The type of the function's value, from that of its first argument. `count(*)` has none.
    pub fn result_type(self, argument: Option<ColumnType>) -> Result<ColumnType> {
        use ColumnType::{BigInt, Double, Integer, Interval, Json, Jsonb, Real, SmallInt, Text};
        Ok(match (self, argument, argument.and_then(Digits::of)) {
            (Self::Count, ..) | (Self::Sum, Some(SmallInt | Integer), _) => BigInt,
            (Self::Min | Self::Max, Some(same), _)
            | (Self::Sum, Some(same @ (Real | Double | Interval)), _) => same,
            (Self::Sum, _, Some(digits)) => numeric_type(MAX_DIGITS, digits.scale),
            (Self::Avg, _, Some(digits)) => quotient_type(digits.whole, digits.scale),
            (Self::Avg, Some(Real | Double), _) => Double,
            (Self::Avg, Some(Interval), _) => Interval,
            (Self::VarSamp | Self::VarPop, _, Some(digits)) => {
                quotient_type(2 * digits.whole + 1, digits.scale)
            }
            (Self::StddevSamp | Self::StddevPop, _, Some(digits)) => {
                quotient_type(digits.whole + 1, digits.scale)
            }
            (_, Some(Real | Double), _) if self.is_spread() => Double,
            (_, Some(same), _) if self.is_bitwise() && is_integer(same) => same,
            (Self::StringAgg, Some(Text | Json | Jsonb), _) => Text,
            (Self::ArrayAgg, Some(element), _) => ColumnType::array_of(element)
                .ok_or_else(|| Error::unsupported("array_agg of arrays"))?,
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
