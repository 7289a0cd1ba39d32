//! Creates tables of every kind.

use std::sync::Arc;

use sluicedb_catalog::{Catalog, NewColumn, NewKind, NewTable, ObjectKind, Table, TableKind};
use sluicedb_rows::{Column, ColumnType};

use super::{Notes, Transaction, find, name_is_taken};
use crate::definitions::Definitions;
use crate::error::refuse;

use crate::{Error, Result};

/// As in PostgreSQL.
const COLUMNS_MAX: usize = 1600;

impl Transaction {
    pub(super) fn create_table(&self, draft: &mut Definitions, new: NewTable) -> Result<Notes> {
        if let Some(outcome) = name_is_taken(&draft.catalog, &new.name, new.if_not_exists) {
            return outcome;
        }
        let mut table = Table {
            id: self.shared.new_id()?,
            counters_id: self.shared.new_id()?,
            namespace: new.name.namespace().to_owned(),
            name: new.name.name,
            kind: TableKind::Plain,
            columns: Vec::new(),
            rules: Vec::new(),
            primary_key: Vec::new(),
            indexes: Vec::new(),
        };
        for column in new.columns {
            add_column(&draft.catalog, &mut table, column)?;
        }
        table.primary_key = positions(&table, &new.primary_key)?;
        table.kind = resolve_kind(&table, new.kind)?;
        let source = table.archived().and_then(|own| own.source);
        if source.is_some_and(|id| !draft.catalog.tables.contains_key(&id)) {
            return refuse("the source of the rollup has been dropped");
        }
        let required = match table.kind {
            TableKind::Dictionary => vec![0, 1],
            TableKind::RingBuffer { .. } => Vec::new(),
            TableKind::Plain | TableKind::Series { .. } | TableKind::Archive(_) => {
                table.key().to_vec()
            }
        };
        required
            .into_iter()
            .for_each(|at| table.rules[at].not_null = true);
        if let Some((at, _)) = table.watermark() {
            table.rules[at].not_null = true;
        }
        draft.catalog_mut().tables.insert(table.id, Arc::new(table));
        Ok(Vec::new())
    }
}

pub(super) fn add_column(catalog: &Catalog, table: &mut Table, new: NewColumn) -> Result<()> {
    let NewColumn {
        name,
        column_type,
        mut rules,
        dictionary,
    } = new;
    if position(table, &name).is_ok() {
        return refuse(format!(
            "column \"{name}\" of \"{}\" already exists",
            table.full_name()
        ));
    }
    if table.columns.len() == COLUMNS_MAX {
        return Err(Error::TooLarge(format!(
            "a table can have at most {COLUMNS_MAX} columns"
        )));
    }
    if let Some(dictionary) = dictionary {
        let Some(id) = find(catalog, ObjectKind::Dictionary, &dictionary, false)? else {
            return refuse(format!("dictionary \"{dictionary}\" does not exist"));
        };
        let held = catalog.tables[&id].columns[1].column_type;
        if held != column_type {
            return refuse(format!(
                "column \"{name}\" is {column_type}, but dictionary \"{dictionary}\" holds {held}"
            ));
        }
        rules.dictionary = Some(id);
    }
    table
        .columns
        .push(Column::new(table.columns.len() as u32, name, column_type));
    table.rules.push(rules);
    Ok(())
}

pub(super) fn position(table: &Table, column: &str) -> Result<usize> {
    match table.columns.iter().position(|own| own.name == column) {
        Some(at) => Ok(at),
        None => refuse(format!(
            "column \"{column}\" of \"{}\" does not exist",
            table.full_name()
        )),
    }
}

fn positions(table: &Table, columns: &[String]) -> Result<Vec<usize>> {
    let find = |(index, name): (usize, &String)| match columns[..index].contains(name) {
        true => refuse(format!("column \"{name}\" appears twice in the key")),
        false => position(table, name),
    };
    columns.iter().enumerate().map(find).collect()
}

fn resolve_kind(table: &Table, kind: NewKind) -> Result<TableKind> {
    use ColumnType::{BigInt, Integer, SmallInt, Timestamp, TimestampTz, UnsignedBigInt};
    match kind {
        NewKind::Plain => Ok(TableKind::Plain),
        NewKind::Archive(archived) => Ok(TableKind::Archive(archived)),
        NewKind::Dictionary => match table.columns[1].column_type {
            held if !held.has_equal_forms() => Ok(TableKind::Dictionary),
            held => refuse(format!(
                "a dictionary can't hold {held}, whose equal values may differ"
            )),
        },
        _ if !table.primary_key.is_empty() => {
            refuse("a ring buffer or a series can't have a primary key")
        }
        NewKind::RingBuffer {
            capacity,
            partition_by,
        } => Ok(TableKind::RingBuffer {
            capacity,
            partition_by: positions(table, &partition_by)?,
        }),
        NewKind::Series {
            key: name,
            precision,
        } => {
            let key = position(table, &name)?;
            match (table.columns[key].column_type, precision) {
                (Timestamp | TimestampTz, _)
                | (SmallInt | Integer | BigInt | UnsignedBigInt, None) => {
                    let precision = precision.unwrap_or_default();
                    Ok(TableKind::Series { key, precision })
                }
                (own, None) => refuse(format!(
                    "the key of a series must be an integer or a timestamp, and \"{name}\" is {own}"
                )),
                (own, Some(_)) => refuse(format!(
                    "only a series of timestamps has a precision, and \"{name}\" is {own}"
                )),
            }
        }
    }
}
