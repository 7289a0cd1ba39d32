use serde::{Deserialize, Serialize};
use sluicedb_rows::ColumnType;

use crate::error::type_name;
use crate::function_names::NAMED;

/// An operator or scalar function. The names of the variants are stored with views, for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Function {
    And,
    Or,
    Not,
    IsNull,
    Compare(Comparison),
    In,
    /// A value in the form in which Arrow's order and equality are SQL's. That of an array is bytes.
    Comparable,
    /// Each condition and its result, then the result for all other rows.
    Case,
    Coalesce,
    NullIf,
    Greatest,
    Least,
    Cast(ColumnType),
    Arithmetic(Arithmetic),
    Negate,
    Bitwise(Bitwise),
    Rounding(Rounding),
    Math(Math),
    Text(TextFunction),
    Time(TimeFunction),
    Array(ArrayFunction),
    /// A comparison of a value with each element of an array.
    Quantified(Comparison, Quantifier),
    /// `LIKE` or `ILIKE` with each element of an array as the pattern.
    QuantifiedLike(TextFunction, Quantifier),
    /// An aggregate `WITHIN GROUP`, over an array of its group's values. After that come whether
    /// their order is descending, and any fraction.
    OrderedSet(OrderedSet),
    Json(JsonFunction),
    Regex(RegexFunction),
    /// The start of the query as a type. It is replaced just before a one-off query runs.
    Now(ColumnType),
    /// `$n`, with its type once that is known. No view holds one.
    Parameter(u16, Option<ColumnType>),
    /// The number of a scalar subquery's rows, and its value, which it gives unless there are several.
    OnlyRow,
    /// A computed `LIMIT` or `OFFSET`, which it gives unless that is negative.
    RowCount,
    /// Bytes that are equal where rows of these values are not distinct.
    RowKey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Distinct,
    NotDistinct,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Bitwise {
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Rounding {
    Round,
    Trunc,
    Ceil,
    Floor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Math {
    Abs,
    Sign,
    Power,
    Sqrt,
    Exp,
    Ln,
    Log10,
    /// The base, then the number.
    Log,
    Pi,

    Degrees,
    Radians,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Atan2,
    WidthBucket,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TextFunction {
    Append,
    Concat,
    ConcatWs,
    Length,
    OctetLength,
    Lower,
    Upper,
    Initcap,
    Substr,
    /// As written: by position or by pattern.
    Substring,
    Left,
    Right,
    Btrim,
    Ltrim,
    Rtrim,
    Lpad,
    Rpad,
    Replace,
    Translate,
    Strpos,
    SplitPart,
    StartsWith,
    Reverse,
    Repeat,
    Ascii,
    Chr,
    Md5,
    Format,
    /// The text, the pattern and the escape character.
    Like,
    Ilike,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TimeFunction {
    Extract,
    DatePart,
    DateTrunc,
    DateBin,
    Age,
    MakeDate,
    MakeTime,
    MakeTimestamp,
    MakeInterval,
    JustifyDays,
    JustifyHours,
    JustifyInterval,
    /// A time, and how many decimals of its seconds to keep.
    RoundSeconds,
    ToDate,
    ToTimestamp,
    ToChar,
    /// The width and the time, then an origin or the name of a zone, if any.
    TimeBucket,
    /// The zone, then the timestamp.
    AtTimeZone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ArrayFunction {
    Make,
    Subscript,
    Slice,
    Concat,
    Append,
    Prepend,
    Remove,
    Contains,
    ContainedBy,
    Overlaps,
    Cardinality,
    Length,
    Position,
    ToText,
    FromText,
    /// The values of `generate_series`.
    Series,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Quantifier {
    Any,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OrderedSet {
    PercentileCont,
    PercentileDisc,
    Mode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum JsonFunction {
    Member,
    MemberText,
    Path,
    PathText,
    TypeOf,
    ArrayLength,
    Contains,
    ContainedBy,
    HasKey,
    HasAnyKey,
    HasAllKeys,
    /// The parts of an array or object as an array of SQL's, which becomes rows.
    Elements,
    ElementTexts,
    Keys,
    Values,
    ValueTexts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RegexFunction {
    Matches,
    MatchesAnyCase,
    Groups,
    Replace,
    Substring,
    Split,
}

impl Function {
    /// The symbol of a function that is written as an operator.
    pub(crate) fn symbol(self) -> Option<&'static str> {
        Some(match self {
            Self::And => "AND",
            Self::Or => "OR",
            Self::Not => "NOT",
            Self::IsNull => "IS NULL",
            Self::In => "IN",
            Self::Compare(Comparison::Equal) => "=",
            Self::Compare(Comparison::NotEqual) => "<>",
            Self::Compare(Comparison::Less) => "<",
            Self::Compare(Comparison::LessOrEqual) => "<=",
            Self::Compare(Comparison::Greater) => ">",
            Self::Compare(Comparison::GreaterOrEqual) => ">=",
            Self::Compare(Comparison::Distinct) => "IS DISTINCT FROM",
            Self::Compare(Comparison::NotDistinct) => "IS NOT DISTINCT FROM",
            Self::Arithmetic(Arithmetic::Add) => "+",
            Self::Arithmetic(Arithmetic::Subtract) | Self::Negate => "-",
            Self::Arithmetic(Arithmetic::Multiply) => "*",
            Self::Arithmetic(Arithmetic::Divide) => "/",
            Self::Arithmetic(Arithmetic::Remainder) => "%",
            Self::Bitwise(Bitwise::And) => "&",
            Self::Bitwise(Bitwise::Or) => "|",
            Self::Bitwise(Bitwise::Xor) => "#",
            Self::Bitwise(Bitwise::ShiftLeft) => "<<",
            Self::Bitwise(Bitwise::ShiftRight) => ">>",
            Self::Array(ArrayFunction::Contains) | Self::Json(JsonFunction::Contains) => "@>",
            Self::Array(ArrayFunction::ContainedBy) | Self::Json(JsonFunction::ContainedBy) => "<@",
            Self::Array(ArrayFunction::Overlaps) => "&&",
            Self::Json(JsonFunction::Member) => "->",
            Self::Json(JsonFunction::MemberText) => "->>",
            Self::Json(JsonFunction::Path) => "#>",
            Self::Json(JsonFunction::PathText) => "#>>",
            Self::Json(JsonFunction::HasKey) => "?",
            Self::Json(JsonFunction::HasAnyKey) => "?|",
            Self::Json(JsonFunction::HasAllKeys) => "?&",
            Self::Regex(RegexFunction::Matches) => "~",
            Self::Regex(RegexFunction::MatchesAnyCase) => "~*",
            Self::Text(TextFunction::Append) => "||",
            Self::Text(TextFunction::Like) => "LIKE",
            Self::Text(TextFunction::Ilike) => "ILIKE",
            _ => return None,
        })
    }

    pub(crate) fn name(self) -> String {
        let named = NAMED.iter().find(|(_, function)| *function == self);
        match (self, self.symbol().or(named.map(|(name, _)| *name))) {
            (Self::Cast(to @ (ColumnType::Numeric { .. } | ColumnType::Array(_))), _) => {
                format!("::{to}").to_lowercase()
            }
            (Self::Cast(to), _) => format!("::{}", type_name(to)),
            (Self::Parameter(number, _), _) => format!("${number}"),
            (Self::Quantified(comparison, quantifier), _) => {
                format!("{} {quantifier:?}", Self::Compare(comparison).name()).to_uppercase()
            }
            (Self::Regex(RegexFunction::Substring), _) => "substring".to_owned(),
            (_, Some(name)) => name.to_owned(),
            _ => format!("{self:?}").to_lowercase(),
        }
    }

    /// Whether its value is given from outside, each time that the statement runs.
    pub(crate) fn is_argument(self) -> bool {
        matches!(self, Self::Now(_) | Self::Parameter(..))
    }

    /// Whether a NULL argument always gives NULL.
    pub(crate) fn is_strict(self) -> bool {
        use ArrayFunction as A;
        !self.is_guard()
            && !matches!(
                self,
                Self::IsNull
                    | Self::In
                    | Self::Compare(Comparison::Distinct | Comparison::NotDistinct)
                    | Self::NullIf
                    | Self::OnlyRow
                    | Self::RowKey
                    | Self::Greatest
                    | Self::Least
                    | Self::Text(
                        TextFunction::Concat | TextFunction::ConcatWs | TextFunction::Format
                    )
                    | Self::Quantified(..)
                    | Self::QuantifiedLike(..)
                    | Self::Array(A::Make | A::Concat | A::Append | A::Prepend | A::Remove)
                    | Self::Array(A::Position | A::ToText | A::FromText)
            )
    }

    /// Whether a row can have a value although an argument fails for it.
    pub(crate) fn is_guard(self) -> bool {
        matches!(self, Self::And | Self::Or | Self::Case | Self::Coalesce)
    }
}
