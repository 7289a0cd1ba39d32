//! Creates and replaces ordinary views.

use std::sync::Arc;

use sluicedb_catalog::{Catalog, Name, ObjectKind, PlainView, SavedQuery};
use sluicedb_rows::Column;

use super::{Transaction, find, name_is_taken};
use crate::Result;
use crate::error::refuse;

/// An ordinary view to create.
pub struct NewPlainView {
    /// Its name.
    pub name: Name,
    /// The statement that creates it.
    pub definition: String,
    /// Its columns, whose ids are their positions.
    pub columns: Vec<Column>,
    /// Its query.
    pub query: SavedQuery,
    /// Whether it takes the place of a view of its name.
    pub may_replace: bool,
}

impl Transaction {
    /// Creates an ordinary view.
    pub fn create_plain_view(&mut self, new: NewPlainView) -> Result<Vec<String>> {
        self.edit(|own, draft| {
            let catalog = &draft.catalog;
            let old = new
                .may_replace
                .then(|| find(catalog, ObjectKind::PlainView, &new.name, false));
            let id = match old.transpose()?.flatten() {
                Some(id) => match obstacle(catalog, &catalog.plain_views[&id], &new) {
                    Some(cause) => {
                        return refuse(format!("can't replace view \"{}\": {cause}", new.name));
                    }
                    None => id,
                },
                None => {
                    name_is_taken(catalog, &new.name, false).transpose()?;
                    own.shared.new_id()?
                }
            };
            let view = PlainView {
                id,
                namespace: new.name.namespace().to_owned(),
                name: new.name.name,
                definition: new.definition,
                columns: new.columns,
                query: new.query,
            };
            draft.catalog_mut().plain_views.insert(id, Arc::new(view));
            Ok(Vec::new())
        })
    }
}

/// As in PostgreSQL, a replacement may only add columns at the end.
fn obstacle(catalog: &Catalog, old: &PlainView, new: &NewPlainView) -> Option<String> {
    for (at, was) in old.columns.iter().enumerate() {
        let fate = match new.columns.get(at) {
            None => "be dropped".to_owned(),
            Some(now) if now.name != was.name => format!("become \"{}\"", now.name),
            Some(now) if now.column_type != was.column_type => {
                format!("change from {} to {}", was.column_type, now.column_type)
            }
            Some(_) => continue,
        };
        return Some(format!("column \"{}\" would {fate}", was.name));
    }
    let users = catalog.users_of([old.id]);
    let mut above = users.iter().map(|view| view.id).chain([old.id]);
    if let Some(named) = above.find_map(|id| new.query.named.get(&id)) {
        return Some(format!(
            "it would depend on itself, through \"{}\"",
            named.name
        ));
    }
    let stored = users.iter().find(|view| view.kind() == ObjectKind::View)?;
    Some(format!(
        "the materialized view \"{}\" has been computed from its query",
        stored.full_name()
    ))
}
