//! A Bloom filter that keeps all bits of a key in one word, so a test costs one cache miss.

/// About one absent key in a hundred passes.
const BITS_PER_KEY: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct KeyHash(u64);

impl KeyHash {
    /// XXH3 is fixed by its specification, so its results may be stored.
    #[inline]
    pub(super) fn of(key: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(key))
    }

    #[inline]
    fn word(self, words: usize) -> usize {
        (((self.0 >> 32) * words as u64) >> 32) as usize
    }

    #[inline]
    fn bits(self) -> u64 {
        (0..5).fold(0, |bits, part| bits | 1 << (self.0 >> (6 * part) & 63))
    }
}

#[derive(Default)]
pub(super) struct Filter(Vec<u64>);

impl Filter {
    pub(super) fn of(hashes: &[KeyHash]) -> Self {
        let mut words = vec![0; (hashes.len() * BITS_PER_KEY).div_ceil(64)];
        for hash in hashes {
            let word = hash.word(words.len());
            words[word] |= hash.bits();
        }
        Self(words)
    }

    #[inline]
    pub(super) fn may_hold(&self, hash: KeyHash) -> bool {
        self.0
            .get(hash.word(self.0.len()))
            .is_none_or(|word| word & hash.bits() == hash.bits())
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        out.extend(self.0.iter().flat_map(|word| word.to_le_bytes()));
    }

    pub(super) fn read(bytes: &[u8]) -> Option<Self> {
        let (words, rest) = bytes.as_chunks();
        rest.is_empty()
            .then(|| Self(words.iter().copied().map(u64::from_le_bytes).collect()))
    }
}
