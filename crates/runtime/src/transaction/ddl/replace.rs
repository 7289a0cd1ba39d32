//! The end of a view's filling: it becomes ready, takes the place of another, or is given up.

use std::sync::Arc;

use sluicedb_catalog::{Name, ObjectKind, View};
use sluicedb_rows::Column;

use super::{Notes, Transaction, find};
use crate::Result;
use crate::definitions::Definitions;
use crate::error::refuse;

impl Transaction {
    /// Commits, with no hooks, that a view has been filled.
    pub(crate) fn finish_view(mut self, id: u32) -> Result<()> {
        let mut draft = Definitions::clone(&self.definitions);
        let (built, job) = (draft.catalog.views[&id].clone(), draft.jobs[&id].clone());
        // Readers may have come, and changed, since the replacement was planned.
        check_readers(&draft, &built)?;
        let place = &draft.catalog.views[&built.replaces().unwrap_or(id)];
        let ready = View {
            id: place.id,
            namespace: place.namespace.clone(),
            name: place.name.clone(),
            building: None,
            ..View::clone(&built)
        };
        draft.remove_view(id);
        draft.add_view(Arc::new(ready), job)?;
        if let Some(replaced) = built.replaces() {
            self.renew_indexes(&mut draft, replaced)?;
        }
        self.redefine(draft);
        self.commit_unseen()
    }

    /// Commits, with no hooks, that a view which could not be filled is gone.
    pub(crate) fn abandon_view(mut self, id: u32) -> Result<()> {
        let mut draft = Definitions::clone(&self.definitions);
        remove_with_dependents(&mut draft, id);
        self.redefine(draft);
        self.commit_unseen()
    }

    /// Drops a view that is being filled, or its replacement.
    pub(super) fn cancel_build(&mut self, name: &Name) -> Result<Notes> {
        self.edit(|_, draft| {
            let named = find(&draft.catalog, ObjectKind::View, name, false)?;
            let mut building = draft
                .catalog
                .views
                .values()
                .filter(|view| view.building.is_some());
            let Some(view) =
                building.find(|view| Some(view.replaces().unwrap_or(view.id)) == named)
            else {
                return refuse(format!("no view \"{name}\" is being filled"));
            };
            let id = view.id;
            remove_with_dependents(draft, id);
            Ok(Vec::new())
        })
    }
}

/// Those can only be ordinary views, and views or indexes that wait to be filled after it.
fn remove_with_dependents(draft: &mut Definitions, id: u32) {
    let mut gone: Vec<u32> = draft
        .catalog
        .users_of([id])
        .iter()
        .map(|view| view.id)
        .chain([id])
        .collect();
    gone.extend(
        draft
            .catalog
            .dependents(gone.clone())
            .iter()
            .map(|index| index.id),
    );
    for id in gone {
        draft.catalog_mut().plain_views.remove(&id);
        draft.remove_view(id);
        draft.catalog_mut().grants.remove(&id);
    }
}

/// A column that `old` has under the same name and type keeps its id, by which readers know it.
pub(super) fn with_stable_ids(mut columns: Vec<Column>, old: Option<&View>) -> Vec<Column> {
    let old = old.map_or(&[][..], |old| &old.columns);
    let mut unused = old.iter().map(|column| column.id + 1).max().unwrap_or(0);
    for column in &mut columns {
        let same = old
            .iter()
            .find(|own| own.name == column.name && own.column_type == column.column_type);
        column.id = same.map_or(unused, |own| own.id);
        unused += u32::from(same.is_none());
    }
    columns
}

/// Refuses a replacement that would take a column from under another view, or read its own result.
pub(super) fn check_readers(definitions: &Definitions, replacement: &View) -> Result<()> {
    let Some(id) = replacement.replaces() else {
        return Ok(());
    };
    let dependents = definitions.catalog.dependents([id]);
    let mut above = dependents.iter().map(|view| view.id).chain([id]);
    if let Some(name) = above.find_map(|id| replacement.reads.get(&id)) {
        return refuse(format!("it would depend on itself, through \"{name}\""));
    }
    let catalog = &definitions.catalog;
    for index in catalog
        .views
        .values()
        .filter(|view| view.index_of == Some(id))
    {
        let user = format!("index \"{}\"", index.full_name());
        check_columns(
            replacement,
            index.key.iter().map(|&at| &index.columns[at]),
            &user,
        )?;
    }
    for user in catalog
        .users_of([id])
        .into_iter()
        .filter(|own| own.kind() == ObjectKind::PlainView)
    {
        if replacement.query.named.contains_key(&user.id) {
            return refuse(format!(
                "it would depend on itself, through \"{}\"",
                user.full_name()
            ));
        }
        let seen = user.query().and_then(|query| query.named.get(&id));
        let user = format!("view \"{}\"", user.full_name());
        check_columns(
            replacement,
            seen.iter().flat_map(|seen| &seen.columns),
            &user,
        )?;
    }
    for reader in dependents
        .into_iter()
        .filter(|view| view.stopped.is_none() && view.index_of.is_none())
    {
        let scans = definitions
            .job(reader)
            .scans()
            .filter(|(relation, _)| *relation == id);
        let user = format!("{} \"{}\"", reader.noun(), reader.full_name());
        check_columns(replacement, scans.flat_map(|(_, columns)| columns), &user)?;
    }
    Ok(())
}

fn check_columns<'a>(
    replacement: &View,
    used: impl Iterator<Item = &'a Column>,
    user: &str,
) -> Result<()> {
    for used in used {
        let fate = match replacement.columns.iter().find(|own| own.name == used.name) {
            Some(kept) if kept.id == used.id => continue,
            Some(other) => format!(
                "would change from {} to {}",
                used.column_type, other.column_type
            ),
            None => "would be dropped".to_owned(),
        };
        return refuse(format!(
            "column \"{}\" {fate}, and {user} uses it",
            used.name
        ));
    }
    Ok(())
}
