//! One JSON object a line. Numbers keep all their digits.

use std::collections::HashSet;
use std::io::{self, Write};

use sluicedb::arrow::datatypes::{DataType, Schema};

use super::{Cell, Printer};

pub(super) struct Json {
    /// Each column's key, in quotes, and its type.
    columns: Vec<(String, DataType)>,
}

impl Json {
    /// Readers keep only one value for a key, so a repeated name becomes `name_2`, `name_3`, …
    pub(super) fn new(schema: &Schema) -> Self {
        let fields = schema.fields();
        let mut taken: HashSet<_> = fields.iter().map(|field| field.name().clone()).collect();
        let mut seen = HashSet::new();
        let columns = fields.iter().map(|field| {
            let mut key = field.name().clone();
            if !seen.insert(field.name()) {
                let mut numbered = (2..).map(|number| format!("{}_{number}", field.name()));
                key = numbered
                    .find(|key| taken.insert(key.clone()))
                    .unwrap_or(key);
            }
            (
                serde_json::Value::from(key).to_string(),
                field.data_type().clone(),
            )
        });
        Self {
            columns: columns.collect(),
        }
    }
}

impl Printer for Json {
    fn row<'a>(
        &mut self,
        cells: impl Iterator<Item = Cell<'a>>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        out.write_all(b"{")?;
        for (position, (cell, (key, data_type))) in cells.zip(&self.columns).enumerate() {
            write!(out, "{}{key}:", if position > 0 { "," } else { "" })?;
            match cell {
                None => out.write_all(b"null")?,
                Some(text) if *data_type == DataType::Boolean => {
                    write!(out, "{}", text.starts_with('t'))?
                }
                // NaN and the infinities are words.
                Some(text)
                    if data_type.is_numeric() && text.ends_with(|c: char| c.is_ascii_digit()) =>
                {
                    out.write_all(text.as_bytes())?;
                }
                Some(text) => serde_json::to_writer(&mut *out, text)?,
            }
        }
        out.write_all(b"}\n")
    }
}
