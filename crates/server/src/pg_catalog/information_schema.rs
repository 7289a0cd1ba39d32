//! The tables of `information_schema`. Unlike PostgreSQL's they hold materialized views, since
//! some tools look nowhere else.

use sluicedb_rows::ColumnType;

use super::model::{Class, Model, attributes};
use super::stock::sql_name;
use super::table::{Definition, Row, row};
use crate::DATABASE;

/// What `columns` stands for in a statement that looks materialized views up by itself.
pub(super) const PLAIN_COLUMNS: &str = "columns without materialized views";

const COLUMNS: &str = "table_catalog table_schema table_name column_name ordinal_position:int
    column_default is_nullable data_type character_maximum_length:int character_octet_length:int
    numeric_precision:int numeric_precision_radix:int numeric_scale:int datetime_precision:int
    interval_type collation_name domain_schema domain_name udt_catalog udt_schema=pg_catalog udt_name
    is_identity identity_generation is_generated generation_expression is_updatable";
const KEY_COLUMNS: &str = "constraint_catalog constraint_schema constraint_name table_catalog
    table_schema table_name column_name ordinal_position:int position_in_unique_constraint:int";

#[rustfmt::skip]
pub(super) const ALL: &[Definition] = &[
    ("schemata", "catalog_name schema_name schema_owner", schemata),
    ("tables", "table_catalog table_schema table_name table_type is_insertable_into is_typed=NO",
     |model| tables(model, |_| true)),
    ("views", "table_catalog table_schema table_name view_definition is_updatable=NO",
     |model| tables(model, |own| own.kind == 'v')),
    ("columns", COLUMNS, |model| columns(model, |_| true)),
    (PLAIN_COLUMNS, COLUMNS, |model| columns(model, |own| own.kind != 'm')),
    ("table_constraints",
     "constraint_catalog constraint_schema constraint_name table_catalog table_schema table_name
      constraint_type is_deferrable=NO initially_deferred=NO enforced=YES",
     |model| keys(model, 1)),
    ("key_column_usage", KEY_COLUMNS, |model| keys(model, usize::MAX)),
    ("constraint_column_usage", KEY_COLUMNS, |model| keys(model, usize::MAX)),
    ("referential_constraints",
     "constraint_catalog constraint_schema constraint_name unique_constraint_catalog
      unique_constraint_schema unique_constraint_name match_option update_rule delete_rule",
     |_| Vec::new()),
    ("routines",
     "specific_schema specific_name routine_catalog routine_schema routine_name routine_type data_type",
     |_| Vec::new()),
];

fn yes_or_no(holds: bool) -> &'static str {
    if holds { "YES" } else { "NO" }
}

fn schemata(model: &Model) -> Vec<Row> {
    let rows = model.namespaces.iter().map(|own| {
        row![
            catalog_name = DATABASE,
            schema_name = own.name,
            schema_owner = model.role_name(own.owner)
        ]
    });
    rows.collect()
}

fn tables(model: &Model, is_listed: fn(&&Class) -> bool) -> Vec<Row> {
    let rows = model.relations().filter(is_listed).map(|own| {
        let kind = match own.kind {
            'm' => "MATERIALIZED VIEW",
            'v' => "VIEW",
            _ => "BASE TABLE",
        };
        row![
            table_catalog = DATABASE, table_schema = own.namespace, table_name = own.name,
            table_type = kind, view_definition maybe = own.query.as_ref(),
            is_insertable_into = yes_or_no(model.catalog.tables.contains_key(&own.id)),
        ]
    });
    rows.collect()
}

fn columns(model: &Model, is_listed: fn(&&Class) -> bool) -> Vec<Row> {
    let rows = attributes(model.relations().filter(is_listed)).map(|(class, number, own)| {
        let ((wire, modifier), rules) = (own.wire_type(), &own.rules);
        let (precision, radix, scale) = match own.column_type {
            ColumnType::SmallInt => (Some(16), Some(2), Some(0)),
            ColumnType::Integer => (Some(32), Some(2), Some(0)),
            ColumnType::BigInt => (Some(64), Some(2), Some(0)),
            ColumnType::Real => (Some(24), Some(2), None),
            ColumnType::Double => (Some(53), Some(2), None),
            ColumnType::Numeric { .. } | ColumnType::UnsignedBigInt => {
                let packed = Some(modifier - 4).filter(|_| modifier >= 0);
                (packed.map(|own| own >> 16), Some(10), packed.map(|own| own & 0xffff))
            }
            _ => (None, None, None),
        };
        let fraction = match own.column_type {
            ColumnType::Date => Some(0),
            ColumnType::Time | ColumnType::Timestamp | ColumnType::TimestampTz | ColumnType::Interval => Some(6),
            _ => None,
        };
        row![
            table_catalog = DATABASE, table_schema = class.namespace, table_name = class.name,
            column_name = own.name, ordinal_position = number,
            column_default maybe = rules.default.as_ref(), is_nullable = yes_or_no(!rules.not_null),
            data_type = own.column_type.element().map_or(sql_name(wire.name()), |_| "ARRAY".to_owned()),
            character_maximum_length maybe = rules.max_length, numeric_precision maybe = precision,
            numeric_precision_radix maybe = radix, numeric_scale maybe = scale,
            datetime_precision maybe = fraction, udt_catalog = DATABASE, udt_name = wire.name(),
            is_identity = yes_or_no(rules.generated.is_some()),
            identity_generation maybe = rules.generated.map(|own| if own.always { "ALWAYS" } else { "BY DEFAULT" }),
            is_generated = rules.formula.as_ref().map_or("NEVER", |_| "ALWAYS"),
            generation_expression maybe = rules.formula.as_ref(),
            is_updatable = yes_or_no(model.catalog.tables.contains_key(&class.id)),
        ]
    });
    rows.collect()
}

/// A row for each of the first columns of each primary key.
fn keys(model: &Model, columns: usize) -> Vec<Row> {
    let rows = model.primary_keys().flat_map(|(index, key)| {
        attributes([index])
            .take(columns)
            .map(|(index, number, own)| {
                row![
                    constraint_catalog = DATABASE,
                    constraint_schema = index.namespace,
                    constraint_name = index.name,
                    constraint_type = "PRIMARY KEY",
                    table_catalog = DATABASE,
                    table_schema = index.namespace,
                    table_name = key.table,
                    column_name = own.name,
                    ordinal_position = number,
                ]
            })
    });
    rows.collect()
}
