//! Functions that give rows, each as the arrays whose elements those are.

use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::tokenizer::Span;
use sluicedb_rows::ColumnType;

use super::rewrite;
use crate::{Error, Result};

pub(super) struct RowFunction<'a> {
    name: &'a str,
    pub(super) columns: Vec<Column>,
    /// What its argument is, if it takes JSON apart.
    json: Option<ColumnType>,
}

pub(super) struct Column {
    /// None if it is named after the function or its alias.
    pub(super) name: Option<&'static str>,
    pub(super) column_type: Option<ColumnType>,
    array_function: &'static str,
}

impl<'a> RowFunction<'a> {
    /// All but `unnest`, whose arguments are the arrays.
    pub(super) fn named(name: &'a str) -> Option<Self> {
        let (json, rest) = match name.split_once('_') {
            Some(("json", rest)) => (Some(ColumnType::Json), rest),
            Some(("jsonb", rest)) => (Some(ColumnType::Jsonb), rest),
            _ => (None, name),
        };
        let column = |name, array_function, column_type| Column {
            name,
            column_type,
            array_function,
        };
        let (key, value) = (column(Some("key"), "json keys", None), Some("value"));
        let columns = match (json, rest) {
            (None, "generate_series") => vec![column(None, "series array", None)],
            (None, "regexp_split_to_table") => vec![column(None, "regexp_split_to_array", None)],
            (None, "string_to_table") => vec![column(None, "string_to_array", None)],
            (Some(_), "array_elements") => vec![column(value, "json elements", json)],
            (Some(_), "array_elements_text") => vec![column(value, "json element texts", None)],
            (Some(_), "object_keys") => vec![Column { name: None, ..key }],
            (Some(_), "each") => vec![key, column(value, "json values", json)],
            (Some(_), "each_text") => vec![key, column(value, "json value texts", None)],
            _ => return None,
        };
        Some(Self {
            name,
            columns,
            json,
        })
    }

    /// One for each column.
    pub(super) fn arrays(&self, arguments: &[Expr], span: Span) -> Result<Vec<Expr>> {
        let misused =
            |takes: &str| Error::invalid(format!("{}() takes {takes}", self.name)).at(span);
        let is_series = self.name == "generate_series";
        let placeholders = match (self.json, arguments.len()) {
            (_, 2) if is_series => "$1, $2, 1",
            (Some(ColumnType::Jsonb), 1) => "CAST($1 AS JSONB)",
            (Some(_), 1) => "$1",
            (Some(_), _) => return Err(misused("one argument")),
            (None, 2) => "$1, $2",
            (None, 3) => "$1, $2, $3",
            _ if is_series => return Err(misused("a start, an end and perhaps a step")),
            _ => return Err(misused("two or three arguments")),
        };
        let values: Vec<&Expr> = arguments.iter().collect();
        let array = |column: &Column| {
            let template = format!("\"{}\"({placeholders})", column.array_function);
            rewrite::expression_at(span, &template, &values)
        };
        Ok(self.columns.iter().map(array).collect())
    }
}
