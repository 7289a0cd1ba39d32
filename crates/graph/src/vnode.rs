//! Virtual nodes: the fixed buckets that keys hash into.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Error;

/// One of the buckets into which a fragment's keys and state are divided.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Vnode(pub u16);

impl Vnode {
    /// The vnode as an index, below its [`VnodeCount`].
    #[inline]
    pub fn index(self) -> usize {
        usize::from(self.0)
    }
}

/// A number of vnodes, from 1 to 32,768.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "usize", into = "usize")]
pub struct VnodeCount {
    count: u16,
    /// 2^64 / `count`, rounded up and wrapped, which turns a remainder into two multiplications.
    reciprocal: u64,
}

impl VnodeCount {
    /// The count of a singleton.
    pub const ONE: Self = Self::of(1);
    /// The count of a job that states no maximum parallelism: 256.
    pub const DEFAULT: Self = Self::of(256);
    /// The largest count: 32,768.
    pub const MAX: Self = Self::of(1 << 15);

    const fn of(count: u16) -> Self {
        let reciprocal = (u64::MAX / count as u64).wrapping_add(1);
        Self { count, reciprocal }
    }

    /// Checks that `count` is in range.
    pub fn new(count: usize) -> Result<Self, Error> {
        if (1..=Self::MAX.get()).contains(&count) {
            Ok(Self::of(count as u16))
        } else {
            Err(Error::InvalidVnodeCount(count))
        }
    }

    /// The count as a number.
    #[inline]
    pub const fn get(self) -> usize {
        self.count as usize
    }

    /// Every vnode, in ascending order.
    pub fn vnodes(self) -> impl ExactSizeIterator<Item = Vnode> + Clone {
        (0..self.count).map(Vnode)
    }

    #[inline]
    fn remainder_of(self, hash: u32) -> u16 {
        let fraction = self.reciprocal.wrapping_mul(u64::from(hash));
        ((u128::from(fraction) * u128::from(self.count)) >> 64) as u16
    }
}

impl Default for VnodeCount {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl TryFrom<usize> for VnodeCount {
    type Error = Error;

    fn try_from(count: usize) -> Result<Self, Error> {
        Self::new(count)
    }
}

impl From<VnodeCount> for usize {
    fn from(count: VnodeCount) -> usize {
        count.get()
    }
}

impl fmt::Debug for VnodeCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("VnodeCount").field(&self.count).finish()
    }
}

impl fmt::Display for VnodeCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.count.fmt(f)
    }
}

/// The vnode of a key: its CRC-32 (IEEE, as in zlib) modulo `vnode_count`.
///
/// Stored state depends on this function, so it is the same in every version and on every
/// platform.
#[inline]
pub fn vnode_of(key: &[u8], vnode_count: VnodeCount) -> Vnode {
    // crc32fast chooses an implementation at each call, which only a long key repays.
    const LONG_KEY_BYTES: usize = 128;
    let hash = if key.len() < LONG_KEY_BYTES {
        crc32_of_short(key)
    } else {
        crc32fast::hash(key)
    };
    Vnode(vnode_count.remainder_of(hash))
}

#[inline]
fn crc32_of_short(key: &[u8]) -> u32 {
    let mut crc = u32::MAX;
    let (words, mut rest) = key.as_chunks::<8>();
    for word in words {
        crc = absorb(crc, word);
    }
    if let Some((bytes, tail)) = rest.split_first_chunk::<4>() {
        (crc, rest) = (absorb(crc, bytes), tail);
    }
    if let Some((bytes, tail)) = rest.split_first_chunk::<2>() {
        (crc, rest) = (absorb(crc, bytes), tail);
    }
    if let Some(byte) = rest.first_chunk::<1>() {
        crc = absorb(crc, byte);
    }
    !crc
}

/// Advances `crc` over `N` bytes with lookups that do not wait for each other.
#[inline(always)]
fn absorb<const N: usize>(crc: u32, bytes: &[u8; N]) -> u32 {
    let mut word = [0; 8];
    word[..N].copy_from_slice(bytes);
    let mixed = (u64::from_le_bytes(word) ^ u64::from(crc)).to_le_bytes();
    let mut next = crc.checked_shr(8 * N as u32).unwrap_or(0);
    for i in 0..N {
        next ^= CRC_TABLES[N - 1 - i][usize::from(mixed[i])];
    }
    next
}

/// `CRC_TABLES[n][b]` is the remainder of the byte `b` followed by `n` zero bytes.
static CRC_TABLES: [[u32; 256]; 8] = {
    const POLYNOMIAL: u32 = 0xEDB8_8320;
    let mut tables = [[0; 256]; 8];
    let mut byte = 0;
    while byte < 256 {
        let mut crc = byte as u32;
        let mut bit = 0;
        while bit < 64 {
            crc = (crc >> 1) ^ (POLYNOMIAL * (crc & 1));
            tables[bit / 8][byte] = crc;
            bit += 1;
        }
        byte += 1;
    }
    tables
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_remainder_is_exact_for_every_count() {
        for count in 1..=VnodeCount::MAX.get() as u32 {
            let vnode_count = VnodeCount::new(count as usize).unwrap();
            let last_multiple = u32::MAX / count * count;
            let mixed = count.wrapping_mul(0x9E37_79B9).rotate_left(13);
            for hash in [
                0,
                count - 1,
                count,
                last_multiple - 1,
                last_multiple,
                u32::MAX,
                mixed,
            ] {
                assert_eq!(u32::from(vnode_count.remainder_of(hash)), hash % count);
            }
        }
    }

    #[test]
    fn the_short_crc_equals_crc32fast_at_every_length() {
        let bytes: Vec<u8> = (0..400u32).map(|i| (i * 167 + 13) as u8).collect();
        for start in 0..256 {
            for length in 0..=130 {
                let key = &bytes[start..start + length];
                assert_eq!(crc32_of_short(key), crc32fast::hash(key));
            }
        }
    }
}
