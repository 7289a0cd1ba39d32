//! sqlparser's PostgreSQL dialect, with PostgreSQL's precedence and a bound on backtracking.

use std::any::TypeId;
use std::cell::Cell;
use std::iter;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, UnaryOperator};
use datafusion::sql::sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

const BASE: PostgreSqlDialect = PostgreSqlDialect {};
/// Deeper than any expression that can be planned.
const CHAIN_MAX: usize = 256;

/// The dialect for one text.
#[derive(Debug)]
pub struct Postgres {
    /// Operands that the parser may still begin. It tries some forms twice at each level of
    /// nesting, which takes exponential time when the innermost is wrong.
    attempts_left: Cell<usize>,
}

impl Postgres {
    /// Allows as much backtracking as a text of this length can need.
    pub fn for_text(text: &str) -> Self {
        Self {
            attempts_left: Cell::new(20_000 + 4 * text.len()),
        }
    }

    /// Whether that was not enough.
    pub fn gave_up(&self) -> bool {
        self.attempts_left.get() == 0
    }
}

macro_rules! as_in_base {
    ($($method:ident)*) => {
        $(fn $method(&self) -> bool {
            BASE.$method()
        })*
    };
}

impl Dialect for Postgres {
    fn dialect(&self) -> TypeId {
        BASE.dialect()
    }

    fn identifier_quote_style(&self, identifier: &str) -> Option<char> {
        BASE.identifier_quote_style(identifier)
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        BASE.is_delimited_identifier_start(character)
    }

    fn is_identifier_start(&self, character: char) -> bool {
        BASE.is_identifier_start(character)
    }

    fn is_identifier_part(&self, character: char) -> bool {
        BASE.is_identifier_part(character)
    }

    /// A sign starts the operand, as in `a>-1`.
    fn is_custom_operator_part(&self, character: char) -> bool {
        BASE.is_custom_operator_part(character) && !matches!(character, '+' | '-')
    }

    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        BASE.is_reserved_for_identifier(keyword)
    }

    fn is_column_alias(&self, keyword: &Keyword, parser: &mut Parser) -> bool {
        match keyword {
            // It starts `ON CONFLICT` after a select list.
            Keyword::ON => false,
            Keyword::TOP => true,
            _ => BASE.is_column_alias(keyword, parser),
        }
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        BASE.prec_value(precedence)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        if is_isnull(parser) {
            return Some(Ok(self.prec_value(Precedence::Is)));
        }
        let is_match = matches!(
            parser.peek_token_ref().token,
            Token::Tilde
                | Token::TildeAsterisk
                | Token::ExclamationMarkTilde
                | Token::ExclamationMarkTildeAsterisk
        );
        if is_match || is_question_mark(parser) {
            return Some(Ok(self.prec_value(Precedence::PgOther)));
        }
        BASE.get_next_precedence(parser)
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        if self.gave_up() {
            // The one error after which the parser tries nothing else.
            return Some(Err(ParserError::RecursionLimitExceeded));
        }
        self.attempts_left.set(self.attempts_left.get() - 1);

        if let Some(form) = trim_from(parser).or_else(|| frame_offset(parser)) {
            return Some(form);
        }
        // A sign binds tighter than `^`.
        if !parser.consume_token(&Token::Minus) {
            return None;
        }
        let operand = parser.parse_subexpr(self.prec_value(Precedence::AtTz));
        Some(operand.map(|operand| Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr: Box::new(operand),
        }))
    }

    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        use Keyword::{DISTINCT, FROM, IS, NOT};

        if is_question_mark(parser) {
            return Some(key_test(parser, left, precedence));
        }
        // Left to itself, the parser takes `ISNULL` for an alias, and reads
        // `a IS DISTINCT FROM b AND c` as `a IS DISTINCT FROM (b AND c)`.
        if is_isnull(parser) {
            parser.advance_token();
            return Some(copied(left).map(Expr::IsNull));
        }
        let build = if parser.parse_keywords(&[IS, DISTINCT, FROM]) {
            Expr::IsDistinctFrom
        } else if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) {
            Expr::IsNotDistinctFrom
        } else {
            return None;
        };
        let right = parser.parse_subexpr(precedence);
        Some(right.and_then(|right| Ok(build(copied(left)?, Box::new(right)))))
    }

    // Not `supports_named_fn_args_with_expr_name`, which parses every argument twice.
    as_in_base! {
        allow_extract_custom
        allow_extract_single_quotes
        supports_array_typedef_with_brackets
        supports_bitwise_shift_operators
        supports_comma_separated_trim
        supports_empty_projections
        supports_filter_during_aggregation
        supports_group_by_expr
        supports_insert_table_alias
        supports_interval_options
        supports_nested_comments
        supports_notnull_operator
        supports_numeric_literal_underscores
        supports_string_escape_constant
        supports_unicode_string_literal
    }
}

fn is_isnull(parser: &Parser) -> bool {
    matches!(&parser.peek_token_ref().token, Token::Word(word)
        if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("isnull"))
}

/// The tokenizer takes it for a parameter.
fn is_question_mark(parser: &Parser) -> bool {
    matches!(&parser.peek_token_ref().token, Token::Placeholder(name) if name == "?")
}

fn key_test(parser: &mut Parser, left: &Expr, precedence: u8) -> Result<Expr, ParserError> {
    parser.advance_token();
    let op = if parser.consume_token(&Token::Pipe) {
        BinaryOperator::QuestionPipe
    } else if parser.consume_token(&Token::Ampersand) {
        BinaryOperator::QuestionAnd
    } else {
        BinaryOperator::Question
    };
    let (left, right) = (copied(left)?, Box::new(parser.parse_subexpr(precedence)?));
    Ok(Expr::BinaryOp { left, op, right })
}

fn keyword_at(parser: &Parser, ahead: usize) -> Keyword {
    match &parser.peek_nth_token_ref(ahead).token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

/// `TRIM(BOTH FROM text)`, with no characters given.
fn trim_from(parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
    let is_it = keyword_at(parser, 0) == Keyword::TRIM
        && parser.peek_nth_token_ref(1).token == Token::LParen
        && matches!(
            keyword_at(parser, 2),
            Keyword::BOTH | Keyword::LEADING | Keyword::TRAILING
        )
        && keyword_at(parser, 3) == Keyword::FROM;
    is_it.then(|| {
        parser.advance_token();
        parser.advance_token();
        let trim_where = Some(parser.parse_trim_where()?);
        parser.advance_token();
        let expr = Box::new(parser.parse_expr()?);
        parser.expect_token(&Token::RParen)?;
        Ok(Expr::Trim {
            expr,
            trim_where,
            trim_what: None,
            trim_characters: None,
        })
    })
}

/// `'1 day'::interval PRECEDING`, where the parser has begun an interval and wants only its text.
fn frame_offset(parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
    let is_it = matches!(parser.peek_token_ref().token, Token::SingleQuotedString(_))
        && parser.peek_nth_token_ref(1).token == Token::DoubleColon
        && keyword_at(parser, 2) == Keyword::INTERVAL
        && matches!(
            keyword_at(parser, 3),
            Keyword::PRECEDING | Keyword::FOLLOWING
        )
        && matches!(&parser.get_current_token().token, Token::Word(before)
            if matches!(before.keyword, Keyword::RANGE | Keyword::BETWEEN | Keyword::AND));
    is_it.then(|| {
        let text = parser.parse_value()?;
        parser.advance_token();
        parser.advance_token();
        Ok(Expr::Value(text))
    })
}

/// The parser only lends a left operand, so a long chain of these operators would be copied at each.
fn copied(left: &Expr) -> Result<Box<Expr>, ParserError> {
    let mut chain = iter::successors(Some(left), |own| match own {
        Expr::BinaryOp { left, .. }
        | Expr::IsNull(left)
        | Expr::IsDistinctFrom(left, _)
        | Expr::IsNotDistinctFrom(left, _) => Some(left),
        _ => None,
    });
    match chain.nth(CHAIN_MAX) {
        Some(_) => Err(ParserError::RecursionLimitExceeded),
        None => Ok(Box::new(left.clone())),
    }
}
