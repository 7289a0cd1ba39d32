//! The functions that clients call about the server and its catalog, in plain SQL.

use datafusion::sql::sqlparser::ast::Expr;
use sluicedb::Result;
use sluicedb::serving::{invalid, unsupported};
use sluicedb_catalog::DEFAULT_NAMESPACE;
use sluicedb_sql::expression;

use super::model::{Model, attributes, quoted, role_oid};
use super::rewrite::Context;
use super::spelling::{
    is_among, literal, lookup, name_parts, string, text, texts, vector_as_array,
};
use super::{PG_CATALOG, casts, privileges, stock};
use crate::DATABASE;

const NO_TEXT: &str = "CAST(NULL AS TEXT)";
const SIZE: &str = "CASE WHEN abs($1) < 10240 THEN $1 || ' bytes'
    WHEN abs($1) < 10485248 THEN round($1 / 1024.0) || ' kB'
    WHEN abs($1) < 10736893952 THEN round($1 / 1048576.0) || ' MB'
    WHEN abs($1) < 10994579406848 THEN round($1 / 1073741824.0) || ' GB'
    ELSE round($1 / 1099511627776.0) || ' TB' END";
/// Of a type and its modifier, with the type's plain name.
const TYPE_NAME: &str = "CASE WHEN $2 >= 4 AND $1 IN (1700, 1231)
        THEN replace($3, 'numeric', 'numeric(' || ($2 - 4) / 65536 || ',' || ($2 - 4) % 65536 || ')')
    WHEN $2 >= 4 AND $1 = 1043 THEN 'character varying(' || ($2 - 4) || ')'
    ELSE $3 END";

/// What takes the place of a call, if it is one of these.
pub(super) fn spell_out(
    context: &Context,
    name: &str,
    arguments: &[&Expr],
) -> Result<Option<Expr>> {
    let (sight, plain) = (context.sight, |template: &str| {
        expression(template, arguments)
    });
    let as_text = |value: &Expr| expression("CAST($1 AS TEXT)", &[value]);
    Ok(Some(match (name, arguments) {
        ("version", []) => text(format_args!(
            "PostgreSQL {}",
            sight.settings.get("server_version")?.1
        )),
        ("current_user" | "session_user" | "user" | "current_role", []) => {
            text(sight.catalog.grantee_name(sight.user).unwrap_or_default())
        }
        ("current_database" | "current_catalog", []) => text(DATABASE),
        ("current_schema", []) => text(DEFAULT_NAMESPACE),
        ("current_schemas", [implicit]) => expression(
            "CASE WHEN $1 THEN $2 ELSE $3 END",
            &[
                implicit,
                &texts([PG_CATALOG, DEFAULT_NAMESPACE]),
                &texts([DEFAULT_NAMESPACE]),
            ],
        ),
        ("current_setting", [name, rest @ ..]) if rest.len() < 2 => match literal(name) {
            Some(name) if rest.iter().all(|own| literal(own) == Some("false")) => {
                text(sight.settings.get(&name.to_lowercase())?.1)
            }
            _ => {
                let all = sight
                    .settings
                    .all()
                    .map(|(name, value)| (name.to_lowercase(), value));
                lookup(&expression("lower($1)", &[name]), all)
            }
        },
        ("pg_backend_pid", []) => plain(&context.connection.to_string()),
        ("pg_client_encoding", []) | ("pg_encoding_to_char", [_]) => text("UTF8"),
        ("pg_is_in_recovery", [])
        | ("pg_relation_is_publishable" | "pg_is_other_temp_schema", [_]) => plain("false"),
        ("pg_my_temp_schema", []) => plain("0"),
        ("pg_type_is_visible" | "pg_function_is_visible" | "pg_collation_is_visible", [_]) => {
            plain("true")
        }
        ("obj_description" | "col_description" | "shobj_description", [_] | [_, _])
        | ("pg_get_ruledef" | "pg_get_triggerdef" | "pg_get_partkeydef", [_] | [_, _])
        | (
            "pg_get_function_result"
            | "pg_get_function_arguments"
            | "pg_get_statisticsobjdef_columns",
            [_],
        )
        | ("pg_tablespace_location", [_]) => plain(NO_TEXT),
        (
            "pg_table_size" | "pg_relation_size" | "pg_total_relation_size" | "pg_database_size",
            [_],
        ) => plain("CAST(NULL AS BIGINT)"),
        ("pg_size_pretty", [_]) => plain(SIZE),
        ("pg_get_expr", [text, _] | [text, _, _]) => as_text(text),
        ("quote_ident", [name]) => quote_ident(&as_text(name)),
        ("quote_literal", [value]) => quote_literal(value),
        // The engine's own lacks `%I`, which needs PostgreSQL's reserved words.
        ("format", [pattern, values @ ..])
            if let Some(pattern) = literal(pattern).filter(|own| own.contains("%I")) =>
        {
            format(pattern, values)?
        }
        ("parse_ident", [name]) => {
            texts(name_parts(literal(name).ok_or_else(|| {
                unsupported("parse_ident of anything but a literal")
            })?)?)
        }
        ("array_lower", [_, _]) => plain("CASE WHEN array_length($1, $2) > 0 THEN 1 END"),
        ("generate_subscripts", [array, dimension]) => {
            match vector_as_array(array).filter(|_| context.reads_catalog()) {
                Some(array) => expression(
                    "generate_series(0, array_length($1, $2) - 1)",
                    &[&array, dimension],
                ),
                None => plain("generate_series(1, array_length($1, $2))"),
            }
        }
        // It goes by the look of a value, which is right only for those of a sequence.
        ("json_build_object", _)
            if context.reads("pg_sequence") && arguments.len().is_multiple_of(2) =>
        {
            json_object(arguments)
        }
        _ if privileges::FUNCTIONS.contains(&name) => {
            return privileges::spell_out(context.model(), name, arguments);
        }
        _ if name.starts_with("pg_") || name.starts_with("to_reg") || name == "format_type" => {
            return look_up(context.model(), name, arguments);
        }
        _ => return Ok(None),
    }))
}

fn look_up(model: &Model, name: &str, arguments: &[&Expr]) -> Result<Option<Expr>> {
    let pair =
        |a: &Expr, b: &Expr| expression("CAST($1 AS TEXT) || '/' || CAST($2 AS TEXT)", &[a, b]);
    let class = |given: &Expr| casts::reference(model, "regclass", given, false);
    let definitions = || {
        model
            .indexes()
            .map(|(index, key)| (index.oid, index.index_definition(key)))
    };
    Ok(Some(match (name, arguments) {
        ("pg_get_userbyid", [oid]) => lookup(
            oid,
            model.roles.iter().map(|(&id, name)| (role_oid(id), name)),
        ),
        ("pg_table_is_visible", [oid]) => {
            let visible = model
                .classes
                .iter()
                .filter(|own| own.namespace == DEFAULT_NAMESPACE);
            is_among(oid, visible.map(|own| own.oid))
        }
        ("format_type", [oid, modifier]) => {
            let plain = lookup(
                oid,
                stock::types().map(|(oid, name)| (oid, stock::sql_name(name))),
            );
            let [oid, modifier] =
                [oid, modifier].map(|own| expression("CAST($1 AS INTEGER)", &[own]));
            expression(TYPE_NAME, &[&oid, &modifier, &plain])
        }
        ("pg_get_viewdef", [view] | [view, _]) => {
            let queries = model
                .classes
                .iter()
                .filter_map(|own| Some((own.oid, format!(" {};", own.query.as_ref()?))));
            lookup(&class(view)?, queries)
        }
        ("pg_get_indexdef", [oid]) => lookup(oid, definitions()),
        ("pg_get_indexdef", [oid, number, _]) => {
            let whole = definitions().map(|(oid, text)| (format!("{oid}/0"), text));
            let columns = attributes(model.indexes().map(|(index, _)| index));
            let columns = columns
                .map(|(index, number, own)| (format!("{}/{number}", index.oid), quoted(&own.name)));
            lookup(&pair(oid, number), whole.chain(columns))
        }
        ("pg_get_constraintdef", [oid] | [oid, _]) => {
            let keys = model
                .primary_keys()
                .map(|(own, _)| (own.oid, format!("PRIMARY KEY ({})", own.column_list())));
            lookup(oid, keys)
        }
        ("pg_get_serial_sequence", [table, column]) => {
            let sequences = attributes(&model.classes).filter_map(|(class, _, own)| {
                let name = format!(
                    "{}.{}",
                    quoted(&class.namespace),
                    quoted(&own.sequence.as_ref()?.1)
                );
                Some((format!("{}/{}", class.oid, own.name), name))
            });
            lookup(&pair(&class(table)?, column), sequences)
        }
        (_, [given]) if casts::is_reference(name.trim_start_matches("to_")) => {
            casts::find(model, name.trim_start_matches("to_"), given, false)?
        }
        _ => return Ok(None),
    }))
}

fn quote_ident(name: &Expr) -> Expr {
    expression(
        "CASE WHEN $1 ~ '^[a-z_][a-z0-9_]*$' AND NOT $2 THEN $1 ELSE '\"' || replace($1, '\"', '\"\"') || '\"' END",
        &[name, &is_among(name, stock::reserved_words())],
    )
}

fn quote_literal(value: &Expr) -> Expr {
    let template = r"CASE WHEN strpos($1, '\') > 0 THEN 'E''' ELSE '''' END
        || replace(replace($1, '\', '\\'), '''', '''''') || ''''";
    expression(template, &[&expression("CAST($1 AS TEXT)", &[value])])
}

/// A call of any number of arguments.
fn call(name: &str, arguments: &[Expr]) -> Expr {
    let places: Vec<_> = (1..=arguments.len())
        .map(|number| format!("${number}"))
        .collect();
    expression(
        &format!("{name}({})", places.join(", ")),
        &arguments.iter().collect::<Vec<_>>(),
    )
}

fn format(mut rest: &str, values: &[&Expr]) -> Result<Expr> {
    // The cast is there to fail.
    const NAME: &str = "CASE WHEN $1 IS NULL THEN CAST(CAST(concat('NULL for %I', $1) AS UUID) AS TEXT) ELSE concat($1) END";
    let (mut pieces, mut values) = (Vec::new(), values.iter());
    let mut next = || {
        values
            .next()
            .ok_or_else(|| invalid("too few arguments for format()"))
    };
    while let Some((before, after)) = rest.split_once('%') {
        pieces.push(string(before));
        pieces.push(match after.bytes().next() {
            Some(b'%') => string('%'),
            Some(b's') => (*next()?).clone(),
            Some(b'I') => quote_ident(&expression(NAME, &[next()?])),
            Some(b'L') => {
                let shown = expression("CASE WHEN $1 IS NOT NULL THEN concat($1) END", &[next()?]);
                expression("coalesce($1, 'NULL')", &[&quote_literal(&shown)])
            }
            _ => return Err(unsupported("a format other than %s, %I, %L and %%")),
        });
        rest = &after[1..];
    }
    pieces.push(string(rest));
    Ok(call("concat", &pieces))
}

fn json_object(arguments: &[&Expr]) -> Expr {
    const MEMBER: &str = r#"'"' || $1 || '":' || CASE WHEN $2 IS NULL THEN 'null'
        WHEN $2 ~ '^(true|false|-?[0-9]+)$' THEN $2 ELSE '"' || replace($2, '"', '\"') || '"' END"#;
    let member = |pair: &[&Expr]| {
        expression(
            MEMBER,
            &[pair[0], &expression("CAST($1 AS TEXT)", &[pair[1]])],
        )
    };
    let members: Vec<_> = [string(',')]
        .into_iter()
        .chain(arguments.chunks(2).map(member))
        .collect();
    expression("('{' || $1 || '}')", &[&call("concat_ws", &members)])
}
