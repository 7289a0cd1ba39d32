//! The statements. Only queries are left to sqlparser, so nothing else that it knows can get in.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::Ident;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Span, Token};

use super::{Failure, fold, shape};
use crate::{DropKind, Error, Name, Query, Statement};

type Parsed<T> = Result<T, Failure>;

/// First words of statements that other databases have. Any other word is a syntax error.
const OTHER_STATEMENTS: &str = "ABORT ANALYZE BEGIN CALL CHECKPOINT CLOSE CLUSTER COMMENT COMMIT \
    COPY DEALLOCATE DECLARE DELETE DESC DESCRIBE DISCARD DO END EXECUTE EXPLAIN FETCH GRANT IMPORT \
    INSERT LISTEN LOAD LOCK MERGE MOVE NOTIFY PREPARE REASSIGN REFRESH REINDEX RELEASE RESET REVOKE \
    ROLLBACK SAVEPOINT SET SHOW START SUBSCRIBE TABLE TRUNCATE UNLISTEN UPDATE USE VACUUM VERIFY";

/// Words that come between `CREATE`, `ALTER` or `DROP` and the kind of object.
const MODIFIERS: &str = "OR REPLACE TEMP TEMPORARY UNLOGGED UNIQUE EXTERNAL UNBOUNDED FOREIGN \
    MATERIALIZED RECURSIVE GLOBAL LOCAL";

pub(super) fn statement(parser: &mut Parser) -> Parsed<Statement> {
    use Keyword::{ALTER, CREATE, DROP, MATERIALIZED, SOURCE, VIEW};

    let statement = if parser.parse_keywords(&[CREATE, SOURCE]) {
        create_source(parser)?
    } else if parser.parse_keywords(&[ALTER, SOURCE]) {
        let name = fold(&identifier(parser)?);
        parser.expect_keyword_is(Keyword::SET)?;
        let options = options(parser)?;
        Statement::AlterSource { name, options }
    } else if parser.parse_keywords(&[CREATE, MATERIALIZED, VIEW]) {
        create_view(parser)?
    } else if parser.parse_keywords(&[DROP, SOURCE]) {
        drop(parser, DropKind::Source)?
    } else if parser.parse_keywords(&[DROP, MATERIALIZED, VIEW]) {
        drop(parser, DropKind::View)?
    } else if parser.parse_keyword(Keyword::FLUSH) {
        Statement::Flush
    } else {
        Statement::Query(query(parser, Vec::new())?)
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

fn create_source(parser: &mut Parser) -> Parsed<Statement> {
    let if_not_exists = parser.parse_keywords(&[Keyword::IF, Keyword::NOT, Keyword::EXISTS]);
    let name = fold(&identifier(parser)?);
    if parser.peek_token_ref().token == Token::LParen {
        let refusal = Error::unsupported("a column list in CREATE SOURCE");
        return Err(refusal.at(next_span(parser)).into());
    }
    parser.expect_keyword_is(Keyword::WITH)?;
    Ok(Statement::CreateSource {
        name,
        if_not_exists,
        options: options(parser)?,
    })
}

fn create_view(parser: &mut Parser) -> Parsed<Statement> {
    let if_not_exists = parser.parse_keywords(&[Keyword::IF, Keyword::NOT, Keyword::EXISTS]);
    let name = name(parser)?;
    let mut column_names = Vec::new();
    if parser.consume_token(&Token::LParen) {
        column_names = list(parser, |parser| Ok(fold(&identifier(parser)?)))?;
        parser.expect_token(&Token::RParen)?;
    }
    if parser.parse_keyword(Keyword::WITH) {
        let span = next_span(parser);
        for (key, value) in options(parser)? {
            let refusal = match key.as_str() {
                "mode" if value.eq_ignore_ascii_case("deferred") => continue,
                "mode" => Error::unsupported(format_args!("mode = '{value}'")),
                _ => Error::invalid(format!("unknown option \"{key}\"; a view takes only mode")),
            };
            return Err(refusal.at(span).into());
        }
    }
    parser.expect_keyword_is(Keyword::AS)?;
    let query = query(parser, column_names)?;
    let span = next_span(parser);
    if parser.parse_keywords(&[Keyword::WITH, Keyword::NO, Keyword::DATA]) {
        return Err(Error::unsupported("WITH NO DATA").at(span).into());
    }
    let _ = parser.parse_keywords(&[Keyword::WITH, Keyword::DATA]);
    Ok(Statement::CreateView {
        name,
        if_not_exists,
        query,
    })
}

fn drop(parser: &mut Parser, kind: DropKind) -> Parsed<Statement> {
    let if_exists = parser.parse_keywords(&[Keyword::IF, Keyword::EXISTS]);
    let names = list(parser, |parser| match kind {
        DropKind::View => name(parser),
        DropKind::Source => Ok(Name {
            namespace: None,
            name: fold(&identifier(parser)?),
        }),
    })?;
    let behaviour = parser.parse_one_of_keywords(&[Keyword::CASCADE, Keyword::RESTRICT]);
    Ok(Statement::Drop {
        kind,
        names,
        if_exists,
        cascade: behaviour == Some(Keyword::CASCADE),
    })
}

fn query(parser: &mut Parser, column_names: Vec<String>) -> Parsed<Query> {
    let begins_query = parser.peek_token_ref().token == Token::LParen
        || word(parser, 0).is_some_and(|word| is_among(&word, "SELECT WITH VALUES"));
    if !begins_query {
        return match other_statement(parser) {
            Some(refusal) => Err(refusal.at(next_span(parser)).into()),
            None => expected(parser, "a statement such as SELECT"),
        };
    }
    let mut ast = parser.parse_query()?;
    shape::settle(&mut ast)?;
    Ok(Query {
        ast: Arc::from(ast),
        column_names,
    })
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
    let mut refusal = Error::unsupported(words.join(" "));
    if let ([verb, object], Error::Unsupported { message, .. }) = (&words[..], &mut refusal)
        && object == "VIEW"
        && verb != "ALTER"
    {
        message.push_str(&format!("; use {verb} MATERIALIZED VIEW"));
    }
    Some(refusal)
}

/// The unquoted word that is `ahead` tokens away, in upper case.
fn word(parser: &Parser, ahead: usize) -> Option<String> {
    match &parser.peek_nth_token_ref(ahead).token {
        Token::Word(word) if word.quote_style.is_none() => Some(word.value.to_ascii_uppercase()),
        _ => None,
    }
}

fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

fn options(parser: &mut Parser) -> Parsed<BTreeMap<String, String>> {
    let mut options = BTreeMap::new();
    parser.expect_token(&Token::LParen)?;
    list(parser, |parser| {
        let key = identifier(parser)?;
        parser.expect_token(&Token::Eq)?;
        if options.insert(fold(&key), option_value(parser)?).is_some() {
            let message = format!("option \"{}\" is given more than once", fold(&key));
            return Err(Error::invalid(message).at(key.span).into());
        }
        Ok(())
    })?;
    parser.expect_token(&Token::RParen)?;
    Ok(options)
}

fn option_value(parser: &mut Parser) -> Parsed<String> {
    let value = match &parser.peek_token_ref().token {
        Token::SingleQuotedString(text)
        | Token::EscapedStringLiteral(text)
        | Token::UnicodeStringLiteral(text)
        | Token::Number(text, false) => text.clone(),
        Token::DollarQuotedString(text) => text.value.clone(),
        Token::Word(word) if matches!(word.keyword, Keyword::TRUE | Keyword::FALSE) => {
            word.value.to_ascii_lowercase()
        }
        _ => return expected(parser, "a value in single quotes"),
    };
    parser.advance_token();
    Ok(value)
}

fn name(parser: &mut Parser) -> Parsed<Name> {
    let first = fold(&identifier(parser)?);
    Ok(if parser.consume_token(&Token::Period) {
        Name {
            namespace: Some(first),
            name: fold(&identifier(parser)?),
        }
    } else {
        Name {
            namespace: None,
            name: first,
        }
    })
}

fn identifier(parser: &mut Parser) -> Parsed<Ident> {
    match &parser.peek_token_ref().token {
        Token::Word(word)
            if !word.value.is_empty()
                && !matches!(word.keyword, Keyword::WITH | Keyword::AS | Keyword::SELECT) =>
        {
            Ok(parser.parse_identifier()?)
        }
        _ => expected(parser, "a name"),
    }
}

fn list<T>(parser: &mut Parser, mut item: impl FnMut(&mut Parser) -> Parsed<T>) -> Parsed<Vec<T>> {
    let mut items = vec![item(parser)?];
    while parser.consume_token(&Token::Comma) {
        items.push(item(parser)?);
    }
    Ok(items)
}

fn next_span(parser: &Parser) -> Span {
    parser.peek_token_ref().span
}

fn expected<T>(parser: &Parser, what: &str) -> Parsed<T> {
    Ok(parser.expected_ref(what, parser.peek_token_ref())?)
}
