//! The statements about archives. None can be rolled back, so none runs in a transaction block.

use std::sync::Arc;

use sluicedb_catalog::{
    Alteration, Catalog, ColumnRules, Ddl, Holder, NewColumn, ObjectKind, Table,
};
use sluicedb_sql::{ArchiveChange, ArchiveStatement, Name, NewArchive};

use super::Session;
use crate::archives::{Draft, Options, Stored, computed};
use crate::{Done, Error, Result};

/// None if nothing has the name. `wanted` is how the message calls what it must be.
fn find(catalog: &Catalog, name: &Name, wanted: Option<ObjectKind>) -> Result<Option<Arc<Table>>> {
    let Some(relation) = catalog.relation_named(name) else {
        return Ok(None);
    };
    match relation.holder {
        Holder::Table(table)
            if table.archived().is_some() && wanted.is_none_or(|kind| kind == relation.kind()) =>
        {
            Ok(Some(table.clone()))
        }
        _ => {
            let wanted = wanted.unwrap_or(ObjectKind::Archive).with_article();
            Err(Error::invalid(format_args!("\"{name}\" is not {wanted}")))
        }
    }
}

fn existing(catalog: &Catalog, name: &Name) -> Result<Arc<Table>> {
    let missing = || Error::invalid(format_args!("archive \"{name}\" does not exist"));
    find(catalog, name, None)?.ok_or_else(missing)
}

fn skip_or_refuse(tag: &'static str, message: String, is_expected: bool) -> Result<Done> {
    match is_expected {
        true => Ok(Done::new(tag, vec![format!("{message}, skipping")])),
        false => Err(Error::invalid(message)),
    }
}

impl Session {
    pub(super) fn archive_statement(&mut self, statement: &ArchiveStatement) -> Result<Done> {
        let tag = match statement {
            ArchiveStatement::Create(..) => "CREATE ARCHIVE",
            ArchiveStatement::CreateRollup(..) => "CREATE ROLLUP",
            ArchiveStatement::Alter {
                kind: ObjectKind::Rollup,
                ..
            } => "ALTER ROLLUP",
            ArchiveStatement::Alter { .. } => "ALTER ARCHIVE",
            ArchiveStatement::Vacuum(_) => "VACUUM",
        };
        self.refuse_in_block(tag)?;
        self.check_writable()?;
        let (backend, catalog) = (self.backend.clone(), self.backend.engine.catalog());
        let keeper = &backend.archives;
        match statement {
            ArchiveStatement::Create(new, columns) => {
                self.create_archive(tag, new, || Draft::archive(new, columns))
            }
            ArchiveStatement::CreateRollup(new, source, aggregates) => {
                self.create_archive(tag, new, || {
                    Draft::rollup(
                        keeper,
                        &catalog,
                        new,
                        &*existing(&catalog, source)?,
                        aggregates,
                    )
                })
            }
            ArchiveStatement::Alter {
                kind,
                name,
                if_exists,
                change,
            } => match find(&catalog, name, Some(*kind))? {
                Some(table) => keeper.defining(|| self.alter_archive(tag, name, table.id, change)),
                None => {
                    skip_or_refuse(tag, format!("{kind} \"{name}\" does not exist"), *if_exists)
                }
            },
            ArchiveStatement::Vacuum(names) => {
                // Tables and views need none.
                let named = names.iter().map(|name| match catalog.relation_named(name) {
                    Some(relation) => Ok(relation.id),
                    None => Ok(existing(&catalog, name)?.id),
                });
                let named = named.collect::<Result<Vec<u32>>>()?;
                keeper.vacuum(&catalog, |table| {
                    named.is_empty() || named.contains(&table.id)
                })?;
                Ok(Done::new(tag, Vec::new()))
            }
        }
    }

    fn create_archive(
        &mut self,
        tag: &'static str,
        new: &NewArchive,
        draft: impl FnOnce() -> Result<Draft>,
    ) -> Result<Done> {
        let backend = self.backend.clone();
        if let Some(taken) = backend.engine.catalog().relation_named(&new.name) {
            let message = format!("{} \"{}\" already exists", taken.kind(), new.name);
            return skip_or_refuse(tag, message, new.if_not_exists);
        }
        let (mut done, stored) = backend
            .archives
            .create(draft()?, |table| self.define(tag, &Ddl::CreateTable(table)))?;
        if done.version.is_some()
            && let Err(cause) = stored.call(async |archives, id| archives.settle(&id).await)
        {
            done.warnings
                .push(format!("\"{}\" has yet to be filled: {cause}", new.name));
        }
        Ok(done)
    }

    fn alter_archive(
        &mut self,
        tag: &'static str,
        name: &Name,
        id: u32,
        change: &ArchiveChange,
    ) -> Result<Done> {
        let backend = self.backend.clone();
        // Another statement may have changed it while this one waited for its turn.
        let table = backend.engine.catalog().tables.get(&id).cloned();
        let table =
            table.ok_or_else(|| Error::invalid(format_args!("\"{name}\" has been dropped")))?;
        let stored = backend.archives.stored(&table)?;
        let place = |column: &str| table.columns.iter().position(|own| own.name == column);
        let about = |column: &str, what: &str| format!("column \"{column}\" of \"{name}\" {what}");
        let computed_place = |column: &str| match place(column) {
            Some(at) if table.rules[at].formula.is_some() => Ok(at),
            Some(_) => Err(Error::invalid(about(
                column,
                "is not computed, so it can't be changed",
            ))),
            None => Err(Error::invalid(about(column, "does not exist"))),
        };
        let alteration = match change {
            ArchiveChange::AddComputed(column, if_not_exists) if place(&column.name).is_some() => {
                return skip_or_refuse(tag, about(&column.name, "already exists"), *if_not_exists);
            }
            ArchiveChange::AddComputed(column, _) => Alteration::SetComputed(column.clone()),
            ArchiveChange::SetFormula(column, formula) => Alteration::SetComputed(NewColumn {
                name: column.clone(),
                column_type: table.columns[computed_place(column)?].column_type,
                rules: ColumnRules {
                    formula: Some(formula.clone()),
                    ..ColumnRules::default()
                },
                dictionary: None,
            }),
            ArchiveChange::DropComputed(column, true) if place(column).is_none() => {
                return skip_or_refuse(tag, about(column, "does not exist"), true);
            }
            ArchiveChange::DropComputed(column, _) => {
                computed_place(column)?;
                Alteration::DropComputed(column.clone())
            }
            ArchiveChange::Set(options) => {
                let options = Options::new(options, &["retention", "url"])?;
                let age = options.length("retention")?;
                match (options.text("url"), age) {
                    (Some(url), None) => backend.archives.set_url(&table, url)?,
                    (None, _) => stored
                        .call(async move |archives, id| archives.set_retention(&id, age).await)?,
                    _ => {
                        return Err(Error::invalid(
                            "set the URL and the retention one after the other",
                        ));
                    }
                }
                return Ok(Done::new(tag, Vec::new()));
            }
            ArchiveChange::ResetRetention => {
                stored.call(async |archives, id| archives.set_retention(&id, None).await)?;
                return Ok(Done::new(tag, Vec::new()));
            }
            ArchiveChange::Unfreeze => {
                stored.call(async |archives, id| archives.unfreeze(&id).await)?;
                return Ok(Done::new(tag, Vec::new()));
            }
        };
        let ddl = Ddl::Alter {
            kind: table.object_kind(),
            name: name.clone(),
            if_exists: false,
            alterations: vec![alteration.clone()],
        };
        // Hooks may object before the backend is touched. What it is told can be repeated.
        let (done, ()) = self.change(|_, transaction| {
            let notes = transaction.define(ddl.clone()).map_err(Error::of_engine)?;
            change_column(
                &stored,
                &alteration,
                matches!(change, ArchiveChange::AddComputed(..)),
            )?;
            Ok((Done::new(tag, notes), ()))
        })?;
        Ok(done)
    }
}

fn change_column(stored: &Stored, alteration: &Alteration, is_new: bool) -> Result<()> {
    match alteration {
        Alteration::SetComputed(column) if let Some(own) = computed(column)? => {
            stored.call(async move |archives, id| match is_new {
                true => archives.add_computed_column(&id, &own).await,
                false => archives.change_formula(&id, &own.name, &own.formula).await,
            })
        }
        Alteration::DropComputed(name) => {
            let name = name.clone();
            stored.call(async move |archives, id| archives.remove_computed_column(&id, &name).await)
        }
        _ => Ok(()),
    }
}
