//! The statements that create and change sources and sinks.

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use sluicedb_catalog::{ColumnRules, Name, NewColumn, ObjectKind};

use super::grammar::{everything_in, query};
use super::tables::{empty_table, table_elements};
use super::words::{
    Parsed, accept, expect, expected, is_at_end, next_span, options, plain_name, written_since,
};
use crate::{CreateView, Error, Statement};

pub(super) fn statement(parser: &mut Parser, text: &str) -> Parsed<Option<Statement>> {
    Ok(Some(if accept(parser, "CREATE SOURCE") {
        create_source(parser, text)?
    } else if accept(parser, "ALTER SOURCE") {
        alter_source(parser)?
    } else if accept(parser, "CREATE SINK") {
        create_sink(parser, text)?
    } else if accept(parser, "ALTER SINK") {
        let name = plain_name(parser)?;
        expect(parser, "SET")?;
        let options = options(parser)?;
        Statement::AlterSink { name, options }
    } else {
        return Ok(None);
    }))
}

fn create_source(parser: &mut Parser, text: &str) -> Parsed<Statement> {
    let if_not_exists = accept(parser, "IF NOT EXISTS");
    let name = plain_name(parser)?;
    let has_columns = parser.peek_token_ref().token == Token::LParen;
    let columns = has_columns.then(|| source_columns(parser, &name, text));
    let columns = columns.transpose()?.unwrap_or_default();
    expect(parser, "WITH")?;
    Ok(Statement::CreateSource {
        name,
        if_not_exists,
        columns,
        options: options(parser)?,
    })
}

fn source_columns(parser: &mut Parser, name: &str, text: &str) -> Parsed<Vec<NewColumn>> {
    let (span, mut table) = (next_span(parser), empty_table(unqualified(name), false));
    table_elements(parser, ObjectKind::Source, &mut table, text)?;
    let refuse = |what: &str| {
        Err(Error::unsupported(format_args!("{what} in a source"))
            .at(span)
            .into())
    };
    if !table.primary_key.is_empty() {
        return refuse("a primary key");
    }
    for (at, column) in table.columns.iter().enumerate() {
        let ColumnRules {
            not_null,
            default,
            generated,
            formula,
            ..
        } = &column.rules;
        if *not_null {
            return refuse("NOT NULL");
        } else if default.is_some()
            || generated.is_some()
            || formula.is_some()
            || column.dictionary.is_some()
        {
            return refuse("a column with a default, a formula or a dictionary");
        } else if table.columns[..at]
            .iter()
            .any(|own| own.name == column.name)
        {
            let message = format!("column \"{}\" is listed more than once", column.name);
            return Err(Error::invalid(message).at(span).into());
        }
    }
    Ok(table.columns)
}

fn alter_source(parser: &mut Parser) -> Parsed<Statement> {
    let name = plain_name(parser)?;
    if accept(parser, "RESYNC") {
        let table = (!is_at_end(parser)).then(|| plain_name(parser));
        let table = table.transpose()?;
        return Ok(Statement::ResyncSource { name, table });
    }
    expect(parser, "SET")?;
    let options = options(parser)?;
    Ok(Statement::AlterSource { name, options })
}

/// A query is in brackets, since `WITH` might otherwise be a part of it.
fn create_sink(parser: &mut Parser, text: &str) -> Parsed<Statement> {
    let if_not_exists = accept(parser, "IF NOT EXISTS");
    let sink = unqualified(&plain_name(parser)?);
    if !accept(parser, "FROM") {
        return expected(parser, "FROM");
    }
    let (from, query, text) = if parser.consume_token(&Token::LParen) {
        let start = next_span(parser).start;
        let (query, text) = (
            query(parser, Vec::new())?,
            written_since(parser, text, start),
        );
        parser.expect_token(&Token::RParen)?;
        (None, query, text)
    } else {
        let (from, query) = everything_in(parser)?;
        let text = query.to_string();
        (Some(from), query, text)
    };
    expect(parser, "WITH")?;
    let view = CreateView {
        name: sink,
        or_replace: false,
        if_not_exists,
        mode: None,
        query,
        text,
    };
    let options = options(parser)?;
    Ok(Statement::CreateSink {
        view,
        from,
        options,
    })
}

fn unqualified(name: &str) -> Name {
    Name {
        namespace: None,
        name: name.to_owned(),
    }
}
