//! Cursors, and what else a server keeps for its client.

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::words::{
    Parsed, accept, choose, expect, expected, integer, invalid, is_at_end, next_span, offset,
    options, plain_name, refuse_next, unsupported,
};
use crate::{ClientStatement, Embedded, parse_duration};

pub(super) fn statement(parser: &mut Parser, text: &str) -> Parsed<Option<ClientStatement>> {
    Ok(Some(if accept(parser, "DECLARE") {
        declare(parser, text)?
    } else if let Some(is_move) = choose(parser, &[("FETCH", false), ("MOVE", true)]) {
        fetch(parser, is_move)?
    } else if accept(parser, "CLOSE") {
        ClientStatement::Close(name_or_all(parser)?)
    } else if accept(parser, "DEALLOCATE PREPARE") || accept(parser, "DEALLOCATE") {
        ClientStatement::Deallocate(name_or_all(parser)?)
    } else if accept(parser, "DISCARD ALL") {
        ClientStatement::DiscardAll
    } else {
        return Ok(None);
    }))
}

/// Moves to the end of the statement, or to a bracket that it has not opened.
pub(super) fn embedded(parser: &mut Parser, text: &str) -> Parsed<Embedded> {
    let (start, mut depth) = (next_span(parser).start, 0_usize);
    let mut end = None;
    while !is_at_end(parser) {
        match parser.peek_token_ref().token {
            Token::LParen => depth += 1,
            Token::RParen if depth == 0 => break,
            Token::RParen => depth -= 1,
            _ => {}
        }
        end = Some(parser.next_token().span.end);
    }
    let Some(end) = end else {
        return expected(parser, "a query");
    };
    let (start, end) = (offset(text, start), offset(text, end));
    let blank = |own: char| if own == '\n' { own } else { ' ' };
    let blanked = text[..start].chars().map(blank);
    Ok(Embedded {
        text: blanked.chain(text[start..end].chars()).collect(),
    })
}

fn name_or_all(parser: &mut Parser) -> Parsed<Option<String>> {
    (!accept(parser, "ALL"))
        .then(|| plain_name(parser))
        .transpose()
}

fn declare(parser: &mut Parser, text: &str) -> Parsed<ClientStatement> {
    let (name, is_binary) = (plain_name(parser)?, accept(parser, "BINARY"));
    while ["INSENSITIVE", "ASENSITIVE", "NO SCROLL"]
        .iter()
        .any(|word| accept(parser, word))
    {}
    refuse_next(parser, &["SCROLL"])?;
    expect(parser, "CURSOR")?;
    let is_held = choose(parser, &[("WITH HOLD", true), ("WITHOUT HOLD", false)]);
    expect(parser, "FOR")?;
    Ok(ClientStatement::Declare {
        name,
        is_binary,
        is_held: is_held.unwrap_or(false),
        statement: embedded(parser, text)?,
    })
}

fn fetch(parser: &mut Parser, is_move: bool) -> Parsed<ClientStatement> {
    let backward = ["PRIOR", "FIRST", "LAST", "ABSOLUTE", "RELATIVE", "BACKWARD"];
    refuse_next(parser, &backward)?;
    accept(parser, "FORWARD");
    let count = match parser.peek_token_ref().token {
        Token::Minus => return unsupported(parser, "a negative count"),
        Token::Number(..) => Some(integer(parser, "a number of rows")?),
        _ => choose(parser, &[("ALL", None), ("NEXT", Some(1))]).unwrap_or(Some(1)),
    };
    if count == Some(0) && !is_move {
        return unsupported(parser, "FETCH 0");
    }
    choose(parser, &[("FROM", ()), ("IN", ())]);
    let (name, span, mut timeout) = (plain_name(parser)?, next_span(parser), None);
    if accept(parser, "WITH") {
        for (option, value) in options(parser)? {
            timeout = parse_duration(&value).filter(|_| option == "timeout");
            if timeout.is_none() {
                return invalid(span, "FETCH takes one option, as in timeout = '5s'");
            }
        }
    }
    Ok(ClientStatement::Fetch {
        name,
        count,
        is_move,
        timeout,
    })
}
