//! Reads one file by block, by row or by transaction.

mod frames;
mod inflate;
mod input;
mod load;
mod options;
mod parallel;
mod salvage;
mod zeros;

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use self::inflate::Inflater;
use self::input::Input;
pub use self::options::{Ending, ReadOptions, Skipped};
pub use self::parallel::Stretch;
use self::parallel::Workers;
use crate::error::InFile;
use crate::transaction::Slot;
use crate::{Block, Error, ErrorKind, FileHeader, Limits, Result, Row, RowType, Transaction};

/// How many row headers of a transaction are kept decoded.
const SLOTS_MAX: usize = 4096;

/// Reads a journal file of any type.
///
/// What it returns borrows its buffer until the next call. An error moves nothing: calling again
/// meets the same damage, unless [salvage](ReadOptions::salvage) is on. A log may end in a torn
/// write, which is not an error: see [`Self::ending`]. A snapshot or a vinyl run that lacks its
/// end marker is [`ErrorKind::Truncated`].
pub struct Reader<R = File> {
    input: Input<R>,
    /// How to read again what was read ahead, if the source can.
    rewind: Option<zeros::Rewind<R>>,
    header: FileHeader,
    path: Option<PathBuf>,
    limits: Limits,
    ending: Option<Ending>,
    salvage: Option<salvage::Salvage>,
    inflater: Inflater,
    workers: Workers,
    block: CurrentBlock,
    /// The payload, if it was compressed or continues a transaction. Otherwise it is used in place.
    decoded: Vec<u8>,
    is_decoded: bool,
    /// The part of the payload that is not read yet, as indexes in the buffer that holds it.
    next: usize,
    end: usize,
    transaction: CurrentTransaction,
}

#[derive(Default)]
struct CurrentBlock {
    offset: u64,
    /// The block's place in the input buffer.
    index: usize,
    len: usize,
}

/// The transaction last returned, or being gathered.
struct CurrentTransaction {
    start: usize,
    offset: u64,
    row_count: usize,
    /// Whether it has rows but no commit yet.
    is_open: bool,
    leading: Vec<Slot>,
    last: Slot,
}

impl Reader<File> {
    /// Opens a file with the default [`ReadOptions`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        ReadOptions::new().open(path)
    }

    /// Forgets what was read ahead, since a writer may take back an unfinished block.
    pub(crate) fn reread(&mut self) -> Result<()> {
        self.input.reread().in_file(self.path.as_deref())
    }
}

impl<R> Reader<R> {
    /// The file's header.
    pub fn header(&self) -> &FileHeader {
        &self.header
    }

    /// The file's path, if it was opened by one.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The source.
    pub fn get_ref(&self) -> &R {
        self.input.source()
    }

    /// The offset of the block that the last row came from.
    #[inline]
    pub fn block_offset(&self) -> u64 {
        self.block.offset
    }

    /// The offset of the first block that is not wholly returned. It never passes the end marker.
    #[inline]
    pub fn offset(&self) -> u64 {
        if self.transaction.is_open {
            self.transaction.offset
        } else if self.next < self.end {
            self.block.offset
        } else {
            self.input.offset()
        }
    }

    /// How the file ends, once a read has returned `None`.
    pub fn ending(&self) -> Option<Ending> {
        self.ending
    }

    /// Gives an error, such as one from decoding a body, the file and offset of the last row.
    pub fn locate(&self, error: impl Into<Error>) -> Error {
        error
            .into()
            .in_file(self.path())
            .at_offset(self.block.offset)
    }

    #[inline(always)]
    fn current_block(&self) -> Block<'_> {
        let bytes = &self.input.buffer()[self.block.index..][..self.block.len];
        Block {
            bytes,
            offset: self.block.offset,
        }
    }

    #[inline(always)]
    fn payload(&self) -> &[u8] {
        if self.is_decoded {
            &self.decoded
        } else {
            self.input.buffer()
        }
    }

    /// The transaction that [`Self::advance`] found.
    #[inline(always)]
    pub(crate) fn current(&self) -> Transaction<'_> {
        Transaction {
            bytes: &self.payload()[self.transaction.start..self.next],
            leading: &self.transaction.leading,
            last: &self.transaction.last,
            row_count: self.transaction.row_count,
            path: self.path.as_deref(),
            offset: self.transaction.offset,
        }
    }

    /// Makes the current transaction the next one again.
    pub(crate) fn put_back(&mut self) {
        self.next = self.transaction.start;
        self.transaction.is_open = false;
    }

    /// The offset after the last block taken from the input.
    pub(crate) fn consumed(&self) -> u64 {
        self.input.offset()
    }
}

impl<R: Read> Reader<R> {
    /// Reads from any source, such as a slice, with the default [`ReadOptions`].
    pub fn new(source: R) -> Result<Self> {
        ReadOptions::new().read(source)
    }

    fn start(source: R, path: Option<&Path>, options: &ReadOptions) -> Result<Self> {
        let mut input = Input::new(source);
        let (header, len) = loop {
            if !input.fill(input.available().len() + 1)? {
                return Err(Error::from(ErrorKind::IncompleteHeader).at_offset(0));
            }
            if let Some(parsed) =
                FileHeader::parse(input.available()).map_err(|e| e.at_offset(0))?
            {
                break parsed;
            }
        };
        input.consume(len);
        let last = Slot {
            header: Row::new(RowType::NOP, &[]),
            body_start: 0,
            end: 0,
        };
        Ok(Self {
            input,
            rewind: None,
            header,
            path: path.map(Path::to_owned),
            limits: options.limits,
            ending: None,
            salvage: options.salvage.then(Default::default),
            inflater: Inflater::default(),
            workers: Workers::new(options.threads),
            block: CurrentBlock::default(),
            decoded: Vec::new(),
            is_decoded: false,
            next: 0,
            end: 0,
            transaction: CurrentTransaction {
                start: 0,
                offset: 0,
                row_count: 0,
                is_open: false,
                leading: Vec::new(),
                last,
            },
        })
    }

    /// The next block as it is stored. Rows left unread in the block before are passed over.
    #[inline]
    pub fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        self.next = self.end;
        self.transaction.is_open = false;
        if let Some(header) = frames::whole_block(self.input.available(), self.limits.block_bytes) {
            self.ending = None;
            self.take_block(header);
        } else if let Some(header) = self.peek_block()? {
            self.take_block(header);
        } else {
            return Ok(None);
        }
        Ok(Some(self.current_block()))
    }

    /// The next row, whether or not its transaction is whole.
    #[inline]
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        if self.transaction.is_open {
            self.put_back();
        }
        let (header, body_len) = loop {
            if self.next == self.end && !self.load_block()? {
                return Ok(None);
            }
            match Row::parse(&self.payload()[self.next..self.end], self.limits.nesting) {
                Ok((row, len)) => {
                    let parsed = (row.with_body(&[]), row.body.len());
                    self.next += len;
                    break parsed;
                }
                Err(cause) => self.bad_rows(cause.into(), self.end)?,
            }
        };
        Ok(Some(header.with_body(
            &self.payload()[self.next - body_len..self.next],
        )))
    }

    /// The next whole transaction. In a snapshot each row is one.
    #[inline]
    pub fn next_transaction(&mut self) -> Result<Option<Transaction<'_>>> {
        Ok(if self.advance()? {
            Some(self.current())
        } else {
            None
        })
    }

    /// The next block as it is stored, if it holds whole transactions and `keep` accepts them all.
    ///
    /// Otherwise, and in the middle of a block, it returns `None` and leaves the transactions to
    /// [`Self::next_transaction`]. A filter can so forward the blocks that it keeps whole, without
    /// compressing them again.
    #[inline]
    #[doc(hidden)]
    pub fn next_block_if(
        &mut self,
        mut keep: impl FnMut(&Transaction<'_>) -> bool,
    ) -> Result<Option<Block<'_>>> {
        if !self.start_block()? {
            return Ok(None);
        }
        let first_row = self.next;
        let mut is_kept = true;
        while is_kept && self.next < self.end {
            is_kept =
                self.gather_row().is_ok() && (self.transaction.is_open || keep(&self.current()));
        }
        if std::mem::take(&mut self.transaction.is_open) || !is_kept {
            self.next = first_row;
            return Ok(None);
        }
        Ok(Some(self.current_block()))
    }

    /// As [`Self::next_block_if`], but `accept` is asked about each row, which is quicker. The
    /// block comes with its number of rows.
    #[inline(always)]
    #[doc(hidden)]
    pub fn next_block_if_rows(
        &mut self,
        accept: impl FnMut(&Row<'_>) -> bool,
    ) -> Result<Option<(Block<'_>, u64)>> {
        let counts = self.pass_block_if(accept)?;
        Ok(counts.map(|counts| (self.current_block(), counts.rows)))
    }

    /// Passes over the next block if it holds whole transactions and `accept` takes each row.
    /// Otherwise its rows are left to be read.
    #[inline(always)]
    pub(crate) fn pass_block_if(
        &mut self,
        accept: impl FnMut(&Row<'_>) -> bool,
    ) -> Result<Option<Counts>> {
        if !self.start_block()? {
            return Ok(None);
        }
        let payload = &self.payload()[self.next..self.end];
        let counts = count_rows(payload, self.limits.nesting, accept);
        if counts.is_some() {
            self.next = self.end;
        }
        Ok(counts)
    }

    /// Loads the next block, if all before it is read and nothing before it was lost.
    #[inline(always)]
    fn start_block(&mut self) -> Result<bool> {
        Ok(self.next == self.end
            && !self.transaction.is_open
            && self.load_block()?
            && !self.is_after_damage())
    }

    /// Gathers the next transaction. Returns false at the end of the file.
    #[inline]
    pub(crate) fn advance(&mut self) -> Result<bool> {
        loop {
            if self.next == self.end && !self.load_block()? {
                return Ok(false);
            }
            match self.gather_row() {
                Ok(()) if self.transaction.is_open => {}
                Ok(()) if self.is_after_damage() && !self.keep_salvaged() => {}
                Ok(()) => return Ok(true),
                Err((cause, resume)) => self.bad_rows(cause, resume)?,
            }
        }
    }

    /// Adds the next row to the open transaction, or starts one with it. A failure moves nothing,
    /// and says from where rows could be read again.
    #[inline(always)]
    fn gather_row(&mut self) -> Result<(), (Error, usize)> {
        let payload = if self.is_decoded {
            &self.decoded
        } else {
            self.input.buffer()
        };
        let (row, len) = Row::parse(&payload[self.next..self.end], self.limits.nesting)
            .map_err(|cause| (cause.into(), self.end))?;
        let transaction = &mut self.transaction;
        if !transaction.is_open {
            transaction.start = self.next;
            transaction.offset = self.block.offset;
            transaction.row_count = 0;
            transaction.leading.clear();
        } else if row.tsn != transaction.last.header.tsn {
            let tsn = transaction.last.header.tsn;
            return Err((ErrorKind::Uncommitted { tsn }.into(), self.next));
        } else if transaction.leading.len() < SLOTS_MAX {
            transaction.leading.push(transaction.last);
        }
        self.next += len;
        let end = self.next - transaction.start;
        transaction.last = Slot {
            header: row.with_body(&[]),
            body_start: end - row.body.len(),
            end,
        };
        transaction.row_count += 1;
        transaction.is_open = !row.is_commit();
        Ok(())
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Counts {
    pub(crate) transactions: u64,
    pub(crate) rows: u64,
}

/// What a payload holds, if that is whole transactions and `accept` takes each row.
///
/// Unlike gathering a transaction, this stores nothing, so a row can stay in registers.
#[inline(always)]
fn count_rows(
    mut payload: &[u8],
    nesting: u32,
    mut accept: impl FnMut(&Row<'_>) -> bool,
) -> Option<Counts> {
    let (mut counts, mut open_tsn) = (Counts::default(), None);
    while !payload.is_empty() {
        let (row, len) = Row::parse(payload, nesting).ok()?;
        if open_tsn.is_some_and(|tsn| tsn != row.tsn) || !accept(&row) {
            return None;
        }
        open_tsn = (!row.is_commit()).then_some(row.tsn);
        counts.transactions += u64::from(row.is_commit());
        counts.rows += 1;
        payload = &payload[len..];
    }
    open_tsn.is_none().then_some(counts)
}

impl<R> fmt::Debug for Reader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader")
            .field("path", &self.path)
            .field("header", &self.header)
            .field("offset", &self.offset())
            .finish_non_exhaustive()
    }
}
