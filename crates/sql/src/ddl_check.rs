//! The part of a definition that takes a planner to check: the defaults of columns.

use sluicedb_catalog::{Alteration, Ddl, NewColumn};
use sluicedb_rows::{Column, RowEncoder, Value};

use crate::{Error, Planner, Result};

impl Planner {
    /// Refuses a default that can't be computed for its column. An added column gets the value that
    /// the table's old rows will show.
    pub fn check_ddl(&self, ddl: &mut Ddl) -> Result<()> {
        match ddl {
            Ddl::CreateTable(table) => {
                for column in &table.columns {
                    self.encoded_default(column)?;
                }
            }
            Ddl::Alter { alterations, .. } => {
                for alteration in alterations {
                    if let Alteration::AddColumn { column, .. } = alteration {
                        column.rules.missing = self.encoded_default(column)?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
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
