//! Reads one file by block, by row or by transaction.

mod frames;
mod inflate;
mod input;
mod options;
mod salvage;

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use self::frames::Frame;
use self::inflate::Inflater;
use self::input::Input;
pub use self::options::{Ending, ReadOptions, Skipped};
use crate::block::{FIXHEADER_BYTES, Fixheader};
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
    header: FileHeader,
    path: Option<PathBuf>,
    limits: Limits,
    ending: Option<Ending>,
    salvage: Option<salvage::Salvage>,
    inflater: Inflater,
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
    /// The index of the first row, unless a transaction came in from the block before.
    first_row: Option<usize>,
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

    /// The block that the last transaction or row came from, if that was the last in it and no
    /// transaction reaches into it from the block before.
    ///
    /// With [`Self::rewind_block`], this lets a filter forward untouched each block that it keeps
    /// whole, and so save compressing it again.
    #[inline]
    pub fn finished_block(&self) -> Option<Block<'_>> {
        (self.next == self.end && self.block.first_row.is_some()).then(|| self.current_block())
    }

    /// Goes back to the first row of the block that the last transaction or row came from. Returns
    /// false, and does nothing, if there is none or a transaction reaches into it.
    pub fn rewind_block(&mut self) -> bool {
        if let Some(first_row) = self.block.first_row {
            self.next = first_row;
            self.transaction.is_open = false;
        }
        self.block.first_row.is_some()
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
            header,
            path: path.map(Path::to_owned),
            limits: options.limits,
            ending: None,
            salvage: options.salvage.then(Default::default),
            inflater: Inflater::default(),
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
        let Some(header) = self.peek_block()? else {
            return Ok(None);
        };
        self.take_block(header, None);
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

    /// Gathers the next transaction. Returns false at the end of the file.
    #[inline]
    pub(crate) fn advance(&mut self) -> Result<bool> {
        loop {
            if self.next == self.end && !self.load_block()? {
                return Ok(false);
            }
            let payload = if self.is_decoded {
                &self.decoded
            } else {
                self.input.buffer()
            };
            let (row, len) = match Row::parse(&payload[self.next..self.end], self.limits.nesting) {
                Ok(parsed) => parsed,
                Err(cause) => {
                    self.bad_rows(cause.into(), self.end)?;
                    continue;
                }
            };
            let transaction = &mut self.transaction;
            if !transaction.is_open {
                transaction.start = self.next;
                transaction.offset = self.block.offset;
                transaction.row_count = 0;
                transaction.leading.clear();
            } else if row.tsn != transaction.last.header.tsn {
                let tsn = transaction.last.header.tsn;
                self.bad_rows(ErrorKind::Uncommitted { tsn }.into(), self.next)?;
                continue;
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
            if row.is_commit() && (self.salvage.is_none() || self.keep_salvaged()) {
                return Ok(true);
            }
        }
    }

    /// Makes the next block that has rows the current one. Returns false at the end of the file.
    #[inline(always)]
    fn load_block(&mut self) -> Result<bool> {
        if self.transaction.is_open {
            self.carry_open_rows();
        }
        while self.next == self.end {
            let Some(header) = self.peek_block()? else {
                return Ok(false);
            };
            if header.is_compressed || self.transaction.is_open {
                self.load_decoded(header)?;
            } else {
                self.is_decoded = false;
                self.next = self.input.index() + FIXHEADER_BYTES;
                self.end = self.input.index() + header.block_len();
                self.take_block(header, Some(self.next));
            }
        }
        Ok(true)
    }

    /// Tarantool never splits a transaction across blocks, but it recovers from files that do.
    #[cold]
    fn carry_open_rows(&mut self) {
        let start = std::mem::take(&mut self.transaction.start);
        if self.is_decoded {
            self.decoded.drain(..start);
        } else {
            self.decoded.clear();
            self.decoded
                .extend_from_slice(&self.input.buffer()[start..self.end]);
        }
        self.is_decoded = true;
        self.end = self.decoded.len();
        self.next = self.end;
    }

    #[inline(never)]
    fn load_decoded(&mut self, header: Fixheader) -> Result<()> {
        let carried = if self.transaction.is_open {
            self.decoded.len()
        } else {
            0
        };
        self.decoded.truncate(carried);
        let limit = self.limits.decoded_bytes;
        let payload = &self.input.available()[FIXHEADER_BYTES..header.block_len()];
        let outcome = if header.is_compressed {
            self.inflater.append(payload, &mut self.decoded, limit)
        } else if carried + payload.len() > limit {
            Err(ErrorKind::TooLarge {
                what: "a transaction",
                limit,
            }
            .into())
        } else {
            self.decoded.extend_from_slice(payload);
            Ok(())
        };
        if outcome.is_err() {
            self.decoded.truncate(carried);
        }
        self.is_decoded = true;
        self.next = carried;
        self.end = self.decoded.len();
        match outcome {
            Ok(()) => self.take_block(header, (carried == 0).then_some(0)),
            Err(cause) => self.bad_block(cause, Some(header.block_len()))?,
        }
        Ok(())
    }

    #[inline(always)]
    fn peek_block(&mut self) -> Result<Option<Fixheader>> {
        // Filling the input moves the current block.
        self.block.first_row = None;
        self.ending = None;
        loop {
            match frames::peek(&mut self.input, self.limits.block_bytes) {
                Ok(Frame::Block(header)) => return Ok(Some(header)),
                Ok(Frame::End(ending)) => return self.reach_end(ending).map(|()| None),
                Err(cause) => self.bad_block(cause, None)?,
            }
        }
    }

    #[inline(always)]
    fn take_block(&mut self, header: Fixheader, first_row: Option<usize>) {
        let (offset, index, len) = (self.input.offset(), self.input.index(), header.block_len());
        self.block = CurrentBlock {
            offset,
            index,
            len,
            first_row,
        };
        self.input.consume(len);
    }

    #[cold]
    fn reach_end(&mut self, mut ending: Ending) -> Result<()> {
        if self.transaction.is_open {
            if ending == Ending::Closed {
                let tsn = self.transaction.last.header.tsn;
                self.bad_rows(ErrorKind::Uncommitted { tsn }.into(), self.end)?;
            } else {
                ending = Ending::Torn {
                    offset: self.transaction.offset,
                };
            }
        }
        if ending != Ending::Closed && !self.header.file_type.is_log() {
            self.missing_end()?;
        }
        self.ending = Some(ending);
        Ok(())
    }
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
