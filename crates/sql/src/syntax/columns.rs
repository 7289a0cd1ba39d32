//! The definition of one column.

use datafusion::sql::sqlparser::ast::{CharacterLength, DataType};
use datafusion::sql::sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use sluicedb_catalog::{ColumnRules, Generated, NewColumn};
use sluicedb_rows::ColumnType::{self, BigInt, Integer, SmallInt};

use super::shape;
use super::words::{
    Parsed, accept, choose, expect, expected, integer, invalid, name, next_span, plain_name,
    refuse_next, unsupported, written_since,
};
use crate::Error;

/// What may stand among the columns, and is refused.
pub(super) const TABLE_CONSTRAINTS: [&str; 4] = ["UNIQUE", "CHECK", "FOREIGN KEY", "LIKE"];

const SERIALS: [(&str, ColumnType); 6] = [
    ("SMALLSERIAL", SmallInt),
    ("SERIAL2", SmallInt),
    ("SERIAL", Integer),
    ("SERIAL4", Integer),
    ("BIGSERIAL", BigInt),
    ("SERIAL8", BigInt),
];

/// The column, and whether it is the primary key. `text` is the whole statement.
pub(super) fn column(parser: &mut Parser, text: &str) -> Parsed<(NewColumn, bool)> {
    any_column(parser, text, false)
}

pub(super) fn any_column(
    parser: &mut Parser,
    text: &str,
    may_be_computed: bool,
) -> Parsed<(NewColumn, bool)> {
    let (span, own_name) = (next_span(parser), plain_name(parser)?);
    let (mut rules, mut dictionary) = (ColumnRules::default(), None);
    let serial = choose(parser, &SERIALS);
    rules.generated = serial.map(|_| Generated {
        always: false,
        start: 1,
        increment: 1,
    });
    let own_type;
    (own_type, rules.max_length) =
        serial.map_or_else(|| column_type(parser), |own| Ok((own, None)))?;
    let (mut is_key, mut is_nullable) = (false, false);
    let fault = |what: &str| invalid(span, format!("column \"{own_name}\" {what}"));
    loop {
        if accept(parser, "CONSTRAINT") {
            plain_name(parser)?;
        }
        refuse_next(parser, &["UNIQUE", "CHECK", "REFERENCES", "COLLATE"])?;
        let is_filled =
            rules.default.is_some() || rules.generated.is_some() || rules.formula.is_some();
        if accept(parser, "NOT NULL") {
            rules.not_null = true;
        } else if accept(parser, "NULL") {
            is_nullable = true;
        } else if accept(parser, "PRIMARY KEY") {
            is_key = true;
        } else if dictionary.is_none() && accept(parser, "DICTIONARY") {
            dictionary = Some(name(parser)?);
        } else if may_be_computed && accept(parser, "GENERATED ALWAYS AS") {
            if is_filled {
                return fault("has more than one default or formula");
            }
            rules.formula = Some(formula(parser, text)?);
            accept(parser, "STORED");
        } else if let Some(is_identity) = choose(parser, &[("DEFAULT", false), ("GENERATED", true)])
        {
            match is_identity {
                _ if is_filled => return fault("has more than one default or identity"),
                true => rules.generated = Some(identity(parser)?),
                false => rules.default = Some(default(parser, text)?),
            }
        } else {
            break;
        }
    }
    rules.not_null |= rules.generated.is_some();
    if is_nullable && (rules.not_null || is_key) {
        return fault("is declared both NULL and NOT NULL");
    }
    if rules.generated.is_some() && !matches!(own_type, SmallInt | Integer | BigInt) {
        return fault("is an identity, so it must be SMALLINT, INTEGER or BIGINT");
    }
    let column = NewColumn {
        name: own_name,
        column_type: own_type,
        rules,
        dictionary,
    };
    Ok((column, is_key))
}

/// A type, with the `n` of `VARCHAR(n)`.
pub(super) fn column_type(parser: &mut Parser) -> Parsed<(ColumnType, Option<u32>)> {
    use DataType::{CharVarying, CharacterVarying, Varchar};
    let (span, written) = (next_span(parser), parser.parse_data_type()?);
    let known = match &written {
        Varchar(Some(length)) | CharacterVarying(Some(length)) | CharVarying(Some(length)) => {
            match *length {
                CharacterLength::IntegerLength {
                    length: length @ 1..,
                    unit: None,
                } => (u32::try_from(length).ok()).map(|length| (ColumnType::Text, Some(length))),
                _ => None,
            }
        }
        other => sluicedb_expr::cast_type(other).map(|own| (own, None)),
    };
    known.ok_or_else(|| {
        Error::unsupported(format_args!("the type {written}"))
            .at(span)
            .into()
    })
}

/// What follows `GENERATED`.
fn identity(parser: &mut Parser) -> Parsed<Generated> {
    let Some(always) = choose(parser, &[("ALWAYS", true), ("BY DEFAULT", false)]) else {
        return expected(parser, "ALWAYS or BY DEFAULT");
    };
    expect(parser, "AS")?;
    if parser.peek_token_ref().token == Token::LParen {
        return unsupported(parser, "a computed column");
    }
    expect(parser, "IDENTITY")?;
    let (mut start, mut increment, span) = (None, 1_i64, next_span(parser));
    if parser.consume_token(&Token::LParen) {
        while !parser.consume_token(&Token::RParen) {
            refuse_next(
                parser,
                &[
                    "MINVALUE",
                    "MAXVALUE",
                    "CYCLE",
                    "CACHE",
                    "NO",
                    "SEQUENCE NAME",
                ],
            )?;
            if accept(parser, "START WITH") || accept(parser, "START") {
                start = Some(integer(parser, "a whole number")?);
            } else if accept(parser, "INCREMENT BY") || accept(parser, "INCREMENT") {
                increment = integer(parser, "a whole number")?;
            } else {
                return expected(parser, "START WITH or INCREMENT BY");
            }
        }
    }
    if increment == 0 {
        return invalid(span, "INCREMENT must not be zero");
    }
    Ok(Generated {
        always,
        start: start.unwrap_or(increment.signum()),
        increment,
    })
}

/// As in PostgreSQL, it ends before `NOT NULL`.
fn default(parser: &mut Parser, text: &str) -> Parsed<String> {
    written(
        parser,
        text,
        PostgreSqlDialect {}.prec_value(Precedence::Is),
    )
}

/// An expression in brackets.
pub(super) fn formula(parser: &mut Parser, text: &str) -> Parsed<String> {
    parser.expect_token(&Token::LParen)?;
    let formula = written(parser, text, 0)?;
    parser.expect_token(&Token::RParen)?;
    Ok(formula)
}

/// The expression as it was written, since sqlparser does not print every string back as it read it.
fn written(parser: &mut Parser, text: &str, precedence: u8) -> Parsed<String> {
    let start = next_span(parser).start;
    shape::settle(&mut parser.parse_subexpr(precedence)?)?;
    Ok(written_since(parser, text, start))
}
