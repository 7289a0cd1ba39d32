//! Creates and drops indexes. That of a table is filled by its commit. That of a view or of a
//! source's table is a copy of it, and is filled and kept current as a view is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sluicedb_catalog::{
    Building, Catalog, Holder, Mode, Name, NewIndex, ObjectKind, Relation, SYSTEM_NAMESPACE,
    SavedQuery, TableIndex, View,
};
use sluicedb_operators::{Job, Operator, Plan};
use sluicedb_rows::ColumnType;

use super::{Notes, Transaction, already_exists, kind_named, missing};
use crate::definitions::Definitions;
use crate::error::refuse;
use crate::{Error, Result};

/// As in PostgreSQL.
const KEY_COLUMNS_MAX: usize = 32;

impl Transaction {
    pub(super) fn create_index(&self, draft: &mut Definitions, new: NewIndex) -> Result<Notes> {
        let catalog = draft.catalog.clone();
        let relation = find_indexable(&catalog, &new.relation)?;
        let key = key_of(&relation, &new.columns)?;
        let beside = |name: String| Name {
            namespace: new.relation.namespace.clone(),
            name,
        };
        let name = match new.name.clone().map(beside) {
            Some(name) => match kind_named(&catalog, &name) {
                Some(kind) => {
                    return already_exists(format!("{kind} \"{name}\""), new.if_not_exists);
                }
                None => name,
            },
            None => {
                let stem = format!("{}_{}_idx", relation.name, new.columns.join("_"));
                let mut names = [stem.clone()]
                    .into_iter()
                    .chain((1_u64..).map(|n| format!("{stem}{n}")))
                    .map(beside);
                names
                    .find(|name| kind_named(&catalog, name).is_none())
                    .expect("the names have no end")
            }
        };
        if let Some(table) = draft.catalog_mut().tables.get_mut(&relation.id) {
            let (id, name) = (self.shared.new_id()?, name.name);
            Arc::make_mut(table)
                .indexes
                .push(TableIndex { id, name, key });
            return Ok(Vec::new());
        }
        let checked = self.check_copy(&catalog, &relation, &key);
        checked
            .map_err(|cause| Error::Refused(format!("can't create index \"{name}\": {cause}")))?;
        self.add_copy(draft, &relation, name.name, key)
            .map(|()| Vec::new())
    }

    /// Has the indexes of a view that was replaced start afresh, with its new columns.
    pub(super) fn renew_indexes(&self, draft: &mut Definitions, view: u32) -> Result<()> {
        let catalog = draft.catalog.clone();
        let Some(relation) = catalog.relation(view) else {
            return Ok(());
        };
        for index in catalog.indexes_of(relation) {
            let place = |id: &u32| relation.columns.iter().position(|own| own.id == *id);
            draft.remove_view(index.id);
            self.add_copy(
                draft,
                &relation,
                index.name.to_owned(),
                index.key.iter().filter_map(place).collect(),
            )?;
        }
        Ok(())
    }

    fn check_copy(&self, catalog: &Catalog, relation: &Relation<'_>, key: &[usize]) -> Result<()> {
        self.name_of_input(catalog, relation.id, Mode::Deferred)?;
        if let Some(message) = relation.stopped {
            refuse(message)
        } else if catalog
            .views
            .values()
            .any(|view| view.replaces() == Some(relation.id))
        {
            refuse("the view is being replaced; wait with FLUSH")
        } else if key
            .iter()
            .any(|&at| relation.columns[at].column_type == ColumnType::Interval)
        {
            refuse("only the index of a table can have an INTERVAL")
        } else {
            Ok(())
        }
    }

    fn add_copy(
        &self,
        draft: &mut Definitions,
        relation: &Relation<'_>,
        name: String,
        key: Vec<usize>,
    ) -> Result<()> {
        let columns = relation.columns.to_vec();
        let plan = Plan {
            types: columns.iter().map(|column| column.column_type).collect(),
            operator: Operator::Scan {
                relation: relation.id,
                columns: columns.clone(),
            },
            inputs: Vec::new(),
        };
        let mut ids = self.shared.ids.lock();
        let (id, failures_id, scratch_id) = (ids.allocate()?, ids.allocate()?, ids.allocate()?);
        let job = Job::keyed(&plan, &key, id, &name, &mut ids)?;
        let copy = View {
            id,
            namespace: relation.namespace.to_owned(),
            name,
            mode: match relation.is_deferred() {
                true => Mode::Deferred,
                false => Mode::Transactional,
            },
            definition: String::new(),
            columns,
            key,
            reads: BTreeMap::from([(relation.id, relation.full_name())]),
            failures_id,
            job: serde_json::to_string(&job)?,
            stopped: None,
            building: Some(Building {
                replaces: None,
                kept: BTreeSet::new(),
                scratch_id,
            }),
            query: SavedQuery::default(),
            time_zone: None,
            index_of: Some(relation.id),
            is_sink: false,
        };
        draft.add_view(Arc::new(copy), Arc::new(job))
    }
}

pub(super) fn drop_indexes(
    draft: &mut Definitions,
    names: &[Name],
    if_exists: bool,
) -> Result<Notes> {
    let (catalog, mut notes) = (draft.catalog.clone(), Vec::new());
    for name in names {
        match (catalog.index_named(name), catalog.relation_named(name)) {
            (Some(index), _) => match draft.catalog_mut().tables.get_mut(&index.relation) {
                Some(table) => Arc::make_mut(table)
                    .indexes
                    .retain(|own| own.id != index.id),
                None => draft.remove_view(index.id),
            },
            (None, Some(other)) => {
                return refuse(format!(
                    "\"{name}\" is {}, not an index",
                    super::describe(&other)
                ));
            }
            (None, None) => notes.extend(missing(ObjectKind::Index, name, if_exists)?),
        }
    }
    Ok(notes)
}

fn find_indexable<'a>(catalog: &'a Catalog, name: &Name) -> Result<Relation<'a>> {
    if name.namespace() == SYSTEM_NAMESPACE {
        return refuse(format!(
            "can't create an index on \"{name}\" in the system's schema"
        ));
    }
    let any_case = || {
        let is_meant = |own: &Relation<'_>| {
            own.namespace == name.namespace() && own.name.to_lowercase() == name.name
        };
        only(catalog.relations().filter(is_meant))
    };
    let Some(relation) = catalog.relation_named(name).or_else(any_case) else {
        return refuse(format!("table or view \"{name}\" does not exist"));
    };
    match relation.holder {
        Holder::Table(table) if table.archived().is_none() => Ok(relation),
        Holder::Source(_) | Holder::View(_) => Ok(relation),
        _ => refuse(format!(
            "can't create an index on \"{name}\", which is {}",
            relation.kind().with_article()
        )),
    }
}

fn key_of(relation: &Relation<'_>, names: &[String]) -> Result<Vec<usize>> {
    if names.len() > KEY_COLUMNS_MAX {
        return Err(Error::TooLarge(format!(
            "an index can have at most {KEY_COLUMNS_MAX} columns"
        )));
    }
    let (columns, mut key) = (relation.columns, Vec::new());
    for name in names {
        let any_case =
            || only((0..columns.len()).filter(|&at| columns[at].name.to_lowercase() == *name));
        match columns
            .iter()
            .position(|own| own.name == *name)
            .or_else(any_case)
        {
            Some(at) if key.contains(&at) => {
                return refuse(format!("column \"{name}\" appears twice in the index"));
            }
            Some(at) => key.push(at),
            None => {
                return refuse(format!(
                    "column \"{name}\" of \"{}\" does not exist",
                    relation.full_name()
                ));
            }
        }
    }
    Ok(key)
}

/// As in a query, a name without an exact match finds the only one that differs in case.
fn only<T>(mut found: impl Iterator<Item = T>) -> Option<T> {
    found.next().filter(|_| found.next().is_none())
}
