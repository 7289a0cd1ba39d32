//! Finds the views that a change to their tables leaves behind.
//!
//! Such a view keeps its rows from before the change, and everything else goes on.

use std::sync::Arc;

use sluicedb_catalog::{Catalog, Holder, Mode, View};
use sluicedb_operators::Job;

use crate::definitions::Definitions;

/// Stops every view that can't go on. Returns whether there was any.
pub(super) fn stop_views(definitions: &mut Definitions) -> bool {
    let mut any_stopped = false;
    let running = definitions
        .views(Mode::Deferred)
        .filter(|view| view.stopped.is_none());
    for view in running.cloned().collect::<Vec<_>>() {
        if let Some(cause) = obstacle(&definitions.catalog, &view, definitions.job(&view)) {
            let name = view.full_name();
            let message = format!(
                "view \"{name}\" has stopped: {cause}. It keeps the rows that it had; to go on, drop the view and create it again"
            );
            let stopped = View {
                stopped: Some(message),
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
