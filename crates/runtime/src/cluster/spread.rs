//! One epoch as a snapshot, whose keys are read from the members that own them.

use std::collections::HashMap;
use std::iter::Peekable;
use std::ops::Bound;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;
use sluicedb_flow::{FlowNodeId, StoredPart};
use sluicedb_store::{Bytes, Direction, Entries, Error, KeyRange, Result, Snapshot, View};

use super::marker::MARKER_KEY;
use super::messages::{Page, Request, buffer};
use super::{Cluster, Marker};

/// A run that is read in order is fetched so many blocks at a time.
const BLOCKS_AHEAD: usize = 32;
/// Beyond this, those that nobody has taken are dropped.
const BLOCKS_KEPT_MAX: usize = 2048;

type Entry = (Bytes, Bytes);

pub(crate) struct Spread {
    cluster: Arc<Cluster>,
    marker: Arc<Marker>,
    local: Snapshot,
    stamp: Arc<u64>,
    ahead: Mutex<HashMap<Bytes, Bytes>>,
}

impl Spread {
    pub(super) fn new(cluster: Arc<Cluster>, local: Snapshot, stamp: Arc<u64>) -> Self {
        Self {
            marker: cluster.marker(),
            cluster,
            local,
            stamp,
            ahead: Mutex::default(),
        }
    }

    /// How many members hold parts of a snapshot.
    pub(crate) fn members_of(snapshot: &Snapshot) -> usize {
        snapshot.view::<Self>().map_or(1, |own| own.marker.members)
    }

    /// What one member has of a range.
    pub(super) fn entries(
        self: &Arc<Self>,
        member: usize,
        mut range: KeyRange,
        direction: Direction,
    ) -> Entries {
        if member == 0 {
            return Box::new(self.local.scan(range, direction));
        }
        let (own, mut is_done) = (self.clone(), false);
        let pages = std::iter::from_fn(move || {
            let page = (!is_done).then(|| own.page(member, &range, direction, usize::MAX))?;
            is_done = page.as_ref().is_ok_and(|own| own.is_last) || page.is_err();
            if let Some((last, _)) = page.as_ref().ok().and_then(|own| own.entries.last()) {
                let [start, end] =
                    [range.start(), range.end()].map(|own| own.map(Bytes::copy_from_slice));
                let last = Bound::Excluded(Bytes::copy_from_slice(last));
                range = match direction {
                    Direction::Forward => KeyRange::new(last, end),
                    Direction::Reverse => KeyRange::new(start, last),
                };
            }
            Some(page)
        });
        Box::new(pages.flat_map(|page| {
            match page {
                Ok(page) => page
                    .entries
                    .into_iter()
                    .map(|own| Ok(to_entry(own)))
                    .collect(),
                Err(cause) => vec![Err(cause)],
            }
        }))
    }

    fn page(
        &self,
        member: usize,
        range: &KeyRange,
        direction: Direction,
        most: usize,
    ) -> Result<Page> {
        let is_reverse = direction == Direction::Reverse;
        self.ask(
            member,
            &Request::Scan {
                stamp: *self.stamp,
                keys: range.into(),
                is_reverse,
                most,
            },
        )
    }

    fn ask<T: DeserializeOwned>(&self, member: usize, request: &Request) -> Result<T> {
        self.cluster
            .peers
            .ask(member, request)
            .map_err(|cause| Error::Backend {
                action: "read a view".to_owned(),
                cause: Arc::new(cause),
            })
    }

    fn is_shared(&self, range: &KeyRange) -> bool {
        let start = match range.start() {
            Bound::Included(key) | Bound::Excluded(key) => key,
            Bound::Unbounded => &[],
        };
        self.cluster.tables.read().iter().any(|&table| {
            let keys = FlowNodeId::new(table).key_range();
            keys.contains(start)
                || matches!(keys.start(), Bound::Included(first) if range.contains(first))
        })
    }
}

impl View for Spread {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        let part =
            StoredPart::of(key).filter(|own| self.cluster.tables.read().contains(&own.node.get()));
        let Some((part, member @ 1..)) = part.map(|own| (own, self.marker.owner(own.vnode))) else {
            return self.local.get(key);
        };
        if let Some(block) = self.ahead.lock().remove(key) {
            return Ok(Some(block));
        }
        let Some(rest) = part
            .block
            .filter(|own| own % BLOCKS_AHEAD == 0)
            .map(|_| StoredPart::rest_of_run(key))
        else {
            let value: Option<ByteBuf> = self.ask(
                member,
                &Request::Get {
                    stamp: *self.stamp,
                    key: buffer(key),
                },
            )?;
            return Ok(value.map(|own| own.into_vec().into()));
        };
        let page = self.page(member, &rest, Direction::Forward, BLOCKS_AHEAD)?;
        let mut ahead = self.ahead.lock();
        if ahead.len() > BLOCKS_KEPT_MAX {
            ahead.clear();
        }
        ahead.extend(page.entries.into_iter().map(to_entry));
        Ok(ahead.remove(key))
    }

    /// It leaves the markers out, so a copy of all entries is the store of a single process.
    fn scan(self: Arc<Self>, range: KeyRange, direction: Direction) -> Entries {
        let members = if self.is_shared(&range) {
            self.marker.members
        } else {
            1
        };
        let mut parts: Vec<Peekable<Entries>> = (0..members)
            .map(|own| self.entries(own, range.clone(), direction).peekable())
            .collect();
        let merged = std::iter::from_fn(move || {
            let heads = parts
                .iter_mut()
                .enumerate()
                .filter_map(|(at, own)| Some((own.peek()?, at)));
            let (_, first) = heads.min_by(|(a, _), (b, _)| match (a, b, direction) {
                (Ok(a), Ok(b), Direction::Forward) => a.0.cmp(&b.0),
                (Ok(a), Ok(b), Direction::Reverse) => b.0.cmp(&a.0),
                _ => a.is_ok().cmp(&b.is_ok()),
            })?;
            parts[first].next()
        });
        Box::new(merged.filter(|own| !matches!(own, Ok((key, _)) if key == MARKER_KEY)))
    }
}

fn to_entry((key, value): (ByteBuf, ByteBuf)) -> Entry {
    (key.into_vec().into(), value.into_vec().into())
}
