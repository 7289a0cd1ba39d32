//! The statements that create, explain and verify views, and the settings that new views take.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use sluicedb_catalog::{Ddl, Mode};

use super::grammar::query;
use super::words::{
    Parsed, accept, choose, expect, integer, invalid, is_next, name, names_in_brackets, next_span,
    options, refuse_next, string, unsupported, written_since,
};
use crate::{CreateView, Setting, Statement};

const SETTINGS: [(&str, Setting); 2] = [
    ("streaming_parallelism", Setting::Parallelism),
    ("streaming_max_parallelism", Setting::MaxParallelism),
];

/// The most vnodes that a job can have.
const PARALLELISM_MAX: usize = 32_768;

pub(super) fn statement(parser: &mut Parser, text: &str) -> Parsed<Option<Statement>> {
    for (verb, or_replace) in [("CREATE", false), ("CREATE OR REPLACE", true)] {
        if accept(parser, &format!("{verb} MATERIALIZED VIEW")) {
            return Ok(Some(Statement::CreateView(create_view(
                parser, text, or_replace, true,
            )?)));
        } else if accept(parser, &format!("{verb} VIEW")) {
            return Ok(Some(Statement::CreatePlainView(create_view(
                parser, text, or_replace, false,
            )?)));
        } else if accept(parser, &format!("EXPLAIN {verb} MATERIALIZED VIEW")) {
            return Ok(Some(Statement::ExplainNewView(create_view(
                parser, text, or_replace, true,
            )?)));
        }
    }
    for (word, setting) in SETTINGS {
        if let Some(resets) = choose(
            parser,
            &[
                (&format!("SET {word}"), false),
                (&format!("RESET {word}"), true),
            ],
        ) {
            let value = if resets { None } else { parallelism(parser)? };
            return Ok(Some(Statement::Set { setting, value }));
        }
    }
    Ok(if accept(parser, "EXPLAIN MATERIALIZED VIEW") {
        Some(Statement::ExplainView(name(parser)?))
    } else if accept(parser, "VERIFY") {
        accept(parser, "MATERIALIZED VIEW");
        Some(Statement::Verify(name(parser)?))
    } else if accept(parser, "CANCEL BUILD") {
        let ddl = Ddl::CancelBuild(name(parser)?);
        Some(Statement::Ddl {
            tag: "CANCEL BUILD",
            ddl,
        })
    } else {
        None
    })
}

fn parallelism(parser: &mut Parser) -> Parsed<Option<usize>> {
    if !parser.consume_token(&Token::Eq) {
        expect(parser, "TO")?;
    }
    if accept(parser, "DEFAULT") {
        return Ok(None);
    }
    let span = next_span(parser);
    let value = match string(parser) {
        Some(text) => text.parse().ok(),
        None => usize::try_from(integer::<i64>(parser, "a number or DEFAULT")?).ok(),
    };
    match value {
        Some(1..=PARALLELISM_MAX) => Ok(value),
        _ => invalid(
            span,
            format!("a parallelism must be from 1 to {PARALLELISM_MAX}, or DEFAULT"),
        ),
    }
}

fn create_view(
    parser: &mut Parser,
    text: &str,
    or_replace: bool,
    is_materialized: bool,
) -> Parsed<CreateView> {
    if or_replace && is_next(parser, "IF NOT EXISTS") {
        return invalid(
            next_span(parser),
            "OR REPLACE and IF NOT EXISTS exclude each other",
        );
    }
    let if_not_exists = accept(parser, "IF NOT EXISTS");
    let (name, mut mode) = (name(parser)?, None);
    let mut column_names = Vec::new();
    if parser.peek_token_ref().token == Token::LParen {
        column_names = names_in_brackets(parser)?;
    }
    if !is_materialized && is_next(parser, "WITH") {
        return unsupported(parser, "an option of an ordinary view");
    }
    if accept(parser, "WITH") {
        let span = next_span(parser);
        for (key, value) in options(parser)? {
            mode = match (key.as_str(), value.to_ascii_lowercase().as_str()) {
                ("mode", "deferred") => Some(Mode::Deferred),
                ("mode", "transactional") => Some(Mode::Transactional),
                ("mode", _) => {
                    let message =
                        format!("unknown mode '{value}'; use 'deferred' or 'transactional'");
                    return invalid(span, message);
                }
                _ => {
                    return invalid(
                        span,
                        format!("unknown option \"{key}\"; a view takes only mode"),
                    );
                }
            };
        }
    }
    parser.expect_keyword_is(Keyword::AS)?;
    let start = next_span(parser).start;
    let query = query(parser, column_names)?;
    let text = written_since(parser, text, start);
    refuse_next(
        parser,
        &[
            "WITH NO DATA",
            "WITH CHECK OPTION",
            "WITH LOCAL CHECK OPTION",
            "WITH CASCADED CHECK OPTION",
        ],
    )?;
    if is_materialized {
        accept(parser, "WITH DATA");
    }
    Ok(CreateView {
        or_replace,
        name,
        if_not_exists,
        mode,
        query,
        text,
    })
}
