//! Arrays as text, such as `{1,NULL,"a b"}`.

use std::iter::Peekable;
use std::str::Chars;

use super::parse::{SPACES, quoted, trim};
use crate::{Error, Result};

/// Appends an element that is not NULL, in quotes if it needs them.
pub(super) fn write_element(text: &str, out: &mut String) {
    let is_special = |c| matches!(c, '{' | '}' | ',' | '"' | '\\') || SPACES.contains(&c);
    if !text.is_empty() && !text.eq_ignore_ascii_case("null") && !text.contains(is_special) {
        return out.push_str(text);
    }
    out.push('"');
    for character in text.chars() {
        out.extend(matches!(character, '"' | '\\').then_some('\\'));
        out.push(character);
    }
    out.push('"');
}

/// The text of each element, or none for NULL.
pub(crate) fn elements(text: &str) -> Result<Vec<Option<String>>> {
    let refused = |what| Error::new(format!("{what} is not supported: {}", quoted(text)));
    let malformed = || Error::new(format!("malformed array literal: {}", quoted(text)));
    if trim(text).starts_with('[') && text.contains("]=") {
        return Err(refused("an array with bounds of its own"));
    }
    let inside = trim(text).strip_prefix('{').ok_or_else(malformed)?;
    match trim(inside) {
        "}" => return Ok(Vec::new()),
        nested if nested.starts_with('{') => return Err(refused("an array of arrays")),
        _ => {}
    }
    let (mut rest, mut elements) = (inside.chars().peekable(), Vec::new());
    loop {
        elements.push(element(&mut rest).ok_or_else(malformed)?);
        match rest.next() {
            Some(',') => {}
            Some('}') if rest.peek().is_none() => return Ok(elements),
            _ => return Err(malformed()),
        }
    }
}

/// Reads an element and the spaces around it.
fn element(rest: &mut Peekable<Chars>) -> Option<Option<String>> {
    let skip_spaces =
        |rest: &mut Peekable<Chars>| while rest.next_if(|c| SPACES.contains(c)).is_some() {};
    skip_spaces(rest);
    let mut text = String::new();
    if rest.next_if_eq(&'"').is_some() {
        loop {
            match rest.next()? {
                '"' => break,
                '\\' => text.push(rest.next()?),
                other => text.push(other),
            }
        }
        skip_spaces(rest);
        return Some(Some(text));
    }
    let (mut end, mut has_escape) = (0, false);
    while let Some(character) = rest.next_if(|c| !matches!(c, ',' | '{' | '}' | '"')) {
        has_escape |= character == '\\';
        text.push(if character == '\\' {
            rest.next()?
        } else {
            character
        });
        if !SPACES.contains(&character) {
            end = text.len();
        }
    }
    text.truncate(end);
    let is_null = !has_escape && text.eq_ignore_ascii_case("null");
    (end > 0).then(|| (!is_null).then_some(text))
}
