//! Finds the rows of a view by its stored key, whose values are exact where those of spans are canonical.

use std::ops::Range;

use sluicedb_catalog::View;
use sluicedb_flow::{Entry, TableLayout};
use sluicedb_graph::{VnodeCount, vnode_of};
use sluicedb_rows::{ColumnType, DamagedRow, KeySpan, Value, value_length};
use sluicedb_store::{KeyRange, Snapshot};

use crate::Result;
use crate::tables::{is_whole_key, range_of};

/// One read of a state table.
pub(crate) enum Probe {
    Key(Vec<u8>),
    /// The same keys in each of some vnodes, since a key's hash decides where it lies.
    Range(KeySpan, Range<usize>),
}

impl Probe {
    /// The reads that cover some spans, the first last. None if the view has no key.
    pub(super) fn all(
        view: &View,
        layout: TableLayout,
        spans: &[KeySpan],
    ) -> Result<Option<Vec<Self>>> {
        let types: Vec<ColumnType> = view
            .key
            .iter()
            .map(|&at| view.columns[at].column_type)
            .collect();
        if types.is_empty() {
            return Ok(None);
        }
        let (count, mut probes) = (layout.vnode_count(), Vec::new());
        for span in spans.iter().rev() {
            let stored = in_any_spelling(&types, span)?;
            if stored == *span && is_whole_key(&types, span) {
                probes.push(Self::Key(stored.prefix));
            } else if !matches!(probes.last(), Some(Self::Range(last, _)) if *last == stored) {
                probes.push(Self::Range(stored, 0..count));
            }
        }
        Ok(Some(probes))
    }

    /// Reads one vnode's part. Returns what is left to read.
    pub(super) fn read(
        self,
        layout: TableLayout,
        snapshot: &Snapshot,
        mut visit: impl FnMut(Entry<'_>),
    ) -> Result<Option<Self>> {
        match self {
            Self::Key(key) => {
                let vnode = vnode_of(&key, VnodeCount::new(layout.vnode_count())?);
                layout.lookup(snapshot, vnode.index(), &key, visit)?;
                Ok(None)
            }
            Self::Range(span, mut vnodes) => {
                let Some(vnode) = vnodes.next() else {
                    return Ok(None);
                };
                let range: KeyRange = range_of(&[], &span);
                let first = [&span.prefix, span.from.as_deref().unwrap_or_default()].concat();
                layout.seek(snapshot, vnode, &first, |entry| {
                    range.contains(entry.key).then(|| visit(entry)).is_some()
                })?;
                Ok(Some(Self::Range(span, vnodes)))
            }
        }
    }
}

/// Widens a span to the stored keys that are equal to its own: -0 comes just before 0, and equal
/// intervals may lie anywhere.
fn in_any_spelling(types: &[ColumnType], span: &KeySpan) -> Result<KeySpan> {
    let mut start = 0;
    for &own in types {
        let (before, rest) = span.prefix.split_at(start);
        let (from, to) = match rest {
            [] => (span.from.as_deref(), span.to.as_deref()),
            _ => {
                let value = rest.get(..value_length(own, rest)?).ok_or(DamagedRow)?;
                (Some(value), Some(value))
            }
        };
        let prefix = || before.to_vec();
        let is_float = matches!(own, ColumnType::Real | ColumnType::Double);
        if own.has_equal_forms() && !is_float {
            return Ok(KeySpan {
                prefix: prefix(),
                ..KeySpan::default()
            });
        }
        if let Some(mut from) = from.filter(|_| is_float)
            && Value::read(own, &mut from)? == Value::Float(0.0)
        {
            let mut negative = Vec::new();
            Value::Float(-0.0)
                .write(own, &mut negative)
                .map_err(|_| DamagedRow)?;
            return Ok(KeySpan {
                prefix: prefix(),
                from: Some(negative),
                to: to.map(<[u8]>::to_vec),
            });
        }
        match (rest, from) {
            ([_, ..], Some(value)) => start += value.len(),
            _ => break,
        }
    }
    Ok(span.clone())
}
