//! Reads an archive for a query.

use std::iter;

use chrono::{DateTime, TimeDelta, Utc};
use datafusion::arrow::array::{ArrayRef, MutableArrayData, RecordBatch, make_array};
use futures::TryStreamExt;
use sluicedb_archive::{Scope, Value};
use sluicedb_catalog::Table;
use sluicedb_rows::{ChangeBatch, Column, ColumnType, KeySpan, RowDecoder};

use super::Keeper;
use super::types::for_reading;
use crate::{Error, Result};

const BATCH_ROWS: usize = 16_384;

impl Keeper {
    /// A rollup is brought up to date first. The iterator blocks.
    pub(crate) fn scan(
        &self,
        table: &Table,
        columns: &[Column],
        spans: Option<&[KeySpan]>,
    ) -> Result<impl Iterator<Item = Result<ChangeBatch>> + Send + use<>> {
        let (stored, columns) = (self.stored(table)?, columns.to_vec());
        let names: Vec<String> = columns.iter().map(|own| own.name.clone()).collect();
        let is_rollup = table.archived().is_some_and(|own| own.source.is_some());
        let scope = spans.map_or_else(Scope::all, scope);
        let mut batches = Some(stored.call(async move |archives, id| {
            if is_rollup {
                archives.settle(&id).await?;
            }
            archives.scan(&id, &scope, &names).await
        })?);
        let mut rest: Option<RecordBatch> = None;
        let mut next = move || -> Result<Option<ChangeBatch>> {
            if rest.is_none()
                && let Some(mut open) = batches.take()
            {
                (rest, batches) = stored.call(async move |_, _| {
                    let batch = open.try_next().await?;
                    Ok(batch.map(|batch| (batch, open)).unzip())
                })?;
            }
            let Some(rows) = rest.take() else {
                return Ok(None);
            };
            let count = rows.num_rows().min(BATCH_ROWS);
            rest = (count < rows.num_rows()).then(|| rows.slice(count, rows.num_rows() - count));
            let arrays = rows.columns().iter().zip(&columns);
            let arrays = arrays.map(|(own, column)| for_reading(copied(own, count)?, column));
            Ok(Some(ChangeBatch::new(
                arrays.collect::<Result<_>>()?,
                vec![1; count],
            )))
        };
        Ok(iter::from_fn(move || next().transpose()))
    }
}

/// A mere slice would count with the size of its whole array against a query's memory.
fn copied(array: &ArrayRef, count: usize) -> Result<ArrayRef> {
    let data = array.to_data();
    let mut copy = MutableArrayData::new(vec![&data], false, count);
    copy.try_extend(0, 0, count).map_err(Error::invalid)?;
    Ok(make_array(copy.freeze()))
}

fn decoded(mut bytes: &[u8], column_type: ColumnType) -> Option<Value> {
    let mut decoder = RowDecoder::new(&[column_type]);
    decoder.push(&mut bytes).ok()?;
    Value::of_array(&decoder.finish().ok()?[0], 0)
}

/// The least that holds all spans.
fn scope(spans: &[KeySpan]) -> Scope {
    if spans.is_empty() {
        return Scope::between(DateTime::<Utc>::MAX_UTC..DateTime::<Utc>::MIN_UTC);
    }
    let time = |bound: &Option<Vec<u8>>| {
        decoded(bound.as_ref()?, ColumnType::TimestampTz)?.as_timestamp_tz()
    };
    let entity = |span: &KeySpan| {
        Some(
            decoded(&span.prefix, ColumnType::Text)?
                .as_str()?
                .to_owned(),
        )
    };
    let entities: Option<Vec<String>> = spans.iter().map(entity).collect();
    let mut scope = Scope::all().entities(entities.unwrap_or_default());
    if let Some(from) = spans.iter().map(|span| time(&span.from)).min().flatten() {
        scope = scope.from(from);
    }
    let lasts: Option<Vec<DateTime<Utc>>> = spans.iter().map(|span| time(&span.to)).collect();
    let last = lasts.and_then(|own| own.into_iter().max());
    match last.and_then(|own| own.checked_add_signed(TimeDelta::microseconds(1))) {
        Some(to) => scope.to(to),
        None => scope,
    }
}
