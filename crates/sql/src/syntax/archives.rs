//! The statements about archives and rollups, but for `DROP` and `COPY`.

use std::collections::BTreeMap;

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use sluicedb_catalog::{Alteration, Ddl, NewColumn, ObjectKind};

use super::columns::{TABLE_CONSTRAINTS, any_column, formula};
use super::words::{
    Parsed, accept, choose, expect, expected, invalid, is_at_end, list, name, next_span, options,
    plain_name, refuse_next, string, unsupported,
};
use crate::{ArchiveChange, ArchiveStatement, NewArchive, RollupAggregate, Statement};

const HAS_KEY: &str = "an archive's key is always ts and entity, which it has by itself";

pub(super) fn statement(parser: &mut Parser, text: &str) -> Parsed<Option<Statement>> {
    for (tag, kind) in [
        ("ALTER ARCHIVE", ObjectKind::Archive),
        ("ALTER ROLLUP", ObjectKind::Rollup),
    ] {
        if accept(parser, tag) {
            return alter(parser, tag, kind, text).map(Some);
        }
    }
    let statement = if let Some(is_rollup) = choose(
        parser,
        &[("CREATE ARCHIVE", false), ("CREATE ROLLUP", true)],
    ) {
        create(parser, is_rollup, text)?
    } else if accept(parser, "ANALYZE") {
        (!is_at_end(parser))
            .then(|| list(parser, name))
            .transpose()?;
        return Ok(Some(Statement::Nothing("ANALYZE")));
    } else if accept(parser, "VACUUM") {
        accept(parser, "FULL");
        accept(parser, "ANALYZE");
        let names = (!is_at_end(parser)).then(|| list(parser, name));
        ArchiveStatement::Vacuum(names.transpose()?.unwrap_or_default())
    } else {
        return Ok(None);
    };
    Ok(Some(Statement::Archive(statement)))
}

fn in_brackets<T>(
    parser: &mut Parser,
    item: impl FnMut(&mut Parser) -> Parsed<T>,
) -> Parsed<Vec<T>> {
    parser.expect_token(&Token::LParen)?;
    let items = list(parser, item)?;
    parser.expect_token(&Token::RParen)?;
    Ok(items)
}

fn with_options(parser: &mut Parser) -> Parsed<BTreeMap<String, String>> {
    match accept(parser, "WITH") {
        true => options(parser),
        false => Ok(BTreeMap::new()),
    }
}

fn create(parser: &mut Parser, is_rollup: bool, text: &str) -> Parsed<ArchiveStatement> {
    let (if_not_exists, own) = (accept(parser, "IF NOT EXISTS"), name(parser)?);
    let finish = |parser: &mut Parser| -> Parsed<NewArchive> {
        Ok(NewArchive {
            name: own,
            if_not_exists,
            options: with_options(parser)?,
        })
    };
    if !is_rollup {
        let columns = in_brackets(parser, |parser| column(parser, text))?;
        return Ok(ArchiveStatement::Create(finish(parser)?, columns));
    }
    expect(parser, "ON")?;
    let (source, aggregates) = (name(parser)?, in_brackets(parser, aggregate)?);
    Ok(ArchiveStatement::CreateRollup(
        finish(parser)?,
        source,
        aggregates,
    ))
}

fn column(parser: &mut Parser, text: &str) -> Parsed<NewColumn> {
    let span = next_span(parser);
    refuse_next(parser, &TABLE_CONSTRAINTS)?;
    if accept(parser, "PRIMARY KEY") {
        return invalid(span, HAS_KEY);
    }
    let (column, is_key) = any_column(parser, text, true)?;
    let rules = &column.rules;
    if is_key || ["ts", "entity"].contains(&column.name.as_str()) {
        invalid(span, HAS_KEY)
    } else if rules.generated.is_some() || column.dictionary.is_some() {
        invalid(
            span,
            "an archive's column can't be an identity, or have a dictionary",
        )
    } else if rules.formula.is_some() && rules.not_null {
        invalid(
            span,
            "a computed column can't be NOT NULL: it is NULL where its formula fails",
        )
    } else {
        Ok(column)
    }
}

fn aggregate(parser: &mut Parser) -> Parsed<RollupAggregate> {
    let function = plain_name(parser)?;
    parser.expect_token(&Token::LParen)?;
    refuse_next(parser, &["DISTINCT"])?;
    let column = (!parser.consume_token(&Token::Mul))
        .then(|| plain_name(parser))
        .transpose()?;
    let argument = parser
        .consume_token(&Token::Comma)
        .then(|| argument(parser))
        .transpose()?;
    if !parser.consume_token(&Token::RParen) {
        return expected(
            parser,
            "), since a rollup takes only columns; add a computed one",
        );
    }
    refuse_next(parser, &["FILTER", "OVER"])?;
    let alias = accept(parser, "AS")
        .then(|| plain_name(parser))
        .transpose()?;
    Ok(RollupAggregate {
        function,
        column,
        argument,
        alias,
    })
}

fn argument(parser: &mut Parser) -> Parsed<String> {
    refuse_next(parser, &["NULL"])?;
    if let Some(text) = string(parser) {
        return Ok(text);
    }
    let sign = if parser.consume_token(&Token::Minus) {
        "-"
    } else {
        ""
    };
    let Token::Number(digits, false) = &parser.peek_token_ref().token else {
        return plain_name(parser).map(|word| format!("{sign}{word}"));
    };
    let number = format!("{sign}{digits}");
    parser.advance_token();
    Ok(number)
}

fn alter(
    parser: &mut Parser,
    tag: &'static str,
    kind: ObjectKind,
    text: &str,
) -> Parsed<Statement> {
    let (if_exists, name) = (accept(parser, "IF EXISTS"), name(parser)?);
    let rename: fn(String) -> Alteration = Alteration::Rename;
    let by_name = [("RENAME TO", rename), ("OWNER TO", Alteration::Owner)];
    if let Some(alteration) = choose(parser, &by_name) {
        let alterations = vec![alteration(plain_name(parser)?)];
        let ddl = Ddl::Alter {
            kind,
            name,
            if_exists,
            alterations,
        };
        return Ok(Statement::Ddl { tag, ddl });
    }
    let accept_column = |parser: &mut Parser, verb: &str| {
        accept(parser, &format!("{verb} COLUMN")) || accept(parser, verb)
    };
    let change = if accept_column(parser, "ADD") {
        let (if_not_exists, span) = (accept(parser, "IF NOT EXISTS"), next_span(parser));
        let column = column(parser, text)?;
        if column.rules.formula.is_none() {
            return invalid(
                span,
                "only a computed column can be added: write GENERATED ALWAYS AS (…)",
            );
        }
        ArchiveChange::AddComputed(column, if_not_exists)
    } else if accept_column(parser, "ALTER") {
        let column = plain_name(parser)?;
        expect(parser, "SET EXPRESSION AS")?;
        ArchiveChange::SetFormula(column, formula(parser, text)?)
    } else if accept_column(parser, "DROP") {
        let if_exists = accept(parser, "IF EXISTS");
        ArchiveChange::DropComputed(plain_name(parser)?, if_exists)
    } else if accept(parser, "SET") {
        ArchiveChange::Set(options(parser)?)
    } else if accept(parser, "RESET") {
        in_brackets(parser, |parser| expect(parser, "retention"))?;
        ArchiveChange::ResetRetention
    } else if kind == ObjectKind::Rollup && accept(parser, "UNFREEZE") {
        ArchiveChange::Unfreeze
    } else if accept(parser, "RENAME") {
        return unsupported(parser, "renaming an archive's column");
    } else {
        return expected(parser, "ADD, ALTER, DROP, SET, RESET or RENAME TO");
    };
    Ok(Statement::Archive(ArchiveStatement::Alter {
        kind,
        name,
        if_exists,
        change,
    }))
}
