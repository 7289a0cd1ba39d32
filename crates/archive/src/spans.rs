//! A set of times.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::time::overlap;

/// Ranges in ascending order, of which none is empty and no two touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Spans(Vec<Range<i64>>);

impl Spans {
    pub(crate) fn iter(&self) -> impl Iterator<Item = Range<i64>> + '_ {
        self.0.iter().cloned()
    }

    pub(crate) fn first(&self) -> Option<Range<i64>> {
        self.0.first().cloned()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn add(&mut self, spans: impl IntoIterator<Item = Range<i64>>) {
        self.0
            .extend(spans.into_iter().filter(|own| !own.is_empty()));
        self.0.sort_by_key(|own| own.start);
        self.0.dedup_by(|later, earlier| {
            let touches = later.start <= earlier.end;
            if touches {
                earlier.end = earlier.end.max(later.end);
            }
            touches
        });
    }

    pub(crate) fn remove(&mut self, span: &Range<i64>) {
        if span.is_empty() {
            return;
        }
        let around = |own: Range<i64>| {
            [
                own.start..own.end.min(span.start),
                own.start.max(span.end)..own.end,
            ]
        };
        let rest = self.iter().flat_map(around);
        self.0 = rest.filter(|own| !own.is_empty()).collect();
    }

    pub(crate) fn within(&self, span: &Range<i64>) -> Vec<Range<i64>> {
        let parts = self.iter().map(|own| overlap(&own, span));
        parts.filter(|own| !own.is_empty()).collect()
    }

    /// Closes the narrowest gaps until there are at most `count` ranges.
    pub(crate) fn widen_to(&mut self, count: usize) {
        let excess = self.0.len().saturating_sub(count);
        if excess > 0 {
            let between = |pair: &[Range<i64>]| pair[0].end..pair[1].start;
            let mut gaps: Vec<_> = self.0.windows(2).map(between).collect();
            gaps.sort_by_key(|gap| gap.end - gap.start);
            self.add(gaps.into_iter().take(excess));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Spans;

    #[test]
    fn touching_ranges_merge_and_the_narrowest_gaps_close_first() {
        let mut spans = Spans::default();
        spans.add([30..40, 0..5, 5..10, 7..8, 50..50, 41..45]);
        assert_eq!(spans.0, [0..10, 30..40, 41..45]);
        spans.remove(&(3..6));
        assert_eq!(spans.within(&(2..35)), [2..3, 6..10, 30..35]);
        spans.widen_to(2);
        assert_eq!(spans.0, [0..10, 30..45]);
    }
}
