//! Changes of definition, which only their own transaction sees until it commits.

mod access;
mod alter;
mod drop;
mod grants;
mod indexes;
mod plain_views;
mod replace;
mod sinks;
mod sources;
mod tables;
mod truncate;
mod views;

use std::sync::Arc;

use sluicedb_catalog::{
    Catalog, DEFAULT_NAMESPACE, Ddl, Name, Namespace, ObjectKind, ROOT_ID, Relation,
    SYSTEM_NAMESPACE,
};

pub use self::plain_views::NewPlainView;
pub use self::sources::NewSource;
pub use self::views::NewView;
use super::Transaction;
use crate::Result;
use crate::definitions::Definitions;
use crate::error::refuse;
use crate::hooks::catalog_changes;

const RESERVED_NAMESPACES: [&str; 4] = [
    DEFAULT_NAMESPACE,
    SYSTEM_NAMESPACE,
    "pg_catalog",
    "information_schema",
];

/// What a statement has to say besides that it worked.
type Notes = Vec<String>;

impl Transaction {
    /// Runs a statement that changes definitions. Returns notes on what it skipped or also did.
    pub fn define(&mut self, ddl: Ddl) -> Result<Vec<String>> {
        match ddl {
            Ddl::Truncate {
                names,
                restart_identity,
            } => {
                names
                    .iter()
                    .try_for_each(|name| self.truncate(name, restart_identity))?;
                Ok(Vec::new())
            }
            Ddl::CreateNamespace {
                name,
                if_not_exists,
            } => self.edit(|own, draft| {
                if draft.catalog.namespace_named(&name).is_some() {
                    return already_exists(format!("schema \"{name}\""), if_not_exists);
                }
                check_namespace_is_free(&draft.catalog, &name)?;
                let id = own.shared.new_id()?;
                draft
                    .catalog_mut()
                    .namespaces
                    .insert(id, Arc::new(Namespace { id, name }));
                Ok(Vec::new())
            }),
            Ddl::CreateTable(table) => self.edit(|own, draft| own.create_table(draft, table)),
            Ddl::CreateIndex(index) => self.edit(|own, draft| own.create_index(draft, index)),
            Ddl::Alter {
                kind,
                name,
                if_exists,
                alterations,
            } => self.edit(
                |own, draft| match find(&draft.catalog, kind, &name, true)? {
                    Some(id) => own.alter(draft.catalog_mut(), id, alterations),
                    None => missing(kind, &name, if_exists),
                },
            ),
            Ddl::Drop {
                kind: ObjectKind::Index,
                names,
                if_exists,
                ..
            } => self.edit(|_, draft| indexes::drop_indexes(draft, &names, if_exists)),
            Ddl::Drop {
                kind,
                names,
                if_exists,
                cascade,
            } => self.edit(|_, draft| drop::drop_objects(draft, kind, &names, if_exists, cascade)),
            Ddl::CancelBuild(name) => self.cancel_build(&name),
            Ddl::Access(change) => {
                self.edit(|own, draft| access::change(&own.shared, draft.catalog_mut(), change))
            }
        }
    }

    /// Has `change` work on a copy of the definitions, and takes that over unless a hook objects.
    fn edit(
        &mut self,
        change: impl FnOnce(&mut Self, &mut Definitions) -> Result<Notes>,
    ) -> Result<Notes> {
        let mut draft = Definitions::clone(&self.definitions);
        let notes = change(self, &mut draft)?;
        if self.author != ROOT_ID {
            for id in created(&self.definitions.catalog, &draft.catalog) {
                draft.catalog_mut().set_owner(id, self.author);
            }
        }
        let (older, newer) = (&self.definitions.catalog, &draft.catalog);
        if older != newer {
            self.hooks
                .fire_definitions(&catalog_changes(older, newer))?;
            self.redefine(draft);
        }
        Ok(notes)
    }

    fn redefine(&mut self, mut definitions: Definitions) {
        let Catalog { sinks, views, .. } = definitions.catalog_mut();
        sinks.retain(|id, _| views.contains_key(id));
        self.definitions = Arc::new(definitions);
        self.proposal.definitions = Some(self.definitions.clone());
        self.preview = None;
    }
}

/// The ids of the schemas and relations that are new.
fn created(older: &Catalog, newer: &Catalog) -> Vec<u32> {
    let schemas =
        (newer.namespaces.keys().copied()).filter(|id| !older.namespaces.contains_key(id));
    let relations = newer.relations().map(|own| own.id);
    (relations.filter(|&id| older.relation(id).is_none()))
        .chain(schemas)
        .collect()
}

fn already_exists(object: String, is_expected: bool) -> Result<Notes> {
    skip_or_refuse(format!("{object} already exists"), is_expected)
}

fn missing(kind: ObjectKind, name: &dyn std::fmt::Display, is_expected: bool) -> Result<Notes> {
    skip_or_refuse(format!("{kind} \"{name}\" does not exist"), is_expected)
}

fn skip_or_refuse(message: String, is_expected: bool) -> Result<Notes> {
    match is_expected {
        true => Ok(vec![format!("{message}, skipping")]),
        false => refuse(message),
    }
}

/// The id of an object of the given kind. With `is_lenient`, a table may be of any kind
/// but an archive.
fn find(catalog: &Catalog, kind: ObjectKind, name: &Name, is_lenient: bool) -> Result<Option<u32>> {
    let relation = match kind {
        ObjectKind::Source => return Ok(catalog.source_named(&name.name).map(|own| own.id)),
        ObjectKind::Sink => return Ok(catalog.sink_named(&name.name).map(|own| own.id)),
        ObjectKind::Namespace if catalog.source_namespaces().any(|own| own.name == name.name) => {
            return refuse(format!("\"{name}\" is a source, not a schema"));
        }
        ObjectKind::Namespace => return Ok(catalog.namespace_named(&name.name).map(|own| own.id)),
        _ if name.namespace() == SYSTEM_NAMESPACE => {
            return refuse(format!(
                "\"{name}\" is in the system's schema, which can't be changed"
            ));
        }
        _ => catalog.relation_named(name),
    };
    let is_any_table = is_lenient && kind == ObjectKind::Table;
    let has_own_rows = |id: u32| {
        catalog
            .tables
            .get(&id)
            .is_some_and(|own| own.archived().is_none())
    };
    match relation {
        Some(found) if found.kind() == kind => Ok(Some(found.id)),
        Some(found) if is_any_table && has_own_rows(found.id) => Ok(Some(found.id)),
        Some(found) => refuse(format!(
            "\"{name}\" is {}, not {}",
            describe(&found),
            kind.with_article()
        )),
        None if catalog.index_named(name).is_some() => refuse(format!(
            "\"{name}\" is an index, not {}",
            kind.with_article()
        )),
        None => Ok(None),
    }
}

fn describe(relation: &Relation<'_>) -> String {
    match relation.kind() {
        ObjectKind::Source if relation.namespace != DEFAULT_NAMESPACE => {
            format!("a copy kept by the source \"{}\"", relation.namespace)
        }
        kind => kind.with_article(),
    }
}

/// Refuses a name that a new schema or source can't have.
fn check_namespace_is_free(catalog: &Catalog, name: &str) -> Result<()> {
    if RESERVED_NAMESPACES.contains(&name) {
        refuse(format!("\"{name}\" is a reserved namespace"))
    } else if catalog.namespace_named(name).is_some() {
        refuse(format!("schema \"{name}\" already exists"))
    } else if catalog.source_named(name).is_some() {
        refuse(format!("source \"{name}\" already exists"))
    } else {
        Ok(())
    }
}

/// The outcome of creating a table or view, unless its name is free and in a schema.
fn name_is_taken(catalog: &Catalog, name: &Name, if_not_exists: bool) -> Option<Result<Notes>> {
    let namespace = name.namespace();
    if catalog.namespace_named(namespace).is_none() {
        return Some(refuse(match catalog.namespace_id(namespace) {
            Some(_) => format!(
                "can't create \"{name}\": only the source \"{namespace}\" fills that namespace"
            ),
            None if namespace == SYSTEM_NAMESPACE => {
                format!("can't create \"{name}\" in the system's schema")
            }
            None => format!("schema \"{namespace}\" does not exist"),
        }));
    }
    let kind = kind_named(catalog, name)?;
    Some(already_exists(format!("{kind} \"{name}\""), if_not_exists))
}

/// Relations and indexes share one set of names.
fn kind_named(catalog: &Catalog, name: &Name) -> Option<ObjectKind> {
    let relation = catalog.relation_named(name).map(|own| own.kind());
    // Such a source has its name before it has its table.
    let source = (catalog.source_named(&name.name))
        .filter(|own| own.is_table && name.namespace() == DEFAULT_NAMESPACE);
    (relation.or(source.map(|_| ObjectKind::Source)))
        .or_else(|| catalog.index_named(name).map(|_| ObjectKind::Index))
}
