//! A source whose log is a list in memory, so that a test decides where it fails.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow_array::{ArrayRef, Int64Array};
use async_trait::async_trait;
use sluicedb_connector::{
    Connector, Error, Offset, Progress, Result, Setup, Source, SourceTableId, SourceTables,
};
use sluicedb_rows::{ChangeBatch, Column, ColumnType, DamagedRow, Failures, PackedRows, RowFormat};

const TABLE: SourceTableId = SourceTableId(1);

/// Decoding a row with this amount panics.
pub(crate) const POISON: i64 = i64::MIN;

#[derive(Clone, Debug)]
pub(crate) enum Change {
    /// Declares the table `t(team, amount)`, with this type for `amount`.
    Declare(ColumnType),
    /// Gives each of the keys the amount, in team `key % 3`.
    Put(Range<i64>, i64),
    Remove(Range<i64>),
    Clear,
    Fail,
}

#[derive(Clone, Default)]
pub(crate) struct Script(pub(crate) Arc<Mutex<Vec<Vec<Change>>>>);

impl Script {
    pub(crate) fn commit(&self, transaction: impl Into<Vec<Change>>) {
        self.0.lock().unwrap().push(transaction.into());
    }

    /// The amounts by key after some transactions.
    pub(crate) fn amounts_after(&self, transactions: usize) -> BTreeMap<i64, i64> {
        let mut amounts = BTreeMap::new();
        for change in self.0.lock().unwrap()[..transactions].concat() {
            match change {
                Change::Put(keys, amount) => amounts.extend(keys.map(|key| (key, amount))),
                Change::Remove(keys) => amounts.retain(|key, _| !keys.contains(key)),
                Change::Clear => amounts.clear(),
                Change::Declare(_) | Change::Fail => {}
            }
        }
        amounts
    }
}

pub(crate) fn columns(amount: ColumnType) -> Vec<Column> {
    vec![
        Column::new(0, "team", ColumnType::BigInt),
        Column::new(1, "amount", amount),
    ]
}

impl Connector for Script {
    fn name(&self) -> &'static str {
        "script"
    }

    fn source(&self, _: &Setup, offset: Option<Offset>) -> Result<Box<dyn Source>> {
        Ok(Box::new(Reader {
            script: self.clone(),
            next: position(offset),
            end: 0,
        }))
    }

    fn row_format(&self, _: &str, columns: &[Column]) -> Arc<dyn RowFormat> {
        Arc::new(Format(
            columns.iter().map(|column| column.id as usize).collect(),
        ))
    }
}

pub(crate) fn position(offset: Option<Offset>) -> usize {
    match offset {
        Some(Offset::Sequence(next)) => next as usize,
        None => 0,
        other => panic!("unexpected offset {other:?}"),
    }
}

struct Reader {
    script: Script,
    next: usize,
    end: usize,
}

#[async_trait]
impl Source for Reader {
    async fn mark(&mut self) -> Result<()> {
        self.end = self.script.0.lock().unwrap().len();
        Ok(())
    }

    async fn read(&mut self, tables: &mut dyn SourceTables) -> Result<Progress> {
        if self.next == self.end {
            return Ok(Progress::Reached);
        }
        let transaction = self.script.0.lock().unwrap()[self.next].clone();
        for change in transaction {
            match change {
                Change::Declare(amount) => tables.declare(TABLE, "t", columns(amount)),
                Change::Put(keys, amount) => {
                    for key in keys {
                        tables.put(
                            TABLE,
                            &key.to_be_bytes(),
                            &[key % 3, amount].map(i64::to_le_bytes).concat(),
                        )?;
                    }
                }
                Change::Remove(mut keys) => {
                    keys.try_for_each(|key| tables.remove(TABLE, &key.to_be_bytes()))?
                }
                Change::Clear => tables.clear(TABLE)?,
                Change::Fail => return Err(Error::Stopped("the log is torn".into())),
            }
        }
        self.next += 1;
        Ok(Progress::Behind)
    }

    async fn wait(&mut self) {
        tokio::time::sleep(Duration::from_secs(3600)).await;
    }

    fn offset(&self) -> Option<Offset> {
        (self.next > 0).then_some(Offset::Sequence(self.next as u64))
    }

    fn lag_bytes(&self) -> u64 {
        0
    }
}

struct Format(Vec<usize>);

impl RowFormat for Format {
    fn decode(
        &self,
        rows: &PackedRows,
        range: Range<usize>,
        _: &mut Failures,
    ) -> std::result::Result<ChangeBatch, DamagedRow> {
        let column = |&field: &usize| -> ArrayRef {
            let values = range
                .clone()
                .map(|row| i64::from_le_bytes(rows.row(row).as_chunks().0[field]));
            Arc::new(
                values
                    .inspect(|&value| assert_ne!(value, POISON, "poisoned row"))
                    .collect::<Int64Array>(),
            )
        };
        Ok(ChangeBatch::new(
            self.0.iter().map(column).collect(),
            rows.weights()[range].to_vec(),
        ))
    }
}
