//! What a table fills in by itself, and what it refuses.

use sluicedb_catalog::{Table, TableKind};
use sluicedb_rows::{ColumnType, NULL_VALUE, Value};

use super::Transaction;
use super::rows::Target;
use crate::tables::{Note, Shape, TableRows};
use crate::{Error, Result};

/// The counter of row numbers, among those of columns.
const ROW_NUMBERS: u32 = u32::MAX;

/// A message shows so many characters of a value.
const SHOWN_CHARACTERS: usize = 200;

impl Transaction {
    /// The start of each of some new rows: its number, encoded. None if the table has a key.
    pub(super) fn row_numbers(
        &mut self,
        table: &Table,
        count: usize,
    ) -> Result<impl Iterator<Item = Vec<u8>> + use<>> {
        let numbers = match table.numbers_rows() {
            true => self.take(table, ROW_NUMBERS, count)?,
            false => 0..0,
        };
        Ok(numbers.map(encode_number))
    }

    /// The next values of an identity column, encoded.
    pub(super) fn identity_values(
        &mut self,
        table: &Table,
        column: usize,
        count: usize,
    ) -> Result<Vec<Vec<u8>>> {
        let rule = table.rules[column].generated;
        let (start, increment) = rule.map_or((1, 1), |rule| (rule.start, rule.increment));
        let value = |taken: u64| {
            let number = i128::from(start) + i128::from(taken) * i128::from(increment);
            encode_integer(table, column, number)
        };
        self.take(table, column as u32, count)?.map(value).collect()
    }

    fn take(&mut self, table: &Table, counter: u32, count: usize) -> Result<std::ops::Range<u64>> {
        let key = Note::Counter.key(table.counters_id, &counter.to_be_bytes());
        let counters = &self.shared.ledger.counters;
        let first = counters.take(&key, count as u64, &self.proposal.base.snapshot)?;
        self.proposal.counters.insert(key);
        Ok(first..first + count as u64)
    }

    /// Gives a new row of a series its key if it has none, and cuts a time to the precision.
    pub(super) fn complete(&self, shape: &Shape, row: Vec<u8>, is_new: bool) -> Result<Vec<u8>> {
        let TableKind::Series { key, precision } = shape.table.kind else {
            return Ok(row);
        };
        let cut = |micros: i64| micros.saturating_sub(micros.rem_euclid(precision.micros()));
        let key_type = shape.table.columns[key].column_type;
        let value = match (shape.value(&row, key)?, key_type) {
            (Value::Null, _) if !is_new => return Ok(row),
            (Value::Null, ColumnType::Timestamp) => Value::Timestamp(cut(self.started_micros)),
            (Value::Null, ColumnType::TimestampTz) => Value::TimestampTz(cut(self.started_micros)),
            (Value::Null, _) => return shape.with_column(&row, key, &self.next_key(shape, key)?),
            (Value::Timestamp(micros), _) => Value::Timestamp(cut(micros)),
            (Value::TimestampTz(micros), _) => Value::TimestampTz(cut(micros)),
            _ => return Ok(row),
        };
        let mut encoded = Vec::new();
        (value.write(key_type, &mut encoded))
            .map_err(|cause| Error::Constraint(cause.to_string()))?;
        shape.with_column(&row, key, &encoded)
    }

    /// One more than the newest key of a series of integers.
    fn next_key(&self, shape: &Shape, key: usize) -> Result<Vec<u8>> {
        let newest = TableRows::new(&shape.table, &self.snapshot(), None).next_row()?;
        let newest = match newest.map(|(_, row)| shape.value(&row, key)).transpose()? {
            Some(Value::Integer(number)) => number.into(),
            Some(Value::Unsigned(number)) => number.into(),
            _ => 0_i128,
        };
        encode_integer(&shape.table, key, newest + 1)
    }
}

pub(super) fn encode_number(number: u64) -> Vec<u8> {
    let mut encoded = Vec::new();
    (Value::Integer(number as i64).write(ColumnType::BigInt, &mut encoded))
        .expect("a BIGINT holds any i64");
    encoded
}

/// A value that the table has counted up to.
pub(super) fn encode_integer(table: &Table, column: usize, number: i128) -> Result<Vec<u8>> {
    let (column, mut encoded) = (&table.columns[column], Vec::new());
    let value = Value::Numeric {
        units: number,
        scale: 0,
    };
    value.write(column.column_type, &mut encoded).map_err(|_| {
        Error::Constraint(format!(
            "column \"{}\" of \"{}\" has run out of values: {number} is out of range for {}",
            column.name,
            table.full_name(),
            column.column_type
        ))
    })?;
    Ok(encoded)
}

/// A value as a message shows it.
pub(super) fn shown(value: &Value) -> String {
    let mut text = value.to_string();
    if let Some((end, _)) = text.char_indices().nth(SHOWN_CHARACTERS) {
        text.replace_range(end.., "…");
    }
    text
}

impl Target {
    pub(super) fn check(&self, row: &[u8]) -> Result<()> {
        let (shape, table) = (&self.shape, &self.shape.table);
        let fields = shape.fields(row)?;
        for (at, (rules, field)) in table
            .rules
            .iter()
            .zip(&fields[shape.first_column..])
            .enumerate()
        {
            let place = || {
                format!(
                    "column \"{}\" of \"{}\"",
                    table.columns[at].name,
                    table.full_name()
                )
            };
            // A dictionary chooses an entry's id after this.
            let is_filled_later = table.kind == TableKind::Dictionary && at == 0;
            if rules.not_null && *field == NULL_VALUE && !is_filled_later {
                return Err(Error::Constraint(format!(
                    "null value in {} violates not-null constraint",
                    place()
                )));
            }
            if let Some(limit) = rules
                .max_length
                .filter(|&limit| field.len() > limit as usize)
                && let Value::Text(text) = shape.value(row, at)?
                && text.chars().count() > limit as usize
            {
                return Err(Error::Constraint(format!(
                    "value too long for type character varying({limit}), in {}",
                    place()
                )));
            }
        }
        Ok(())
    }

    /// The error for a row whose key is taken.
    pub(super) fn duplicate(&self, row: &[u8]) -> Error {
        let table = &self.shape.table;
        self.shape.values(row).map_or_else(std::convert::identity, |values| {
            let names: Vec<&str> = (table.key().iter()).map(|&at| &*table.columns[at].name).collect();
            let values: Vec<String> = table.key().iter().map(|&at| shown(&values[at])).collect();
            Error::Constraint(format!(
                "duplicate key value violates the primary key of \"{}\": key ({})=({}) already exists",
                table.full_name(),
                names.join(", "),
                values.join(", ")
            ))
        })
    }
}
