use std::collections::BTreeSet;

use super::keys::{Origin, Place};
use super::manifest::Manifest;
use super::run::RunBuilder;
use super::{Entry, Shard, SortedDelta, TableLayout};
use crate::{Error, FlowTransaction, PersistFn, Result};

/// A batch may rewrite this many times its own bytes in merges, and `MERGE_ALLOWANCE_BYTES` more.
/// Other merges wait, which bounds the memory and the time that one batch takes.
const MERGE_BUDGET_FACTOR: u64 = 6;
const MERGE_ALLOWANCE_BYTES: u64 = 4 << 20;

/// Sorted entries, spread over vnodes and packed into blocks. It lives in its node's slot.
///
/// Opening one reads nothing. A vnode's index, about two bytes a key, is read when the vnode is
/// first used and then stays in memory; blocks come and go through the [`super::BlockCache`].
pub struct StateTable {
    layout: TableLayout,
    manifests: Vec<Option<Manifest>>,
    changed_vnodes: BTreeSet<usize>,
    new_bytes: u64,
}

impl StateTable {
    /// Takes a table out of its slot. Return it with [`Self::put_back`], or its changes are lost.
    pub fn take(transaction: &mut FlowTransaction, layout: TableLayout) -> Result<Self> {
        let load = |_: &mut FlowTransaction| Ok(Self::open(layout));
        Ok(transaction.take_operator_state(layout.node, load)?.0)
    }

    /// False if a vnode of a table that is in its slot surely has no entries. Only the first call
    /// for a vnode reads anything.
    ///
    /// # Panics
    /// If the table has no such vnode.
    #[doc(hidden)]
    pub fn may_have_entries(
        transaction: &mut FlowTransaction,
        layout: TableLayout,
        vnode: usize,
    ) -> Result<bool> {
        let table = transaction.operator_state(layout.node, |_| Ok(Self::open(layout)))?;
        if let Some(manifest) = &table.manifests[vnode] {
            return Ok(!manifest.runs.is_empty());
        }
        let mut table = Self::take(transaction, layout)?;
        let answer = (table.manifest(transaction, vnode)).map(|manifest| !manifest.runs.is_empty());
        table.put_back(transaction);
        answer
    }

    /// Returns the table to its slot.
    pub fn put_back(self, transaction: &mut FlowTransaction) {
        transaction.put_operator_state(self.layout.node, self, Self::persister());
    }

    /// Applies changes to a table that is in its slot.
    pub fn write(transaction: &mut FlowTransaction, delta: &SortedDelta) -> Result<()> {
        if !delta.is_empty() {
            let mut table = Self::take(transaction, delta.layout)?;
            table.apply(transaction, delta)?;
            table.put_back(transaction);
        }
        Ok(())
    }

    /// Deletes entries of a table that is in its slot whose *expiry*, the bytes that `write_expiry`
    /// appends, is less than `bound`.
    ///
    /// It does so only where that is worth the reading, and only in vnodes that this transaction has
    /// used. So an expired entry may stay for a while. If it is called as the bound rises, the table
    /// stays within a few times the size of its live entries, at a cost that follows what is written.
    #[doc(hidden)]
    pub fn expire<E: From<Error>>(
        transaction: &mut FlowTransaction,
        layout: TableLayout,
        bound: &[u8],
        mut write_expiry: impl FnMut(Entry<'_>, &mut Vec<u8>) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let mut table = Self::take(transaction, layout)?;
        let mut budget_bytes = MERGE_BUDGET_FACTOR * table.new_bytes + MERGE_ALLOWANCE_BYTES;
        for (vnode, manifest) in table.manifests.iter_mut().enumerate() {
            if let Some(manifest) = manifest
                && budget_bytes > 0
                && manifest.is_due(bound)
            {
                if manifest.sweep(
                    Place { layout, vnode },
                    transaction,
                    bound,
                    &mut write_expiry,
                )? {
                    table.changed_vnodes.insert(vnode);
                }
                budget_bytes = budget_bytes.saturating_sub(manifest.bytes());
            }
        }
        table.put_back(transaction);
        Ok(())
    }

    /// One vnode, for reading.
    ///
    /// # Panics
    /// If the table has no such vnode.
    #[inline]
    pub fn shard<'a>(
        &'a mut self,
        transaction: &'a FlowTransaction,
        vnode: usize,
    ) -> Result<Shard<'a>> {
        let (place, origin) = (
            Place {
                layout: self.layout,
                vnode,
            },
            Origin::Transaction(transaction),
        );
        Ok(Shard {
            place,
            origin,
            runs: &self.manifest(transaction, vnode)?.runs,
        })
    }

    /// Applies changes, which reads then see.
    ///
    /// # Panics
    /// If they were made for another table.
    pub fn apply(&mut self, transaction: &FlowTransaction, delta: &SortedDelta) -> Result<()> {
        assert_eq!(self.layout, delta.layout, "changes to another table");
        let mut builder = RunBuilder::default();
        for vnode in delta.vnodes() {
            delta.entries(vnode).for_each(|entry| builder.push(entry));
            if let Some(run) = builder.finish() {
                self.new_bytes += run.size.bytes;
                self.manifest(transaction, vnode)?.runs.push(run);
                self.changed_vnodes.insert(vnode);
            }
        }
        Ok(())
    }

    #[inline]
    fn manifest(&mut self, transaction: &FlowTransaction, vnode: usize) -> Result<&mut Manifest> {
        match &mut self.manifests[vnode] {
            Some(manifest) => Ok(manifest),
            unloaded => {
                let (place, origin) = (
                    Place {
                        layout: self.layout,
                        vnode,
                    },
                    Origin::Transaction(transaction),
                );
                let mut manifest = Manifest::load(place, origin)?;
                manifest.load_indexes(place, origin)?;
                Ok(unloaded.insert(manifest))
            }
        }
    }

    fn open(layout: TableLayout) -> (Self, PersistFn<Self>) {
        let manifests = std::iter::repeat_with(|| None);
        let table = Self {
            layout,
            manifests: manifests.take(layout.vnode_count).collect(),
            changed_vnodes: BTreeSet::new(),
            new_bytes: 0,
        };
        (table, Self::persister())
    }

    fn persister() -> PersistFn<Self> {
        Box::new(Self::persist)
    }

    fn persist(&mut self, transaction: &mut FlowTransaction) -> Result<()> {
        let mut budget_bytes =
            MERGE_BUDGET_FACTOR * std::mem::take(&mut self.new_bytes) + MERGE_ALLOWANCE_BYTES;
        let mut builder = RunBuilder::default();
        while let Some(vnode) = self.changed_vnodes.pop_first() {
            let place = Place {
                layout: self.layout,
                vnode,
            };
            self.manifest(transaction, vnode)?.persist(
                place,
                transaction,
                &mut builder,
                &mut budget_bytes,
            )?;
        }
        Ok(())
    }
}
