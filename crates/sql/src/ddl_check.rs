//! The part of a definition that takes a planner to check: the defaults of columns, and the
//! delays of watermarks.

use sluicedb_catalog::{Alteration, Ddl, NewColumn};
use sluicedb_expr::TextColumn;
use sluicedb_rows::{Column, ColumnType, RowEncoder, Value};

use crate::{Error, Planner, Result};

impl Planner {
    /// Refuses a default that can't be computed for its column. An added column gets the value that
    /// the table's old rows will show.
    pub fn check_ddl(&self, ddl: &mut Ddl) -> Result<()> {
        match ddl {
            Ddl::CreateTable(table) => {
                for column in &mut table.columns {
                    self.fix_instant(column)?;
                    self.encoded_default(column)?;
                    if let Some(watermark) = &mut column.rules.watermark {
                        watermark.delay_micros = self.delay_micros(&watermark.delay)?;
                    }
                }
            }
            Ddl::Alter { alterations, .. } => {
                for alteration in alterations {
                    if let Alteration::AddColumn { column, .. } = alteration {
                        self.fix_instant(column)?;
                        column.rules.missing = self.encoded_default(column)?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// As in PostgreSQL, a time that is a default is read once, in the zone of whoever defines it.
    fn fix_instant(&self, column: &mut NewColumn) -> Result<()> {
        let is_string = |text: &&mut String| {
            text.split('\'').count() == 3 && text.starts_with('\'') && text.ends_with('\'')
        };
        if column.column_type == ColumnType::TimestampTz
            && let Some(default) = column.rules.default.as_mut().filter(is_string)
        {
            let value =
                self.constant(default, &Column::new(0, &column.name, column.column_type))?;
            let mut text = String::new();
            TextColumn::new(&value)?.write(0, &mut text);
            *default = format!("'{text}'");
        }
        Ok(())
    }

    /// The length of a watermark's delay, which is given as an SQL expression.
    pub fn delay_micros(&self, delay: &str) -> Result<i64> {
        const MICROS_PER_DAY: i64 = 86_400_000_000;
        let value = self.constant(delay, &Column::new(0, "delay", ColumnType::Interval))?;
        let micros = match Value::of_array(&value, 0) {
            Some(Value::Interval {
                months: 0,
                days,
                nanoseconds,
            }) => (i64::from(days).checked_mul(MICROS_PER_DAY))
                .and_then(|whole| whole.checked_add(nanoseconds / 1000)),
            _ => None,
        };
        micros.filter(|micros| *micros >= 0).ok_or_else(|| Error::invalid(format!("the delay of a watermark must be a length in days or less that is not negative, not {delay}")))
    }

    /// None for NULL.
    fn encoded_default(&self, column: &NewColumn) -> Result<Option<Vec<u8>>> {
        let Some(default) = &column.rules.default else {
            return Ok(None);
        };
        let value = [self.constant(default, &Column::new(0, &column.name, column.column_type))?];
        if let Some(limit) = column.rules.max_length
            && let Some(Value::Text(text)) = Value::of_array(&value[0], 0)
            && text.chars().count() > limit as usize
        {
            return Err(Error::invalid(format!(
                "the default of column \"{}\" is too long for type character varying({limit})",
                column.name
            )));
        }
        let (encoder, mut encoded) = (RowEncoder::exact(&value), Vec::new());
        encoder.encode(0, &mut encoded);
        Ok((!encoder.has_null(0)).then_some(encoded))
    }
}
