//! Drops objects, with what they hold and what depends on them.

use std::collections::BTreeSet;

use sluicedb_catalog::{Catalog, DEFAULT_NAMESPACE, Holder, Name, ObjectKind};

use super::{Notes, find, missing};
use crate::Result;
use crate::definitions::Definitions;
use crate::error::refuse;

/// Drops all of the named objects or none.
pub(super) fn drop_objects(
    draft: &mut Definitions,
    kind: ObjectKind,
    names: &[Name],
    if_exists: bool,
    cascade: bool,
) -> Result<Notes> {
    let catalog = &draft.catalog;
    let (mut ids, mut notes) = (BTreeSet::new(), Vec::new());
    for name in names {
        match find(catalog, kind, name, false)? {
            Some(_) if kind == ObjectKind::Namespace && name.name == DEFAULT_NAMESPACE => {
                return refuse(format!("schema \"{DEFAULT_NAMESPACE}\" can't be dropped"));
            }
            Some(id) => drop(ids.insert(id)),
            None => notes.extend(missing(kind, name, if_exists)?),
        }
    }
    let listed = list(names.iter().map(Name::to_string));
    if matches!(kind, ObjectKind::Namespace | ObjectKind::Source) {
        let is_inside =
            |namespace: &str| (catalog.namespace_id(namespace)).is_some_and(|id| ids.contains(&id));
        let held: Vec<_> = catalog
            .relations()
            .filter(|own| match own.holder {
                Holder::Source(source) => ids.contains(&source.id),
                _ => is_inside(own.namespace),
            })
            .collect();
        if kind == ObjectKind::Namespace && !held.is_empty() {
            let names = list(held.iter().map(|own| own.full_name()));
            if !cascade {
                return refuse(format!(
                    "can't drop {listed}, because it holds these: {names}; use CASCADE to drop them too"
                ));
            }
            notes.push(format!("also dropped what it held: {names}"));
        }
        let mut held: Vec<u32> = held.iter().map(|own| own.id).collect();
        // An index outlives a table that its source has dropped.
        held.extend(
            catalog
                .indexes()
                .filter(|own| is_inside(own.namespace))
                .map(|own| own.id),
        );
        ids.extend(held);
    }
    check_dictionaries(catalog, &ids)?;
    // A rollup is younger than its source, so one pass finds those of rollups too.
    let mut rollups = Vec::new();
    for table in catalog.tables.values() {
        let source = table.archived().and_then(|own| own.source);
        if source.is_some_and(|id| ids.contains(&id)) && ids.insert(table.id) {
            rollups.push(table.full_name());
        }
    }
    if !rollups.is_empty() {
        let rollups = rollups.join(", ");
        if !cascade {
            return refuse(format!(
                "can't drop {listed}, because these rollups depend on it: {rollups}; use CASCADE to drop them too"
            ));
        }
        notes.push(format!("also dropped these rollups: {rollups}"));
    }
    let dependents = catalog.users_of(ids.iter().copied());
    if !dependents.is_empty() {
        let views = list(dependents.iter().map(|view| view.full_name()));
        let kinds = match dependents.iter().any(|own| own.kind() == ObjectKind::Sink) {
            true => "views or sinks",
            false => "views",
        };
        if !cascade {
            return refuse(format!(
                "can't drop {listed}, because these {kinds} depend on it: {views}; use CASCADE to drop them too"
            ));
        }
        notes.push(format!("also dropped these {kinds}: {views}"));
        ids.extend(dependents.iter().map(|view| view.id));
    }
    let attached = catalog.views.values().filter(|view| {
        view.replaces()
            .or(view.index_of)
            .is_some_and(|id| ids.contains(&id))
    });
    let attached: Vec<u32> = attached.map(|view| view.id).collect();
    for id in ids.into_iter().chain(attached) {
        draft.remove_view(id);
        let catalog = draft.catalog_mut();
        catalog.namespaces.remove(&id);
        catalog.sources.remove(&id);
        catalog.tables.remove(&id);
        catalog.plain_views.remove(&id);
        catalog.grants.remove(&id);
    }
    Ok(notes)
}

fn list(names: impl Iterator<Item = String>) -> String {
    names.collect::<Vec<_>>().join(", ")
}

/// A table would lose its values with their dictionary, so not even `CASCADE` allows that.
fn check_dictionaries(catalog: &Catalog, dropped: &BTreeSet<u32>) -> Result<()> {
    for table in catalog
        .tables
        .values()
        .filter(|own| !dropped.contains(&own.id))
    {
        for (column, rules) in table.columns.iter().zip(&table.rules) {
            if let Some(id) = rules.dictionary.filter(|id| dropped.contains(id)) {
                return refuse(format!(
                    "can't drop dictionary \"{}\", because column \"{}\" of \"{}\" is bound to it",
                    catalog.tables[&id].full_name(),
                    column.name,
                    table.full_name()
                ));
            }
        }
    }
    Ok(())
}
