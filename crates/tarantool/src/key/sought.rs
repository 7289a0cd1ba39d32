//! The stored keys of values that a query seeks.

use arrow_array::ArrayRef;
use sluicedb_rows::{Column, ColumnType, Value};

use super::Keys;
use super::value::KeyValue;
use crate::schema::{FieldType, PartDefinition};

impl Keys {
    /// The ids of the key's columns and the form for [`stored_keys`], if a value in SQL has just one key.
    pub(crate) fn in_sql(
        &self,
        parts: &[PartDefinition],
        columns: &[Column],
    ) -> Option<(Vec<u32>, String)> {
        use ColumnType::{BigInt, Boolean, Bytea, Integer, SmallInt, Text, UnsignedBigInt, Uuid};
        let field = |part: &PartDefinition| {
            let column = columns.iter().find(|own| own.id == part.field)?;
            matches!(
                (part.field_type, column.column_type),
                (
                    FieldType::Integer { .. },
                    SmallInt | Integer | BigInt | UnsignedBigInt
                ) | (FieldType::String, Text)
                    | (FieldType::Binary, Bytea)
                    | (FieldType::Uuid, Uuid)
                    | (FieldType::Boolean, Boolean)
            )
            .then_some(part.field)
        };
        let is_plain = (self.parts.iter()).all(|own| own.path.is_none() && own.collation.is_none());
        let fields: Option<Vec<u32>> = parts.iter().map(field).collect();
        Some((fields.filter(|_| is_plain)?, self.generation.to_string()))
    }
}

pub(crate) fn stored_keys(form: &str, values: &[ArrayRef]) -> Option<Vec<Vec<u8>>> {
    let generation: u8 = form.parse().ok()?;
    let key_of = |row: usize| {
        let mut key = vec![generation];
        for column in values {
            match &Value::of_array(column, row)? {
                Value::Integer(value) => KeyValue::Integer((*value).into()),
                Value::Unsigned(value) => KeyValue::Integer((*value).into()),
                Value::Text(text) => KeyValue::String(text.as_bytes()),
                Value::Bytes(bytes) => KeyValue::Binary(bytes),
                Value::Uuid(bytes) => KeyValue::Uuid(bytes),
                Value::Boolean(value) => KeyValue::Boolean(*value),
                _ => return None,
            }
            .write(None, &mut key);
        }
        Some(key)
    };
    (0..values.first()?.len()).map(key_of).collect()
}
