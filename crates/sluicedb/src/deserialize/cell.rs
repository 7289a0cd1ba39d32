//! One value of a row.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType;
use serde::de::value::SeqDeserializer;
use serde::de::{Deserializer, Error as _, IntoDeserializer, Unexpected, Visitor};
use serde::forward_to_deserialize_any;
use sluicedb_expr::{TextColumn, TimeZone};

use super::Misfit;
use crate::Value;

/// The name by which serde asks for a `SystemTime`, as seconds and nanoseconds.
pub(super) const SYSTEM_TIME: &str = "SystemTime";

pub(super) struct Cell<'a> {
    column: &'a ArrayRef,
    row: usize,
}

impl<'a> Cell<'a> {
    pub(super) fn new(column: &'a ArrayRef, row: usize) -> Self {
        Self { column, row }
    }

    pub(super) fn is_null(&self) -> bool {
        *self.column.data_type() == DataType::Null || self.column.is_null(self.row)
    }

    fn value(&self) -> Result<Value, Misfit> {
        if self.is_null() {
            return Err(Misfit::custom("it is NULL, which needs an Option"));
        }
        match Value::of_array(self.column, self.row) {
            Some(value) => Ok(value),
            None => self.sql_text().map(Value::Text),
        }
    }

    fn sql_text(&self) -> Result<String, Misfit> {
        let column = TextColumn::in_zone(&self.column.slice(self.row, 1), TimeZone::UTC);
        let column = column.map_err(Misfit::custom)?;
        let mut text = String::new();
        column.write(0, &mut text);
        Ok(text)
    }

    fn text(&self, value: Value) -> Result<String, Misfit> {
        Ok(match value {
            Value::Text(text) => text,
            Value::Timestamp(_) => self.sql_text()?.replacen(' ', "T", 1),
            Value::TimestampTz(_) => self.sql_text()?.replacen(' ', "T", 1).replace("+00", "Z"),
            _ => self.sql_text()?,
        })
    }

    fn visit<'de, V: Visitor<'de>>(&self, value: Value, visitor: V) -> Result<V::Value, Misfit> {
        match value {
            Value::Boolean(value) => visitor.visit_bool(value),
            Value::Integer(value) => visitor.visit_i64(value),
            Value::Unsigned(value) => visitor.visit_u64(value),
            Value::Float(value) => visitor.visit_f64(value),
            Value::Bytes(bytes) => visitor.visit_byte_buf(bytes),
            Value::Array(_) => {
                let elements = self.column.as_list::<i32>().value(self.row);
                let cells = (0..elements.len()).map(|place| Cell::new(&elements, place));
                SeqDeserializer::new(cells).deserialize_any(visitor)
            }
            other => visitor.visit_string(self.text(other)?),
        }
    }

    fn integer<'de, V: Visitor<'de>>(&self, visitor: V) -> Result<V::Value, Misfit> {
        let value = self.value()?;
        let Value::Numeric { units, scale } = value else {
            return self.visit(value, visitor);
        };
        let one = 10_i128.pow(scale.into());
        if units % one != 0 {
            let text = self.sql_text()?;
            return Err(Misfit::invalid_value(Unexpected::Other(&text), &visitor));
        }
        let whole = units / one;
        match (i64::try_from(whole), u64::try_from(whole)) {
            (Ok(small), _) => visitor.visit_i64(small),
            (_, Ok(unsigned)) => visitor.visit_u64(unsigned),
            _ => visitor.visit_i128(whole),
        }
    }

    fn float<'de, V: Visitor<'de>>(&self, visitor: V) -> Result<V::Value, Misfit> {
        match self.value()? {
            // Dividing would round twice.
            Value::Numeric { units, scale } => {
                let parsed = format!("{units}e-{scale}").parse();
                visitor.visit_f64(parsed.map_err(Misfit::custom)?)
            }
            value => self.visit(value, visitor),
        }
    }

    fn string<'de, V: Visitor<'de>>(&self, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_string(self.text(self.value()?)?)
    }

    fn bytes<'de, V: Visitor<'de>>(&self, visitor: V) -> Result<V::Value, Misfit> {
        match self.value()? {
            Value::Uuid(bytes) => visitor.visit_bytes(&bytes),
            value => self.visit(value, visitor),
        }
    }

    fn sequence<'de, V: Visitor<'de>>(&self, visitor: V) -> Result<V::Value, Misfit> {
        let bytes = match self.value()? {
            Value::Bytes(bytes) => bytes,
            Value::Uuid(bytes) => bytes.to_vec(),
            value => return self.visit(value, visitor),
        };
        SeqDeserializer::new(bytes.into_iter()).deserialize_any(visitor)
    }

    fn present<'de, V: Visitor<'de>>(&self, visitor: V) -> Result<V::Value, Misfit> {
        self.visit(self.value()?, visitor)
    }
}

impl IntoDeserializer<'_, Misfit> for Cell<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! read_as {
    ($($reader:ident: $($method:ident)+;)*) => {$($(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
            self.$reader(visitor)
        }
    )+)*};
}

impl<'de> Deserializer<'de> for Cell<'_> {
    type Error = Misfit;

    read_as! {
        integer: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
            deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128;
        float: deserialize_f32 deserialize_f64;
        string: deserialize_char deserialize_str deserialize_string deserialize_identifier;
        bytes: deserialize_bytes deserialize_byte_buf;
        sequence: deserialize_seq;
        present: deserialize_bool deserialize_map;
    }

    forward_to_deserialize_any!(unit unit_struct tuple_struct);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if self.is_null() {
            return visitor.visit_unit();
        }
        match self.value()? {
            // Self-describing types, such as JSON's, have no bytes.
            bytes @ Value::Bytes(_) => visitor.visit_string(self.text(bytes)?),
            value => self.visit(value, visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.is_null() {
            true => visitor.visit_none(),
            false => visitor.visit_some(self),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Misfit> {
        self.sequence(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        match self.value()? {
            Value::Timestamp(micros) | Value::TimestampTz(micros) if name == SYSTEM_TIME => {
                let micros = u64::try_from(micros).map_err(|_| {
                    Misfit::custom("serde can't make a SystemTime that is before 1970")
                })?;
                let parts = [micros / 1_000_000, micros % 1_000_000 * 1_000];
                SeqDeserializer::new(parts.into_iter()).deserialize_any(visitor)
            }
            value => self.visit(value, visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        visitor.visit_enum(self.text(self.value()?)?.into_deserializer())
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_unit()
    }
}
