//! `SET`, `RESET` and `SHOW`. Which settings there are is not known here, but for the time zone.

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use sluicedb_expr::TimeZone;

use super::control::modes;
use super::fold;
use super::words::{
    Parsed, accept, choose, expect, expected, invalid, list, next_span, plain_name, refuse_next,
    string,
};
use crate::Statement;

const TIME_ZONE: &str = "timezone";

/// The settings that have a spelling of several words.
const PHRASES: [(&str, &str); 3] = [
    ("TIME ZONE", TIME_ZONE),
    ("TRANSACTION ISOLATION LEVEL", "transaction_isolation"),
    ("SESSION AUTHORIZATION", "session_authorization"),
];

/// What pools send to undo things that can't be done here, with the tags.
const UNDOINGS: [(&str, &str); 6] = [
    ("RESET ROLE", "RESET"),
    ("RESET SESSION AUTHORIZATION", "RESET"),
    ("SET SESSION AUTHORIZATION DEFAULT", "SET"),
    ("DISCARD TEMP", "DISCARD TEMP"),
    ("DISCARD PLANS", "DISCARD PLANS"),
    ("DISCARD SEQUENCES", "DISCARD SEQUENCES"),
];

pub(super) fn statement(parser: &mut Parser) -> Parsed<Option<Statement>> {
    Ok(Some(if let Some(tag) = choose(parser, &UNDOINGS) {
        Statement::Nothing(tag)
    } else if accept(parser, "UNLISTEN") {
        parser.expect_token(&Token::Mul)?;
        Statement::Nothing("UNLISTEN")
    } else if accept(parser, "SHOW ALL") {
        Statement::Show(None)
    } else if accept(parser, "SHOW") {
        Statement::Show(Some(setting(parser)?))
    } else if accept(parser, "RESET ALL") {
        Statement::ResetAll
    } else if accept(parser, "RESET") {
        assignment(setting(parser)?, None, false)
    } else if accept(parser, "SET") {
        set(parser)?
    } else {
        return Ok(None);
    }))
}

fn assignment(name: String, value: Option<String>, is_local: bool) -> Statement {
    let values = vec![(name, value)];
    Statement::Configure { values, is_local }
}

fn setting(parser: &mut Parser) -> Parsed<String> {
    if let Some(name) = choose(parser, &PHRASES) {
        return Ok(name.to_owned());
    }
    let mut name = plain_name(parser)?;
    while parser.consume_token(&Token::Period) {
        name = format!("{name}.{}", plain_name(parser)?);
    }
    Ok(name.to_lowercase())
}

fn set(parser: &mut Parser) -> Parsed<Statement> {
    if accept(parser, "TRANSACTION") {
        return Ok(Statement::SetTransaction {
            read_only: modes(parser)?,
        });
    }
    if accept(parser, "SESSION CHARACTERISTICS AS TRANSACTION") {
        let name = "default_transaction_read_only";
        let values = modes(parser)?.map(|own| (name.to_owned(), Some(own.to_string())));
        return Ok(Statement::Configure {
            values: values.into_iter().collect(),
            is_local: false,
        });
    }
    refuse_next(parser, &["SESSION AUTHORIZATION"])?;
    let is_local = choose(parser, &[("LOCAL", true), ("SESSION", false)]).unwrap_or(false);
    refuse_next(parser, &["ROLE", "CONSTRAINTS"])?;
    let bare = [
        ("TIME ZONE", TIME_ZONE),
        ("NAMES", "client_encoding"),
        ("SCHEMA", "search_path"),
    ];
    let name = match choose(parser, &bare) {
        Some(name) => name.to_owned(),
        None => {
            let name = setting(parser)?;
            if !parser.consume_token(&Token::Eq) {
                expect(parser, "TO")?;
            }
            name
        }
    };
    if accept(parser, "DEFAULT") || name == TIME_ZONE && accept(parser, "LOCAL") {
        return Ok(assignment(name, None, is_local));
    }
    refuse_next(parser, &["INTERVAL"])?;
    let (span, value) = (next_span(parser), list(parser, value)?.join(", "));
    if let (TIME_ZONE, Err(cause)) = (name.as_str(), value.parse::<TimeZone>()) {
        return invalid(span, cause.to_string());
    }
    Ok(assignment(name, Some(value), is_local))
}

fn value(parser: &mut Parser) -> Parsed<String> {
    if let Some(text) = string(parser) {
        return Ok(text);
    }
    let is_negative = !parser.consume_token(&Token::Plus) && parser.consume_token(&Token::Minus);
    let written = match &parser.peek_token_ref().token {
        Token::Number(digits, _) if is_negative => format!("-{digits}"),
        Token::Number(digits, _) => digits.clone(),
        Token::Word(_) if !is_negative => return Ok(fold(&parser.parse_identifier()?)),
        _ => return expected(parser, "a word, a number or a text in single quotes"),
    };
    parser.advance_token();
    Ok(written)
}
