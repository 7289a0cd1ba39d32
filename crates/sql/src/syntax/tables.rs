//! What follows the name of a new table, ring buffer, series or dictionary.

use std::collections::BTreeMap;

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Span, Token};
use sluicedb_catalog::{
    ColumnRules, Name, NewColumn, NewKind, NewTable, ObjectKind, Precision, Watermark,
};
use sluicedb_expr::Postgres;
use sluicedb_rows::ColumnType;

use super::columns::{TABLE_CONSTRAINTS, column, column_type};
use super::shape;
use super::words::{
    Parsed, accept, expect, invalid, is_at_end, is_next, list, names_in_brackets, next_span,
    options, plain_name, refuse_next, unsupported, written_since,
};

pub(super) fn create_table(
    parser: &mut Parser,
    kind: ObjectKind,
    name: Name,
    if_not_exists: bool,
    text: &str,
) -> Parsed<NewTable> {
    let mut table = empty_table(name, if_not_exists);
    if kind == ObjectKind::Dictionary {
        return dictionary(parser, table);
    }
    refuse_query(parser)?;
    table_elements(parser, kind, &mut table, text)?;
    refuse_query(parser)?;
    refuse_next(parser, &["INHERITS", "PARTITION BY", "TABLESPACE", "USING"])?;
    let span = next_span(parser);
    let given = accept(parser, "WITH").then(|| options(parser));
    let options = Options {
        given: given.transpose()?.unwrap_or_default(),
        kind,
        span,
    };
    table.kind = options.into_kind()?;
    Ok(table)
}

pub(super) fn empty_table(name: Name, if_not_exists: bool) -> NewTable {
    NewTable {
        name,
        if_not_exists,
        kind: NewKind::Plain,
        columns: Vec::new(),
        primary_key: Vec::new(),
    }
}

/// The columns, key and watermark, in their brackets.
pub(super) fn table_elements(
    parser: &mut Parser,
    kind: ObjectKind,
    table: &mut NewTable,
    text: &str,
) -> Parsed<()> {
    let start = next_span(parser);
    parser.expect_token(&Token::LParen)?;
    let watermarks = list(parser, |parser| match is_next(parser, "WATERMARK FOR") {
        true => watermark(parser, text).map(Some),
        false => element(parser, table, text).map(|()| None),
    })?;
    parser.expect_token(&Token::RParen)?;
    if table.columns.is_empty() {
        return invalid(start, "a table needs a column");
    }
    for (span, column, rule) in watermarks.into_iter().flatten() {
        if let Some(fault) = set_watermark(table, kind, &column, rule) {
            return invalid(span, fault);
        }
    }
    Ok(())
}

fn refuse_query(parser: &Parser) -> Parsed<()> {
    match is_next(parser, "AS") {
        true => unsupported(parser, "CREATE TABLE … AS"),
        false => Ok(()),
    }
}

/// A column, or a constraint of the whole table.
fn element(parser: &mut Parser, table: &mut NewTable, text: &str) -> Parsed<()> {
    let is_constraint = accept(parser, "CONSTRAINT");
    if is_constraint {
        plain_name(parser)?;
    }
    refuse_next(parser, &TABLE_CONSTRAINTS)?;
    let span = next_span(parser);
    let key = if is_constraint || is_next(parser, "PRIMARY KEY") {
        expect(parser, "PRIMARY KEY")?;
        names_in_brackets(parser)?
    } else {
        let (column, is_key) = column(parser, text)?;
        let key = Vec::from_iter(is_key.then(|| column.name.clone()));
        table.columns.push(column);
        key
    };
    if !key.is_empty() && !table.primary_key.is_empty() {
        return invalid(span, "a table can have only one primary key");
    }
    table.primary_key.extend(key);
    Ok(())
}

/// `WATERMARK FOR column AS column [- INTERVAL …]`.
fn watermark(parser: &mut Parser, text: &str) -> Parsed<(Span, String, Watermark)> {
    let span = next_span(parser);
    expect(parser, "WATERMARK FOR")?;
    let column = plain_name(parser)?;
    expect(parser, "AS")?;
    let form = format!(
        "a watermark must be its column less an interval, as in {column} - INTERVAL '5' SECOND"
    );
    let (start, mut delay) = (next_span(parser), "INTERVAL '0 seconds'".to_owned());
    if plain_name(parser).ok().as_ref() != Some(&column) {
        return invalid(start, form);
    }
    if parser.consume_token(&Token::Minus) {
        let start = next_span(parser);
        if !is_next(parser, "INTERVAL") {
            return invalid(start, form);
        }
        shape::settle(&mut parser.parse_prefix()?)?;
        delay = written_since(parser, text, start.start);
    }
    match parser.peek_token_ref().token {
        Token::Comma | Token::RParen => Ok((
            span,
            column,
            Watermark {
                delay,
                delay_micros: 0,
            },
        )),
        _ => invalid(next_span(parser), form),
    }
}

/// Says why not, if it can't.
fn set_watermark(
    table: &mut NewTable,
    kind: ObjectKind,
    name: &str,
    rule: Watermark,
) -> Option<String> {
    if kind == ObjectKind::RingBuffer {
        return Some("a ring buffer drops rows, so it can't have a watermark".to_owned());
    }
    if table
        .columns
        .iter()
        .any(|own| own.rules.watermark.is_some())
    {
        return Some("a table can have only one watermark".to_owned());
    }
    let Some(column) = table.columns.iter_mut().find(|own| own.name == name) else {
        return Some(format!("column \"{name}\" of the watermark does not exist"));
    };
    column.rules.watermark = Some(rule);
    match column.column_type {
        ColumnType::Timestamp | ColumnType::TimestampTz => None,
        other => Some(format!(
            "a watermark needs a TIMESTAMP or TIMESTAMPTZ, and \"{name}\" is {other}"
        )),
    }
}

fn dictionary(parser: &mut Parser, mut table: NewTable) -> Parsed<NewTable> {
    use ColumnType::{BigInt, Integer, SmallInt};
    expect(parser, "FOR")?;
    let (value_type, max_length) = column_type(parser)?;
    let (is_given, span) = (accept(parser, "AS"), next_span(parser));
    let id_type = is_given
        .then(|| column_type(parser))
        .transpose()?
        .map_or(BigInt, |own| own.0);
    if !matches!(id_type, SmallInt | Integer | BigInt) {
        return invalid(
            span,
            "the ids of a dictionary must be SMALLINT, INTEGER or BIGINT",
        );
    }
    let column = |name: &str, column_type: ColumnType, max_length: Option<u32>| NewColumn {
        name: name.to_owned(),
        column_type,
        rules: ColumnRules {
            max_length,
            ..ColumnRules::default()
        },
        dictionary: None,
    };
    table.kind = NewKind::Dictionary;
    table.columns = vec![
        column("id", id_type, None),
        column("value", value_type, max_length),
    ];
    table.primary_key = vec!["id".to_owned()];
    Ok(table)
}

struct Options {
    given: BTreeMap<String, String>,
    kind: ObjectKind,
    span: Span,
}

impl Options {
    fn into_kind(self) -> Parsed<NewKind> {
        match self.kind {
            ObjectKind::RingBuffer => {
                self.allow_only(&["capacity", "partition_by"])?;
                let capacity = |text: &str| text.parse().ok().filter(|&rows: &u64| rows > 0);
                Ok(NewKind::RingBuffer {
                    capacity: self.require("capacity", "a number of rows, at least 1", capacity)?,
                    partition_by: (self.get("partition_by", "a list of columns", column_names)?)
                        .unwrap_or_default(),
                })
            }
            ObjectKind::Series => {
                self.allow_only(&["key", "precision"])?;
                let one_name = |text: &str| column_names(text).filter(|own| own.len() == 1)?.pop();
                Ok(NewKind::Series {
                    key: self.require("key", "the name of a column", one_name)?,
                    precision: self.get("precision", "'s', 'ms' or 'us'", precision)?,
                })
            }
            _ => self.allow_only(&[]).map(|()| NewKind::Plain),
        }
    }

    fn allow_only(&self, known: &[&str]) -> Parsed<()> {
        let Some(unknown) = self.given.keys().find(|key| !known.contains(&key.as_str())) else {
            return Ok(());
        };
        let known = match known {
            [] => "none".to_owned(),
            _ => known.join(" and "),
        };
        invalid(
            self.span,
            format!(
                "unknown option \"{unknown}\"; a {} takes {known}",
                self.kind
            ),
        )
    }

    fn get<T>(&self, key: &str, what: &str, read: impl Fn(&str) -> Option<T>) -> Parsed<Option<T>> {
        match self.given.get(key).map(|text| (text, read(text))) {
            Some((text, None)) => invalid(
                self.span,
                format!("the option \"{key}\" must be {what}, not '{text}'"),
            ),
            found => Ok(found.and_then(|(_, value)| value)),
        }
    }

    fn require<T>(&self, key: &str, what: &str, read: impl Fn(&str) -> Option<T>) -> Parsed<T> {
        match self.get(key, what, read)? {
            Some(value) => Ok(value),
            None => invalid(
                self.span,
                format!("a {} needs WITH ({key} = …), which is {what}", self.kind),
            ),
        }
    }
}

/// Names in a string, which are quoted and folded as they would be outside it.
fn column_names(text: &str) -> Option<Vec<String>> {
    let dialect = Postgres::for_text(text);
    let mut parser = Parser::new(&dialect).try_with_sql(text).ok()?;
    list(&mut parser, plain_name)
        .ok()
        .filter(|_| is_at_end(&parser))
}

fn precision(text: &str) -> Option<Precision> {
    match text.to_ascii_lowercase().as_str() {
        "s" => Some(Precision::Seconds),
        "ms" => Some(Precision::Milliseconds),
        "us" => Some(Precision::Microseconds),
        _ => None,
    }
}
