//! The changes that one batch of input makes to a state table.

use super::block::Located;
use super::{Entry, Head, Merge, TableLayout};

/// The changes to one vnode.
struct Part {
    vnode: usize,
    bytes: Vec<u8>,
    entries: Vec<Located>,
}

impl Part {
    /// Orders the entries and combines those that belong together.
    fn sort(&mut self, merge: Merge, order: &mut Vec<(Head, usize)>) {
        if let [only] = self.entries[..] {
            self.entries
                .truncate((only.weight != 0 || merge == Merge::Latest).into());
            return;
        }
        let entry = |at: usize| self.entries[at].entry(&self.bytes);
        order.clear();
        order.extend((0..self.entries.len()).map(|at| (entry(at).head(merge), at)));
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
    /// One for each vnode that is written, so that a small change costs little.
    parts: Vec<Part>,
    /// The place of each vnode's part, or `NO_PART`. Grows to the highest vnode that is written.
    places: Vec<u32>,
}

const NO_PART: u32 = u32::MAX;

impl Delta {
    /// No changes yet to the given table.
    pub fn new(layout: TableLayout) -> Self {
        Self {
            layout,
            parts: Vec::new(),
            places: Vec::new(),
        }
    }

    /// Adds an entry. A key must always be given the same vnode.
    ///
    /// # Panics
    /// If the table has no such vnode.
    #[inline]
    pub fn push(&mut self, vnode: usize, key: &[u8], value: &[u8], weight: i64) {
        let place = match self.places.get(vnode) {
            Some(&place) if place != NO_PART => place as usize,
            _ => self.add_part(vnode, key.len() + value.len()),
        };
        let part = &mut self.parts[place];
        part.entries.push(Located::new(
            part.bytes.len(),
            key.len(),
            value.len(),
            weight,
        ));
        part.bytes.extend_from_slice(key);
        part.bytes.extend_from_slice(value);
    }

    /// Whether no entry was added since the last sort.
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// Takes the changes, ordered and combined, and leaves none.
    pub fn sort(&mut self) -> SortedDelta {
        let mut parts = std::mem::take(&mut self.parts);
        let mut order = Vec::new();
        parts.retain_mut(|part| {
            self.places[part.vnode] = NO_PART;
            part.sort(self.layout.merge, &mut order);
            !part.entries.is_empty()
        });
        parts.sort_unstable_by_key(|part| part.vnode);
        SortedDelta {
            layout: self.layout,
            parts,
        }
    }

    fn add_part(&mut self, vnode: usize, entry_bytes: usize) -> usize {
        if vnode >= self.places.len() {
            assert!(vnode < self.layout.vnode_count, "no such vnode");
            self.places.resize(vnode + 1, NO_PART);
        }
        self.places[vnode] = self.parts.len() as u32;
        self.parts.push(Part {
            vnode,
            bytes: Vec::with_capacity(entry_bytes),
            entries: Vec::new(),
        });
        self.parts.len() - 1
    }
}

/// The net changes to a state table, in the table's order.
pub struct SortedDelta {
    pub(super) layout: TableLayout,
    /// By ascending vnode. None is empty.
    parts: Vec<Part>,
}

impl SortedDelta {
    /// The vnodes that change, in ascending order.
    pub fn vnodes(&self) -> impl Iterator<Item = usize> {
        self.parts.iter().map(|part| part.vnode)
    }

    /// Whether nothing changes.
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// The changes to one vnode.
    pub fn entries(&self, vnode: usize) -> impl Iterator<Item = Entry<'_>> {
        let place = self.parts.binary_search_by_key(&vnode, |part| part.vnode);
        let part = place.ok().map(|place| &self.parts[place]).into_iter();
        part.flat_map(|part| part.entries.iter().map(|entry| entry.entry(&part.bytes)))
    }
}
