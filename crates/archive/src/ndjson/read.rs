//! Rows from JSON.

use std::borrow::Cow;
use std::fmt;
use std::mem;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Field, Schema};
use chrono::{DateTime, TimeDelta, Utc};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use tokio::io::AsyncRead;

use super::lines::Lines;
use crate::backend::StoredColumn;
use crate::{ColumnType, Error, InvalidRow, Problem, Result, Status, Value, physical_name};

/// A batch ends when its lines have this many bytes.
const BATCH_BYTES: usize = 8 << 20;

type Check<'a> = dyn Fn(&str, &Value) -> Option<String> + Sync + 'a;

/// The next batch of an import.
pub(super) struct Rows<'a> {
    check: &'a Check<'a>,
    columns: Vec<StoredColumn>,
    /// The computed columns of either side.
    ignored: Vec<String>,
    /// Row after row. None is a field that the line does not have.
    cells: Vec<Option<Value>>,
    numbers: Vec<u64>,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Fields;

impl<'de> Visitor<'de> for Fields {
    type Value = Vec<(Text<'de>, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut fields = Vec::with_capacity(16);
        while let Some(field) = map.next_entry()? {
            fields.push(field);
        }
        Ok(fields)
    }
}

impl<'a> Rows<'a> {
    pub(super) fn new(
        target: &Status,
        computed: impl Iterator<Item = &'a str>,
        check: &'a Check<'a>,
    ) -> Self {
        let mut ignored: Vec<String> = computed.map(physical_name).collect();
        ignored.extend(target.computed.iter().map(|own| own.column.name.clone()));
        let is_computed = |name: &str| target.computed.iter().any(|own| own.column.name == name);
        let fields = target
            .schema
            .fields()
            .iter()
            .filter(|own| !is_computed(own.name()));
        let column = |own: &Arc<Field>| {
            Some(StoredColumn::new(
                own.name(),
                ColumnType::from_arrow(own.data_type())?,
            ))
        };
        Self {
            columns: fields.filter_map(column).collect(),
            check,
            ignored,
            cells: Vec::new(),
            numbers: Vec::new(),
        }
    }

    /// Reads the rows that follow the first `done`. False if there are no more after these.
    pub(super) async fn fill<R: AsyncRead + Unpin>(
        &mut self,
        lines: &mut Lines<R>,
        done: u64,
    ) -> Result<bool> {
        let mut bytes = 0;
        while bytes < BATCH_BYTES {
            let Some((number, line)) = lines.next().await? else {
                return Ok(false);
            };
            bytes += line.len().max(16 * self.columns.len());
            self.numbers.push(number);
            if let Err(error) = self.push(number, line) {
                let error = placed(error, done, &self.numbers);
                self.numbers.pop();
                self.cells.truncate(self.numbers.len() * self.columns.len());
                return Err(error);
            }
        }
        Ok(true)
    }

    fn push(&mut self, number: u64, line: &str) -> Result<()> {
        let mut json = serde_json::Deserializer::from_str(line);
        let fields = json
            .deserialize_map(Fields)
            .and_then(|own| json.end().map(|()| own));
        let fields = fields.map_err(|error| Error::InvalidExport(number, reason(&error)))?;
        let (start, row) = (self.cells.len(), self.numbers.len() - 1);
        self.cells.resize(start + self.columns.len(), None);
        for (usual, (Text(key), json)) in fields.into_iter().enumerate() {
            let refuse = |detail: &str| {
                Error::InvalidRow(InvalidRow::new(row, &key, Problem::WrongValue, detail))
            };
            let place = if self.columns.get(usual).is_some_and(|own| own.name == key) {
                usual
            } else {
                let name = physical_name(&key);
                match self.columns.iter().position(|own| own.name == name) {
                    Some(place) => place,
                    None if self.ignored.contains(&name) => continue,
                    None => return Err(refuse("is not a column of the archive")),
                }
            };
            let column_type = self.columns[place].column_type;
            let Some(value) = parse(json.get(), column_type) else {
                let given: String = json.get().chars().take(60).collect();
                let form = match column_type {
                    ColumnType::TimestampTz => {
                        ", in ISO 8601 with a zone, as in 2026-01-31T12:00:00Z"
                    }
                    ColumnType::Interval => ", in microseconds",
                    _ => "",
                };
                return Err(refuse(&format!(
                    "must be of type {column_type}{form}, unlike {given}"
                )));
            };
            if let Some(detail) = (self.check)(&self.columns[place].name, &value) {
                return Err(refuse(&detail));
            }
            if self.cells[start + place].replace(value).is_some() {
                return Err(refuse("is given twice"));
            }
        }
        Ok(())
    }

    /// The rows, and the number of each one's line.
    pub(super) fn take(&mut self) -> Result<(RecordBatch, Vec<u64>)> {
        let arrays = self.columns.iter().enumerate().map(|(place, column)| {
            let cells = self.cells.iter().skip(place).step_by(self.columns.len());
            (column.column_type).array(cells.map(|own| own.as_ref().unwrap_or(&Value::Null)))
        });
        let fields: Vec<Field> = self.columns.iter().map(StoredColumn::to_arrow).collect();
        let batch = RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays.collect())?;
        self.cells.clear();
        Ok((batch, mem::take(&mut self.numbers)))
    }
}

fn parse(json: &str, column_type: ColumnType) -> Option<Value> {
    let value = match (json, column_type) {
        ("null", _) => return Some(Value::Null),
        ("true" | "false", _) => Value::Boolean(json == "true"),
        ("\"NaN\"", ColumnType::Double) => Value::Float(f64::NAN),
        ("\"Infinity\"", ColumnType::Double) => Value::Float(f64::INFINITY),
        ("\"-Infinity\"", ColumnType::Double) => Value::Float(f64::NEG_INFINITY),
        (_, ColumnType::Double) => Value::Float(json.parse().ok().filter(|v: &f64| v.is_finite())?),
        (_, ColumnType::Text) => Value::Text(serde_json::from_str(json).ok()?),
        (_, ColumnType::TimestampTz) => {
            let Text(text) = serde_json::from_str(json).ok()?;
            let time = DateTime::parse_from_rfc3339(&text).map(|own| own.to_utc());
            Value::TimestampTz(time.or_else(|_| text.parse::<DateTime<Utc>>()).ok()?)
        }
        (_, ColumnType::Interval) => TimeDelta::microseconds(whole(json)?.try_into().ok()?).into(),
        _ => Value::Integer(whole(json)?),
    };
    match value {
        // The batch's check has the better words for what may be wrong with a text.
        Value::Text(_) => Some(value),
        _ => column_type.accept(&value),
    }
}

/// Tools that know only floats write 5 as `5.0` or `5e0`. Those are exact below 2^53.
fn whole(json: &str) -> Option<i128> {
    json.parse().ok().or_else(|| {
        let number: f64 = json.parse().ok()?;
        (number.fract() == 0.0 && number.abs() < 2_f64.powi(53)).then_some(number as i128)
    })
}

/// A JSON error without its line, which is always the first.
pub(super) fn reason(error: &serde_json::Error) -> String {
    error
        .to_string()
        .replace(" at line 1 column ", " at column ")
}

/// Gives a refused row of a batch its index in the import, and its line.
pub(super) fn placed(mut error: Error, done: u64, numbers: &[u64]) -> Error {
    if let Error::InvalidRow(row) = &mut error {
        row.detail += &format!(" (line {})", numbers[row.index as usize]);
        row.index += done;
    }
    error
}
