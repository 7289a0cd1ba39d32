//! What the readers of a replaced view get: the rows that differ, in the columns that both plans have.

use std::sync::Arc;

use sluicedb_catalog::View;
use sluicedb_flow::{Delta, FlowNodeId, FlowTransaction, Merge, StateTable, TableLayout};
use sluicedb_graph::{VnodeCount, vnode_of};
use sluicedb_rows::{Column, DamagedRow, NULL_VALUE, PackedRows, value_length};
use sluicedb_store::Snapshot;

use crate::Result;
use crate::definitions::Definitions;
use crate::reader::{RowForm, StoredRows};

/// It sums the rows up in a state table, so that it needs no room for them in memory.
pub(crate) struct Difference {
    /// The old rows with weight -1 and the new ones with 1, each with their stored columns.
    unread: Vec<(StoredRows, Vec<Column>, i64)>,
    /// For each stored column of the new plan, its id if the old one has it too. The others are NULL.
    shared: Vec<Option<u32>>,
    sums: TableLayout,
}

impl Difference {
    /// `replacement` is the new plan as `older` has it, under its own id.
    pub(crate) fn new(
        older: &Definitions,
        replacement: &View,
        snapshot: &Snapshot,
    ) -> Result<Self> {
        let building = replacement
            .building
            .as_ref()
            .expect("a replacement is being built");
        let side = |id: u32, sign: i64| {
            let rows = StoredRows::new(older, snapshot, id, None)?;
            Ok::<_, crate::Error>((rows, older.stored_columns(id)?.unwrap_or_default(), sign))
        };
        let [old, new] = [
            side(building.replaces.unwrap_or(replacement.id), -1)?,
            side(replacement.id, 1)?,
        ];
        let is_old = |id: &u32| old.1.iter().any(|column| column.id == *id);
        Ok(Self {
            shared: new
                .1
                .iter()
                .map(|column| Some(column.id).filter(is_old))
                .collect(),
            sums: TableLayout::new(
                FlowNodeId::new(building.scratch_id),
                Merge::Sum,
                VnodeCount::DEFAULT.get(),
            ),
            unread: vec![old, new],
        })
    }

    /// The table of the sums, which must be cleared before and after.
    pub(crate) fn scratch(&self) -> FlowNodeId {
        self.sums.node()
    }

    /// Adds about `bytes` of rows to the sums. False once there are no more.
    pub(crate) fn sum_more(&mut self, flow: &mut FlowTransaction, bytes: usize) -> Result<bool> {
        let Some((stored, columns, sign)) = self.unread.last_mut() else {
            return Ok(false);
        };
        let Some(rows) = stored.read(|rows| rows.size() >= bytes)? else {
            self.unread.pop();
            return Ok(true);
        };
        let place = |id: &Option<u32>| columns.iter().position(|column| Some(column.id) == *id);
        let places: Vec<Option<usize>> = self.shared.iter().map(place).collect();
        let (mut delta, mut values, mut key) = (Delta::new(self.sums), Vec::new(), Vec::new());
        for (mut row, weight) in rows.iter() {
            values.clear();
            for column in columns.iter() {
                values.push(
                    row.split_off(..value_length(column.column_type, row)?)
                        .ok_or(DamagedRow)?,
                );
            }
            key.clear();
            key.extend(
                places
                    .iter()
                    .flat_map(|place| place.map_or(NULL_VALUE, |at| values[at])),
            );
            delta.push(
                vnode_of(&key, VnodeCount::DEFAULT).index(),
                &key,
                &[],
                *sign * weight,
            );
        }
        StateTable::write(flow, &delta.sort())?;
        Ok(true)
    }

    /// The changes in parts of about `bytes`, as the new plan stores rows. `snapshot` has the sums.
    pub(crate) fn parts(
        &self,
        snapshot: &Snapshot,
        bytes: usize,
    ) -> impl Iterator<Item = Result<Arc<PackedRows>>> + use<> {
        let mut sums = StoredRows::of_vnodes(
            snapshot,
            self.sums,
            RowForm::KeyAndValue,
            0..self.sums.vnode_count(),
        );
        std::iter::from_fn(move || {
            Some(
                sums.read(|rows| rows.size() >= bytes)
                    .transpose()?
                    .map(Arc::new),
            )
        })
    }
}
