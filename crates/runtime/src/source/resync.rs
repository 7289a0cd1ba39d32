//! Compares a fresh copy of a table with the old one, a vnode at a time.

use std::collections::BTreeMap;

use sluicedb_flow::{Delta, FlowTransaction, Result, StateTable};

use super::stamp::Stamps;
use super::{CopyChanges, table_layout};

/// Makes one vnode of the table `old` equal to that of `fresh`, and notes what that changes.
pub(super) fn take_over(
    transaction: &mut FlowTransaction,
    [old, fresh]: [u32; 2],
    vnode: usize,
    changes: &mut CopyChanges,
    stamps: Stamps,
) -> Result<()> {
    let mut rows: BTreeMap<Vec<u8>, Vec<u8>> = BTreeMap::new();
    visit(transaction, fresh, vnode, |key, row| {
        drop(rows.insert(key.to_vec(), row.to_vec()))
    })?;
    let mut delta = Delta::new(table_layout(old));
    visit(transaction, old, vnode, |key, row| match rows.get(key) {
        Some(same) if stamps.strip(same) == stamps.strip(row) => drop(rows.remove(key)),
        Some(_) => changes.push(vnode, row, -1),
        None => {
            changes.push(vnode, row, -1);
            delta.push(vnode, key, &[], 0);
        }
    })?;
    for (key, row) in &rows {
        changes.push(vnode, row, 1);
        delta.push(vnode, key, row, 1);
    }
    StateTable::write(transaction, &delta.sort())
}

/// Visits the keys and rows of one vnode. The table's buffer must be closed.
pub(super) fn visit(
    transaction: &mut FlowTransaction,
    id: u32,
    vnode: usize,
    mut visit: impl FnMut(&[u8], &[u8]),
) -> Result<()> {
    let mut stored = StateTable::take(transaction, table_layout(id))?;
    let mut entries = stored.shard(transaction, vnode)?.entries()?;
    while let Some(entry) = entries.next_entry()? {
        visit(entry.key, entry.value);
    }
    drop(entries);
    stored.put_back(transaction);
    Ok(())
}
