//! Finds the rows of a source's table by its key, which only the connector can turn into a stored one.

use arrow_array::Array;
use sluicedb_catalog::{Holder, Relation};
use sluicedb_rows::{ColumnType, KeySpan, RowDecoder};

use super::Reader;
use crate::Result;
use crate::tables::is_whole_key;

impl Reader {
    /// The stored keys of at least the rows in `spans`. None if the table has to be read whole.
    pub(super) fn source_keys(
        &self,
        stored: Relation<'_>,
        spans: &[KeySpan],
    ) -> Result<Option<Vec<Vec<u8>>>> {
        let (Holder::Source(source), Some(key)) = (stored.holder, stored.source_key()) else {
            return Ok(None);
        };
        let types: Vec<ColumnType> = (key.columns.iter())
            .map(|&at| stored.columns[at].column_type)
            .collect();
        // The source may have changed the key since the statement was planned.
        let is_as_planned = (self.catalog().relation(stored.id)).is_some_and(|planned| {
            planned.key() == key.columns && planned.columns == stored.columns
        });
        if !is_as_planned || !spans.iter().all(|span| is_whole_key(&types, span)) {
            return Ok(None);
        }
        let mut values = RowDecoder::new(&types);
        (spans.iter()).try_for_each(|span| values.push(&mut &span.prefix[..]))?;
        let values = values.finish()?;
        if values.iter().any(|column| column.null_count() > 0) {
            return Ok(None);
        }
        let connector = self.settings.connector(&source.connector)?;
        Ok(connector.stored_keys(&key.form, &values))
    }
}
