use serde::{Deserialize, Serialize};
use sluicedb_rows::ColumnType;

use crate::error::type_name;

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
    Pi,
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RegexFunction {
    Matches,
    MatchesAnyCase,
    Groups,
    Replace,
    Substring,
}

/// What can be called by name. A function's first name here is the one that messages use.
pub(crate) const NAMED: &[(&str, Function)] = {
    use ArrayFunction as A;
    use Function as F;
    use TextFunction as T;
    &[
        ("case", F::Case),
        ("coalesce", F::Coalesce),
        ("nullif", F::NullIf),
        ("greatest", F::Greatest),
        ("least", F::Least),
        ("negate", F::Negate),
        ("only row", F::OnlyRow),
        ("row count", F::RowCount),
        ("mod", F::Arithmetic(Arithmetic::Remainder)),
        ("round", F::Rounding(Rounding::Round)),
        ("trunc", F::Rounding(Rounding::Trunc)),
        ("ceil", F::Rounding(Rounding::Ceil)),
        ("ceiling", F::Rounding(Rounding::Ceil)),
        ("floor", F::Rounding(Rounding::Floor)),
        ("abs", F::Math(Math::Abs)),
        ("sign", F::Math(Math::Sign)),
        ("power", F::Math(Math::Power)),
        ("pow", F::Math(Math::Power)),
        ("sqrt", F::Math(Math::Sqrt)),
        ("exp", F::Math(Math::Exp)),
        ("ln", F::Math(Math::Ln)),
        ("log10", F::Math(Math::Log10)),
        ("log", F::Math(Math::Log10)),
        ("pi", F::Math(Math::Pi)),
        ("concat", F::Text(T::Concat)),
        ("concat_ws", F::Text(T::ConcatWs)),
        ("length", F::Text(T::Length)),
        ("char_length", F::Text(T::Length)),
        ("character_length", F::Text(T::Length)),
        ("octet_length", F::Text(T::OctetLength)),
        ("lower", F::Text(T::Lower)),
        ("upper", F::Text(T::Upper)),
        ("initcap", F::Text(T::Initcap)),
        ("substr", F::Text(T::Substr)),
        ("substring", F::Text(T::Substring)),
        ("left", F::Text(T::Left)),
        ("right", F::Text(T::Right)),
        ("btrim", F::Text(T::Btrim)),
        ("trim", F::Text(T::Btrim)),
        ("ltrim", F::Text(T::Ltrim)),
        ("rtrim", F::Text(T::Rtrim)),
        ("lpad", F::Text(T::Lpad)),
        ("rpad", F::Text(T::Rpad)),
        ("replace", F::Text(T::Replace)),
        ("translate", F::Text(T::Translate)),
        ("strpos", F::Text(T::Strpos)),
        ("split_part", F::Text(T::SplitPart)),
        ("starts_with", F::Text(T::StartsWith)),
        ("reverse", F::Text(T::Reverse)),
        ("repeat", F::Text(T::Repeat)),
        ("ascii", F::Text(T::Ascii)),
        ("chr", F::Text(T::Chr)),
        ("md5", F::Text(T::Md5)),
        ("regexp_match", F::Regex(RegexFunction::Groups)),
        ("regexp_replace", F::Regex(RegexFunction::Replace)),
        ("array of", F::Array(A::Make)),
        ("array element", F::Array(A::Subscript)),
        ("array slice", F::Array(A::Slice)),
        ("series array", F::Array(A::Series)),
        ("array_cat", F::Array(A::Concat)),
        ("array_append", F::Array(A::Append)),
        ("array_prepend", F::Array(A::Prepend)),
        ("array_remove", F::Array(A::Remove)),
        ("cardinality", F::Array(A::Cardinality)),
        ("array_length", F::Array(A::Length)),
        ("array_upper", F::Array(A::Length)),
        ("array_position", F::Array(A::Position)),
        ("array_to_string", F::Array(A::ToText)),
        ("string_to_array", F::Array(A::FromText)),
        (
            "percentile_cont within group",
            F::OrderedSet(OrderedSet::PercentileCont),
        ),
        (
            "percentile_disc within group",
            F::OrderedSet(OrderedSet::PercentileDisc),
        ),
        ("mode within group", F::OrderedSet(OrderedSet::Mode)),
        ("json_typeof", F::Json(JsonFunction::TypeOf)),
        ("jsonb_typeof", F::Json(JsonFunction::TypeOf)),
        ("json_array_length", F::Json(JsonFunction::ArrayLength)),
        ("jsonb_array_length", F::Json(JsonFunction::ArrayLength)),
        ("timezone", F::Time(TimeFunction::AtTimeZone)),
        ("extract", F::Time(TimeFunction::Extract)),
        ("date_part", F::Time(TimeFunction::DatePart)),
        ("date_trunc", F::Time(TimeFunction::DateTrunc)),
        ("date_bin", F::Time(TimeFunction::DateBin)),
        ("time_bucket", F::Time(TimeFunction::TimeBucket)),
        ("age", F::Time(TimeFunction::Age)),
        ("make_date", F::Time(TimeFunction::MakeDate)),
        ("to_timestamp", F::Time(TimeFunction::ToTimestamp)),
        ("to_char", F::Time(TimeFunction::ToChar)),
        ("date", F::Cast(ColumnType::Date)),
        ("now", F::Now(ColumnType::TimestampTz)),
        ("current_timestamp", F::Now(ColumnType::TimestampTz)),
        ("localtimestamp", F::Now(ColumnType::Timestamp)),
        ("current_date", F::Now(ColumnType::Date)),
    ]
};

/// Whether a function of this name computes one value from the values of one row.
pub fn is_scalar_function(name: &str) -> bool {
    NAMED.iter().any(|(own, _)| *own == name)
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
            Self::Array(ArrayFunction::Contains) => "@>",
            Self::Array(ArrayFunction::ContainedBy) => "<@",
            Self::Array(ArrayFunction::Overlaps) => "&&",
            Self::Json(JsonFunction::Member) => "->",
            Self::Json(JsonFunction::MemberText) => "->>",
            Self::Json(JsonFunction::Path) => "#>",
            Self::Json(JsonFunction::PathText) => "#>>",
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
                    | Self::Greatest
                    | Self::Least
                    | Self::Text(TextFunction::Concat | TextFunction::ConcatWs)
                    | Self::Quantified(..)
                    | Self::Array(A::Make | A::Concat | A::Append | A::Prepend | A::Remove)
                    | Self::Array(A::Position | A::ToText | A::FromText)
            )
    }

    /// Whether a row can have a value although an argument fails for it.
    pub(crate) fn is_guard(self) -> bool {
        matches!(self, Self::And | Self::Or | Self::Case | Self::Coalesce)
    }
}
