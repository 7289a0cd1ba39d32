//! Renames schemas, tables, views and columns, and adds columns. No row is rewritten.

use std::sync::Arc;

use sluicedb_catalog::{Alteration, Catalog, DEFAULT_NAMESPACE, Name, NewColumn, Table, TableKind};

use super::access::grantee;
use super::tables::{add_column, position};
use super::{Notes, Transaction, already_exists, check_namespace_is_free, name_is_taken};
use crate::error::refuse;
use crate::tables::TableRows;
use crate::{Error, Result};

impl Transaction {
    pub(super) fn alter(
        &mut self,
        catalog: &mut Catalog,
        id: u32,
        alterations: Vec<Alteration>,
    ) -> Result<Notes> {
        let mut notes = Vec::new();
        for alteration in alterations {
            let table = catalog.tables.get(&id).map(|table| Table::clone(table));
            let table = match (alteration, table) {
                (Alteration::Rename(name), _) => {
                    rename(catalog, id, name)?;
                    continue;
                }
                (Alteration::Owner(_), _) if catalog.sources.contains_key(&id) => {
                    return refuse("a source has no owner but the superusers");
                }
                (Alteration::Owner(name), _) => {
                    catalog.set_owner(id, grantee(catalog, &name)?);
                    continue;
                }
                (_, None) => return refuse("only the columns of a table can be changed"),
                (_, Some(table)) if table.kind == TableKind::Dictionary => {
                    return refuse("the columns of a dictionary can't be changed");
                }
                (Alteration::SetComputed(column), Some(mut table)) => {
                    match position(&table, &column.name) {
                        Ok(at) => table.rules[at] = column.rules,
                        Err(_) => add_column(catalog, &mut table, column)?,
                    }
                    table
                }
                (Alteration::DropComputed(name), Some(mut table)) => {
                    let at = position(&table, &name)?;
                    table.rules.remove(at);
                    table.columns.remove(at);
                    table.columns[at..].iter_mut().for_each(|own| own.id -= 1);
                    table
                }
                (Alteration::RenameColumn { from, to }, Some(mut table)) => {
                    let at = position(&table, &from)?;
                    notes.extend(
                        column_is_taken(&table, &to, false)
                            .transpose()?
                            .into_iter()
                            .flatten(),
                    );
                    table.columns[at].name = to;
                    table
                }
                (
                    Alteration::AddColumn {
                        column,
                        if_not_exists,
                    },
                    Some(mut table),
                ) => {
                    match column_is_taken(&table, &column.name, if_not_exists) {
                        Some(outcome) => notes.extend(outcome?),
                        None => {
                            self.check_old_rows(id, &column)?;
                            add_column(catalog, &mut table, column)?;
                            self.intern_missing(&mut table)?;
                        }
                    }
                    table
                }
            };
            catalog.tables.insert(id, Arc::new(table));
        }
        Ok(notes)
    }

    /// Old rows show the last column's default, so its dictionary must have that.
    fn intern_missing(&mut self, table: &mut Table) -> Result<()> {
        if let Some(rules) = table.rules.last_mut()
            && let (Some(dictionary), Some(value)) = (rules.dictionary, &mut rules.missing)
        {
            *value = self.add_value(dictionary, value)?;
        }
        Ok(())
    }

    /// A column that needs a value of its own in each row can be added only while there are none.
    fn check_old_rows(&mut self, id: u32, column: &NewColumn) -> Result<()> {
        let cause = match &column.rules {
            rules if rules.generated.is_some() => "an identity column",
            rules if rules.not_null && rules.missing.is_none() => "NOT NULL without a default",
            _ => return Ok(()),
        };
        let table = self.table(id)?;
        self.proposal.wholly_read.insert(id);
        match TableRows::new(&table, &self.snapshot(), None).next_row()? {
            None => Ok(()),
            Some(_) => Err(Error::Constraint(format!(
                "can't add column \"{}\" to \"{}\": it is {cause}, and the table has rows",
                column.name,
                table.full_name()
            ))),
        }
    }
}

fn column_is_taken(table: &Table, column: &str, is_expected: bool) -> Option<Result<Notes>> {
    position(table, column).ok()?;
    let object = format!("column \"{column}\" of \"{}\"", table.full_name());
    Some(already_exists(object, is_expected))
}

fn rename(catalog: &mut Catalog, id: u32, name: String) -> Result<()> {
    let Some(relation) = catalog.relation(id) else {
        return rename_namespace(catalog, id, name);
    };
    let namespace = Some(relation.namespace.to_owned()).filter(|own| own != DEFAULT_NAMESPACE);
    let wanted = Name { namespace, name };
    name_is_taken(catalog, &wanted, false).transpose()?;
    if let Some(table) = catalog.tables.get_mut(&id) {
        Arc::make_mut(table).name = wanted.name;
    } else if let Some(view) = catalog.views.get_mut(&id) {
        Arc::make_mut(view).name = wanted.name;
    } else if let Some(view) = catalog.plain_views.get_mut(&id) {
        Arc::make_mut(view).name = wanted.name;
    }
    Ok(())
}

fn rename_namespace(catalog: &mut Catalog, id: u32, name: String) -> Result<()> {
    check_namespace_is_free(catalog, &name)?;
    let Some(namespace) = catalog.namespaces.get_mut(&id) else {
        return refuse("a source can't be renamed");
    };
    if namespace.name == DEFAULT_NAMESPACE {
        return refuse(format!("schema \"{DEFAULT_NAMESPACE}\" can't be renamed"));
    }
    let old = std::mem::replace(&mut Arc::make_mut(namespace).name, name.clone());
    for table in catalog
        .tables
        .values_mut()
        .filter(|own| own.namespace == old)
    {
        Arc::make_mut(table).namespace = name.clone();
    }
    for view in catalog
        .views
        .values_mut()
        .filter(|own| own.namespace == old)
    {
        Arc::make_mut(view).namespace = name.clone();
    }
    for view in catalog
        .plain_views
        .values_mut()
        .filter(|own| own.namespace == old)
    {
        Arc::make_mut(view).namespace = name.clone();
    }
    Ok(())
}
