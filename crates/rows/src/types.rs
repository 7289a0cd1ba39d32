use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use arrow_schema::{DataType, Field, IntervalUnit, TimeUnit};
use serde::{Deserialize, Serialize};

/// The SQL type of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ColumnType {
    /// `BOOLEAN`.
    Boolean,
    /// `SMALLINT`.
    SmallInt,
    /// `INTEGER`.
    Integer,
    /// `BIGINT`.
    BigInt,
    /// `BIGINT UNSIGNED`: 0 to 2^64 - 1.
    UnsignedBigInt,
    /// `REAL`.
    Real,
    /// `DOUBLE PRECISION`.
    Double,
    /// `NUMERIC(precision, scale)`.
    Numeric {
        /// Digits in all, at most 38.
        precision: u8,
        /// Digits after the point, at most `precision`.
        scale: u8,
    },
    /// `TEXT`.
    Text,
    /// `JSON`, held as text.
    Json,
    /// `JSONB`, held as the text that PostgreSQL would print.
    Jsonb,
    /// `BYTEA`.
    Bytea,
    /// `UUID`.
    Uuid,
    /// `DATE`.
    Date,
    /// `TIME`, in microseconds.
    Time,
    /// `TIMESTAMP`, in microseconds.
    Timestamp,
    /// `TIMESTAMPTZ`, in microseconds of UTC.
    TimestampTz,
    /// `INTERVAL`: months, days and nanoseconds.
    Interval,
    /// An array of one dimension, counted from 1. Its elements may be NULL.
    Array(ElementType),
}

macro_rules! element_types {
    ($($plain:ident)*) => {
        /// Any [`ColumnType`] but an array. See [`ColumnType::array_of`] and [`ColumnType::element`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[allow(missing_docs, reason = "each is the column type of its name")]
        #[non_exhaustive]
        pub enum ElementType {
            $($plain,)*
            Numeric { precision: u8, scale: u8 },
        }

        impl From<ElementType> for ColumnType {
            fn from(element: ElementType) -> Self {
                match element {
                    $(ElementType::$plain => Self::$plain,)*
                    ElementType::Numeric { precision, scale } => Self::Numeric { precision, scale },
                }
            }
        }

        impl ColumnType {
            /// The type of arrays of `element`, unless that is an array itself.
            pub fn array_of(element: Self) -> Option<Self> {
                Some(Self::Array(match element {
                    $(Self::$plain => ElementType::$plain,)*
                    Self::Numeric { precision, scale } => ElementType::Numeric { precision, scale },
                    Self::Array(_) => return None,
                }))
            }
        }
    };
}

element_types! {
    Boolean SmallInt Integer BigInt UnsignedBigInt Real Double Text Json Jsonb Bytea Uuid Date Time
    Timestamp TimestampTz Interval
}

impl ColumnType {
    /// The most digits that a `NUMERIC` holds.
    pub const PRECISION_MAX: u8 = 38;

    /// What `NUMERIC` means when no precision is given.
    pub const NUMERIC: Self = Self::Numeric {
        precision: Self::PRECISION_MAX,
        scale: 10,
    };

    /// The zone that Arrow columns of `TIMESTAMPTZ` carry.
    pub const UTC: &str = "+00:00";

    /// The type of an array's elements. None for any other type.
    pub fn element(self) -> Option<Self> {
        match self {
            Self::Array(element) => Some(element.into()),
            _ => None,
        }
    }

    /// Whether values that SQL holds equal can differ, as 0 and -0 do, or one day and 24 hours.
    #[doc(hidden)]
    pub fn has_equal_forms(self) -> bool {
        let scalar = self.element().unwrap_or(self);
        matches!(scalar, Self::Real | Self::Double | Self::Interval)
    }

    /// The two bytes that stand for it where it is stored beside a value.
    #[doc(hidden)]
    pub fn tag(self) -> [u8; 2] {
        use ColumnType::*;
        let plain = |kind: u8| [0, kind];
        match self {
            Boolean => plain(0),
            SmallInt => plain(1),
            Integer => plain(2),
            BigInt => plain(3),
            UnsignedBigInt => plain(4),
            Real => plain(5),
            Double => plain(6),
            Text => plain(7),
            Json => plain(8),
            Jsonb => plain(9),
            Bytea => plain(10),
            Uuid => plain(11),
            Date => plain(12),
            Time => plain(13),
            Timestamp => plain(14),
            TimestampTz => plain(15),
            Interval => plain(16),
            Numeric { precision, scale } => [precision, scale],
            Array(element) => {
                let [first, second] = Self::from(element).tag();
                [first | 0x80, second]
            }
        }
    }

    /// The one Arrow type that holds this type.
    pub fn to_arrow(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::SmallInt => DataType::Int16,
            Self::Integer => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::UnsignedBigInt => DataType::UInt64,
            Self::Real => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Numeric { precision, scale } => DataType::Decimal128(precision, scale as i8),
            Self::Text | Self::Json | Self::Jsonb => DataType::Utf8,
            Self::Bytea => DataType::Binary,
            Self::Uuid => DataType::FixedSizeBinary(16),
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::TimestampTz => DataType::Timestamp(TimeUnit::Microsecond, Some(Self::UTC.into())),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            Self::Array(element) => {
                let item = Field::new_list_field(Self::from(element).to_arrow(), true);
                DataType::List(Arc::new(item))
            }
        }
    }

    /// The type that holds the values of an Arrow type, perhaps after a cast to [`Self::to_arrow`].
    pub fn from_arrow(data_type: &DataType) -> Option<Self> {
        Some(match data_type {
            DataType::Boolean => Self::Boolean,
            DataType::Int8 | DataType::UInt8 | DataType::Int16 => Self::SmallInt,
            DataType::UInt16 | DataType::Int32 => Self::Integer,
            DataType::UInt32 | DataType::Int64 => Self::BigInt,
            DataType::UInt64 => Self::UnsignedBigInt,
            DataType::Float32 => Self::Real,
            DataType::Float64 => Self::Double,
            DataType::Decimal128(precision, scale) => Self::Numeric {
                precision: *precision,
                scale: u8::try_from(*scale).ok()?,
            },
            DataType::Null | DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
                Self::Text
            }
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView => Self::Bytea,
            DataType::FixedSizeBinary(16) => Self::Uuid,
            DataType::Date32 => Self::Date,
            DataType::Time32(_) | DataType::Time64(_) => Self::Time,
            DataType::Timestamp(_, None) => Self::Timestamp,
            DataType::Timestamp(_, Some(_)) => Self::TimestampTz,
            DataType::Interval(_) | DataType::Duration(_) => Self::Interval,
            DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
                Self::array_of(Self::from_arrow(item.data_type())?)?
            }
            _ => return None,
        })
    }

    fn numeric(arguments: &str) -> Option<Self> {
        let (precision, scale) = arguments.split_once(',').unwrap_or((arguments, "0"));
        let precision: u8 = precision.trim().parse().ok()?;
        let scale: u8 = scale.trim().parse().ok()?;
        ((1..=Self::PRECISION_MAX).contains(&precision) && scale <= precision)
            .then_some(Self::Numeric { precision, scale })
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Boolean => "BOOLEAN",
            Self::SmallInt => "SMALLINT",
            Self::Integer => "INTEGER",
            Self::BigInt => "BIGINT",
            Self::UnsignedBigInt => "BIGINT UNSIGNED",
            Self::Real => "REAL",
            Self::Double => "DOUBLE PRECISION",
            Self::Numeric { precision, scale } => return write!(f, "NUMERIC({precision},{scale})"),
            Self::Text => "TEXT",
            Self::Json => "JSON",
            Self::Jsonb => "JSONB",
            Self::Bytea => "BYTEA",
            Self::Uuid => "UUID",
            Self::Date => "DATE",
            Self::Time => "TIME",
            Self::Timestamp => "TIMESTAMP",
            Self::TimestampTz => "TIMESTAMPTZ",
            Self::Interval => "INTERVAL",
            Self::Array(element) => return write!(f, "{}[]", Self::from(*element)),
        })
    }
}

/// Text that names no [`ColumnType`].
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "unknown type \"{0}\"; the types are BOOLEAN, SMALLINT, INTEGER, BIGINT, BIGINT UNSIGNED, REAL, \
     DOUBLE PRECISION, NUMERIC(p,s) with s <= p <= 38, TEXT, JSON, JSONB, BYTEA, UUID, DATE, TIME, \
     TIMESTAMP, TIMESTAMPTZ and INTERVAL"
)]
pub struct UnknownType(String);

impl FromStr for ColumnType {
    type Err = UnknownType;

    fn from_str(text: &str) -> Result<Self, UnknownType> {
        if let Some(element) = text.trim_end().strip_suffix("[]")
            && !element.contains('[')
            && let Some(array) = Self::array_of(element.parse()?)
        {
            return Ok(array);
        }
        let name = text
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .to_ascii_lowercase();
        Ok(match name.as_str() {
            "boolean" | "bool" => Self::Boolean,
            "smallint" | "int2" => Self::SmallInt,
            "integer" | "int" | "int4" => Self::Integer,
            "bigint" | "int8" => Self::BigInt,
            "bigint unsigned" => Self::UnsignedBigInt,
            "real" | "float4" => Self::Real,
            "double precision" | "double" | "float" | "float8" => Self::Double,
            "numeric" | "decimal" => Self::NUMERIC,
            "text" | "varchar" => Self::Text,
            "json" => Self::Json,
            "jsonb" => Self::Jsonb,
            "bytea" => Self::Bytea,
            "uuid" => Self::Uuid,
            "date" => Self::Date,
            "time" => Self::Time,
            "timestamp" | "timestamp without time zone" => Self::Timestamp,
            "timestamptz" | "timestamp with time zone" => Self::TimestampTz,
            "interval" => Self::Interval,
            other => other
                .strip_suffix(')')
                .and_then(|call| call.split_once('('))
                .filter(|(name, _)| matches!(name.trim(), "numeric" | "decimal"))
                .and_then(|(_, arguments)| Self::numeric(arguments))
                .ok_or_else(|| UnknownType(text.trim().to_owned()))?,
        })
    }
}

/// A column of a table or view. Every column may hold NULL.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Column {
    /// Where the column is found in a stored row. It outlives a change of name.
    pub id: u32,
    /// The name in SQL.
    pub name: String,
    /// The type in SQL.
    #[serde(rename = "type")]
    pub column_type: ColumnType,
}

impl Column {
    /// A column with the given id, name and type.
    pub fn new(id: u32, name: impl Into<String>, column_type: ColumnType) -> Self {
        Self {
            id,
            name: name.into(),
            column_type,
        }
    }

    /// The column as an Arrow field.
    pub fn to_arrow(&self) -> Field {
        Field::new(&self.name, self.column_type.to_arrow(), true)
    }
}
