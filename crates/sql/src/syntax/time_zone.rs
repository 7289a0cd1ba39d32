//! The statements that set and show a connection's time zone.

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use sluicedb_expr::TimeZone;

use super::words::{Parsed, accept, expect, expected, invalid, next_span, refuse_next, string};
use crate::Statement;

pub(super) fn statement(parser: &mut Parser) -> Parsed<Option<Statement>> {
    let mut is_any = |phrases: [&str; 2]| phrases.iter().any(|phrase| accept(parser, phrase));
    let zone = if is_any(["SHOW TIME ZONE", "SHOW TimeZone"]) {
        return Ok(Some(Statement::ShowTimeZone));
    } else if is_any(["RESET TIME ZONE", "RESET TimeZone"]) {
        TimeZone::UTC
    } else if is_any(["SET TIME ZONE", "SET SESSION TIME ZONE"]) {
        zone(parser)?
    } else if is_any(["SET TimeZone", "SET SESSION TimeZone"]) {
        if !parser.consume_token(&Token::Eq) {
            expect(parser, "TO")?;
        }
        zone(parser)?
    } else {
        return Ok(None);
    };
    Ok(Some(Statement::SetTimeZone(zone)))
}

fn zone(parser: &mut Parser) -> Parsed<TimeZone> {
    if accept(parser, "DEFAULT") || accept(parser, "LOCAL") {
        return Ok(TimeZone::UTC);
    }
    refuse_next(parser, &["INTERVAL"])?;
    let span = next_span(parser);
    let written = string(parser).map_or_else(|| name_or_hours(parser), Ok)?;
    written
        .parse::<TimeZone>()
        .or_else(|cause| invalid(span, cause.to_string()))
}

fn name_or_hours(parser: &mut Parser) -> Parsed<String> {
    let is_negative = !parser.consume_token(&Token::Plus) && parser.consume_token(&Token::Minus);
    let written = match &parser.peek_token_ref().token {
        Token::Number(hours, _) if is_negative => format!("-{hours}"),
        Token::Number(hours, _) => hours.clone(),
        Token::Word(name) if !is_negative => name.value.clone(),
        _ => return expected(parser, "a time zone such as 'Europe/Vienna'"),
    };
    parser.advance_token();
    Ok(written)
}
