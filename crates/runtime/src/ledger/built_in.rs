//! The rows of `system.clock` and `system.watermarks`. They follow from a commit once it has its
//! turn, so no transaction writes them, and none conflicts over them.

use std::sync::Arc;

use sluicedb_catalog::{CLOCK, Catalog, Table, WATERMARKS};
use sluicedb_flow::FlowTransaction;
use sluicedb_rows::{DamagedRow, PackedRows, Value};
use sluicedb_store::{Bytes, Snapshot};

use super::Proposal;
use super::proposal::conflict;
use crate::Result;
use crate::input::Changes;
use crate::tables::Shape;

/// What a transaction has brought to a table with a watermark.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Arrivals {
    /// The watermark as the transaction sees it.
    watermark: Option<i64>,
    /// The least time among the rows that it stores.
    earliest: Option<i64>,
    late_rows: i64,
}

impl Arrivals {
    /// None yet, to a table as it is in a snapshot.
    pub(crate) fn at(snapshot: &Snapshot, catalog: &Catalog, table: &Table) -> Result<Self> {
        let shape = Shape::new(&catalog.tables[&WATERMARKS]);
        let key = shape.key(&Standing::default().to_row(&shape, table)?)?;
        let row = snapshot.get(&key)?.map(|stored| Shape::plain_row(&stored));
        Ok(Self {
            watermark: Standing::of(&shape, row.transpose()?.as_deref())?.watermark,
            earliest: None,
            late_rows: 0,
        })
    }

    /// Counts a row if it is late.
    pub(crate) fn turns_away(&mut self, time: i64) -> bool {
        let is_late = Some(time) < self.watermark;
        self.late_rows += i64::from(is_late);
        is_late
    }

    /// Notes a row that is stored.
    pub(crate) fn admit(&mut self, time: i64, delay_micros: i64) {
        self.earliest = Some(self.earliest.map_or(time, |earliest| earliest.min(time)));
        self.watermark = self.watermark.max(Some(time.saturating_sub(delay_micros)));
    }
}

/// The numbers in a table's row of `system.watermarks`.
#[derive(Default)]
struct Standing {
    watermark: Option<i64>,
    late_rows: i64,
}

impl Standing {
    fn of(shape: &Shape, row: Option<&[u8]>) -> Result<Self> {
        let Some(row) = row else {
            return Ok(Self::default());
        };
        match &shape.values(row)?[..] {
            [.., watermark, Value::Integer(late_rows)] => Ok(Self {
                watermark: micros_of(watermark),
                late_rows: *late_rows,
            }),
            _ => Err(DamagedRow.into()),
        }
    }

    fn to_row(&self, shape: &Shape, table: &Table) -> Result<Vec<u8>> {
        let values = [
            Value::Integer(table.id.into()),
            Value::Text(table.namespace.clone()),
            Value::Text(table.name.clone()),
            self.watermark.map_or(Value::Null, Value::Timestamp),
            Value::Integer(self.late_rows),
        ];
        encode(shape, &values)
    }
}

pub(crate) fn micros_of(time: &Value) -> Option<i64> {
    match *time {
        Value::Timestamp(micros) | Value::TimestampTz(micros) => Some(micros),
        _ => None,
    }
}

/// What a commit does to the built-in tables, which `flow` has as they are before it.
pub(super) fn changes(
    flow: &FlowTransaction,
    proposal: &Proposal,
    [older, newer]: [&Catalog; 2],
    now_micros: impl FnOnce() -> i64,
) -> Result<Changes> {
    let is_redefined = proposal.definitions.is_some();
    let mut changes = Changes::new();
    let mut add = |id: u32, rows: PackedRows| {
        changes.extend((!rows.is_empty()).then(|| (id, Arc::new(rows))));
    };
    let has_new_reader = || {
        (newer.views.values())
            .any(|view| view.reads.contains_key(&CLOCK) && !older.views.contains_key(&view.id))
    };
    if proposal.is_tick || is_redefined && has_new_reader() {
        add(CLOCK, tick(flow, newer, now_micros())?);
    }
    if is_redefined || !proposal.arrivals.is_empty() {
        add(WATERMARKS, watermarks(flow, proposal, [older, newer])?);
    }
    Ok(changes)
}

fn tick(flow: &FlowTransaction, catalog: &Catalog, now: i64) -> Result<PackedRows> {
    let (shape, mut rows) = (Shape::new(&catalog.tables[&CLOCK]), PackedRows::default());
    let new = encode(&shape, &[Value::Integer(0), Value::TimestampTz(now)])?;
    if let Some(old) = stored_like(flow, &shape, &new)? {
        if micros_of(&shape.value(&old, 0)?) >= Some(now) {
            return Ok(rows);
        }
        rows.push(&old, -1);
    }
    rows.push(&new, 1);
    Ok(rows)
}

fn watermarks(
    flow: &FlowTransaction,
    proposal: &Proposal,
    [older, newer]: [&Catalog; 2],
) -> Result<PackedRows> {
    let (shape, mut rows) = (
        Shape::new(&newer.tables[&WATERMARKS]),
        PackedRows::default(),
    );
    let dropped = (older.tables.values()).filter(|own| !newer.tables.contains_key(&own.id));
    for table in newer.tables.values().chain(dropped) {
        let arrivals = proposal.arrivals.get(&table.id);
        if arrivals.is_none() && proposal.definitions.is_none() || table.watermark().is_none() {
            continue;
        }
        let old = stored_like(flow, &shape, &Standing::default().to_row(&shape, table)?)?;
        let mut standing = Standing::of(&shape, old.as_deref())?;
        if let Some(arrivals) = arrivals {
            // Its writer has been told that the row is stored, so it can't just be left out.
            if arrivals.earliest.is_some() && arrivals.earliest < standing.watermark {
                let name = table.full_name();
                conflict(format!("moved the watermark of \"{name}\" past a new row"))?;
            }
            standing.watermark = standing.watermark.max(arrivals.watermark);
            standing.late_rows += arrivals.late_rows;
        }
        let new = Some(standing.to_row(&shape, table)?);
        let new = new.filter(|_| newer.tables.contains_key(&table.id));
        if old.as_deref() != new.as_deref() {
            old.inspect(|row| rows.push(row, -1));
            new.inspect(|row| rows.push(row, 1));
        }
    }
    Ok(rows)
}

/// The row that has the key of `row`.
fn stored_like(flow: &FlowTransaction, shape: &Shape, row: &[u8]) -> Result<Option<Bytes>> {
    let stored = flow.get(&shape.key(row)?)?;
    stored.as_ref().map(Shape::plain_row).transpose()
}

fn encode(shape: &Shape, values: &[Value]) -> Result<Vec<u8>> {
    let mut row = Vec::new();
    for (value, &own) in values.iter().zip(&shape.types) {
        value.write(own, &mut row).map_err(|_| DamagedRow)?;
    }
    Ok(row)
}
