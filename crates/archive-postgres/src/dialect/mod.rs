//! All SQL that the server gets.
//!
//! Stored names are in lower case, so the names that are made up here begin with a capital.

mod aggregate;
mod definition;
mod rows;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use sluicedb_archive::{ColumnType, Result};
use tokio_postgres::types::{ToSql, Type};

use crate::values::{self, Bound};

/// A commit must not hang on a reader of its table, nor be acknowledged before it is on disk.
pub(crate) const BEGIN_WRITING: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
    SET LOCAL lock_timeout = '30s'; \
    SELECT set_config('synchronous_commit', 'on', true) \
    WHERE current_setting('synchronous_commit') = 'off'";
pub(crate) const BEGIN_READING: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
/// All writers of a tenant wait behind a change of definitions, so that gives way to a reader soon.
pub(crate) const IMPATIENT: &str = "SET LOCAL lock_timeout = '200ms'";
pub(crate) const COMMIT: &str = "COMMIT";

/// The columns that every table has by itself.
const SYSTEM_COLUMNS: [&str; 6] = ["cmax", "cmin", "ctid", "tableoid", "xmax", "xmin"];

/// The schema of a tenant, which makes the statements for it.
pub(crate) struct Schema(String);

#[derive(Default)]
pub(crate) struct Statement {
    pub(crate) text: String,
    values: Vec<Bound>,
}

impl Schema {
    pub(crate) fn of(tenant: &str) -> Self {
        Self(format!("sluice_{tenant}"))
    }

    fn own(&self, name: &str) -> String {
        format!("{}.{}", quoted(&self.0), quoted(name))
    }

    fn table(&self, archive: &str) -> String {
        self.own(&format!("a_{archive}"))
    }
}

impl Statement {
    fn new(text: String) -> Self {
        Self::default().with(text)
    }

    fn with(self, text: String) -> Self {
        Self { text, ..self }
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = (&(dyn ToSql + Sync), Type)> {
        self.values
            .iter()
            .map(|(value, own)| (&**value as &(dyn ToSql + Sync), own.clone()))
    }

    /// Each of these gives what stands for the value in the text.
    fn bind(&mut self, value: impl ToSql + Send + Sync + 'static, own: Type) -> String {
        self.values.push((Box::new(value), own));
        format!("${}", self.values.len())
    }

    fn text(&mut self, text: &str) -> String {
        self.bind(text.to_owned(), Type::TEXT)
    }

    fn number(&mut self, number: impl TryInto<i64>) -> String {
        self.bind(number.try_into().unwrap_or(i64::MAX), Type::INT8)
    }

    fn time(&mut self, micros: i64) -> String {
        self.bind(values::time(micros), Type::TIMESTAMPTZ)
    }

    fn arrow(&mut self, array: &ArrayRef, is_list: bool) -> Result<String> {
        self.values.push(values::bound(array, is_list)?);
        let cast = match (array.data_type(), is_list) {
            (DataType::Decimal128(..), true) => "::numeric[]",
            (DataType::Decimal128(..), false) => "::numeric",
            _ => "",
        };
        Ok(format!("${}{cast}", self.values.len()))
    }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn column(name: &str) -> String {
    match SYSTEM_COLUMNS.contains(&name) {
        true => quoted(&name.to_uppercase()),
        false => quoted(name),
    }
}

fn columns(names: &[impl AsRef<str>]) -> String {
    names
        .iter()
        .map(|own| column(own.as_ref()))
        .collect::<Vec<String>>()
        .join(", ")
}

fn type_name(column_type: ColumnType) -> &'static str {
    match column_type {
        ColumnType::Boolean => "boolean",
        ColumnType::Integer => "integer",
        ColumnType::BigInt | ColumnType::Interval => "bigint",
        ColumnType::WideInteger => "numeric(38, 0)",
        ColumnType::Double => "double precision",
        ColumnType::TimestampTz => "timestamp with time zone",
        _ => "text",
    }
}

/// An expression in the form in which its values are fetched.
fn fetched(expression: &str, column_type: ColumnType) -> String {
    match column_type {
        ColumnType::WideInteger => format!("({expression})::text"),
        _ => expression.to_owned(),
    }
}
