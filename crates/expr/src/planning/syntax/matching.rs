//! The many spellings of matching a text with a pattern.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, UnaryOperator,
};

use super::nodes::{as_text, binary, call, text};
use crate::{Error, Result};

fn negated_if(is_negated: bool, test: Expr) -> Expr {
    match is_negated {
        true => Expr::UnaryOp {
            op: UnaryOperator::Not,
            expr: Box::new(test),
        },
        false => test,
    }
}

/// A form of `LIKE`.
#[derive(Clone, Copy)]
pub(super) struct Like {
    pub(super) ignores_case: bool,
    pub(super) negated: bool,
}

impl Like {
    /// Of `~~` and its kin, as PostgreSQL prints them in the definition of a view.
    pub(super) fn of_operator(op: &BinaryOperator) -> Option<Self> {
        let (ignores_case, negated) = match op {
            BinaryOperator::PGLikeMatch => (false, false),
            BinaryOperator::PGILikeMatch => (true, false),
            BinaryOperator::PGNotLikeMatch => (false, true),
            BinaryOperator::PGNotILikeMatch => (true, true),
            _ => return None,
        };
        Some(Self {
            ignores_case,
            negated,
        })
    }

    /// With `ANY`, or else with `ALL`.
    pub(super) fn quantified(self, value: Expr, is_any: bool, patterns: Expr) -> Result<Expr> {
        if matches!(patterns, Expr::Subquery(_)) {
            return Err(Error::unsupported("LIKE with ANY or ALL of a subquery"));
        }
        let name = match (self.ignores_case, is_any != self.negated) {
            (false, true) => "like any",
            (false, false) => "like all",
            (true, true) => "ilike any",
            (true, false) => "ilike all",
        };
        Ok(negated_if(self.negated, call(name, vec![value, patterns])))
    }
}

/// The parser reads `ALL (array)` after `LIKE` as a call.
pub(super) fn array_after_all(pattern: &Expr) -> Option<Expr> {
    let Expr::Function(call) = pattern else {
        return None;
    };
    let is_all = call.name.to_string().eq_ignore_ascii_case("all");
    match &call.args {
        FunctionArguments::List(list)
            if is_all
                && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(array))] = &list.args[..] =>
        {
            Some(array.clone())
        }
        _ => None,
    }
}

pub(super) fn operation(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    if let Some(Like {
        ignores_case,
        negated,
    }) = Like::of_operator(&op)
    {
        let (expr, pattern, any, escape_char) = (Box::new(left), Box::new(right), false, None);
        return match ignores_case {
            true => Expr::ILike {
                negated,
                any,
                expr,
                pattern,
                escape_char,
            },
            false => Expr::Like {
                negated,
                any,
                expr,
                pattern,
                escape_char,
            },
        };
    }
    let positive = match op {
        BinaryOperator::PGRegexNotMatch => BinaryOperator::PGRegexMatch,
        BinaryOperator::PGRegexNotIMatch => BinaryOperator::PGRegexIMatch,
        _ => return binary(left, op, right),
    };
    negated_if(true, binary(left, positive, right))
}

pub(super) fn similar_to(value: Expr, pattern: &Expr, negated: bool) -> Result<Expr> {
    let refused = |what: &str| Error::unsupported(format_args!("SIMILAR TO with {what}"));
    let pattern = as_text(pattern).ok_or_else(|| refused("a pattern that is not a literal"))?;
    let (mut regex, mut rest) = (String::new(), &pattern[..]);
    while let Some(character) = rest.chars().next() {
        let mut length = character.len_utf8();
        match character {
            '%' => regex.push_str(".*"),
            '_' => regex.push('.'),
            '(' => regex.push_str("(?:"),
            '.' | '^' | '$' => regex.extend(['\\', character]),
            '\\' => {
                let escaped = rest[1..].chars().next().filter(|&own| own != '"');
                length += escaped
                    .ok_or_else(|| refused("this use of a backslash"))?
                    .len_utf8();
                regex.push_str(&rest[..length]);
            }
            '[' => {
                length = class_length(rest).ok_or_else(|| refused("this use of brackets"))?;
                regex.push_str(&rest[..length]);
            }
            _ => regex.push(character),
        }
        rest = &rest[length..];
    }
    let test = binary(
        value,
        BinaryOperator::PGRegexMatch,
        text(format!("^(?:{regex})$")),
    );
    Ok(negated_if(negated, test))
}

/// Of the `[…]` that starts a text, if it holds nothing but characters, ranges and named classes.
fn class_length(text: &str) -> Option<usize> {
    let mut rest = text[1..].strip_prefix('^').unwrap_or(&text[1..]);
    if rest.starts_with(']') {
        return None;
    }
    loop {
        rest = &rest[rest.find(['[', ']', '\\'])?..];
        if rest.starts_with(']') {
            return Some(text.len() - rest.len() + 1);
        }
        rest = rest.strip_prefix("[:")?.split_once(":]")?.1;
    }
}
