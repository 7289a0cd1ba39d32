//! The names and types of a space's fields.

use hashbrown::HashMap;
use serde::Deserialize;
use sluicedb_rows::ColumnType;
use sluicedb_xlog::msgpack::Token;
use sluicedb_xlog::{DecodeError, ext};

use super::{IndexDefinition, SpaceDefinition};
use crate::tuple::{self, cursor};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FloatWidth {
    Single,
    Double,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "String")]
pub(crate) enum FieldType {
    /// Also any type that is newer than this code.
    #[default]
    Any,
    Scalar,
    Boolean,
    Integer {
        min: i64,
        max: u64,
    },
    Float(FloatWidth),
    Number,
    Decimal {
        precision: u8,
    },
    String,
    Binary,
    Uuid,
    Datetime,
    Interval,
    Array,
    Map,
}

impl From<String> for FieldType {
    fn from(name: String) -> Self {
        let signed = |bits: u32| Self::Integer {
            min: i64::MIN >> (64 - bits),
            max: u64::MAX >> (65 - bits),
        };
        let unsigned = |bits: u32| Self::Integer {
            min: 0,
            max: u64::MAX >> (64 - bits),
        };
        match name.to_ascii_lowercase().as_str() {
            "scalar" => Self::Scalar,
            "boolean" => Self::Boolean,
            "integer" => Self::Integer {
                min: i64::MIN,
                max: u64::MAX,
            },
            "int8" => signed(8),
            "int16" => signed(16),
            "int32" => signed(32),
            "int64" => signed(64),
            "uint8" => unsigned(8),
            "uint16" => unsigned(16),
            "uint32" => unsigned(32),
            "uint64" | "unsigned" | "num" => unsigned(64),
            "float32" => Self::Float(FloatWidth::Single),
            "float64" | "double" => Self::Float(FloatWidth::Double),
            "number" => Self::Number,
            "decimal32" => Self::Decimal { precision: 9 },
            "decimal64" => Self::Decimal { precision: 18 },
            "decimal" | "decimal128" | "decimal256" => Self::Decimal {
                precision: ColumnType::PRECISION_MAX,
            },
            "string" | "str" => Self::String,
            "varbinary" => Self::Binary,
            "uuid" => Self::Uuid,
            "datetime" => Self::Datetime,
            "interval" => Self::Interval,
            "array" => Self::Array,
            "map" => Self::Map,
            _ => Self::Any,
        }
    }
}

impl FieldType {
    pub(super) fn column_type(self, scale: Option<i64>) -> ColumnType {
        match self {
            Self::Any | Self::Scalar | Self::Array | Self::Map => ColumnType::Json,
            Self::Boolean => ColumnType::Boolean,
            Self::Integer { min, max } => match (min, max) {
                (0, u64::MAX) => ColumnType::UnsignedBigInt,
                (_, ..=0x7fff) => ColumnType::SmallInt,
                (_, ..=0x7fff_ffff) => ColumnType::Integer,
                _ => ColumnType::BigInt,
            },
            Self::Float(FloatWidth::Single) => ColumnType::Real,
            Self::Float(FloatWidth::Double) | Self::Number => ColumnType::Double,
            Self::Decimal { precision } => scale.map_or(ColumnType::NUMERIC, |scale| {
                let narrow = |digits: i64| digits.clamp(0, ColumnType::PRECISION_MAX.into()) as u8;
                let whole_digits = i64::from(precision).saturating_sub(scale.min(0));
                ColumnType::Numeric {
                    precision: narrow(whole_digits.max(scale)),
                    scale: narrow(scale),
                }
            }),
            Self::String => ColumnType::Text,
            Self::Binary => ColumnType::Bytea,
            Self::Uuid => ColumnType::Uuid,
            Self::Datetime => ColumnType::TimestampTz,
            Self::Interval => ColumnType::Interval,
        }
    }

    fn holds(self, value: Token<'_>) -> bool {
        match (self, value) {
            (Self::Integer { max, .. }, Token::Uint(value)) => value <= max,
            (Self::Integer { min, .. }, Token::Int(value)) => value >= min,
            (Self::Scalar, _) => !matches!(value, Token::Nil | Token::Array(_) | Token::Map(_)),
            (Self::Any, _)
            | (Self::Boolean, Token::Bool(_))
            | (Self::Float(_) | Self::Number, Token::F32(_) | Token::F64(_))
            | (Self::Number, Token::Uint(_) | Token::Int(_))
            | (Self::Number | Self::Decimal { .. }, Token::Ext(ext::DECIMAL, _))
            | (Self::String, Token::Str(_))
            | (Self::Binary, Token::Bin(_))
            | (Self::Uuid, Token::Ext(ext::UUID, _))
            | (Self::Datetime, Token::Ext(ext::DATETIME, _))
            | (Self::Interval, Token::Ext(ext::INTERVAL, _))
            | (Self::Array, Token::Array(_))
            | (Self::Map, Token::Map(_)) => true,
            _ => false,
        }
    }
}

/// What the format or an index demands of a field.
#[derive(Clone, Copy, Debug)]
struct Demand {
    position: u32,
    field_type: FieldType,
    is_nullable: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Shape {
    positions: HashMap<Box<[u8]>, u32>,
    demands: Vec<Demand>,
    field_count: u32,
}

impl Shape {
    pub(crate) fn new<'a>(
        space: &SpaceDefinition,
        indexes: impl Iterator<Item = &'a IndexDefinition>,
    ) -> Self {
        let fields = || space.format.iter().zip(0..);
        let of_format = fields().map(|(field, position)| Demand {
            position,
            field_type: field.field_type,
            is_nullable: field.is_nullable,
        });
        let of_indexes = (indexes.filter(|index| index.options.func.is_none()))
            .flat_map(|index| &index.parts)
            .filter(|part| part.path.is_none())
            .map(|part| Demand {
                position: part.field,
                field_type: part.field_type,
                is_nullable: part.is_nullable,
            });
        Self {
            positions: (fields())
                .map(|(field, position)| (field.name.as_bytes().into(), position))
                .collect(),
            demands: of_format.chain(of_indexes).collect(),
            field_count: space.field_count,
        }
    }

    #[inline]
    pub(crate) fn position_of(&self, name: &[u8]) -> Option<u32> {
        self.positions.get(name).copied()
    }

    /// The width that the field's type gives to the result of arithmetic.
    pub(crate) fn float_width(&self, position: u32) -> Option<FloatWidth> {
        self.demands
            .iter()
            .find_map(|demand| match demand.field_type {
                FieldType::Float(width) if demand.position == position => Some(width),
                _ => None,
            })
    }

    /// Whether the top-level fields of a tuple are as the space demands.
    pub(crate) fn admits(&self, tuple: &[u8]) -> Result<bool, DecodeError> {
        for demand in &self.demands {
            let field = tuple::field(tuple, demand.position)?;
            let fits = match field.map(|field| cursor(field).read_token()).transpose()? {
                None | Some(Token::Nil) if demand.is_nullable => true,
                value => value.is_some_and(|value| demand.field_type.holds(value)),
            };
            if !fits {
                return Ok(false);
            }
        }
        Ok(self.field_count == 0 || self.field_count == cursor(tuple).read_array_len()?)
    }
}
