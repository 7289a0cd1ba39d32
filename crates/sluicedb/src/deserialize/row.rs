//! One row as a struct, a tuple or its only value.

use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::arrow::datatypes::DataType;
use serde::de::{
    DeserializeSeed, Deserializer, Error as _, IntoDeserializer, MapAccess, SeqAccess, Visitor,
};

use super::Misfit;
use super::cell::{Cell, SYSTEM_TIME};

#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub(super) batch: &'a RecordBatch,
    pub(super) index: usize,
}

impl<'a> Row<'a> {
    fn only(self) -> Result<Cell<'a>, Misfit> {
        match self.batch.columns() {
            [column] => Ok(Cell::new(column, self.index)),
            columns => Err(Misfit::custom(format_args!(
                "a single value needs one column, but there are {}",
                columns.len()
            ))),
        }
    }

    /// Then a sequence means those bytes, not a row of one number.
    fn is_only_bytes(self) -> bool {
        matches!(self.batch.columns(), [column]
            if matches!(column.data_type(), DataType::Binary | DataType::FixedSizeBinary(_)))
    }

    fn columns(self) -> Columns<'a> {
        Columns { row: self, next: 0 }
    }
}

macro_rules! from_only_column {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
            self.only()?.$method(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Row<'_> {
    type Error = Misfit;

    from_only_column! {
        deserialize_bool deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
        deserialize_i128 deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
        deserialize_u128 deserialize_f32 deserialize_f64 deserialize_char deserialize_str
        deserialize_string deserialize_bytes deserialize_byte_buf deserialize_identifier
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.batch.num_columns() {
            1 => self.only()?.deserialize_any(visitor),
            _ => self.deserialize_map(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.batch.num_columns() == 1 && self.only()?.is_null() {
            true => visitor.visit_none(),
            false => visitor.visit_some(self),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_map(self.columns())
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        match name {
            SYSTEM_TIME => self.only()?.deserialize_struct(name, fields, visitor),
            _ => self.deserialize_map(visitor),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.is_only_bytes() {
            true => self.only()?.deserialize_seq(visitor),
            false => visitor.visit_seq(self.columns()),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        match self.batch.num_columns() {
            columns if columns == length => visitor.visit_seq(self.columns()),
            _ if self.is_only_bytes() => self.only()?.deserialize_tuple(length, visitor),
            columns => Err(Misfit::custom(format_args!(
                "a tuple of {length} needs as many columns, not {columns}"
            ))),
        }
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        self.only()?.deserialize_enum(name, variants, visitor)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        visitor.visit_unit()
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_unit()
    }
}

struct Columns<'a> {
    row: Row<'a>,
    next: usize,
}

impl<'de> MapAccess<'de> for Columns<'_> {
    type Error = Misfit;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Misfit> {
        let field = self.row.batch.schema_ref().fields().get(self.next);
        (field.map(|field| seed.deserialize(field.name().as_str().into_deserializer()))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Misfit> {
        let column = self.next;
        self.next += 1;
        let cell = Cell::new(self.row.batch.column(column), self.row.index);
        seed.deserialize(cell).map_err(|misfit| Misfit {
            column: Some(column),
            ..misfit
        })
    }
}

impl<'de> SeqAccess<'de> for Columns<'_> {
    type Error = Misfit;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Misfit> {
        let has_more = self.next < self.row.batch.num_columns();
        has_more.then(|| self.next_value_seed(seed)).transpose()
    }
}
