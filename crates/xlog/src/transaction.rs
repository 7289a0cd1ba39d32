//! Whole transactions, borrowed from a reader or owned.

use std::path::{Path, PathBuf};

use crate::{Error, Flags, Row};

/// A decoded row header, with the place of the row's body in its transaction's bytes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Slot {
    pub(crate) header: Row<'static>,
    pub(crate) body_start: usize,
    pub(crate) end: usize,
}

impl Slot {
    #[inline(always)]
    fn row<'a>(&self, bytes: &'a [u8]) -> Row<'a> {
        self.header.with_body(&bytes[self.body_start..self.end])
    }
}

/// The rows of one transaction, of which there is at least one.
#[derive(Debug, Clone, Copy)]
pub struct Transaction<'a> {
    pub(crate) bytes: &'a [u8],
    /// The first rows. Any between these and the last are decoded again, to bound memory.
    pub(crate) leading: &'a [Slot],
    pub(crate) last: &'a Slot,
    pub(crate) row_count: usize,
    pub(crate) path: Option<&'a Path>,
    pub(crate) offset: u64,
}

impl<'a> Transaction<'a> {
    /// The rows, in order.
    #[inline]
    pub fn rows(&self) -> Rows<'a> {
        Rows {
            bytes: self.bytes,
            leading: self.leading.iter(),
            last: self.last,
            left: self.row_count,
            at: 0,
        }
    }

    /// The number of rows.
    #[inline]
    pub fn row_count(&self) -> usize {
        self.row_count
    }

    /// The first row.
    #[inline]
    pub fn first(&self) -> Row<'a> {
        self.leading.first().unwrap_or(self.last).row(self.bytes)
    }

    /// The row that commits.
    #[inline]
    pub fn last(&self) -> Row<'a> {
        self.last.row(self.bytes)
    }

    /// The transaction's id, which all its rows share.
    #[inline]
    pub fn tsn(&self) -> u64 {
        self.last.header.tsn
    }

    /// The flags of the row that commits.
    #[inline]
    pub fn flags(&self) -> Flags {
        self.last.header.flags
    }

    /// The rows as they are encoded in a block's payload.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The file that holds the transaction, if it was read from a path.
    #[inline]
    pub fn path(&self) -> Option<&'a Path> {
        self.path
    }

    /// The offset in the file of the block in which the transaction starts.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Gives an error, such as one from decoding a body, this transaction's file and offset.
    pub fn locate(&self, error: impl Into<Error>) -> Error {
        error.into().in_file(self.path).at_offset(self.offset)
    }
}

/// The rows of a [`Transaction`].
#[derive(Debug, Clone)]
pub struct Rows<'a> {
    bytes: &'a [u8],
    leading: std::slice::Iter<'a, Slot>,
    last: &'a Slot,
    left: usize,
    at: usize,
}

impl<'a> Iterator for Rows<'a> {
    type Item = Row<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Row<'a>> {
        self.left = self.left.checked_sub(1)?;
        if self.left == 0 {
            return Some(self.last.row(self.bytes));
        }
        if let Some(slot) = self.leading.next() {
            self.at = slot.end;
            return Some(slot.row(self.bytes));
        }
        let (row, len) = parse_again(&self.bytes[self.at..]);
        self.at += len;
        Some(row)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Rows<'_> {}

#[inline(never)]
fn parse_again(bytes: &[u8]) -> (Row<'_>, usize) {
    Row::parse(bytes, u32::MAX).expect("the reader has decoded these bytes once")
}

/// A copy of a [`Transaction`] that outlives its reader's buffer.
#[derive(Debug, Clone)]
pub struct OwnedTransaction {
    bytes: Box<[u8]>,
    leading: Box<[Slot]>,
    last: Slot,
    row_count: usize,
    path: Option<PathBuf>,
    offset: u64,
}

impl OwnedTransaction {
    /// Borrows the transaction.
    pub fn as_transaction(&self) -> Transaction<'_> {
        Transaction {
            bytes: &self.bytes,
            leading: &self.leading,
            last: &self.last,
            row_count: self.row_count,
            path: self.path.as_deref(),
            offset: self.offset,
        }
    }

    /// The rows, in order.
    pub fn rows(&self) -> Rows<'_> {
        self.as_transaction().rows()
    }
}

impl From<Transaction<'_>> for OwnedTransaction {
    fn from(transaction: Transaction<'_>) -> Self {
        Self {
            bytes: transaction.bytes.into(),
            leading: transaction.leading.into(),
            last: *transaction.last,
            row_count: transaction.row_count,
            path: transaction.path.map(Path::to_owned),
            offset: transaction.offset,
        }
    }
}
