//! What follows `CREATE INDEX`.

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use sluicedb_catalog::NewIndex;

use super::words::{
    Parsed, accept, expect, is_next, list, name, plain_name, refuse_next, unsupported,
};

pub(super) fn create_index(parser: &mut Parser) -> Parsed<NewIndex> {
    refuse_next(parser, &["CONCURRENTLY"])?;
    let if_not_exists = accept(parser, "IF NOT EXISTS");
    let is_named = if_not_exists || !is_next(parser, "ON");
    let own_name = is_named.then(|| plain_name(parser)).transpose()?;
    expect(parser, "ON")?;
    let relation = name(parser)?;
    if accept(parser, "USING") && !accept(parser, "btree") && !accept(parser, "hash") {
        return unsupported(parser, "an index method other than btree or hash");
    }
    parser.expect_token(&Token::LParen)?;
    let columns = list(parser, column)?;
    parser.expect_token(&Token::RParen)?;
    if is_next(parser, "WHERE") {
        return unsupported(parser, "a partial index");
    }
    refuse_next(parser, &["INCLUDE", "WITH", "TABLESPACE", "NULLS"])?;
    Ok(NewIndex {
        name: own_name,
        if_not_exists,
        relation,
        columns,
    })
}

fn column(parser: &mut Parser) -> Parsed<String> {
    if (0..2).any(|ahead| parser.peek_nth_token_ref(ahead).token == Token::LParen) {
        return unsupported(parser, "an index on an expression");
    }
    let column = plain_name(parser)?;
    refuse_next(parser, &["COLLATE"])?;
    // An index finds rows and gives no order, so these change nothing.
    let _ = accept(parser, "ASC") || accept(parser, "DESC");
    let _ = accept(parser, "NULLS FIRST") || accept(parser, "NULLS LAST");
    Ok(column)
}
