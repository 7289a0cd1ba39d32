//! Rows of numbered fields, for sources whose columns come and go: each is its id, its length and its bytes.

use crate::{DamagedRow, varint};

/// Appends a field.
#[inline]
pub fn write_field(id: u32, bytes: &[u8], row: &mut Vec<u8>) {
    varint::write_i64(id.into(), row);
    varint::write_i64(bytes.len() as i64, row);
    row.extend_from_slice(bytes);
}

/// Takes the first field off a row. None at its end.
#[inline]
pub fn read_field<'a>(row: &mut &'a [u8]) -> Result<Option<(u32, &'a [u8])>, DamagedRow> {
    if row.is_empty() {
        return Ok(None);
    }
    let mut read = || {
        let id = u32::try_from(varint::read(row)?).ok()?;
        let length = usize::try_from(varint::read(row)?).ok()?;
        Some((id, row.split_off(..length)?))
    };
    read().map(Some).ok_or(DamagedRow)
}
