//! How one copy of a row is stored: as an ordered row, the number of the copy, its *cells*, and the
//! length of the ordered row (u32).
//!
//! A cell is some bytes after their length. The first cells are the results of the calls, and the others
//! running state. A result is an encoded value, or else NULL's encoding and the message of a failure.

use sluicedb_rows::{DamagedRow, NULL_VALUE, read_integer, write_integer};

use crate::Result;
use crate::encoded::RowOutput;
use crate::order::{split, split_at_stored_length};

/// Put after an ordered row, this sorts above all its copies and below the next row.
pub(super) const AFTER_COPIES: &[u8] = NULL_VALUE;

/// Stands for a length that does not fit a byte, and follows as a u32.
const LONG: u8 = u8::MAX;

#[derive(Clone, Copy)]
pub(super) struct StoredRow<'a> {
    /// All that is stored. It is empty for a row that comes with this step.
    pub(super) bytes: &'a [u8],
    pub(super) ordered: &'a [u8],
    pub(super) sort_key: &'a [u8],
    pub(super) columns: &'a [u8],
    pub(super) copy: i64,
    cells: &'a [u8],
}

impl<'a> StoredRow<'a> {
    pub(super) fn new(ordered: &'a [u8], copy: i64) -> Result<Self> {
        let (sort_key, columns) = split(ordered)?;
        Ok(Self {
            bytes: &[],
            ordered,
            sort_key,
            columns,
            copy,
            cells: &[],
        })
    }

    pub(super) fn parse(bytes: &'a [u8]) -> Result<Self> {
        let (ordered, mut cells) = split_at_stored_length(bytes)?;
        let copy = read_integer(&mut cells)?;
        Ok(Self {
            bytes,
            cells,
            ..Self::new(ordered, copy)?
        })
    }

    pub(super) fn is_new(&self) -> bool {
        self.bytes.is_empty()
    }

    pub(super) fn cell(&self, number: usize) -> Result<&'a [u8]> {
        let mut rest = self.cells;
        (0..number).try_for_each(|_| read_cell(&mut rest).map(drop))?;
        read_cell(&mut rest)
    }

    /// Appends its stored form, with other cells where there are some.
    pub(super) fn write_with<'b>(
        &self,
        cells: impl Iterator<Item = Option<&'b [u8]>>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        out.extend_from_slice(self.ordered);
        write_integer(self.copy, out);
        let mut rest = self.cells;
        for cell in cells {
            let old = (!self.is_new()).then(|| read_cell(&mut rest)).transpose()?;
            write_cell(cell.or(old).ok_or(DamagedRow)?, out);
        }
        out.extend((self.ordered.len() as u32).to_be_bytes());
        Ok(())
    }

    /// Whether it has the same columns and results, of so many calls, as another.
    pub(super) fn gives_the_same(&self, other: &Self, calls: usize) -> Result<bool> {
        let (mut own, mut others) = (self.cells, other.cells);
        for _ in 0..calls {
            if read_cell(&mut own)? != read_cell(&mut others)? {
                return Ok(false);
            }
        }
        Ok(self.columns == other.columns)
    }

    pub(super) fn emit(
        &self,
        calls: usize,
        weight: i64,
        buffer: &mut Vec<u8>,
        output: &mut RowOutput<'_>,
    ) -> Result<()> {
        self.columns.clone_into(buffer);
        let mut rest = self.cells;
        for _ in 0..calls {
            let result = read_cell(&mut rest)?;
            if let Some(message @ [_, ..]) = result.strip_prefix(NULL_VALUE) {
                output.fail(String::from_utf8_lossy(message).into_owned(), weight);
                return Ok(());
            }
            buffer.extend_from_slice(result);
        }
        output.push(buffer, weight)
    }
}

/// Appends the result of a call that failed.
pub(super) fn write_failure(message: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(NULL_VALUE);
    out.extend_from_slice(message.as_bytes());
}

pub(super) fn write_cell(cell: &[u8], out: &mut Vec<u8>) {
    match u8::try_from(cell.len()) {
        Ok(length) if length != LONG => out.push(length),
        _ => {
            out.push(LONG);
            out.extend((cell.len() as u32).to_be_bytes());
        }
    }
    out.extend_from_slice(cell);
}

pub(super) fn read_cell<'a>(input: &mut &'a [u8]) -> Result<&'a [u8]> {
    let mut length = usize::from(*input.split_off_first().ok_or(DamagedRow)?);
    if length == usize::from(LONG) {
        let (long, rest) = input.split_first_chunk().ok_or(DamagedRow)?;
        (length, *input) = (u32::from_be_bytes(*long) as usize, rest);
    }
    Ok(input.split_off(..length).ok_or(DamagedRow)?)
}
