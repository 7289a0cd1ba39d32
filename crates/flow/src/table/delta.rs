//! The changes that one batch of input makes to a state table.

use super::block::Located;
use super::{Entry, Merge, TableLayout};

#[derive(Default)]
struct Part {
    bytes: Vec<u8>,
    entries: Vec<Located>,
}

impl Part {
    /// Orders the entries and combines those that belong together.
    fn sort(&mut self, merge: Merge, order: &mut Vec<(u64, usize)>) {
        let entry = |at: usize| self.entries[at].entry(&self.bytes);
        order.clear();
        order.extend((0..self.entries.len()).map(|at| (entry(at).head(), at)));
        order.sort_unstable();
        let mut sorted: Vec<Located> = Vec::with_capacity(order.len());
        for same_head in order.chunk_by_mut(|a, b| a.0 == b.0) {
            // Stable, so that the last entry of a key stays last.
            same_head.sort_by(|a, b| merge.compare(entry(a.1), entry(b.1)));
            for same in same_head.chunk_by(|a, b| merge.compare(entry(a.1), entry(b.1)).is_eq()) {
                let mut last = self.entries[same[same.len() - 1].1];
                last.weight = same.iter().fold(0, |weight, &(_, at)| {
                    merge.combine(weight, self.entries[at].weight)
                });
                if last.weight != 0 || merge == Merge::Latest {
                    sorted.push(last);
                }
            }
        }
        self.entries = sorted;
    }
}

/// Changes to a state table, in the order in which they were made.
pub struct Delta {
    layout: TableLayout,
    /// Grows to the highest vnode that is written.
    parts: Vec<Part>,
}

impl Delta {
    /// No changes yet to the given table.
    pub fn new(layout: TableLayout) -> Self {
        Self {
            layout,
            parts: Vec::new(),
        }
    }

    /// Adds an entry. A key must always be given the same vnode.
    ///
    /// # Panics
    /// If the table has no such vnode.
    #[inline]
    pub fn push(&mut self, vnode: usize, key: &[u8], value: &[u8], weight: i64) {
        if vnode >= self.parts.len() {
            assert!(vnode < self.layout.vnode_count, "no such vnode");
            self.parts.resize_with(vnode + 1, Part::default);
        }
        let part = &mut self.parts[vnode];
        part.entries.push(Located::new(
            part.bytes.len(),
            key.len(),
            value.len(),
            weight,
        ));
        part.bytes.extend_from_slice(key);
        part.bytes.extend_from_slice(value);
    }

    /// Takes the changes, ordered and combined, and leaves none.
    pub fn sort(&mut self) -> SortedDelta {
        let mut parts = std::mem::take(&mut self.parts);
        let mut order = Vec::new();
        for part in parts.iter_mut().filter(|part| !part.entries.is_empty()) {
            part.sort(self.layout.merge, &mut order);
        }
        SortedDelta {
            layout: self.layout,
            parts,
        }
    }
}

/// The net changes to a state table, in the table's order.
pub struct SortedDelta {
    pub(super) layout: TableLayout,
    parts: Vec<Part>,
}

impl SortedDelta {
    /// The vnodes that change, in ascending order.
    pub fn vnodes(&self) -> impl Iterator<Item = usize> {
        (0..self.parts.len()).filter(|&vnode| !self.parts[vnode].entries.is_empty())
    }

    /// Whether nothing changes.
    pub fn is_empty(&self) -> bool {
        self.vnodes().next().is_none()
    }

    /// The changes to one vnode.
    pub fn entries(&self, vnode: usize) -> impl Iterator<Item = Entry<'_>> {
        let part = self.parts.get(vnode).into_iter();
        part.flat_map(|part| part.entries.iter().map(|entry| entry.entry(&part.bytes)))
    }
}
