//! The SQL columns of a space.

use std::collections::BTreeMap;

use sluicedb_rows::{Column, ColumnType};

use super::{FieldType, IndexDefinition, SpaceDefinition};
use crate::options::Overrides;

/// The id of the column that holds a whole tuple. Any other id is the position of a field.
pub(crate) const WHOLE_TUPLE: u32 = u32::MAX;

/// The fields that some indexes name, by position.
pub(crate) fn indexed_fields<'a>(
    indexes: impl Iterator<Item = &'a IndexDefinition>,
) -> BTreeMap<u32, ColumnType> {
    let mut fields = BTreeMap::new();
    for index in indexes.filter(|index| index.options.func.is_none()) {
        for part in &index.parts {
            let field_type = (part.path.as_ref()).map_or(part.field_type, |_| FieldType::Any);
            (fields.entry(part.field)).or_insert(field_type.column_type(None));
        }
    }
    fields
}

pub(crate) fn columns(
    space: &SpaceDefinition,
    mut unnamed: BTreeMap<u32, ColumnType>,
    overrides: Option<&Overrides>,
) -> Vec<Column> {
    let mut columns: Vec<Column> = (space.format.iter().zip(0..))
        .map(|(field, id)| Column::new(id, &field.name, field.field_type.column_type(field.scale)))
        .collect();

    for (name, &column_type) in overrides.into_iter().flatten() {
        if !columns.iter().any(|column| column.name == *name) {
            unnamed.extend(position_of(name).map(|position| (position, column_type)));
        }
    }
    for (id, column_type) in unnamed.split_off(&(columns.len() as u32)) {
        let mut name = format!("field{}", u64::from(id) + 1);
        while columns.iter().any(|column| column.name == name) {
            name.push('_');
        }
        columns.push(Column::new(id, name, column_type));
    }
    if space.format.is_empty() {
        columns.push(Column::new(WHOLE_TUPLE, "tuple", ColumnType::Json));
    }

    for column in &mut columns {
        if let Some(&chosen) = overrides.and_then(|overrides| overrides.get(&column.name)) {
            column.column_type = chosen;
        }
    }
    columns
}

/// 0 for `field1`, and so on.
fn position_of(name: &str) -> Option<u32> {
    let digits = name.strip_prefix("field")?;
    let number: u32 = digits.parse().ok()?;
    (number.to_string() == digits).then_some(number.checked_sub(1)?)
}
