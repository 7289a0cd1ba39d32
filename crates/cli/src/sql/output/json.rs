//! One JSON object a line. Numbers keep all their digits.

use std::collections::HashSet;
use std::io::{self, Write};
use std::sync::Arc;

use sluicedb::TextColumn;
use sluicedb::arrow::array::{Array, ArrayRef, AsArray, StringArray};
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
    /// The cell of an array is JSON already.
    fn texts(column: &ArrayRef) -> sluicedb::Result<TextColumn> {
        let Some(arrays) = column.as_list_opt::<i32>() else {
            return TextColumn::new(column);
        };
        let texts = arrays
            .iter()
            .map(|array| array.as_ref().map(array_text).transpose());
        let texts: StringArray = texts.collect::<sluicedb::Result<_>>()?;
        TextColumn::new(&(Arc::new(texts) as ArrayRef))
    }

    fn row<'a>(
        &mut self,
        cells: impl Iterator<Item = Cell<'a>>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        out.write_all(b"{")?;
        for (position, (cell, (key, data_type))) in cells.zip(&self.columns).enumerate() {
            write!(out, "{}{key}:", if position > 0 { "," } else { "" })?;
            write_value(cell, data_type, out)?;
        }
        out.write_all(b"}\n")
    }
}

fn write_value(cell: Cell, data_type: &DataType, out: &mut impl Write) -> io::Result<()> {
    match (cell, data_type) {
        (None, _) => out.write_all(b"null"),
        (Some(text), DataType::Boolean) => write!(out, "{}", text.starts_with('t')),
        (Some(text), DataType::List(_)) => out.write_all(text.as_bytes()),
        // NaN and the infinities are words.
        (Some(text), _)
            if data_type.is_numeric() && text.ends_with(|c: char| c.is_ascii_digit()) =>
        {
            out.write_all(text.as_bytes())
        }
        (Some(text), _) => Ok(serde_json::to_writer(out, text)?),
    }
}

fn array_text(elements: &ArrayRef) -> sluicedb::Result<String> {
    let texts = TextColumn::new(elements)?;
    let cell = |place: usize| {
        let mut text = String::new();
        texts.write(place, &mut text).then_some(text)
    };
    let cells: Vec<_> = (0..elements.len()).map(cell).collect();
    Ok(array_of(
        cells.iter().map(Option::as_deref),
        elements.data_type(),
    ))
}

pub(super) fn array_of<'a>(cells: impl Iterator<Item = Cell<'a>>, data_type: &DataType) -> String {
    let mut out = vec![b'['];
    for (place, cell) in cells.enumerate() {
        out.extend((place > 0).then_some(b','));
        write_value(cell, data_type, &mut out).expect("a vector takes every write");
    }
    out.push(b']');
    String::from_utf8(out).expect("JSON is text")
}
