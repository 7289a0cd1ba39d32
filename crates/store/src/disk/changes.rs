//! Reduces a batch to its net effect.

use super::layout::Span;
use crate::{Batch, KeyRange, Operation, Result};

/// A batch as ranges to remove, followed by writes to distinct keys.
pub(super) struct Changes<'a> {
    pub(super) ranges: Vec<Span>,
    /// By ascending key, which fjall also inserts faster.
    pub(super) writes: Vec<Write<'a>>,
}

pub(super) struct Write<'a> {
    pub(super) key: &'a [u8],
    /// `None` removes the key.
    pub(super) value: Option<&'a [u8]>,
    /// The place in the batch; [`UNDONE`] once a later range removal covers it.
    index: usize,
}

const UNDONE: usize = usize::MAX;

pub(super) fn resolve(batch: &Batch) -> Result<Changes<'_>> {
    batch.check_limits()?;
    let mut writes = Vec::with_capacity(batch.len());
    let mut ranges: Vec<(usize, &KeyRange)> = Vec::new();
    for (index, operation) in batch.operations().enumerate() {
        match operation {
            Operation::Put(key, value) => writes.push(Write {
                key,
                value: Some(value),
                index,
            }),
            Operation::Remove(key) => writes.push(Write {
                key,
                value: None,
                index,
            }),
            Operation::RemoveRange(range) => ranges.push((index, range)),
        }
    }
    // The stable sort is quick on runs that are already in order.
    writes.sort_by(|a, b| a.key.cmp(b.key).then(b.index.cmp(&a.index)));
    writes.dedup_by_key(|write| write.key);
    for (index, range) in &ranges {
        let first = writes.partition_point(|write| range.starts_after(write.key));
        let covered = writes[first..]
            .iter_mut()
            .take_while(|write| !range.ends_before(write.key));
        covered
            .filter(|write| write.index < *index)
            .for_each(|write| write.index = UNDONE);
    }
    writes.retain(|write| write.index != UNDONE);
    let ranges = disjoint(
        ranges
            .into_iter()
            .map(|(_, range)| Span::of(range))
            .collect(),
    );
    Ok(Changes { ranges, writes })
}

fn disjoint(mut spans: Vec<Span>) -> Vec<Span> {
    spans.retain(|span| !span.is_empty());
    spans.sort_by(|a, b| a.start.cmp(&b.start));
    spans.dedup_by(|next, kept| {
        let overlaps = kept.end.as_ref().is_none_or(|end| next.start <= *end);
        if overlaps {
            kept.end = kept.end.take().zip(next.end.take()).map(|(a, b)| a.max(b));
        }
        overlaps
    });
    spans
}

impl Changes<'_> {
    pub(super) fn touches(&self, key: &[u8]) -> bool {
        let covers =
            |span: &Span| *span.start <= *key && span.end.as_deref().is_none_or(|end| key < end);
        self.writes_to(key) || self.ranges.iter().any(covers)
    }

    pub(super) fn writes_to(&self, key: &[u8]) -> bool {
        self.writes
            .binary_search_by(|write| write.key.cmp(key))
            .is_ok()
    }
}
