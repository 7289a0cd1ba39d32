//! Finds the views that a change to their tables leaves behind.
//!
//! Such a view keeps its rows from before the change, and everything else goes on.

use std::sync::Arc;

use sluicedb_catalog::{Catalog, View};
use sluicedb_operators::Job;

use crate::state::Definitions;

/// Stops every view that can't go on. Returns whether there was any.
pub(super) fn stop_views(definitions: &mut Definitions) -> bool {
    let mut any_stopped = false;
    for (id, job) in &definitions.jobs {
        let view = &definitions.catalog.views[id];
        if let (None, Some(cause)) = (&view.stopped, obstacle(&definitions.catalog, view, job)) {
            let name = &view.name;
            let message = format!(
                "view \"{name}\" has stopped: {cause}. It keeps the rows that it had; to go on, drop the view and create it again"
            );
            let stopped = View {
                stopped: Some(message),
                ..View::clone(view)
            };
            definitions.catalog.views.insert(*id, Arc::new(stopped));
            any_stopped = true;
        }
    }
    any_stopped
}

/// What keeps a view from reading what its plan needs.
pub(super) fn obstacle(catalog: &Catalog, view: &View, job: &Job) -> Option<String> {
    job.scans().find_map(|(id, columns)| {
        let Some(relation) = catalog.relation(id) else {
            return Some(format!("{} was dropped", view.reads[&id]));
        };
        let name = relation.full_name();
        match (relation.stopped, relation.source) {
            (Some(message), Some(_)) => return Some(message.trim_end_matches('.').to_owned()),
            (Some(_), None) => return Some(format!("it reads the stopped view \"{name}\"")),
            (None, _) => {}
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
