//! The statements. Only queries and writes are left to sqlparser, so nothing else that it knows can
//! get in.

use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{self, SetExpr};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use sluicedb_expr::Postgres;

use super::words::{Parsed, accept, expected, integer, is_among, name, next_span, string, word};
use super::{
    access, archives, client, connectors, control, copy, definitions, settings, shape, views,
};
use crate::{Error, Name, Query, Statement, Write};

/// First words of statements that other databases have. Any other word is a syntax error.
const OTHER_STATEMENTS: &str = "CALL CHECKPOINT CLUSTER COMMENT DESC DESCRIBE DISCARD DO EXECUTE \
    EXPLAIN IMPORT LISTEN LOAD LOCK MERGE NOTIFY PREPARE REASSIGN REFRESH REINDEX TABLE USE";

/// Words that come between `CREATE`, `ALTER` or `DROP` and the kind of object.
const MODIFIERS: &str = "OR REPLACE TEMP TEMPORARY UNLOGGED UNIQUE EXTERNAL UNBOUNDED FOREIGN \
    MATERIALIZED RECURSIVE GLOBAL LOCAL";

pub(super) fn statement(parser: &mut Parser, text: &str) -> Parsed<Statement> {
    let statement = if word(parser, 0).is_some_and(|first| is_among(&first, "INSERT UPDATE DELETE"))
    {
        write(parser.parse_statement()?)?
    } else if begins_query(parser) {
        query_or_write(parser)?
    } else if let Some(statement) = connectors::statement(parser, text)? {
        statement
    } else if let Some(statement) = views::statement(parser, text)? {
        statement
    } else if let Some(statement) = settings::statement(parser)? {
        statement
    } else if accept(parser, "COPY") {
        copy::statement(parser, text)?
    } else if let Some(statement) = client::statement(parser, text)? {
        Statement::Client(statement)
    } else if let Some(statement) = archives::statement(parser, text)? {
        statement
    } else if accept(parser, "FLUSH") {
        Statement::Flush
    } else if accept(parser, "BACKUP") {
        backup(parser)?
    } else if accept(parser, "SUBSCRIBE") {
        subscribe(parser)?
    } else if let Some(statement) = control::statement(parser)? {
        statement
    } else if let Some((tag, ddl)) = definitions::statement(parser, text)? {
        Statement::Ddl { tag, ddl }
    } else if let Some((tag, ddl)) = access::statement(parser)? {
        let ddl = sluicedb_catalog::Ddl::Access(ddl);
        Statement::Ddl { tag, ddl }
    } else {
        return match other_statement(parser) {
            Some(refusal) => Err(refusal.at(next_span(parser)).into()),
            None => expected(parser, "a statement such as SELECT"),
        };
    };

    let mut ended = false;
    while parser.consume_token(&Token::SemiColon) {
        ended = true;
    }
    match parser.peek_token_ref() {
        next if next.token == Token::EOF => Ok(statement),
        next if ended => {
            Err(Error::syntax("only one statement can be run at a time", next.span.start).into())
        }
        _ => expected(parser, "the end of the statement"),
    }
}

fn backup(parser: &mut Parser) -> Parsed<Statement> {
    let Some(id) = string(parser) else {
        return expected(
            parser,
            "a backup's id in quotes, as the command `sluicedb backup` gives it",
        );
    };
    if accept(parser, "HOLD") {
        let version = integer(parser, "a version")?;
        return Ok(Statement::HoldJournal { id, version });
    }
    let after = accept(parser, "AFTER")
        .then(|| integer(parser, "a version"))
        .transpose()?;
    Ok(Statement::Backup { id, after })
}

fn subscribe(parser: &mut Parser) -> Parsed<Statement> {
    accept(parser, "TO");
    let query = if parser.consume_token(&Token::LParen) {
        let query = query(parser, Vec::new())?;
        parser.expect_token(&Token::RParen)?;
        query
    } else if begins_query(parser) {
        query(parser, Vec::new())?
    } else {
        everything_in(parser)?.1
    };
    let after = accept(parser, "AFTER").then(|| integer(parser, "a version"));
    Ok(Statement::Subscribe {
        query,
        after: after.transpose()?,
    })
}

/// The name that comes next, and `SELECT * FROM` it.
pub(super) fn everything_in(parser: &mut Parser) -> Parsed<(Name, Query)> {
    let (start, relation) = (parser.index(), name(parser)?);
    let before = [
        Token::make_keyword("SELECT"),
        Token::Mul,
        Token::make_keyword("FROM"),
    ];
    let name = (start..parser.index()).map(|at| parser.token_at(at).clone());
    let tokens = before
        .into_iter()
        .map(TokenWithSpan::wrap)
        .chain(name)
        .collect();
    let dialect = Postgres::for_text("");
    query(
        &mut Parser::new(&dialect).with_tokens_with_locations(tokens),
        Vec::new(),
    )
    .map(|query| (relation, query))
}

fn begins_query(parser: &Parser) -> bool {
    parser.peek_token_ref().token == Token::LParen
        || word(parser, 0).is_some_and(|word| is_among(&word, "SELECT WITH VALUES"))
}

pub(super) fn query(parser: &mut Parser, column_names: Vec<String>) -> Parsed<Query> {
    if !begins_query(parser) {
        return expected(parser, "a query");
    }
    settled(parser.parse_query()?, column_names)
}

/// A leading `WITH` may come before either.
fn query_or_write(parser: &mut Parser) -> Parsed<Statement> {
    let ast = parser.parse_query()?;
    match *ast.body {
        SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) => {
            write(ast::Statement::Query(ast))
        }
        _ => settled(ast, Vec::new()).map(Statement::Query),
    }
}

fn settled(mut ast: Box<ast::Query>, column_names: Vec<String>) -> Parsed<Query> {
    shape::settle(&mut ast)?;
    Ok(Query {
        ast: Arc::from(ast),
        column_names,
        declared: Vec::new(),
    })
}

fn write(mut ast: ast::Statement) -> Parsed<Statement> {
    shape::settle_write(&mut ast)?;
    Ok(Statement::Write(Write {
        ast: Arc::new(ast),
        declared: Vec::new(),
    }))
}

/// Refuses the statement ahead by its first words, if they are those of any statement.
fn other_statement(parser: &Parser) -> Option<Error> {
    let mut words = vec![word(parser, 0)?];
    if is_among(&words[0], "CREATE ALTER DROP") {
        while words.len() == 1 || words.len() < 6 && is_among(words.last()?, MODIFIERS) {
            words.push(word(parser, words.len())?);
        }
    } else if !is_among(&words[0], OTHER_STATEMENTS) {
        return None;
    }
    Some(Error::unsupported(words.join(" ")))
}
