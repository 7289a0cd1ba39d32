//! Operator state as catalog entries.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Error, Fragment, FragmentId, StateTable, StreamFragmentGraph, TableId, VnodeCount};

/// The catalog entry of an operator's state table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InternalTable {
    /// Its global id.
    pub id: TableId,
    /// `__internal_<job>_<fragment>_<kind>_<id>`.
    pub name: String,
    /// The job's namespace.
    pub namespace: String,
    /// The job's owner.
    pub owner: String,
    /// Its role, as declared.
    pub kind: String,
    /// Its layout, as declared.
    pub layout: String,
    /// The fragment that holds it.
    pub fragment_id: FragmentId,
    /// That fragment's vnode count, or `None` until the graph is sealed.
    pub vnode_count: Option<VnodeCount>,
}

impl<O> StreamFragmentGraph<O> {
    /// Every internal table, without its vnode count. For that, see
    /// [`SealedGraph::internal_tables`](crate::SealedGraph::internal_tables).
    pub fn incomplete_internal_tables(&self) -> BTreeMap<TableId, InternalTable> {
        let job = self.job();
        let entry = |fragment_id: FragmentId, table: &StateTable| InternalTable {
            id: table.id,
            name: format!(
                "__internal_{}_{fragment_id}_{}_{}",
                job.name, table.kind, table.id
            ),
            namespace: job.namespace.clone(),
            owner: job.owner.clone(),
            kind: table.kind.clone(),
            layout: table.layout.clone(),
            fragment_id,
            vnode_count: None,
        };
        let mut tables = BTreeMap::new();
        for fragment in self.fragments() {
            tables.extend(
                fragment
                    .state_tables()
                    .map(|table| (table.id, entry(fragment.id, table))),
            );
        }
        tables
    }

    /// Replaces each internal table's id by its value in `table_id_map`, for a catalog that
    /// chooses table ids itself. Every table needs an entry, and the new ids must differ.
    pub fn refill_internal_table_ids(
        &mut self,
        table_id_map: &BTreeMap<TableId, TableId>,
    ) -> Result<(), Error> {
        let new_id = |id| {
            table_id_map
                .get(&id)
                .copied()
                .ok_or(Error::MissingTableId(id))
        };
        let ids: Vec<TableId> = self
            .state_tables()
            .map(|table| new_id(table.id))
            .collect::<Result<_, _>>()?;
        self.check_internal_table_ids(ids.iter().copied())?;
        for (table, id) in self
            .operators_mut()
            .flat_map(|node| &mut node.state_tables)
            .zip(ids)
        {
            table.id = id;
        }
        Ok(())
    }

    pub(crate) fn state_tables(&self) -> impl Iterator<Item = &StateTable> {
        self.fragments().iter().flat_map(Fragment::state_tables)
    }

    /// Checks that `ids` differ from each other, from the job's and from those that it reads.
    pub(crate) fn check_internal_table_ids(
        &self,
        ids: impl Iterator<Item = TableId>,
    ) -> Result<(), Error> {
        let relations = self
            .dependent_table_ids()
            .iter()
            .copied()
            .chain([self.job().id]);
        check_table_ids(relations.chain(ids))
    }
}

pub(crate) fn check_table_ids(mut ids: impl Iterator<Item = TableId>) -> Result<(), Error> {
    let mut seen = BTreeSet::new();
    match ids.find(|&id| !seen.insert(id)) {
        Some(id) => Err(Error::DuplicateTable(id)),
        None => Ok(()),
    }
}
