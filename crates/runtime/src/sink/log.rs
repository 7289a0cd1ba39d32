//! The changes that a sink has yet to commit, under the keys of its view.
//!
//! `h` is the [`Head`]. `c`, a version and a number are a chunk of that version: rows, each as its
//! weight and then its values. `e` and a version say how many bytes had been logged when it ended, and
//! then in a byte whether it has removals.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use sluicedb_flow::{FlowNodeId, FlowTransaction, Params};
use sluicedb_rows::{
    ChangeBatch, ColumnType, DamagedRow, RowEncoder, read_integer, value_length, write_integer,
};
use sluicedb_store::{Bytes, KeyRange, Snapshot};

use crate::Result;

const HEAD: &[u8] = b"h";
const CHUNK: u8 = b'c';
const END: u8 = b'e';
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Head {
    /// The last whole version.
    pub(crate) sealed: u64,
    /// The last version that has been freed.
    pub(crate) trimmed: u64,
    /// While versions are sealed that the destination has not been asked about since a start: the last
    /// that it can have had from us. One that has more got it from a later copy of this database.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) fence: Option<u64>,
    /// Of the version after `sealed`.
    chunks: u64,
    has_removals: bool,
    /// All that has ever been logged.
    bytes: u64,
    trimmed_bytes: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Log(FlowNodeId);

impl Log {
    pub(crate) fn of(sink: u32) -> Self {
        Self(FlowNodeId::new(sink))
    }

    fn key(self, kind: u8, numbers: &[u64]) -> Vec<u8> {
        let std::ops::Bound::Included(start) = self.0.key_range().start().map(<[u8]>::to_vec)
        else {
            unreachable!("a node's keys start with its prefix");
        };
        let numbers = numbers.iter().flat_map(|own| own.to_be_bytes());
        start.into_iter().chain([kind]).chain(numbers).collect()
    }

    /// The keys of one kind for the versions after the first, up to the second.
    fn keys(self, kind: u8, [after, last]: [u64; 2]) -> KeyRange {
        use std::ops::Bound::{Excluded, Included};
        let [start, end] = [after, last].map(|own| Bytes::from(self.key(kind, &[own + 1])));
        KeyRange::new(Included(start), Excluded(end))
    }

    fn head(self, flow: &FlowTransaction) -> Result<Head> {
        let stored = flow.state_get(self.0, HEAD)?;
        Ok(stored.map_or(Ok(Head::default()), |own| serde_json::from_slice(&own))?)
    }

    fn set_head(self, flow: &mut FlowTransaction, head: Head) -> Result<()> {
        flow.state_set(self.0, HEAD, serde_json::to_vec(&head)?);
        Ok(())
    }

    /// Adds changes to the version that is open.
    pub(crate) fn append(self, flow: &mut FlowTransaction, changes: Logged) -> Result<()> {
        let mut head = self.head(flow)?;
        head.has_removals |= changes.has_removals;
        for bytes in changes.chunks {
            head.bytes += bytes.len() as u64;
            flow.set(
                self.key(CHUNK, &[head.sealed + 1, head.chunks]),
                bytes.into_vec(),
            );
            head.chunks += 1;
        }
        self.set_head(flow, head)
    }

    /// The first version is due even if it is empty.
    pub(super) fn has_news(self, flow: &FlowTransaction) -> Result<bool> {
        let head = self.head(flow)?;
        Ok(head.chunks > 0 || head.sealed == 0)
    }

    pub(super) fn seal(self, flow: &mut FlowTransaction, is_checked: bool) -> Result<()> {
        let mut head = self.head(flow)?;
        if !is_checked {
            head.fence.get_or_insert(head.sealed);
        }
        (head.sealed, head.chunks) = (head.sealed + 1, 0);
        let has_removals = std::mem::take(&mut head.has_removals);
        let end = [&head.bytes.to_be_bytes()[..], &[has_removals.into()]].concat();
        flow.set(self.key(END, &[head.sealed]), end);
        self.set_head(flow, head)
    }

    /// Says whether there was one.
    pub(super) fn lift_fence(self, flow: &mut FlowTransaction) -> Result<bool> {
        let mut head = self.head(flow)?;
        match head.fence.take() {
            Some(_) => self.set_head(flow, head).map(|()| true),
            None => Ok(false),
        }
    }

    /// Frees all up to a version. Says whether there was any.
    pub(super) fn trim(self, flow: &mut FlowTransaction, version: u64) -> Result<bool> {
        let mut head = self.head(flow)?;
        if version <= head.trimmed || version > head.sealed {
            return Ok(false);
        }
        head.trimmed_bytes = self.bytes_up_to(flow, &head, version)?;
        flow.remove_range(self.keys(CHUNK, [head.trimmed, version]));
        flow.remove_range(self.keys(END, [head.trimmed, version]));
        head.trimmed = version;
        self.set_head(flow, head).map(|()| true)
    }

    fn bytes_up_to(self, flow: &FlowTransaction, head: &Head, version: u64) -> Result<u64> {
        if version <= head.trimmed {
            return Ok(head.trimmed_bytes);
        }
        let stored = flow.get(&self.key(END, &[version]))?.ok_or(DamagedRow)?;
        Ok(u64::from_be_bytes(*stored.first_chunk().ok_or(DamagedRow)?))
    }

    pub(crate) fn at(self, snapshot: &Snapshot) -> Result<Published> {
        let flow = FlowTransaction::deferred(Params::at(snapshot.clone()));
        Ok(Published {
            head: self.head(&flow)?,
            log: self,
            snapshot: snapshot.clone(),
            flow,
        })
    }
}

/// A log as one epoch has left it.
pub(crate) struct Published {
    pub(crate) head: Head,
    log: Log,
    snapshot: Snapshot,
    flow: FlowTransaction,
}

impl Published {
    /// The size of all versions up to one.
    pub(super) fn bytes_up_to(&self, version: u64) -> Result<u64> {
        self.log.bytes_up_to(&self.flow, &self.head, version)
    }

    /// The size of all changes after a version.
    pub(crate) fn bytes_after(&self, version: u64) -> Result<u64> {
        Ok(self.head.bytes - self.bytes_up_to(version.min(self.head.sealed))?)
    }

    /// The chunks, for [`next_row`], of the versions after the first, up to the second.
    pub(super) fn chunks(&self, versions: [u64; 2]) -> impl Iterator<Item = Result<Bytes>> + use<> {
        let entries = self.snapshot.range(self.log.keys(CHUNK, versions));
        entries.map(|entry| Ok(entry?.1))
    }

    /// Whether any of those versions has some.
    pub(super) fn has_removals(&self, versions: [u64; 2]) -> Result<bool> {
        for entry in self.snapshot.range(self.log.keys(END, versions)) {
            if entry?.1.last() != Some(&0) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Some changes in their logged form.
#[derive(Serialize, Deserialize)]
pub(crate) struct Logged {
    chunks: Vec<ByteBuf>,
    has_removals: bool,
}

impl Logged {
    /// None if there are no rows.
    pub(crate) fn of(batches: Vec<ChangeBatch>) -> Option<Self> {
        let (mut chunks, mut chunk, mut has_removals) = (Vec::new(), Vec::new(), false);
        for batch in batches {
            let encoder = RowEncoder::exact(batch.columns());
            for (row, &weight) in batch.weights().iter().enumerate() {
                has_removals |= weight < 0;
                write_integer(weight, &mut chunk);
                encoder.encode(row, &mut chunk);
                if chunk.len() >= CHUNK_BYTES {
                    let next = Vec::with_capacity(CHUNK_BYTES + CHUNK_BYTES / 16);
                    chunks.push(std::mem::replace(&mut chunk, next).into());
                }
            }
        }
        if !chunk.is_empty() {
            chunk.shrink_to_fit();
            chunks.push(chunk.into());
        }
        (!chunks.is_empty()).then_some(Self {
            chunks,
            has_removals,
        })
    }
}

/// Takes a row and its weight off the start of some. None at their end.
#[inline]
pub(super) fn next_row<'a>(
    rows: &mut &'a [u8],
    types: &[ColumnType],
) -> Result<Option<(&'a [u8], i64)>> {
    if rows.is_empty() {
        return Ok(None);
    }
    let weight = read_integer(rows)?;
    let mut length = 0;
    for &own in types {
        length += value_length(own, &rows[length..])?;
    }
    Ok(rows.split_off(..length).map(|row| (row, weight)))
}
