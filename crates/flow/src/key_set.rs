use std::ops::Bound;

use sluicedb_store::{Bytes, KeyRange};

/// A set of keys, as the points at which it starts and stops in turn. An odd number leaves it open.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeySet(Vec<Bytes>);

impl KeySet {
    pub(crate) fn of(range: &KeyRange) -> Self {
        if range.is_empty() {
            return Self::default();
        }
        let just_after = |key: &[u8]| Bytes::from([key, &[0]].concat());
        let start = match range.start() {
            Bound::Included(key) => Bytes::copy_from_slice(key),
            Bound::Excluded(key) => just_after(key),
            Bound::Unbounded => Bytes::new(),
        };
        let end = match range.end() {
            Bound::Included(key) => Some(just_after(key)),
            Bound::Excluded(key) => Some(Bytes::copy_from_slice(key)),
            Bound::Unbounded => None,
        };
        Self([start].into_iter().chain(end).collect())
    }

    #[inline]
    pub(crate) fn contains(&self, key: &[u8]) -> bool {
        self.0.partition_point(|point| &point[..] <= key) % 2 == 1
    }

    pub(crate) fn union(&self, other: &Self) -> Self {
        self.combine(other, |here, there| here || there)
    }

    pub(crate) fn intersection(&self, other: &Self) -> Self {
        self.combine(other, |here, there| here && there)
    }

    pub(crate) fn difference(&self, other: &Self) -> Self {
        self.combine(other, |here, there| here && !there)
    }

    /// In ascending order. None is empty.
    pub(crate) fn ranges(&self) -> impl DoubleEndedIterator<Item = KeyRange> {
        self.0.chunks(2).map(|points| {
            let end = points.get(1).cloned();
            KeyRange::new(
                Bound::Included(points[0].clone()),
                end.map_or(Bound::Unbounded, Bound::Excluded),
            )
        })
    }

    fn combine(&self, other: &Self, holds: impl Fn(bool, bool) -> bool) -> Self {
        let mut points = [&self.0[..], &other.0[..]].concat();
        points.sort();
        let mut is_inside = false;
        points.retain(|point| {
            let now = holds(self.contains(point), other.contains(point));
            std::mem::replace(&mut is_inside, now) != now
        });
        Self(points)
    }
}
