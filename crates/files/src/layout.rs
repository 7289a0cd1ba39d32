//! How one file is read. It is stored with each piece, so it only ever gains fields.

use serde::{Deserialize, Serialize};
use sluicedb_rows::Column;

use crate::cells::Spelling;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layout {
    /// The columns that the file has.
    pub(crate) columns: Vec<Column>,
    pub(crate) shape: Shape,
    pub(crate) spelling: Spelling,
    /// The columns that `COPY` leaves to their defaults, since the first objects have no key for them.
    #[serde(skip)]
    pub(crate) defaulted: Vec<Column>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Shape {
    Csv(CsvShape),
    Ndjson,
    /// For each column, its place among those of the file.
    Parquet(Vec<usize>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Dialect {
    pub(crate) delimiter: u8,
    pub(crate) quote: Option<u8>,
    /// A line feed, which may follow a carriage return, or else a carriage return alone.
    pub(crate) line_end: u8,
}

impl Dialect {
    pub(crate) const LINES: Self = Self {
        delimiter: b',',
        quote: None,
        line_end: b'\n',
    };
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CsvShape {
    pub(crate) dialect: Dialect,
    /// For each field, its place among the columns, if it is one.
    pub(crate) fields: Vec<Option<usize>>,
    /// Empty if there is none. Files that were joined have it again further down.
    pub(crate) header: Vec<String>,
    /// Whether spaces round a text that is not quoted are dropped.
    pub(crate) trims: bool,
    /// Whether every field is quoted, so that `""` is NULL.
    pub(crate) quotes_all: bool,
}

impl Layout {
    pub(crate) fn dialect(&self) -> Dialect {
        match &self.shape {
            Shape::Csv(own) => own.dialect,
            _ => Dialect::LINES,
        }
    }
}

/// What is left of a name without case, spaces and punctuation.
pub(crate) fn essence(name: &str) -> String {
    let kept = name.chars().filter(|own| own.is_alphanumeric());
    kept.flat_map(char::to_lowercase).collect()
}

/// Where a column is among a file's names: by its exact name, or else by its essence.
pub(crate) fn find_name(names: &[String], column: &str) -> Result<Option<usize>, String> {
    let (exact, loose) = (column.trim(), essence(column));
    let is_exact = |own: &String| own.trim() == exact;
    let is_loose = |own: &String| !loose.is_empty() && essence(own) == loose;
    for fits in [&is_exact as &dyn Fn(&String) -> bool, &is_loose] {
        let mut places = (0..names.len()).filter(|&at| fits(&names[at]));
        match (places.next(), places.next()) {
            (Some(first), Some(second)) => {
                let (first, second) = (&names[first], &names[second]);
                return Err(format!(
                    "both {first:?} and {second:?} may be the column \"{column}\"; rename one"
                ));
            }
            (Some(only), None) => return Ok(Some(only)),
            _ => {}
        }
    }
    // As a field without a name is called when columns are inferred.
    let is_nameless =
        |&at: &usize| names[at].trim().is_empty() && column == format!("column{}", at + 1);
    Ok((0..names.len()).find(is_nameless))
}
