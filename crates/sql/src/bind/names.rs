//! Unique names, matching of names, and the names of output columns.

use std::slice;

use datafusion::sql::sqlparser::ast::{
    AccessExpr, DataType, Expr, Ident, ObjectName, ObjectNamePart, Query, SelectItem, SetExpr,
    TimezoneInfo, TrimWhereField,
};

use crate::syntax::fold;
use crate::{Error, Result};

/// Comes before the number that makes a name unique, so that messages can leave both out.
const MARK: char = '\u{1f}';

/// A unique name that reads as `name` and is safe to put in SQL text.
pub(super) fn marked(name: &str, number: usize) -> Ident {
    let name = name.replace(['"', '\\', '.'], "_");
    Ident::with_quote('"', format!("{name}{MARK}{number}"))
}

/// A message with unique names turned back into the user's.
pub(crate) fn without_marks(message: &str) -> String {
    let mut pieces = message.split(MARK);
    let first = pieces.next();
    let rest = pieces.map(|piece| piece.trim_start_matches(|c: char| c.is_ascii_digit()));
    first.into_iter().chain(rest).collect()
}

/// How closely a name must match. Exact matches are sought first.
#[derive(Clone, Copy)]
pub(super) enum Match {
    Exact,
    AnyCase,
}

impl Match {
    pub(super) const IN_ORDER: [Self; 2] = [Self::Exact, Self::AnyCase];

    pub(super) fn holds(self, written: &Ident, name: &str) -> bool {
        let folded = written.value.bytes().map(|byte| byte.to_ascii_lowercase());
        match self {
            _ if written.quote_style.is_some() => written.value == name,
            Self::Exact => folded.eq(name.bytes()),
            Self::AnyCase => written.value.to_lowercase() == name.to_lowercase(),
        }
    }
}

/// The items that match exactly, or else those that match without regard to case.
pub(super) fn best_matches<T>(items: &[T], matches: impl Fn(&T, Match) -> bool) -> Vec<&T> {
    let found = |rule| items.iter().filter(|item| matches(item, rule)).collect();
    Match::IN_ORDER
        .into_iter()
        .map(found)
        .find(|found: &Vec<_>| !found.is_empty())
        .unwrap_or_default()
}

/// The name that an alias gives.
pub(super) fn alias(identifier: &Ident) -> Result<String> {
    check_quotes(identifier)?;
    Ok(fold(identifier))
}

/// The parser takes a string for a name, where PostgreSQL would join it to the one before.
fn check_quotes(identifier: &Ident) -> Result<()> {
    if identifier.quote_style == Some('\'') || identifier.value.is_empty() {
        let message = format!("expected a name, found {identifier}");
        return Err(Error::invalid(message).at(identifier.span));
    }
    Ok(())
}

pub(super) fn parts(name: &ObjectName) -> Result<Vec<Ident>> {
    let part = |part: &ObjectNamePart| {
        let identifier = part.as_ident().ok_or_else(|| Error::unsupported(name))?;
        check_quotes(identifier)?;
        Ok(identifier.clone())
    };
    name.0.iter().map(part).collect()
}

/// None unless the expression is a name.
pub(super) fn path_of(expr: &Expr) -> Option<&[Ident]> {
    match expr {
        Expr::Identifier(name) => Some(slice::from_ref(name)),
        Expr::CompoundIdentifier(path) => Some(path),
        _ => None,
    }
}

pub(super) fn dotted(parts: &[Ident]) -> String {
    parts.iter().map(fold).collect::<Vec<_>>().join(".")
}

/// What PostgreSQL calls a select item that has no alias.
pub fn column_name(expr: &Expr) -> String {
    own_name(expr)
        .or_else(|| weak_name(expr))
        .unwrap_or_else(|| "?column?".to_owned())
}

/// A name that survives a cast.
fn own_name(expr: &Expr) -> Option<String> {
    let name = match expr {
        Expr::Identifier(identifier) => return Some(fold(identifier)),
        Expr::CompoundIdentifier(parts) => return parts.last().map(fold),
        Expr::CompoundFieldAccess { root, access_chain } => {
            let field = access_chain.iter().rev().find_map(|access| match access {
                AccessExpr::Dot(field) => Some(field),
                AccessExpr::Subscript(_) => None,
            });
            return own_name(field.unwrap_or(root));
        }
        Expr::Function(function) => return function.name.0.last()?.as_ident().map(fold),
        Expr::Nested(expr) | Expr::Cast { expr, .. } | Expr::Collate { expr, .. } => {
            return own_name(expr);
        }
        Expr::Case { else_result, .. } => return own_name(else_result.as_ref()?),
        Expr::Subquery(query) => return first_column_name(query),
        Expr::Exists { negated: false, .. } => "exists",
        Expr::Extract { .. } => "extract",
        Expr::Ceil { .. } => "ceil",
        Expr::Floor { .. } => "floor",
        Expr::Position { .. } => "position",
        Expr::Overlay { .. } => "overlay",
        Expr::AtTimeZone { .. } => "timezone",
        Expr::Array(_) => "array",
        Expr::Tuple(_) => "row",
        Expr::Substring { shorthand, .. } if *shorthand => "substr",
        Expr::Substring { .. } => "substring",
        Expr::Trim { trim_where, .. } => match trim_where {
            Some(TrimWhereField::Leading) => "ltrim",
            Some(TrimWhereField::Trailing) => "rtrim",
            _ => "btrim",
        },
        _ => return None,
    };
    Some(name.to_owned())
}

fn weak_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Nested(expr) => weak_name(expr),
        Expr::Cast { data_type, .. } => Some(type_name(data_type)),
        Expr::TypedString(literal) => Some(type_name(&literal.data_type)),
        Expr::Interval(_) => Some("interval".to_owned()),
        Expr::Case { .. } => Some("case".to_owned()),
        _ => None,
    }
}

fn first_column_name(query: &Query) -> Option<String> {
    let mut body = &*query.body;
    loop {
        body = match body {
            SetExpr::Query(inner) => &inner.body,
            SetExpr::SetOperation { left, .. } => left,
            SetExpr::Select(select) => {
                return match select.projection.first()? {
                    SelectItem::UnnamedExpr(expr) => Some(column_name(expr)),
                    SelectItem::ExprWithAlias { alias, .. } => Some(fold(alias)),
                    _ => None,
                };
            }
            _ => return Some("column1".to_owned()),
        };
    }
}

/// The name of a type in PostgreSQL's catalog.
fn type_name(data_type: &DataType) -> String {
    let written = data_type.to_string().to_ascii_lowercase();
    let name = match data_type {
        DataType::Timestamp(_, TimezoneInfo::WithTimeZone | TimezoneInfo::Tz) => "timestamptz",
        DataType::Timestamp(..) => "timestamp",
        DataType::Time(..) => "time",
        _ => match written.split('(').next().unwrap_or_default() {
            "boolean" => "bool",
            "smallint" => "int2",
            "int" | "integer" => "int4",
            "bigint" => "int8",
            "real" => "float4",
            "float" | "double" | "double precision" => "float8",
            "decimal" | "dec" => "numeric",
            "character varying" => "varchar",
            "char" | "character" => "bpchar",
            other => other,
        },
    };
    name.to_owned()
}
