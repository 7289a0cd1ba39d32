//! A value as fjall holds it: 0 and its bytes, or 1 and a pointer.

use fjall::Slice;

use super::PackId;

const INLINE: u8 = 0;
const POINTER: u8 = 1;

/// Comes before each key and value in a pack: their lengths, as a u32 each.
pub(super) const HEADER_BYTES: usize = 8;

/// Where a value lies in a pack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::disk) struct Pointer {
    pub(in crate::disk) pack: PackId,
    pub(in crate::disk) position: u64,
    pub(in crate::disk) length: u64,
    /// XXH3 of the value.
    pub(in crate::disk) checksum: u64,
}

impl Pointer {
    pub(in crate::disk) fn encode(self) -> Slice {
        let mut bytes = [POINTER; 33];
        let numbers = [self.pack, self.position, self.length, self.checksum];
        bytes[1..].copy_from_slice(numbers.map(u64::to_be_bytes).as_flattened());
        bytes.into()
    }

    /// None for a value that is not in a pack.
    pub(in crate::disk) fn of(stored: &[u8]) -> Option<Self> {
        match Stored::decode(stored)? {
            Stored::Packed(pointer) => Some(pointer),
            Stored::Inline => None,
        }
    }

    /// What it takes of its pack, together with its key.
    pub(in crate::disk) fn entry_bytes(self, key: &[u8]) -> i64 {
        (HEADER_BYTES + key.len()) as i64 + self.length.cast_signed()
    }
}

pub(in crate::disk) enum Stored {
    /// It follows the first byte.
    Inline,
    Packed(Pointer),
}

impl Stored {
    pub(in crate::disk) fn decode(stored: &[u8]) -> Option<Self> {
        match stored.split_first()? {
            (&INLINE, _) => Some(Self::Inline),
            (&POINTER, numbers) => {
                let (&[pack, position, length, checksum], []) = numbers.as_chunks() else {
                    return None;
                };
                let [pack, position, length, checksum] =
                    [pack, position, length, checksum].map(u64::from_be_bytes);
                Some(Self::Packed(Pointer {
                    pack,
                    position,
                    length,
                    checksum,
                }))
            }
            _ => None,
        }
    }
}

/// `buffer` is only room to work in.
pub(in crate::disk) fn inline(value: &[u8], buffer: &mut Vec<u8>) -> Slice {
    buffer.clear();
    buffer.push(INLINE);
    buffer.extend_from_slice(value);
    Slice::new(buffer)
}
