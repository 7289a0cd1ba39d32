use sluicedb_flow::{FlowNodeId, Merge, TableLayout};
use sluicedb_graph::{Node, TableId, VnodeCount, vnode_of};

use crate::{Error, JobOperator, Result};

/// The state tables of one operator, in the order in which its job declares them.
#[derive(Clone)]
pub(crate) struct StateTables {
    pub(crate) ids: Vec<TableId>,
    pub(crate) vnode_count: VnodeCount,
}

impl StateTables {
    pub(crate) fn of(node: &Node<JobOperator>, vnode_count: VnodeCount) -> Self {
        let ids = node.state_tables().iter().map(|table| table.id).collect();
        Self { ids, vnode_count }
    }

    pub(crate) fn layout(&self, position: usize, merge: Merge) -> Result<TableLayout> {
        let id = self
            .ids
            .get(position)
            .ok_or(Error::Plan("a state table is missing"))?;
        Ok(TableLayout::new(
            FlowNodeId::new(id.0),
            merge,
            self.vnode_count.get(),
        ))
    }

    /// The vnode of a canonical key. The exchange before the operator computes the same.
    #[inline]
    pub(crate) fn vnode_of(&self, key: &[u8]) -> usize {
        vnode_of(key, self.vnode_count).index()
    }
}
