//! Small pieces of syntax trees, read and made.

use std::fmt::Display;

use datafusion::sql::sqlparser::ast::{
    DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, ObjectName, Value,
};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use sluicedb::Result;
use sluicedb::serving::invalid;
use sluicedb_sql::{expression, fold};

use super::PG_CATALOG;

pub(super) fn string(text: impl Display) -> Expr {
    Expr::value(Value::SingleQuotedString(text.to_string()))
}

/// A string that has a type.
pub(super) fn text(text: impl Display) -> Expr {
    expression("CAST($1 AS TEXT)", &[&string(text)])
}

pub(super) fn array_text(items: impl IntoIterator<Item = impl Display>) -> String {
    let in_quotes =
        |item: String| format!("\"{}\"", item.replace('\\', "\\\\").replace('"', "\\\""));
    let items: Vec<_> = items
        .into_iter()
        .map(|own| in_quotes(own.to_string()))
        .collect();
    format!("{{{}}}", items.join(","))
}

pub(super) fn texts(items: impl IntoIterator<Item = impl Display>) -> Expr {
    expression("CAST($1 AS TEXT[])", &[&string(array_text(items))])
}

/// The text that is paired with a key's, or NULL.
pub(super) fn lookup(
    key: &Expr,
    pairs: impl IntoIterator<Item = (impl Display, impl Display)>,
) -> Expr {
    let (keys, values): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
    expression(
        "($3)[array_position($2, CAST($1 AS TEXT))]",
        &[key, &texts(keys), &texts(values)],
    )
}

/// Whether a key's text is one of some.
pub(super) fn is_among(key: &Expr, keys: impl IntoIterator<Item = impl Display>) -> Expr {
    expression("(CAST($1 AS TEXT) = ANY($2))", &[key, &texts(keys)])
}

/// The characters of a string or number, perhaps under casts that leave them as they are.
pub(super) fn literal(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Nested(inner) => literal(inner),
        Expr::Cast {
            expr, data_type, ..
        } => literal(expr).filter(|text| match data_type {
            DataType::Text | DataType::Varchar(None) => true,
            DataType::Int(_) | DataType::Integer(_) | DataType::BigInt(_) => {
                text.parse().is_ok_and(|own: i32| own.to_string() == *text)
            }
            _ => false,
        }),
        Expr::Value(own) => match &own.value {
            Value::SingleQuotedString(text)
            | Value::EscapedStringLiteral(text)
            | Value::Number(text, _) => Some(text),
            Value::Boolean(holds) => Some(if *holds { "true" } else { "false" }),
            _ => None,
        },
        _ => None,
    }
}

/// The parts of a name that is given as text.
pub(super) fn name_parts(text: &str) -> Result<Vec<String>> {
    let parsed = Parser::new(&PostgreSqlDialect {})
        .try_with_sql(text)
        .and_then(|mut parser| {
            let name = parser.parse_object_name(false)?;
            parser.expect_token(&Token::EOF).map(|_| name)
        });
    let parts = parsed
        .ok()
        .and_then(|name| name.0.iter().map(|own| own.as_ident().map(fold)).collect());
    parts.ok_or_else(|| invalid(format_args!("string is not a valid name: \"{text}\"")))
}

/// An `int2vector` or `oidvector` is text here, as it is in a result, and is known by its column's name.
pub(super) fn vector_as_array(expr: &Expr) -> Option<Expr> {
    let name = match expr {
        Expr::Identifier(name) => fold(name),
        Expr::CompoundIdentifier(path) => fold(path.last()?),
        _ => return None,
    };
    let vectors = [
        "indkey",
        "indclass",
        "indoption",
        "indcollation",
        "proargtypes",
    ];
    (vectors.iter().any(|own| name.ends_with(own)))
        .then(|| expression("CAST(string_to_array($1, ' ') AS INTEGER[])", &[expr]))
}

pub(super) fn parts(name: &ObjectName) -> Vec<String> {
    name.0
        .iter()
        .filter_map(|part| part.as_ident().map(fold))
        .collect()
}

pub(super) fn plain_arguments(arguments: &[FunctionArg]) -> Option<Vec<&Expr>> {
    let plain = arguments.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    plain.collect()
}

/// None unless it is a plain call.
pub(super) fn arguments_of(call: &Function) -> Option<Vec<&Expr>> {
    match &call.args {
        _ if call.over.is_some() || call.filter.is_some() => None,
        FunctionArguments::None => Some(Vec::new()),
        FunctionArguments::List(list)
            if list.duplicate_treatment.is_none() && list.clauses.is_empty() =>
        {
            plain_arguments(&list.args)
        }
        _ => None,
    }
}

/// Takes `pg_catalog` off the name of a function, and gives the rest if that is one word.
pub(super) fn without_schema(name: &mut ObjectName) -> Option<String> {
    let mut path = parts(name);
    if path.len() == 2 && path[0] == PG_CATALOG {
        name.0.remove(0);
        path.remove(0);
    }
    path.pop().filter(|_| path.is_empty())
}
