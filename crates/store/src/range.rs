//! Intervals of keys.

use std::ops::{Bound, RangeBounds};

use bytes::Bytes;

/// An interval of keys in bytewise order. An empty or inverted one holds no key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KeyRange {
    start: Bound<Bytes>,
    end: Bound<Bytes>,
}

impl KeyRange {
    /// The keys between two bounds.
    pub fn new(start: Bound<Bytes>, end: Bound<Bytes>) -> Self {
        Self { start, end }
    }

    /// Every key.
    pub fn all() -> Self {
        Self::new(Bound::Unbounded, Bound::Unbounded)
    }

    /// The keys that start with `prefix`.
    pub fn prefix(prefix: &[u8]) -> Self {
        let end = match prefix.iter().rposition(|&byte| byte != u8::MAX) {
            Some(last) => {
                let mut end = prefix[..=last].to_vec();
                end[last] += 1;
                Bound::Excluded(end.into())
            }
            None => Bound::Unbounded,
        };
        Self::new(Bound::Included(Bytes::copy_from_slice(prefix)), end)
    }

    /// The lower bound.
    pub fn start(&self) -> Bound<&[u8]> {
        self.start.as_ref().map(|key| &key[..])
    }

    /// The upper bound.
    pub fn end(&self) -> Bound<&[u8]> {
        self.end.as_ref().map(|key| &key[..])
    }

    /// Whether `key` lies in the range.
    pub fn contains(&self, key: &[u8]) -> bool {
        !self.starts_after(key) && !self.ends_before(key)
    }

    /// Whether no key can lie in the range.
    pub fn is_empty(&self) -> bool {
        match (self.start(), self.end()) {
            (_, Bound::Unbounded) => false,
            (Bound::Unbounded, _) => self.ends_before(&[]),
            (Bound::Included(start), _) => self.ends_before(start),
            (Bound::Excluded(start), Bound::Included(end)) => start >= end,
            // Nothing lies between a key and that key with a zero appended.
            (Bound::Excluded(start), Bound::Excluded(end)) => {
                start >= end || end.strip_suffix(&[0]) == Some(start)
            }
        }
    }

    pub(crate) fn starts_after(&self, key: &[u8]) -> bool {
        match self.start() {
            Bound::Included(start) => key < start,
            Bound::Excluded(start) => key <= start,
            Bound::Unbounded => false,
        }
    }

    pub(crate) fn ends_before(&self, key: &[u8]) -> bool {
        match self.end() {
            Bound::Included(end) => key > end,
            Bound::Excluded(end) => key >= end,
            Bound::Unbounded => false,
        }
    }

    /// What a scan has left of the range once it has passed `key`.
    pub(crate) fn beyond(&self, key: Bytes, direction: crate::Direction) -> Self {
        match direction {
            crate::Direction::Forward => Self::new(Bound::Excluded(key), self.end.clone()),
            crate::Direction::Reverse => Self::new(self.start.clone(), Bound::Excluded(key)),
        }
    }
}

impl RangeBounds<[u8]> for KeyRange {
    fn start_bound(&self) -> Bound<&[u8]> {
        self.start()
    }

    fn end_bound(&self) -> Bound<&[u8]> {
        self.end()
    }
}
