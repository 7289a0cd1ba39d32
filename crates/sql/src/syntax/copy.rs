//! `COPY`, between a file and a table, or between a client and any table or query.

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::client::embedded;
use super::fold;
use super::words::{
    Parsed, accept, choose, expect, expected, invalid, is_at_end, list, name, names_in_brackets,
    next_span, plain_name, refuse_next, string, unsupported,
};
use crate::{ClientStatement, CopyOptions, CopyTable, Statement};

/// What follows the word `COPY`.
pub(super) fn statement(parser: &mut Parser, text: &str) -> Parsed<Statement> {
    if parser.consume_token(&Token::LParen) {
        let query = embedded(parser, text)?;
        parser.expect_token(&Token::RParen)?;
        expect(parser, "TO")?;
        if !accept(parser, "STDOUT") {
            return unsupported(parser, "COPY of a query to anything but STDOUT");
        }
        let statement = ClientStatement::CopyOut(query, copy_options(parser)?);
        return Ok(Statement::Client(statement));
    }
    let name = name(parser)?;
    let has_columns = parser.peek_token_ref().token == Token::LParen;
    let columns = has_columns.then(|| names_in_brackets(parser)).transpose()?;
    let Some(is_import) = choose(parser, &[("FROM", true), ("TO", false)]) else {
        return expected(parser, "FROM or TO");
    };
    if accept(parser, if is_import { "STDIN" } else { "STDOUT" }) {
        let columns = columns.unwrap_or_default();
        let (table, options) = (CopyTable { name, columns }, copy_options(parser)?);
        return Ok(Statement::Client(match is_import {
            true => ClientStatement::CopyIn(table, options),
            false => ClientStatement::CopyTableOut(table, options),
        }));
    }
    refuse_next(parser, &["PROGRAM"])?;
    let Some(path) = string(parser) else {
        return expected(parser, "the path of a file in single quotes");
    };
    let columns = columns.unwrap_or_default();
    Ok(Statement::CopyFile {
        table: CopyTable { name, columns },
        is_import,
        path,
        options: copy_options(parser)?,
    })
}

/// PostgreSQL's two forms: a list in brackets, or bare words such as `CSV HEADER`.
fn copy_options(parser: &mut Parser) -> Parsed<CopyOptions> {
    let mut options = CopyOptions::new();
    let mut add = |parser: &mut Parser, read: fn(&mut Parser) -> Parsed<(String, String)>| {
        let (span, (option, value)) = (next_span(parser), read(parser)?);
        match options.insert(option.clone(), value) {
            Some(_) => invalid(span, format!("option \"{option}\" is given more than once")),
            None => Ok(()),
        }
    };
    accept(parser, "WITH");
    if parser.consume_token(&Token::LParen) {
        list(parser, |parser| add(parser, listed_option))?;
        parser.expect_token(&Token::RParen)?;
    } else {
        while !is_at_end(parser) {
            add(parser, bare_option)?;
        }
    }
    refuse_next(parser, &["WHERE"])?;
    Ok(options)
}

fn listed_option(parser: &mut Parser) -> Parsed<(String, String)> {
    refuse_next(parser, &["FORCE_QUOTE", "FORCE_NOT_NULL", "FORCE_NULL"])?;
    let option = plain_name(parser)?;
    let _ = parser.consume_token(&Token::Eq);
    let value = match parser.peek_token_ref().token.clone() {
        Token::Comma | Token::RParen => "true".to_owned(),
        Token::Word(_) => fold(&parser.parse_identifier()?),
        Token::Number(digits, _) => {
            parser.advance_token();
            digits
        }
        _ => string(parser).map_or_else(|| expected(parser, "a value"), Ok)?,
    };
    Ok((option, value))
}

fn bare_option(parser: &mut Parser) -> Parsed<(String, String)> {
    refuse_next(parser, &["FORCE", "WHERE"])?;
    let option = plain_name(parser)?;
    Ok(match option.as_str() {
        "csv" | "binary" => ("format".to_owned(), option),
        "header" | "freeze" => (option, "true".to_owned()),
        _ => {
            accept(parser, "AS");
            let value = string(parser);
            let value = value.map_or_else(|| expected(parser, "a value in single quotes"), Ok)?;
            (option, value)
        }
    })
}
