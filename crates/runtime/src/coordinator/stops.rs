//! Finds the views that a change to their tables leaves behind.
//!
//! Such a view keeps its rows from before the change, and everything else goes on.

use std::sync::Arc;

use sluicedb_catalog::{Catalog, Holder, Mode, View};
use sluicedb_operators::Job;
use sluicedb_store::Snapshot;

use crate::definitions::Definitions;
use crate::{Result, failures};

/// Stops every view that can't go on. Returns whether there was any.
pub(super) fn stop_views(definitions: &mut Definitions) -> bool {
    let mut any_stopped = false;
    let running = definitions
        .views(Mode::Deferred)
        .filter(|view| view.stopped.is_none());
    for view in running.cloned().collect::<Vec<_>>() {
        if let Some(cause) = obstacle(&definitions.catalog, &view, &definitions.jobs[&view.id]) {
            let stopped = View {
                stopped: Some(message(&view, &cause)),
                ..View::clone(&view)
            };
            definitions
                .catalog_mut()
                .views
                .insert(view.id, Arc::new(stopped));
            any_stopped = true;
        }
    }
    any_stopped
}

pub(super) fn message(view: &View, cause: &str) -> String {
    if view.index_of.is_some() {
        return format!(
            "index \"{}\" has stopped: {cause}. Drop it, and create it again",
            view.full_name()
        );
    }
    if view.is_sink {
        return format!(
            "sink \"{}\" has stopped: {cause}. Drop it, and create it again",
            view.name
        );
    }
    format!(
        "view \"{}\" has stopped: {cause}. It keeps the rows that it had; to go on, run CREATE OR REPLACE MATERIALIZED VIEW, or drop the view",
        view.full_name()
    )
}

/// Why a replaced view can't go on. A source may have brought either plan trouble since the switch
/// was decided, and that of the old one may lie in an operator that is kept.
pub(super) fn after_switch(
    old: &View,
    replacement: &View,
    snapshot: &Snapshot,
) -> Result<Option<String>> {
    let keeps_state = replacement
        .building
        .as_ref()
        .is_some_and(|own| !own.kept.is_empty());
    if replacement.stopped.is_some() || !keeps_state {
        return Ok(replacement.stopped.clone());
    }
    let failure = failures::describe(snapshot, old)?;
    let failure = failure.map(|cause| message(old, &format!("as it was being replaced, {cause}")));
    Ok(old.stopped.clone().or(failure))
}

/// What keeps a view from reading what its plan needs.
pub(crate) fn obstacle(catalog: &Catalog, view: &View, job: &Job) -> Option<String> {
    job.scans().find_map(|(id, columns)| {
        let Some(relation) = catalog.relation(id) else {
            return Some(format!("{} was dropped", view.reads[&id]));
        };
        let name = relation.full_name();
        match (relation.stopped, relation.holder) {
            (None, Holder::Source(_)) => {}
            // Our own columns keep their places and types, whatever they are called.
            (None, _) => return None,
            (Some(message), Holder::Source(_)) => {
                return Some(message.trim_end_matches('.').to_owned());
            }
            (Some(_), _) => return Some(format!("it reads the stopped view \"{name}\"")),
        }
        columns.iter().find_map(|used| {
            let (column, was) = (&used.name, used.column_type);
            let moved = relation
                .columns
                .iter()
                .any(|now| now.name == *column && now.id != used.id);
            match relation.columns.iter().find(|now| now.id == used.id) {
                None => Some(format!("column \"{column}\" of {name} was removed")),
                Some(_) if moved => Some(format!(
                    "the name of column \"{column}\" of {name} was given to another field"
                )),
                Some(now) if now.column_type != was => Some(format!(
                    "column \"{column}\" of {name} changed its type from {was} to {}",
                    now.column_type
                )),
                Some(_) => None,
            }
        })
    })
}
