//! Spots the keys that are rewritten again and again.
//!
//! A fjall scan walks through every value of a key that has not been compacted away yet, while a
//! point read goes straight to the right one. So scans step around these keys and read them singly.
//! Which keys count as hot affects only speed.

use std::collections::BTreeMap;
use std::ops::Bound;

use parking_lot::RwLock;
use xxhash_rust::xxh3::xxh3_64;

use super::layout::Span;
use crate::Direction;

const COUNTERS: usize = 4096;
const HOT_KEYS_MAX: usize = 4096;
/// About as many old values as can be skipped in the time that stepping around a key takes.
const REWRITES_MIN: u32 = 128;
/// A key's old values are usually gone once this many write buffers have been filled.
const COOLING_BUFFERS: u64 = 8;

/// Each hot key, with the write buffer during which it last proved hot.
#[derive(Default)]
pub(super) struct HotKeys(RwLock<BTreeMap<Vec<u8>, u64>>);

impl HotKeys {
    /// The first hot key that a scan of `span`, which is not empty, would meet.
    pub(super) fn first(&self, span: &Span, direction: Direction) -> Option<Vec<u8>> {
        let end = span
            .end
            .as_deref()
            .map_or(Bound::Unbounded, Bound::Excluded);
        let keys = self.0.read();
        let mut inside = keys.range::<[u8], _>((Bound::Included(&span.start[..]), end));
        let first = match direction {
            Direction::Forward => inside.next(),
            Direction::Reverse => inside.next_back(),
        };
        first.map(|(key, _)| key.clone())
    }
}

/// Counts writes in fixed space: keys that share a counter wear each other's count down.
pub(super) struct RewriteCounter {
    counters: Vec<(u32, u32)>,
    buffer: u64,
}

impl RewriteCounter {
    pub(super) fn new() -> Self {
        Self {
            counters: vec![(0, 0); COUNTERS],
            buffer: 0,
        }
    }

    pub(super) fn count(&mut self, key: &[u8], hot: &HotKeys) {
        let hash = xxh3_64(key);
        let fingerprint = (hash >> 32) as u32;
        let (owner, count) = &mut self.counters[hash as usize % COUNTERS];
        if *count == 0 {
            *owner = fingerprint;
        }
        if *owner != fingerprint {
            *count -= 1;
            return;
        }
        *count += 1;
        if *count == REWRITES_MIN {
            *count = 0;
            let mut keys = hot.0.write();
            if keys.len() < HOT_KEYS_MAX || keys.contains_key(key) {
                keys.insert(key.to_vec(), self.buffer);
            }
        }
    }

    /// Takes the number of write buffers filled so far, and forgets the keys that have cooled.
    pub(super) fn advance(&mut self, buffer: u64, hot: &HotKeys) {
        if buffer != self.buffer {
            self.buffer = buffer;
            hot.0
                .write()
                .retain(|_, seen| *seen + COOLING_BUFFERS > buffer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::KeyRange;

    #[test]
    fn a_rewritten_key_turns_hot_among_fresh_ones_and_cools_again() {
        let (mut counter, hot) = (RewriteCounter::new(), HotKeys::default());
        for fresh in 0..20_000u32 {
            counter.count(&fresh.to_be_bytes(), &hot);
            if fresh % 100 == 0 {
                counter.count(b"manifest", &hot);
            }
        }
        let first = || hot.first(&Span::of(&KeyRange::all()), Direction::Forward);
        counter.advance(COOLING_BUFFERS - 1, &hot);
        assert_eq!(first().as_deref(), Some(&b"manifest"[..]));
        counter.advance(COOLING_BUFFERS, &hot);
        assert_eq!(first(), None);
    }
}
