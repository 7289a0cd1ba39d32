//! Text to a [`Statement`].

mod access;
mod archives;
mod client;
mod columns;
mod connectors;
mod control;
mod copy;
mod definitions;
mod grammar;
mod indexes;
mod overriding;
mod settings;
mod shape;
mod size;
mod tables;
mod views;
mod words;

use datafusion::sql::sqlparser::ast::Ident;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Location, Token, Tokenizer};
use sluicedb_expr::Postgres;

pub(crate) use self::shape::balanced;
use crate::limits::{NESTING_MAX, STATEMENT_BYTES_MAX, on_deep_stack, too_nested};
use crate::{Error, Query, Result, Statement};

/// Reads one statement, which may end with a semicolon.
pub fn parse(text: &str) -> Result<Statement> {
    if text.len() > STATEMENT_BYTES_MAX {
        return Err(Error::TooLarge(format!(
            "the statement is {} bytes long; the limit is {STATEMENT_BYTES_MAX}",
            text.len()
        )));
    }
    on_deep_stack(|| parse_within_limits(text))
}

/// Reads a query that has been read before. It needs a deep stack.
pub(crate) fn parse_query(text: &str) -> Result<Query> {
    match parse_within_limits(text)? {
        Statement::Query(query) => Ok(query),
        _ => Err(Error::invalid("the definition of a view is not a query")),
    }
}

fn parse_within_limits(text: &str) -> Result<Statement> {
    let dialect = Postgres::for_text(text);
    let mut tokens = Tokenizer::new(&dialect, text)
        .tokenize_with_location()
        .map_err(|error| Error::syntax(lower_first(&error.message), error.location))?;
    size::check(&tokens)?;
    overriding::respell(&mut tokens)?;
    let end = tokens
        .iter()
        .rfind(|token| !matches!(token.token, Token::Whitespace(_)))
        .map_or(Location::new(1, 1), |token| token.span.end);
    // A subquery takes the parser up to two of its levels.
    let mut parser = Parser::new(&dialect)
        .with_recursion_limit(2 * NESTING_MAX + 4)
        .with_tokens_with_locations(tokens);
    let statement = grammar::statement(&mut parser, text);
    if dialect.gave_up() {
        return Err(Error::TooLarge(
            "the statement is nested too deeply to be parsed; check its innermost part".to_owned(),
        ));
    }
    statement.map_err(|failure| match failure {
        Failure::Refused(error) => error,
        Failure::Parser(ParserError::RecursionLimitExceeded) => too_nested(),
        Failure::Parser(ParserError::ParserError(text) | ParserError::TokenizerError(text)) => {
            let next = parser.peek_token_ref();
            let here = match next.token {
                Token::EOF => end,
                _ => next.span.start,
            };
            let (message, at) = split_location(&text).unwrap_or((&text, here));
            let message = lower_first(message)
                .replacen("expected: ", "expected ", 1)
                .replacen("found: EOF", "found the end of the statement", 1)
                .replacen("found: ", "found ", 1);
            Error::syntax(message, at)
        }
    })
}

/// Lets `?` pass on errors of both kinds.
enum Failure {
    Parser(ParserError),
    Refused(Error),
}

impl From<ParserError> for Failure {
    fn from(error: ParserError) -> Self {
        Self::Parser(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

/// The parser gives a location only as the end of its message.
fn split_location(text: &str) -> Option<(&str, Location)> {
    let (message, location) = text.rsplit_once(" at Line: ")?;
    let (line, column) = location.split_once(", Column: ")?;
    let location = Location::new(line.parse().ok()?, column.parse().ok()?);
    Some((message, location))
}

/// Lowers the capital that begins a sentence, but not a keyword.
fn lower_first(message: &str) -> String {
    let mut message = message.to_owned();
    if message
        .as_bytes()
        .get(1)
        .is_some_and(u8::is_ascii_lowercase)
    {
        message[..1].make_ascii_lowercase();
    }
    message
}

/// The name that an identifier stands for.
pub fn fold(identifier: &Ident) -> String {
    match identifier.quote_style {
        Some(_) => identifier.value.clone(),
        None => identifier.value.to_ascii_lowercase(),
    }
}
