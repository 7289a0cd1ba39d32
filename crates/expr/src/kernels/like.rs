//! `LIKE` and `ILIKE`.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray};

use super::Call;
use super::lists::Lists;
use super::string::lower;
use crate::function::{Quantifier, TextFunction};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Character(char),
    AnyCharacter,
    AnyRun,
}

pub(super) fn like(call: &Call, ignore_case: bool) -> Result<ArrayRef> {
    let [text, pattern, escape] = [0, 1, 2].map(|place| call.values[place].texts());
    let fold = folding(ignore_case);
    let (mut tokens, mut compiled) = (Vec::new(), false);
    call.booleans(|row| {
        if !compiled {
            compile(pattern(row), escape(row).chars().next(), fold, &mut tokens)?;
            compiled = call.values[1..].iter().all(|value| value.is_constant);
        }
        Ok(matches(text(row).chars().map(fold), &tokens))
    })
}

/// With each element of an array as the pattern.
pub(super) fn quantified(
    function: TextFunction,
    quantifier: Quantifier,
    call: &Call,
) -> Result<ArrayRef> {
    let (value, array) = (&call.values[0], &call.values[1]);
    let (text, lists) = (value.texts(), Lists::of(array));
    let patterns = lists.elements().as_string::<i32>();
    let (fold, mut tokens) = (folding(function == TextFunction::Ilike), Vec::new());
    // One pattern that gives this decides the row.
    let decisive = quantifier == Quantifier::Any;
    let answers = call.each(|row| {
        let mut answer = (!array.is_null(row)).then_some(!decisive);
        for place in lists.places(row) {
            if value.is_null(row) || patterns.is_null(place) {
                answer = None;
                continue;
            }
            compile(patterns.value(place), Some('\\'), fold, &mut tokens)?;
            if matches(text(row).chars().map(fold), &tokens) == decisive {
                return Ok(Some(decisive));
            }
        }
        Ok(answer)
    })?;
    Ok(Arc::new(BooleanArray::from(answers)))
}

fn folding(ignore_case: bool) -> impl Fn(char) -> char + Copy {
    move |character| match ignore_case {
        true => lower(character),
        false => character,
    }
}

fn compile(
    pattern: &str,
    escape: Option<char>,
    fold: impl Fn(char) -> char,
    tokens: &mut Vec<Token>,
) -> Result<()> {
    tokens.clear();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        tokens.push(match character {
            _ if Some(character) == escape => match characters.next() {
                Some(escaped) => Token::Character(fold(escaped)),
                None => {
                    return Err(Error::new(
                        "LIKE pattern must not end with escape character",
                    ));
                }
            },
            '%' => Token::AnyRun,
            '_' => Token::AnyCharacter,
            _ => Token::Character(fold(character)),
        });
    }
    Ok(())
}

/// After a mismatch only the latest `%` need take one more character.
fn matches(mut text: impl Iterator<Item = char> + Clone, mut tokens: &[Token]) -> bool {
    let mut retry = None;
    loop {
        let token = tokens.split_off_first();
        if token == Some(&Token::AnyRun) {
            if tokens.is_empty() {
                return true;
            }
            retry = Some((text.clone(), tokens));
            continue;
        }
        match (token, text.next()) {
            (token, None) => return token.is_none(),
            (Some(Token::AnyCharacter), _) => {}
            (Some(Token::Character(wanted)), Some(found)) if *wanted == found => {}
            _ => {
                let Some((start, rest)) = &mut retry else {
                    return false;
                };
                start.next();
                (text, tokens) = (start.clone(), rest);
            }
        }
    }
}
