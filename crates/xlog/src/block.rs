//! The framing of blocks, and their checksum.

use crate::msgpack::Cursor;

pub(crate) const FIXHEADER_BYTES: usize = 19;
pub(crate) const PAYLOAD_BYTES_MAX: usize = 1 << 31;
pub(crate) const PLAIN_MAGIC: [u8; 4] = [0xd5, 0xba, 0x0b, 0xab];
pub(crate) const ZSTD_MAGIC: [u8; 4] = [0xd5, 0xba, 0x0b, 0xba];
pub(crate) const END_MARKER: [u8; 4] = [0xd5, 0x10, 0xad, 0xed];
/// How many zeros a preallocating writer puts ahead of its blocks at a time.
pub(crate) const PREALLOCATED_BYTES: usize = 256 << 10;

/// A block as it is stored, with its checksum verified and its rows not decoded.
#[derive(Debug, Clone, Copy)]
pub struct Block<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) offset: u64,
}

impl<'a> Block<'a> {
    /// The whole block: its 19-byte header, then the payload.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The payload as stored.
    #[inline]
    pub fn payload(&self) -> &'a [u8] {
        &self.bytes[FIXHEADER_BYTES..]
    }

    /// Whether the payload is compressed with zstd.
    #[inline]
    pub fn is_compressed(&self) -> bool {
        self.bytes.starts_with(&ZSTD_MAGIC)
    }

    /// Where the block starts in its file.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.offset
    }
}

/// The fixed-size header of a block.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Fixheader {
    pub(crate) is_compressed: bool,
    pub(crate) payload_len: u32,
    pub(crate) checksum: u32,
}

impl Fixheader {
    #[inline(always)]
    pub(crate) fn parse(bytes: &[u8; FIXHEADER_BYTES]) -> Result<Self, &'static str> {
        // A block of one small row, where this header is a fair share of the work.
        if let [
            0xd5,
            0xba,
            0x0b,
            0xab,
            len @ ..0x80,
            0,
            0xce,
            a,
            b,
            c,
            d,
            0xa7,
            ..,
        ] = *bytes
        {
            return Ok(Self {
                is_compressed: false,
                payload_len: len.into(),
                checksum: u32::from_be_bytes([a, b, c, d]),
            });
        }
        let is_compressed = match [bytes[0], bytes[1], bytes[2], bytes[3]] {
            PLAIN_MAGIC => false,
            ZSTD_MAGIC => true,
            END_MARKER => return Err("bytes follow the end marker"),
            _ => return Err("it does not start with a block marker"),
        };
        let malformed = "its header is malformed";
        let mut cursor = Cursor::new(&bytes[4..]);
        let payload_len = cursor.read_u32().or(Err(malformed))?;
        let _previous_checksum = cursor.read_u64().or(Err(malformed))?;
        let checksum = cursor.read_u32().or(Err(malformed))?;
        match cursor.remaining() {
            [] => {}
            [marker, zeros @ ..] if usize::from(*marker) == 0xa0 + zeros.len() => {}
            padding if is_one_value(padding) => {}
            _ => return Err(malformed),
        }
        Ok(Self {
            is_compressed,
            payload_len,
            checksum,
        })
    }

    pub(crate) fn encode(&self) -> [u8; FIXHEADER_BYTES] {
        let mut bytes = [0; FIXHEADER_BYTES];
        let (magic, mut rest) = bytes.split_at_mut(PLAIN_MAGIC.len());
        magic.copy_from_slice(if self.is_compressed {
            &ZSTD_MAGIC
        } else {
            &PLAIN_MAGIC
        });
        for number in [self.payload_len, 0, self.checksum] {
            rmp::encode::write_uint(&mut rest, number.into()).expect("they take at most 11 bytes");
        }
        // The padding is a string of zeros.
        rest[0] = 0xa0 + (rest.len() - 1) as u8;
        bytes
    }

    /// The size of the whole block.
    #[inline(always)]
    pub(crate) fn block_len(&self) -> usize {
        FIXHEADER_BYTES.saturating_add(self.payload_len as usize)
    }
}

#[cold]
fn is_one_value(bytes: &[u8]) -> bool {
    let mut cursor = Cursor::new(bytes);
    cursor.skip().is_ok() && cursor.is_empty()
}

/// Continues a CRC-32C that starts from 0 and, unlike the standard one, is never inverted.
#[inline]
pub(crate) fn checksum(so_far: u32, bytes: &[u8]) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if bytes.len() < 768 && is_x86_feature_detected!("sse4.2") {
        // SAFETY: the function needs only SSE 4.2, which was just detected.
        #[allow(
            unsafe_code,
            reason = "a block of one row costs less than the library's set-up"
        )]
        return unsafe { short_checksum(so_far, bytes) };
    }
    !crc32c::crc32c_append(!so_far, bytes)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "sse4.2")]
fn short_checksum(so_far: u32, bytes: &[u8]) -> u32 {
    use std::arch::x86_64::{_mm_crc32_u8, _mm_crc32_u32, _mm_crc32_u64};

    let (words, mut tail) = bytes.as_chunks();
    let mut crc = u64::from(so_far);
    for word in words {
        crc = _mm_crc32_u64(crc, u64::from_le_bytes(*word));
    }
    let mut crc = crc as u32;
    if let Some((half, rest)) = tail.split_first_chunk() {
        crc = _mm_crc32_u32(crc, u32::from_le_bytes(*half));
        tail = rest;
    }
    for byte in tail {
        crc = _mm_crc32_u8(crc, *byte);
    }
    crc
}

#[cfg(test)]
mod tests {
    use super::checksum;

    #[test]
    fn checksum_is_tarantools_variant_at_every_length() {
        assert_eq!(checksum(0, b"123456789"), 0x58e3_fa20);
        let mut bytes = Vec::new();
        let mut bitwise = 0u32;
        for index in 0..2000u32 {
            assert_eq!(checksum(0, &bytes), bitwise, "{index} bytes");
            let (head, tail) = bytes.split_at(bytes.len() / 3);
            assert_eq!(
                checksum(checksum(0, head), tail),
                bitwise,
                "{index} bytes in two parts"
            );
            let byte = (index * 31 + 7) as u8;
            bytes.push(byte);
            bitwise = (0..8).fold(bitwise ^ u32::from(byte), |crc, _| {
                (crc >> 1) ^ ((crc & 1) * 0x82f6_3b78)
            });
        }
    }
}
