//! Chooses between a relation's key and its indexes, once the values that are sought are known.

use datafusion::arrow::array::ArrayRef;
use sluicedb_expr::{KeyFilter, KeySpans};
use sluicedb_rows::KeySpan;

/// What a statement's conditions say about each way to find rows.
#[derive(Debug, Default)]
pub(crate) struct Lookups {
    pub(crate) by_key: Option<KeyFilter>,
    pub(crate) needs_whole_key: bool,
    pub(crate) by_index: Vec<(u32, KeyFilter)>,
}

/// The rows to read.
#[derive(Clone, Debug)]
pub(crate) struct Lookup {
    /// None for the relation's own key.
    pub(crate) index: Option<u32>,
    pub(crate) spans: Vec<KeySpan>,
}

impl Lookups {
    pub(crate) fn is_empty(&self) -> bool {
        self.by_key.is_none() && self.by_index.is_empty()
    }

    /// The one that promises the fewest rows. None if all must be read.
    pub(crate) fn narrowest(&self, arguments: &[ArrayRef]) -> Option<Lookup> {
        let by_index = self.by_index.iter().map(|(id, own)| (Some(*id), own));
        // Of equals, the last is taken.
        let (index, keys) = (by_index.chain(self.by_key.iter().map(|own| (None, own))))
            .filter_map(|(index, filter)| Some((index, filter.spans(arguments)?)))
            .filter(|(index, keys)| index.is_some() || keys.are_whole_keys || !self.needs_whole_key)
            .max_by_key(|(index, keys)| {
                (index.is_none() && keys.are_whole_keys, narrowness(keys))
            })?;
        Some(Lookup {
            index,
            spans: keys.spans,
        })
    }
}

/// Nothing is known of the data, so this goes by form: whole keys, then fixed values, then bounds.
fn narrowness(keys: &KeySpans) -> (bool, Option<(usize, usize)>) {
    let form = |span: &KeySpan| (span.prefix.len(), span.from.iter().chain(&span.to).count());
    let widest = keys.spans.iter().map(form).min();
    (keys.are_whole_keys, widest.or(Some((usize::MAX, 0))))
}
