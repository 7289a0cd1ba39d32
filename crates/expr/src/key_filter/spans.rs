//! From bounds on each column of a key to spans of whole keys.

use sluicedb_rows::KeySpan;

use super::{KeySpans, Region};

/// None if it takes every key to cover the regions.
pub(super) fn covering(regions: Vec<Region>) -> Option<KeySpans> {
    let (mut found, mut are_whole_keys) = (Vec::with_capacity(regions.len()), true);
    for region in regions {
        let (mut prefix, mut from, mut to) = (Vec::new(), None, None);
        for bounds in region {
            match bounds.from {
                Some(value) if bounds.to.as_ref() == Some(&value) => prefix.extend(value),
                _ => {
                    (from, to, are_whole_keys) = (bounds.from, bounds.to, false);
                    break;
                }
            }
        }
        found.push(KeySpan { prefix, from, to });
    }
    // Of two spans that start alike, the one with the shorter prefix holds the other.
    found.sort_by(|a, b| (start(a).cmp(start(b))).then(a.prefix.len().cmp(&b.prefix.len())));
    found.dedup_by(|next, last| absorbs(last, next));
    let is_all = |span: &KeySpan| start(span).next().is_none() && span.to.is_none();
    (!found.iter().any(is_all)).then_some(KeySpans {
        spans: found,
        are_whole_keys,
    })
}

pub(super) fn crosswise(regions: Vec<Region>) -> KeySpans {
    let span = |mut region: Region| {
        let (second, first) = (region.remove(1), region.remove(0));
        let value = first.from.filter(|own| first.to.as_ref() == Some(own));
        KeySpan {
            prefix: value.unwrap_or_default(),
            from: second.from,
            to: second.to,
        }
    };
    KeySpans {
        spans: regions.into_iter().map(span).collect(),
        are_whole_keys: false,
    }
}

fn start(span: &KeySpan) -> impl Iterator<Item = &u8> {
    span.prefix.iter().chain(span.from.iter().flatten())
}

/// Makes `last` cover `next`, which starts no earlier, if the two overlap.
fn absorbs(last: &mut KeySpan, next: &mut KeySpan) -> bool {
    let Some(further) = next.prefix.strip_prefix(&last.prefix[..]) else {
        return false;
    };
    let Some(to) = &last.to else {
        return true;
    };
    if !further.is_empty() {
        // No encoded value is a prefix of another.
        return further <= &to[..] || further.starts_with(to);
    }
    let overlaps = next.from.as_ref().is_none_or(|from| from <= to);
    if overlaps && next.to.as_ref().is_none_or(|end| end > to) {
        last.to = next.to.take();
    }
    overlaps
}
