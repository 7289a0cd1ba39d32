//! Limits that must hold before parsing: the parser builds chains in a loop, to any depth, and
//! even dropping such a tree recurses.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::limits::{
    EXPRESSION_TOKENS_MAX, NESTING_MAX, QUERY_PARTS_MAX, too_many_parts, too_nested,
};
use crate::{Error, Result};

/// The text inside one pair of brackets.
#[derive(Default)]
struct Level {
    /// Tokens since the last comma.
    run: usize,
    /// The longest path through the brackets in that run.
    below: usize,
    /// The longest path through any run so far.
    longest: usize,
}

pub(super) fn check(tokens: &[TokenWithSpan]) -> Result<()> {
    let mut outer: Vec<Level> = Vec::new();
    let mut level = Level::default();
    let mut parts = 0;
    let mut unguarded = 0;
    let mut open_cases: usize = 0;
    for TokenWithSpan { token, .. } in tokens {
        let keyword = match token {
            Token::Whitespace(_) => continue,
            Token::Word(word) => word.keyword,
            _ => Keyword::NoKeyword,
        };
        match token {
            Token::Comma => (level.run, level.below) = (0, 0),
            Token::LParen => outer.push(std::mem::take(&mut level)),
            Token::RParen if let Some(parent) = outer.pop() => {
                let inner = std::mem::replace(&mut level, parent);
                level.below = level.below.max(inner.longest);
                level.run += 1;
            }
            _ => level.run += 1,
        }
        level.longest = level.longest.max(level.run + level.below);

        // These nest without passing the parser's own check of depth.
        unguarded = match (token, keyword) {
            (Token::LBracket | Token::LBrace, _) | (_, Keyword::ARRAY | Keyword::INTERVAL) => {
                unguarded + 1
            }
            (Token::RBracket | Token::Lt | Token::Number(..), _) => unguarded,
            _ => 0,
        };
        if matches!(
            keyword,
            Keyword::JOIN | Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT | Keyword::MINUS
        ) {
            parts += 1;
        }

        match keyword {
            Keyword::CASE => open_cases += 1,
            Keyword::END => open_cases = open_cases.saturating_sub(1),
            _ => {}
        }

        if outer.len() + open_cases > NESTING_MAX || unguarded > NESTING_MAX {
            return Err(too_nested());
        }
        if parts > QUERY_PARTS_MAX {
            return Err(too_many_parts());
        }
        if level.longest > EXPRESSION_TOKENS_MAX {
            return Err(Error::TooLarge(format!(
                "an expression has more than {EXPRESSION_TOKENS_MAX} words, values and operators"
            )));
        }
    }
    Ok(())
}
