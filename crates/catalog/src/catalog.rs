use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sluicedb_rows::Column;

use crate::{DEFAULT_NAMESPACE, Source, View};

/// All definitions at one moment, by id.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Catalog {
    /// No id from this one on has been used.
    pub next_id: u32,
    /// The sources.
    pub sources: BTreeMap<u32, Arc<Source>>,
    /// The views, which puts each after those that it reads.
    pub views: BTreeMap<u32, Arc<View>>,
}

/// Something that a query can read: a source's table or a view.
#[derive(Clone, Copy, Debug)]
pub struct Relation<'a> {
    /// Its id.
    pub id: u32,
    /// Its namespace.
    pub namespace: &'a str,
    /// Its name.
    pub name: &'a str,
    /// Its columns.
    pub columns: &'a [Column],
    /// Why it is no longer kept current.
    pub stopped: Option<&'a str>,
    /// The source of a table; none for a view.
    pub source: Option<&'a Source>,
}

impl Relation<'_> {
    /// The name by which a query finds it.
    pub fn full_name(&self) -> String {
        match self.source {
            Some(source) => format!("{}.{}", source.name, self.name),
            None => self.name.to_owned(),
        }
    }
}

impl Catalog {
    /// The source of a name.
    pub fn source_named(&self, name: &str) -> Option<&Arc<Source>> {
        self.sources.values().find(|source| source.name == name)
    }

    /// The view of a name.
    pub fn view_named(&self, name: &str) -> Option<&Arc<View>> {
        self.views.values().find(|view| view.name == name)
    }

    /// All tables, then all views.
    pub fn relations(&self) -> impl Iterator<Item = Relation<'_>> {
        let tables = self.sources.values().flat_map(|source| {
            source.tables.values().filter_map(|table| {
                let declaration = table.declaration.as_ref()?;
                Some(Relation {
                    id: table.id,
                    namespace: &source.name,
                    name: &declaration.name,
                    columns: &declaration.columns,
                    stopped: declaration.stopped.as_deref(),
                    source: Some(source),
                })
            })
        });
        tables.chain(self.views.values().map(|view| Relation {
            id: view.id,
            namespace: DEFAULT_NAMESPACE,
            name: &view.name,
            columns: &view.columns,
            stopped: view.stopped.as_deref(),
            source: None,
        }))
    }

    /// The table or view of an id.
    pub fn relation(&self, id: u32) -> Option<Relation<'_>> {
        self.relations().find(|relation| relation.id == id)
    }

    /// The views that read any of the given relations, directly or not, each after those it reads.
    pub fn dependents(&self, relations: impl IntoIterator<Item = u32>) -> Vec<&View> {
        let mut reached: BTreeSet<u32> = relations.into_iter().collect();
        let mut dependents = Vec::new();
        for view in self.views.values() {
            if view.reads.keys().any(|id| reached.contains(id)) {
                reached.insert(view.id);
                dependents.push(&**view);
            }
        }
        dependents
    }

    /// A view and all views beneath it, each after those that it reads.
    pub fn with_views_beneath(&self, id: u32) -> Vec<&View> {
        let mut reached = BTreeSet::from([id]);
        for view in self.views.range(..=id).rev().map(|(_, view)| view) {
            if reached.contains(&view.id) {
                reached.extend(view.reads.keys());
            }
        }
        reached
            .iter()
            .filter_map(|id| self.views.get(id).map(Arc::as_ref))
            .collect()
    }
}
