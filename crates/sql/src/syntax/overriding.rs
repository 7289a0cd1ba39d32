//! sqlparser lacks `INSERT … OVERRIDING SYSTEM VALUE`, so the flag of another dialect stands for it.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Whitespace};

use crate::{Error, Result};

/// Turns the clause into `INSERT OVERWRITE`, which is refused where the user wrote it.
pub(super) fn respell(tokens: &mut Vec<TokenWithSpan>) -> Result<()> {
    let (mut depth, mut outermost) = (0_usize, Vec::new());
    for (at, token) in tokens.iter().enumerate() {
        match token.token {
            Token::Whitespace(_) => continue,
            Token::LParen => depth += 1,
            Token::RParen => depth = depth.saturating_sub(1),
            _ => {}
        }
        outermost.extend((depth == 0).then_some(at));
    }
    let is = |at: usize, wanted: &str| {
        matches!(&tokens[at].token, Token::Word(word)
            if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
    };
    let find = |first: &str, second: &str| {
        (outermost.windows(3)).find(|own| is(own[0], first) && is(own[1], second))
    };
    for (first, second) in [("INSERT", "OVERWRITE"), ("OVERRIDING", "USER")] {
        if let Some(found) = find(first, second) {
            return Err(
                Error::unsupported(format_args!("{first} {second}")).at(tokens[found[0]].span)
            );
        }
    }
    if let Some(&[insert, ..]) = find("INSERT", "INTO")
        && let Some(clause) = find("OVERRIDING", "SYSTEM").filter(|own| is(own[2], "VALUE"))
    {
        for &at in clause {
            tokens[at].token = Token::Whitespace(Whitespace::Space);
        }
        let flag = Token::make_keyword("OVERWRITE");
        tokens.insert(insert + 1, TokenWithSpan::new(flag, tokens[insert].span));
    }
    Ok(())
}
