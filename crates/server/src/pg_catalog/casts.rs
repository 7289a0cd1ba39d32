//! Casts to the types that only the catalog has.

use datafusion::sql::sqlparser::ast::{DataType, Expr};
use sluicedb::serving::invalid;
use sluicedb::{ColumnType, Result};
use sluicedb_catalog::DEFAULT_NAMESPACE;
use sluicedb_sql::expression;

use super::model::{Model, attributes, quoted, role_oid};
use super::spelling::{literal, lookup, name_parts, string, text};
use super::table::{IDS, Table};
use super::{PG_CATALOG, stock};

/// The tables of the catalog itself are numbered from here.
const FIRST_CATALOG_OID: i64 = 11_000;

/// The name of a type that only the catalog may have, without its schema.
pub(super) fn special_name(own: &DataType) -> Option<String> {
    use DataType::{Array, Char, Character, Custom, Regclass};
    let is_special = matches!(
        own,
        Custom(..) | Regclass | Array(_) | Char(None) | Character(None)
    );
    let name = is_special.then(|| own.to_string().to_lowercase().replace('"', ""))?;
    Some(name.strip_prefix("pg_catalog.").unwrap_or(&name).to_owned())
}

pub(super) fn is_reference(name: &str) -> bool {
    matches!(name, "regclass" | "regtype" | "regnamespace" | "regrole")
}

/// A cast to a type that is no reference, in our own types.
pub(super) fn plain(value: &Expr, name: &str, written: &DataType) -> Option<Expr> {
    let (element, brackets) = name
        .strip_suffix("[]")
        .map_or((name, ""), |own| (own, "[]"));
    let own = match (element, brackets) {
        ("char" | "character", "") => {
            return Some(expression("left(CAST($1 AS TEXT), 1)", &[value]));
        }
        ("regproc", "") => {
            return literal(value).map(|own| text(own.trim_start_matches("pg_catalog.")));
        }
        ("name" | "bpchar" | "char", _) => ColumnType::Text,
        ("oid", _) => ColumnType::Integer,
        _ if name.len() < written.to_string().len() => element.parse().ok()?,
        _ => return None,
    };
    Some(expression(
        &format!("CAST($1 AS {own}{brackets})"),
        &[value],
    ))
}

/// A number, the name that it is shown as, and the other names that find it.
type Entry = (i64, String, Vec<String>);

fn in_namespace(oid: i64, namespace: &str, name: &str) -> Entry {
    let (name, full) = (
        quoted(name),
        format!("{}.{}", quoted(namespace), quoted(name)),
    );
    match namespace {
        DEFAULT_NAMESPACE | PG_CATALOG => (oid, name, vec![full]),
        _ => (oid, full, Vec::new()),
    }
}

fn entries(model: &Model, kind: &str) -> Vec<Entry> {
    match kind {
        "regclass" => {
            let classes = model
                .classes
                .iter()
                .map(|own| in_namespace(own.oid, &own.namespace, &own.name));
            let sequences = attributes(&model.classes).filter_map(|(class, _, own)| {
                own.sequence
                    .as_ref()
                    .map(|(oid, name)| in_namespace(*oid, &class.namespace, name))
            });
            let built_in = Table::all().iter().map(|own| &own.relation).map(|own| {
                in_namespace(
                    FIRST_CATALOG_OID + i64::from(own.id - IDS.start),
                    &own.namespace,
                    &own.name,
                )
            });
            classes.chain(sequences).chain(built_in).collect()
        }
        "regtype" => {
            let entry = |(oid, name): (i32, &str)| {
                let mut others = vec![name.to_owned(), format!("{PG_CATALOG}.{name}")];
                others.extend(name.strip_prefix('_').map(|element| format!("{element}[]")));
                others.extend((name == "int4").then(|| "int".to_owned()));
                (oid.into(), stock::sql_name(name), others)
            };
            stock::types().map(entry).collect()
        }
        "regnamespace" => model
            .namespaces
            .iter()
            .map(|own| (own.oid, quoted(&own.name), Vec::new()))
            .collect(),
        _ => model
            .roles
            .iter()
            .map(|(&id, name)| (role_oid(id), quoted(name), Vec::new()))
            .collect(),
    }
}

/// What a name or a number refers to, as its number or else as its name. What is not there is NULL.
pub(super) fn find(model: &Model, kind: &str, value: &Expr, as_name: bool) -> Result<Expr> {
    let pairs = entries(model, kind)
        .into_iter()
        .flat_map(|(oid, name, others)| {
            let result = if as_name {
                name.clone()
            } else {
                oid.to_string()
            };
            let keys = [oid.to_string(), name].into_iter().chain(others);
            keys.map(move |key| (key, result.clone()))
        });
    let found = match literal(value) {
        Some(given) => {
            let key = match kind == "regtype" || given.parse::<u32>().is_ok() {
                true => given.trim().to_lowercase(),
                false => name_parts(given)?
                    .iter()
                    .map(|own| quoted(own))
                    .collect::<Vec<_>>()
                    .join("."),
            };
            let found = pairs.into_iter().find(|(own, _)| *own == key);
            found.map_or_else(|| expression("NULL", &[]), |(_, result)| string(result))
        }
        None => lookup(value, pairs),
    };
    Ok(expression(
        if as_name {
            "CAST($1 AS TEXT)"
        } else {
            "CAST($1 AS INTEGER)"
        },
        &[&found],
    ))
}

/// As [`find`], but a literal name has to be there.
pub(super) fn reference(model: &Model, kind: &str, value: &Expr, as_name: bool) -> Result<Expr> {
    let found = find(model, kind, value, as_name)?;
    match literal(value) {
        Some(name) if literal(&found).is_none() => {
            let noun = match kind {
                "regclass" => "relation",
                "regnamespace" => "schema",
                _ => &kind["reg".len()..],
            };
            Err(invalid(format_args!("{noun} \"{name}\" does not exist")))
        }
        _ => Ok(found),
    }
}
