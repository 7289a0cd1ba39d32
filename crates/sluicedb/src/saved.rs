//! The queries that views keep. Their names go on meaning what they meant, whatever has been renamed
//! or added since.

use std::collections::BTreeMap;
use std::sync::Arc;

use sluicedb_catalog::{self as catalog, Catalog, Holder, Named, View};
use sluicedb_expr::TimeZone;
use sluicedb_rows::Column;
use sluicedb_sql::{Index, Planner, Relation, SavedQuery, ViewPlan};

use crate::backend::Backend;
use crate::{Error, ErrorKind, Result};

/// The id of a column that a query once saw, and that is no longer there.
const GONE_COLUMN: u32 = u32::MAX - 3;

/// Keeps a query, with the relations that it names as they are now.
pub(crate) fn save(text: &str, named: &[u32], relations: &[Relation]) -> catalog::SavedQuery {
    let named = relations.iter().filter(|own| named.contains(&own.id));
    let keep = |own: &Relation| Named {
        namespace: own.namespace.clone(),
        name: own.name.clone(),
        columns: own.columns.clone(),
    };
    catalog::SavedQuery {
        text: text.to_owned(),
        named: named.map(|own| (own.id, keep(own))).collect(),
    }
}

/// The planner of the time zone in which a view was created.
pub(crate) fn planner_of(backend: &Backend, view: &View) -> Result<Planner> {
    let zone = view.time_zone.as_deref().map(str::parse::<TimeZone>);
    let zone = zone.transpose().map_err(Error::invalid)?;
    Ok(backend.planner.in_zone(zone.unwrap_or_default()))
}

/// Refuses to read a column that has gone from under a view.
pub(crate) fn check_columns(catalog: &Catalog, relation: u32, columns: &[Column]) -> Result<()> {
    let Some(gone) = columns.iter().find(|own| own.id == GONE_COLUMN) else {
        return Ok(());
    };
    let name = catalog.relation(relation).map(|own| own.full_name());
    Err(Error::new(
        ErrorKind::Stopped,
        format_args!(
            "column \"{}\" of {} has been removed or changed since a view that uses it was created; create that view again",
            gone.name,
            name.unwrap_or_default()
        ),
    ))
}

/// The same for all that a plan reads.
pub(crate) fn check_plan(catalog: &Catalog, planned: &ViewPlan) -> Result<()> {
    (planned.scans().into_iter())
        .try_for_each(|(relation, columns)| check_columns(catalog, relation, columns))
}

/// Finds today's relations behind the names of saved queries.
pub(crate) struct Resolver<'a> {
    catalog: &'a Catalog,
    relations: BTreeMap<u32, &'a Relation>,
    plain_views: BTreeMap<u32, Arc<SavedQuery>>,
}

impl<'a> Resolver<'a> {
    pub(crate) fn new(catalog: &'a Catalog, relations: &'a [Relation]) -> Self {
        Self {
            catalog,
            relations: relations.iter().map(|own| (own.id, own)).collect(),
            plain_views: BTreeMap::new(),
        }
    }

    /// None for any other relation.
    pub(crate) fn plain_view(&mut self, id: u32) -> Option<Arc<SavedQuery>> {
        let view = self.catalog.plain_views.get(&id)?;
        if !self.plain_views.contains_key(&id) {
            let query = Arc::new(self.query(&view.query));
            self.plain_views.insert(id, query);
        }
        self.plain_views.get(&id).cloned()
    }

    /// A table that its source has dropped is left out.
    pub(crate) fn query(&mut self, saved: &catalog::SavedQuery) -> SavedQuery {
        let relations = saved
            .named
            .iter()
            .filter_map(|(&id, then)| self.as_then(id, then));
        SavedQuery {
            relations: relations.collect(),
            text: saved.text.clone(),
        }
    }

    fn as_then(&mut self, id: u32, then: &Named) -> Option<Relation> {
        let now = *self.relations.get(&id)?;
        let holder = self.catalog.relation(id).map(|own| own.holder);
        let column = |was: &Column| {
            let by_name = now.columns.iter().find(|own| own.name == was.name);
            let by_id = now.columns.iter().find(|own| own.id == was.id);
            let found = match holder {
                Some(Holder::Table(table)) if table.archived().is_none() => by_id,
                // As for a materialized view, a name that has moved to another field leaves it in doubt.
                Some(Holder::Source(_)) => {
                    by_id.filter(|_| by_name.is_none_or(|own| own.id == was.id))
                }
                _ => by_name,
            };
            let found = found.filter(|own| own.column_type == was.column_type);
            Column::new(
                found.map_or(GONE_COLUMN, |own| own.id),
                &was.name,
                was.column_type,
            )
        };
        let columns: Vec<Column> = then.columns.iter().map(column).collect();
        let place = |at: &usize| columns.iter().position(|own| own.id == now.columns[*at].id);
        let key = |key: &[usize]| key.iter().map_while(place).collect();
        let index = |index: &Index| Index {
            id: index.id,
            key: key(&index.key),
        };
        Some(Relation {
            id,
            namespace: then.namespace.clone(),
            name: then.name.clone(),
            key: key(&now.key),
            needs_whole_key: now.needs_whole_key,
            indexes: now.indexes.iter().map(index).collect(),
            watermark: now.watermark.as_ref().and_then(place),
            watermark_holder: now.watermark_holder,
            table: now.table.clone(),
            view: self.plain_view(id),
            denial: None,
            columns,
        })
    }
}
