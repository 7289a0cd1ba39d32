//! The stored keys of values that a query seeks.

use arrow_array::ArrayRef;
use serde::{Deserialize, Serialize};
use sluicedb_expr::TextColumn;
use sluicedb_rows::{ColumnType, write_field};

use super::catalog::{Attribute, Member};
use super::rows::Rows;

/// This form is stored.
#[derive(Serialize, Deserialize)]
struct Form {
    /// The ids of the key's columns.
    columns: Vec<u32>,
    /// For each member: what its keys start with, and the order of those columns in them.
    members: Vec<(Vec<u8>, Vec<u32>)>,
}

/// Whether the server has just one text for a value, which is the one that we print.
fn has_one_text(attribute: &Attribute) -> bool {
    use ColumnType::{BigInt, Bytea, Date, Integer, SmallInt, Text, Timestamp, TimestampTz, Uuid};
    matches!(
        (attribute.type_oid, attribute.column_type),
        (_, Some(Text))
            | (17, Some(Bytea))
            | (20 | 21 | 23 | 26, Some(SmallInt | Integer | BigInt))
            | (1082, Some(Date))
            | (1114, Some(Timestamp))
            | (1184, Some(TimestampTz))
            | (2950, Some(Uuid))
    )
}

/// The ids of the key's columns and the form for [`stored_keys`], if all members of a table have the
/// same key, and a value in SQL has just one stored key in each.
pub(super) fn key_in_sql(members: &[&Member]) -> Option<(Vec<u32>, String)> {
    let member = |member: &&Member| {
        let key = member.attributes.iter().filter(|own| own.is_key);
        let ids: Option<Vec<u32>> = key.map(|own| has_one_text(own).then_some(own.id)).collect();
        Some((Rows::of(member).prefix, ids?))
    };
    let members: Vec<(Vec<u8>, Vec<u32>)> = members.iter().map(member).collect::<Option<_>>()?;
    let columns = members.first().filter(|own| !own.1.is_empty())?.1.clone();
    let is_same =
        |ids: &[u32]| ids.len() == columns.len() && ids.iter().all(|id| columns.contains(id));
    let form = (members.iter().all(|own| is_same(&own.1))).then_some(Form { columns, members })?;
    let text = serde_json::to_string(&form).ok()?;
    Some((form.columns, text))
}

pub(crate) fn stored_keys(form: &str, values: &[ArrayRef]) -> Option<Vec<Vec<u8>>> {
    let form: Form = serde_json::from_str(form).ok()?;
    let texts: Vec<TextColumn> =
        (values.iter().map(|own| TextColumn::new(own).ok())).collect::<Option<_>>()?;
    let (mut keys, mut text) = (Vec::new(), String::new());
    for row in 0..values.first()?.len() {
        for (prefix, ids) in &form.members {
            let mut key = prefix.clone();
            for id in ids {
                text.clear();
                texts
                    .get(form.columns.iter().position(|own| own == id)?)?
                    .write(row, &mut text);
                write_field(*id, text.as_bytes(), &mut key);
            }
            keys.push(key);
        }
    }
    Some(keys)
}
