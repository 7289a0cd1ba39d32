//! One table's keys that an epoch has touched, each with its first and its last row.

use std::collections::BTreeMap;

use hashbrown::HashTable;
use sluicedb_flow::{Delta, FlowTransaction, Result, StateTable, TableLayout};
use sluicedb_graph::vnode_of;
use sluicedb_rows::Decoded;
use xxhash_rust::xxh3::xxh3_64;

use super::stamp::Stamps;
use super::{COPY_VNODES, CopyChanges};

/// What a touched key costs beside its bytes, here and on its way through the views.
const BYTES_PER_KEY: usize = 48;

/// Some of the buffer's bytes.
#[derive(Clone, Copy)]
struct Span {
    start: usize,
    end: usize,
}

struct Touched {
    key: Span,
    /// The row before the epoch; the outer `None` until somebody needs it.
    before: Option<Option<Span>>,
    now: Option<Span>,
}

pub(super) struct TableBuffer {
    layout: TableLayout,
    /// Out of its slot while the buffer lives.
    stored: StateTable,
    /// Each is the high half of a key's hash and its place in `touched`.
    places: HashTable<(u32, u32)>,
    touched: Vec<Touched>,
    bytes: Vec<u8>,
    /// By place, the batches that rows stand for.
    decoded: BTreeMap<usize, Decoded>,
    decoded_bytes: usize,
}

impl TableBuffer {
    pub(super) fn new(transaction: &mut FlowTransaction, layout: TableLayout) -> Result<Self> {
        let stored = StateTable::take(transaction, layout)?;
        Ok(Self {
            layout,
            stored,
            places: HashTable::new(),
            touched: Vec::new(),
            bytes: Vec::new(),
            decoded: BTreeMap::new(),
            decoded_bytes: 0,
        })
    }

    pub(super) fn size(&self) -> usize {
        self.bytes.len() + BYTES_PER_KEY * self.touched.len() + self.decoded_bytes
    }

    /// Brings a key into the buffer, and returns its place for [`Self::row`].
    #[inline]
    pub(super) fn load(&mut self, transaction: &FlowTransaction, key: &[u8]) -> Result<usize> {
        let (place, is_new) = self.touch(key);
        if is_new {
            self.touched[place].now = self.read_stored(transaction, place)?;
        }
        Ok(place)
    }

    #[inline]
    pub(super) fn row(&self, place: usize) -> Option<&[u8]> {
        self.touched[place].now.map(|row| self.slice(row))
    }

    /// A row comes with its stamp, which may be empty.
    #[inline]
    pub(super) fn set(&mut self, key: &[u8], row: Option<[&[u8]; 2]>) {
        let (place, _) = self.touch(key);
        self.touched[place].now = row.map(|[row, stamp]| Span {
            start: self.append(row).start,
            end: self.append(stamp).end,
        });
    }

    /// Keeps the batch that the row just set stands for.
    pub(super) fn attach(&mut self, key: &[u8], decoded: Decoded) {
        let (place, _) = self.touch(key);
        self.decoded_bytes += decoded.size();
        self.decoded.insert(place, decoded);
    }

    /// Applies the buffer to the stored table, and adds the net changes to `changes` if they are
    /// wanted. A row that was changed twice, or changed back, counts once or not at all.
    pub(super) fn close(
        mut self,
        transaction: &mut FlowTransaction,
        mut changes: Option<&mut CopyChanges>,
        stamps: Stamps,
    ) -> Result<()> {
        let (mut delta, mut decoded) = (Delta::new(self.layout), std::mem::take(&mut self.decoded));
        for place in 0..self.touched.len() {
            if changes.is_some() && self.touched[place].before.is_none() {
                self.read_stored(transaction, place)?;
            }
            let Touched { key, before, now } = self.touched[place];
            let (key, now) = (self.slice(key), now.map(|row| self.slice(row)));
            let before = before.map(|before| before.map(|row| self.slice(row)));
            let bare = |row| Option::map(row, |row| stamps.strip(row));
            if before.map(bare) == Some(bare(now)) {
                continue;
            }
            let vnode = vnode_of(key, COPY_VNODES).index();
            delta.push(vnode, key, now.unwrap_or_default(), now.is_some().into());
            if let Some(changes) = &mut changes {
                before
                    .flatten()
                    .into_iter()
                    .for_each(|row| changes.push(vnode, row, -1));
                now.into_iter().for_each(|row| changes.push(vnode, row, 1));
                if let Some(batch) = decoded.remove(&place) {
                    changes.rows.attach(batch);
                }
            }
        }
        self.stored.apply(transaction, &delta.sort())?;
        self.stored.put_back(transaction);
        Ok(())
    }

    /// Also says whether the key was new to the buffer.
    #[inline]
    fn touch(&mut self, key: &[u8]) -> (usize, bool) {
        let hash = (xxh3_64(key) >> 32) as u32;
        // Growing the table needs no look at the keys.
        let widened = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
        let matches = |&(other, place): &(u32, u32)| {
            other == hash && self.slice(self.touched[place as usize].key) == key
        };
        if let Some(&(_, place)) = self.places.find(widened(hash), matches) {
            return (place as usize, false);
        }
        let (place, key) = (self.touched.len(), self.append(key));
        self.touched.push(Touched {
            key,
            before: None,
            now: None,
        });
        self.places
            .insert_unique(widened(hash), (hash, place as u32), |&(hash, _)| {
                widened(hash)
            });
        (place, true)
    }

    #[inline]
    fn read_stored(&mut self, transaction: &FlowTransaction, place: usize) -> Result<Option<Span>> {
        let Span { start, end } = self.touched[place].key;
        let key = &self.bytes[start..end];
        let row = self
            .stored
            .shard(transaction, vnode_of(key, COPY_VNODES).index())?
            .get(key)?;
        let row = row.map(|row| self.append(&row));
        self.touched[place].before = Some(row);
        Ok(row)
    }

    #[inline]
    fn append(&mut self, bytes: &[u8]) -> Span {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        Span {
            start,
            end: self.bytes.len(),
        }
    }

    #[inline]
    fn slice(&self, span: Span) -> &[u8] {
        &self.bytes[span.start..span.end]
    }
}
