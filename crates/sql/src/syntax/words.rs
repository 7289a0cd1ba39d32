//! The small parts that statements are made of.

use std::collections::BTreeMap;

use datafusion::sql::sqlparser::ast::Ident;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Location, Span, Token};

use super::{Failure, fold};
use crate::{Error, Name};

pub(super) type Parsed<T> = Result<T, Failure>;

/// Whether the unquoted words of `phrase` come next.
pub(super) fn is_next(parser: &Parser, phrase: &str) -> bool {
    phrase.split(' ').enumerate().all(|(ahead, wanted)| {
        matches!(&parser.peek_nth_token_ref(ahead).token, Token::Word(word)
            if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
    })
}

/// Moves past `phrase` if it comes next.
pub(super) fn accept(parser: &mut Parser, phrase: &str) -> bool {
    let is_there = is_next(parser, phrase);
    if is_there {
        phrase.split(' ').for_each(|_| parser.advance_token());
    }
    is_there
}

/// Moves past the first of some phrases that comes next, and gives what it stands for.
pub(super) fn choose<T: Copy>(parser: &mut Parser, choices: &[(&str, T)]) -> Option<T> {
    let chosen = choices.iter().find(|(phrase, _)| accept(parser, phrase));
    chosen.map(|(_, meaning)| *meaning)
}

pub(super) fn expect(parser: &mut Parser, phrase: &str) -> Parsed<()> {
    match accept(parser, phrase) {
        true => Ok(()),
        false => expected(parser, phrase),
    }
}

/// Refuses, by its name, any of some phrases that comes next.
pub(super) fn refuse_next(parser: &Parser, phrases: &[&str]) -> Parsed<()> {
    match phrases.iter().find(|phrase| is_next(parser, phrase)) {
        Some(phrase) => unsupported(parser, phrase),
        None => Ok(()),
    }
}

pub(super) fn unsupported<T>(parser: &Parser, feature: impl std::fmt::Display) -> Parsed<T> {
    Err(Error::unsupported(feature).at(next_span(parser)).into())
}

pub(super) fn invalid<T>(at: Span, message: impl Into<String>) -> Parsed<T> {
    Err(Error::invalid(message).at(at).into())
}

pub(super) fn is_at_end(parser: &Parser) -> bool {
    matches!(parser.peek_token_ref().token, Token::EOF | Token::SemiColon)
}

/// A name without a schema.
pub(super) fn plain_name(parser: &mut Parser) -> Parsed<String> {
    Ok(fold(&identifier(parser)?))
}

pub(super) fn names_in_brackets(parser: &mut Parser) -> Parsed<Vec<String>> {
    parser.expect_token(&Token::LParen)?;
    let names = list(parser, plain_name)?;
    parser.expect_token(&Token::RParen)?;
    Ok(names)
}

/// A whole number, perhaps with a sign.
pub(super) fn integer<T: std::str::FromStr>(parser: &mut Parser, what: &str) -> Parsed<T> {
    let sign = match parser.consume_token(&Token::Minus) {
        true => "-",
        false => "",
    };
    if let Token::Number(digits, false) = &parser.peek_token_ref().token
        && let Ok(number) = format!("{sign}{digits}").parse()
    {
        parser.advance_token();
        return Ok(number);
    }
    expected(parser, what)
}

/// The text of a string, if one comes next.
pub(super) fn string(parser: &mut Parser) -> Option<String> {
    let text = match &parser.peek_token_ref().token {
        Token::SingleQuotedString(text)
        | Token::EscapedStringLiteral(text)
        | Token::UnicodeStringLiteral(text) => text.clone(),
        Token::DollarQuotedString(text) => text.value.clone(),
        _ => return None,
    };
    parser.advance_token();
    Some(text)
}

/// The unquoted word that is `ahead` tokens away, in upper case.
pub(super) fn word(parser: &Parser, ahead: usize) -> Option<String> {
    match &parser.peek_nth_token_ref(ahead).token {
        Token::Word(word) if word.quote_style.is_none() => Some(word.value.to_ascii_uppercase()),
        _ => None,
    }
}

pub(super) fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

pub(super) fn options(parser: &mut Parser) -> Parsed<BTreeMap<String, String>> {
    let mut options = BTreeMap::new();
    let expect = |parser: &mut Parser, token: Token| match parser.consume_token(&token) {
        true => Ok(()),
        false => expected_unseen(parser, &token.to_string()),
    };
    expect(parser, Token::LParen)?;
    list(parser, |parser| {
        let key =
            identifier(parser).or_else(|_| expected_unseen(parser, "the name of an option"))?;
        expect(parser, Token::Eq)?;
        if options.insert(fold(&key), option_value(parser)?).is_some() {
            let message = format!("option \"{}\" is given more than once", fold(&key));
            return Err(Error::invalid(message).at(key.span).into());
        }
        Ok(())
    })?;
    expect(parser, Token::RParen)?;
    Ok(options)
}

/// Does not say what came instead, since that may be a secret.
fn expected_unseen<T>(parser: &Parser, what: &str) -> Parsed<T> {
    match parser.peek_token_ref().token {
        Token::EOF => expected(parser, what),
        _ => Err(Error::syntax(format!("expected {what}"), next_span(parser).start).into()),
    }
}

fn option_value(parser: &mut Parser) -> Parsed<String> {
    if let Some(text) = string(parser) {
        return Ok(text);
    }
    let value = match &parser.peek_token_ref().token {
        Token::Number(text, false) => text.clone(),
        Token::Word(word) if matches!(word.keyword, Keyword::TRUE | Keyword::FALSE) => {
            word.value.to_ascii_lowercase()
        }
        _ => return expected_unseen(parser, "a value in single quotes"),
    };
    parser.advance_token();
    Ok(value)
}

pub(super) fn name(parser: &mut Parser) -> Parsed<Name> {
    let first = fold(&identifier(parser)?);
    Ok(if parser.consume_token(&Token::Period) {
        Name {
            namespace: Some(first),
            name: fold(&identifier(parser)?),
        }
    } else {
        Name {
            namespace: None,
            name: first,
        }
    })
}

pub(super) fn identifier(parser: &mut Parser) -> Parsed<Ident> {
    match &parser.peek_token_ref().token {
        Token::Word(word)
            if !word.value.is_empty()
                && !matches!(word.keyword, Keyword::WITH | Keyword::AS | Keyword::SELECT) =>
        {
            Ok(parser.parse_identifier()?)
        }
        _ => expected(parser, "a name"),
    }
}

pub(super) fn list<T>(
    parser: &mut Parser,
    mut item: impl FnMut(&mut Parser) -> Parsed<T>,
) -> Parsed<Vec<T>> {
    let mut items = vec![item(parser)?];
    while parser.consume_token(&Token::Comma) {
        items.push(item(parser)?);
    }
    Ok(items)
}

pub(super) fn next_span(parser: &Parser) -> Span {
    parser.peek_token_ref().span
}

pub(super) fn expected<T>(parser: &Parser, what: &str) -> Parsed<T> {
    Ok(parser.expected_ref(what, parser.peek_token_ref())?)
}

/// What has been read since `start`, as it was written. sqlparser does not print all back as it read it.
pub(super) fn written_since(parser: &Parser, text: &str, start: Location) -> String {
    let mut read = (0..parser.index()).rev().map(|at| parser.token_at(at));
    let last = read.find(|token| !matches!(token.token, Token::Whitespace(_) | Token::EOF));
    let end = last.map_or(start, |token| token.span.end);
    text[offset(text, start)..offset(text, end)].to_owned()
}

pub(super) fn offset(text: &str, at: Location) -> usize {
    let lines = text.split_inclusive('\n').take(at.line as usize - 1);
    let line_start: usize = lines.map(str::len).sum();
    let before = text[line_start..].chars().take(at.column as usize - 1);
    line_start + before.map(char::len_utf8).sum::<usize>()
}
