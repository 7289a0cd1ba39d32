//! The statements that begin and end transactions.

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::words::{Parsed, accept, choose, expected, is_at_end, plain_name, refuse_next};
use crate::Statement;

/// Every level gets snapshot isolation, which is at least as strict.
const ISOLATION_LEVELS: [&str; 4] = [
    "READ UNCOMMITTED",
    "READ COMMITTED",
    "REPEATABLE READ",
    "SNAPSHOT",
];

pub(super) fn statement(parser: &mut Parser) -> Parsed<Option<Statement>> {
    let statement = if accept_verb(parser, "BEGIN") || accept(parser, "START TRANSACTION") {
        Statement::Begin {
            read_only: modes(parser)?,
        }
    } else if accept_verb(parser, "COMMIT") || accept_verb(parser, "END") {
        end(parser, Statement::Commit)?
    } else if accept_verb(parser, "ROLLBACK") || accept_verb(parser, "ABORT") {
        match accept(parser, "TO") {
            true => Statement::RollbackTo(savepoint(parser)?),
            false => end(parser, Statement::Rollback)?,
        }
    } else if accept(parser, "SAVEPOINT") {
        Statement::Savepoint(plain_name(parser)?)
    } else if accept(parser, "RELEASE") {
        Statement::Release(savepoint(parser)?)
    } else {
        return Ok(None);
    };
    Ok(Some(statement))
}

fn accept_verb(parser: &mut Parser, verb: &str) -> bool {
    let is_there = accept(parser, verb);
    if is_there && !accept(parser, "WORK") {
        accept(parser, "TRANSACTION");
    }
    is_there
}

/// Reads the modes of a transaction, and gives whether it is read-only, if that was said.
pub(super) fn modes(parser: &mut Parser) -> Parsed<Option<bool>> {
    let mut read_only = None;
    while !is_at_end(parser) {
        if accept(parser, "ISOLATION LEVEL") {
            refuse_next(parser, &["SERIALIZABLE"])?;
            if !ISOLATION_LEVELS.iter().any(|level| accept(parser, level)) {
                return expected(parser, "an isolation level");
            }
        } else if let Some(chosen) = choose(parser, &[("READ ONLY", true), ("READ WRITE", false)]) {
            read_only = Some(chosen);
        } else if !accept(parser, "DEFERRABLE") && !accept(parser, "NOT DEFERRABLE") {
            return expected(parser, "ISOLATION LEVEL, READ ONLY or READ WRITE");
        }
        let _ = parser.consume_token(&Token::Comma);
    }
    Ok(read_only)
}

fn end(parser: &mut Parser, statement: Statement) -> Parsed<Statement> {
    refuse_next(parser, &["AND CHAIN", "PREPARED"])?;
    accept(parser, "AND NO CHAIN");
    Ok(statement)
}

fn savepoint(parser: &mut Parser) -> Parsed<String> {
    if matches!(parser.peek_nth_token_ref(1).token, Token::Word(_)) {
        accept(parser, "SAVEPOINT");
    }
    plain_name(parser)
}
