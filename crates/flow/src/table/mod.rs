//! State tables: many small entries, packed into a few immutable blocks.
//!
//! A store takes far fewer small writes a second than operators make. So each vnode of a table is a
//! short list of sorted *runs*. A batch of input adds one run, and runs of like size are merged.
//! The cost of a change therefore follows its size, and only blocks in use need be in memory.

mod backward;
mod block;
mod cache;
mod codec;
mod delta;
mod entries;
mod filter;
mod keys;
mod manifest;
mod run;
mod shard;
mod state_table;
mod sweep;

pub use backward::EntriesBackward;
pub use cache::BlockCache;
pub use delta::{Delta, SortedDelta};
pub use entries::Entries;
pub use keys::StoredPart;
pub use shard::Shard;
pub use state_table::StateTable;

use std::cmp::Ordering;

use sluicedb_store::Snapshot;

use self::keys::{Origin, Place};
use crate::{FlowNodeId, Result};

/// How an entry combines with earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Merge {
    /// A map. The last entry of a key wins, and one of weight 0 removes it.
    Latest,
    /// A multiset for each key. Weights of the same key and value add up, and a total of 0 is absent.
    /// Nothing needs reading before it is written.
    Sum,
}

impl Merge {
    /// Entries that compare equal combine.
    #[inline]
    fn compare(self, a: Entry<'_>, b: Entry<'_>) -> Ordering {
        a.key.cmp(b.key).then_with(|| match self {
            Self::Latest => Ordering::Equal,
            Self::Sum => a.value.cmp(b.value),
        })
    }

    #[inline]
    fn combine(self, older_weight: i64, newer_weight: i64) -> i64 {
        match self {
            Self::Latest => newer_weight,
            Self::Sum => older_weight.wrapping_add(newer_weight),
        }
    }
}

/// What a state table holds. Entries are ordered by key, then by value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry<'a> {
    /// What the entry is looked up by.
    pub key: &'a [u8],
    /// The rest of it.
    pub value: &'a [u8],
    /// Its weight, as [`Merge`] explains.
    pub weight: i64,
}

/// Two numbers that settle most comparisons of entries: those that differ in them compare as they do.
type Head = (u64, u64);

impl Entry<'_> {
    /// Seven bytes of the key and its length up to eight, then the bytes that are compared next.
    #[inline]
    fn head(self, merge: Merge) -> Head {
        let start = first_bytes(self.key) & !0xff | self.key.len().min(8) as u64;
        let next = match (self.key.len(), merge) {
            (8.., _) => first_bytes(&self.key[7..]),
            (_, Merge::Sum) => first_bytes(self.value),
            (_, Merge::Latest) => 0,
        };
        (start, next)
    }
}

/// Eight of them as a number, with zeros for any that are lacking.
#[inline]
fn first_bytes(bytes: &[u8]) -> u64 {
    if let Some(word) = bytes.first_chunk() {
        return u64::from_be_bytes(*word);
    }
    // Two reads that overlap are quicker than a loop.
    match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(&first), Some(&last)) => {
            let [first, last] = [first, last].map(|own| u64::from(u32::from_be_bytes(own)));
            first << 32 | last << (64 - 8 * bytes.len())
        }
        _ => (bytes.iter().zip([56, 48, 40]))
            .fold(0, |word, (&byte, shift)| word | u64::from(byte) << shift),
    }
}

/// Names a state table. It must stay the same for as long as the table is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableLayout {
    node: FlowNodeId,
    merge: Merge,
    vnode_count: usize,
}

impl TableLayout {
    /// A table that takes all keys of `node`. The caller chooses the vnode of each entry, and
    /// different transactions may write different vnodes.
    ///
    /// # Panics
    /// Unless `vnode_count` is 1 to 65,536.
    pub const fn new(node: FlowNodeId, merge: Merge, vnode_count: usize) -> Self {
        assert!(
            vnode_count >= 1 && vnode_count <= 1 << 16,
            "vnode count out of range"
        );
        Self {
            node,
            merge,
            vnode_count,
        }
    }

    /// The node whose keys hold the table.
    pub fn node(self) -> FlowNodeId {
        self.node
    }

    /// The number of vnodes.
    pub fn vnode_count(self) -> usize {
        self.vnode_count
    }

    /// Visits the entries of one vnode in order, as they are in a snapshot.
    pub fn scan(
        self,
        snapshot: &Snapshot,
        vnode: usize,
        mut visit: impl FnMut(Entry<'_>),
    ) -> Result<()> {
        self.try_scan(snapshot, vnode, |entry| {
            visit(entry);
            Ok(())
        })
    }

    /// The same, up to the first entry for which `visit` fails.
    pub fn try_scan<E: From<crate::Error>>(
        self,
        snapshot: &Snapshot,
        vnode: usize,
        mut visit: impl FnMut(Entry<'_>) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let (place, origin) = (
            Place {
                layout: self,
                vnode,
            },
            Origin::Snapshot(snapshot),
        );
        let manifest = manifest::Manifest::load(place, origin)?;
        let mut entries = Entries::all(place, origin, &manifest.runs)?;
        while let Some(entry) = entries.next_entry()? {
            visit(entry)?;
        }
        Ok(())
    }

    /// Visits the entries of one vnode in order from a key on, as they are in a snapshot, until `visit`
    /// returns false. It reads the index of each run of the vnode, and only the blocks that it needs.
    pub fn seek(
        self,
        snapshot: &Snapshot,
        vnode: usize,
        from_key: &[u8],
        mut visit: impl FnMut(Entry<'_>) -> bool,
    ) -> Result<()> {
        let place = Place {
            layout: self,
            vnode,
        };
        let origin = Origin::Snapshot(snapshot);
        let mut manifest = manifest::Manifest::load(place, origin)?;
        manifest.load_indexes(place, origin)?;
        let mut entries = Entries::from_key(place, origin, &manifest.runs, from_key)?;
        while entries.next_entry()?.is_some_and(&mut visit) {}
        Ok(())
    }

    /// Visits the entries of one key in order, as they are in a snapshot. It reads the index of each
    /// run of the vnode, and only the blocks that can hold the key.
    pub fn lookup(
        self,
        snapshot: &Snapshot,
        vnode: usize,
        key: &[u8],
        mut visit: impl FnMut(Entry<'_>),
    ) -> Result<()> {
        let place = Place {
            layout: self,
            vnode,
        };
        let origin = Origin::Snapshot(snapshot);
        let mut manifest = manifest::Manifest::load(place, origin)?;
        manifest.load_indexes(place, origin)?;
        let mut entries = Entries::of_key(place, origin, &manifest.runs, key, &[])?;
        while let Some(entry) = entries.next_entry()? {
            visit(entry);
        }
        Ok(())
    }
}
