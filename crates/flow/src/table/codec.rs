//! Numbers and byte strings inside blocks, indexes and manifests.

#[inline]
pub(super) fn write_number(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
pub(super) fn read_number(input: &mut &[u8]) -> Option<u64> {
    let (mut number, mut shift): (u64, u32) = (0, 0);
    loop {
        let byte = *input.split_off_first()?;
        number |= u64::from(byte & 0x7f).checked_shl(shift)?;
        if byte < 0x80 {
            return Some(number);
        }
        shift += 7;
    }
}

#[inline]
pub(super) fn read_length(input: &mut &[u8]) -> Option<usize> {
    read_number(input)?.try_into().ok()
}

#[inline]
pub(super) fn write_signed(number: i64, out: &mut Vec<u8>) {
    write_number((number << 1 ^ number >> 63) as u64, out);
}

#[inline]
pub(super) fn read_signed(input: &mut &[u8]) -> Option<i64> {
    read_number(input).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

pub(super) fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_number(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

pub(super) fn read_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = read_length(input)?;
    input.split_off(..length)
}
