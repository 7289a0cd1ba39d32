//! Writes one file, a whole transaction or a whole block at a time.

mod blocks;
mod options;
mod rotation;
mod target;

use std::borrow::Borrow;
use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use self::blocks::Blocks;
pub use self::options::{SyncMode, WriteOptions};
pub use self::rotation::DirectoryWriter;
use self::target::Target;
use crate::block::END_MARKER;
use crate::error::InFile;
use crate::{
    Block, ErrorKind, FileHeader, FileType, Flags, Result, Row, Stretch, Transaction, VClock,
};

/// How many bytes are gathered before they go to the sink.
const BUFFER_BYTES: usize = 256 << 10;

/// Writes a journal file of any type.
///
/// A transaction that is refused leaves no trace, and the writer goes on. After a failure to write
/// or sync, every call is [`ErrorKind::Poisoned`]. A writer that is dropped unfinished is
/// [discarded](Self::discard).
///
/// ```
/// use sluicedb_xlog::{FileHeader, FileType, Reader, Row, RowType, Uuid, VClock, Writer};
///
/// let header = FileHeader::new(FileType::Xlog, Uuid::from_u128(1), VClock::new());
/// let mut writer = Writer::new(Vec::new(), &header)?;
/// let nop = Row::new(RowType::NOP, &[]);
/// writer.write_transaction([nop.at(1, 1), nop.at(1, 2)])?;
/// let file = writer.finish()?;
///
/// let mut reader = Reader::new(&file[..])?;
/// let transaction = reader.next_transaction()?.expect("one was written");
/// assert_eq!((transaction.tsn(), transaction.row_count()), (1, 2));
/// # Ok::<(), sluicedb_xlog::Error>(())
/// ```
pub struct Writer<W: Write = File> {
    sink: W,
    target: Option<Target>,
    header: FileHeader,
    options: WriteOptions,
    blocks: Blocks,
    /// The position after the last row, not counting those in raw blocks.
    vclock: VClock,
    written: u64,
    is_poisoned: bool,
}

impl Writer<File> {
    /// Starts a file with the default [`WriteOptions`]: see [`WriteOptions::create`].
    pub fn create(path: impl AsRef<Path>, header: &FileHeader) -> Result<Self> {
        WriteOptions::new().create(path, header)
    }
}

impl<W: Write> Writer<W> {
    /// Starts a file in any sink, with the default [`WriteOptions`].
    pub fn new(sink: W, header: &FileHeader) -> Result<Self> {
        WriteOptions::new().write(sink, header)
    }

    fn start(
        sink: W,
        target: Option<Target>,
        header: &FileHeader,
        options: &WriteOptions,
    ) -> Result<Self> {
        let text = header.to_string();
        if !matches!(FileHeader::parse(text.as_bytes()), Ok(Some((parsed, _))) if parsed == *header)
        {
            return Err(ErrorKind::InvalidInput("the header would not read back as it is").into());
        }
        let mut blocks = Blocks::default();
        blocks.ready().extend_from_slice(text.as_bytes());
        Ok(Self {
            sink,
            target,
            header: header.clone(),
            options: options.clone(),
            blocks,
            vclock: header.vclock.clone(),
            written: 0,
            is_poisoned: false,
        })
    }

    /// The file's header.
    pub fn header(&self) -> &FileHeader {
        &self.header
    }

    /// The file's size so far, counting the open block before compression.
    pub fn size(&self) -> u64 {
        self.written + self.blocks.len() as u64
    }

    /// Writes rows as one transaction. No rows are no transaction.
    ///
    /// The rows' own `tsn` and commit flag are ignored and assigned as Tarantool does; other flags
    /// move to the last row. In an xlog the LSNs of each replica must rise, from the header's
    /// vclock on. In a snapshot or a vinyl file each row should be a transaction of its own.
    pub fn write_transaction<'a, I>(&mut self, rows: I) -> Result<()>
    where
        I: IntoIterator<Item: Borrow<Row<'a>>, IntoIter: Clone>,
    {
        let rows = rows.into_iter().map(|row| *row.borrow());
        let mut first_lsn = None;
        let mut first_replicated_lsn = None;
        let mut flags = Flags::COMMIT;
        for row in rows.clone() {
            row.validate(self.options.limits.nesting)
                .in_file(self.path())?;
            first_lsn = first_lsn.or(Some(row.lsn));
            first_replicated_lsn = first_replicated_lsn.or((!row.is_local()).then_some(row.lsn));
            flags = flags | row.flags;
        }
        let Some(tsn) = first_replicated_lsn.or(first_lsn) else {
            return Ok(());
        };
        self.append(rows.clone(), |out| {
            let mut rows = rows.peekable();
            while let Some(row) = rows.next() {
                let flags = if rows.peek().is_none() {
                    flags
                } else {
                    Flags::default()
                };
                Row { tsn, flags, ..row }.encode(out);
            }
        })
    }

    /// Writes a transaction that was read, with its rows byte for byte as they were.
    #[inline]
    pub fn copy_transaction(&mut self, transaction: &Transaction<'_>) -> Result<()> {
        self.append(transaction.rows(), |out| {
            out.extend_from_slice(transaction.bytes())
        })
    }

    /// Writes a block that was read, byte for byte and without a look at its rows.
    #[inline]
    pub fn write_block(&mut self, block: &Block<'_>) -> Result<()> {
        self.forward(block.bytes())
    }

    /// Writes blocks that were read, as [`Self::write_block`] does.
    #[doc(hidden)]
    pub fn write_stretch(&mut self, stretch: &Stretch<'_>) -> Result<()> {
        self.forward(stretch.bytes())
    }

    /// Makes the next transaction start a new block.
    pub fn end_block(&mut self) -> Result<()> {
        self.guard(|writer| {
            writer.blocks.close(&writer.options)?;
            writer.drain_if_full()
        })
    }

    /// Ends the block and hands all that was written to the sink.
    pub fn flush(&mut self) -> Result<()> {
        self.flush_and_sync(self.options.sync == SyncMode::OnFlush)
    }

    /// Writes the end marker, gives a file from [`WriteOptions::create`] its name, and returns the
    /// sink.
    pub fn finish(mut self) -> Result<W> {
        self.close()?;
        Ok(self.sink)
    }

    /// Gives up. A file from [`WriteOptions::create`] is removed; any other sink keeps what has
    /// reached it.
    pub fn discard(mut self) -> Result<()> {
        let outcome = self.target.as_mut().map_or(Ok(()), Target::discard);
        outcome.in_file(self.path())
    }

    fn path(&self) -> Option<&Path> {
        self.target.as_ref().map(|target| &*target.path)
    }

    #[inline]
    fn forward(&mut self, blocks: &[u8]) -> Result<()> {
        let is_small = blocks.len() < BUFFER_BYTES / 4;
        if is_small && !self.is_poisoned && self.blocks.append_within(blocks, BUFFER_BYTES) {
            return Ok(());
        }
        self.guard(|writer| {
            writer.blocks.close(&writer.options)?;
            if is_small {
                writer.blocks.ready().extend_from_slice(blocks);
                return writer.drain_if_full();
            }
            writer.drain()?;
            writer.written += blocks.len() as u64;
            writer.sink.write_all(blocks)
        })
    }

    fn close(&mut self) -> Result<()> {
        self.guard(|writer| {
            writer.blocks.close(&writer.options)?;
            writer.blocks.ready().extend_from_slice(&END_MARKER);
            let size = writer.written;
            writer
                .target
                .as_mut()
                .map_or(Ok(()), |target| target.cut_zeros(size))
        })?;
        self.publish()
    }

    /// Gives the file its name, with all that it holds so far.
    fn publish(&mut self) -> Result<()> {
        self.flush_and_sync(false)?;
        self.guard(|writer| writer.target.as_mut().map_or(Ok(()), Target::publish))
    }

    fn flush_and_sync(&mut self, sync: bool) -> Result<()> {
        self.guard(|writer| {
            writer.blocks.close(&writer.options)?;
            writer.drain()?;
            writer.sink.flush()?;
            writer
                .target
                .as_mut()
                .filter(|_| sync)
                .map_or(Ok(()), Target::sync)
        })
    }

    /// Adds a transaction to the open block, or leaves everything as it was.
    #[inline]
    fn append<'a>(
        &mut self,
        rows: impl Iterator<Item = Row<'a>>,
        encode: impl FnOnce(&mut Vec<u8>),
    ) -> Result<()> {
        self.guard(|_| Ok(()))?;
        let limit = self
            .options
            .limits
            .block_bytes
            .min(self.options.limits.decoded_bytes);
        let out = self.blocks.rows();
        let start = out.len();
        encode(out);
        let outcome = if out.len() - start > limit {
            Err(ErrorKind::TooLarge {
                what: "a transaction",
                limit,
            }
            .into())
        } else if self.header.file_type == FileType::Xlog {
            self.vclock.advance_in_order(rows)
        } else {
            Ok(())
        };
        if outcome.is_err() {
            out.truncate(start);
            return outcome.in_file(self.path());
        }
        if self.blocks.payload_len() > limit {
            let transaction = self.blocks.rows().split_off(start);
            self.end_block()?;
            self.blocks.rows().extend_from_slice(&transaction);
        }
        if self.blocks.payload_len() >= self.options.block_bytes {
            self.end_block()?;
        }
        Ok(())
    }

    /// Runs a step after whose failure the file's contents are unknown.
    #[inline]
    fn guard(&mut self, step: impl FnOnce(&mut Self) -> io::Result<()>) -> Result<()> {
        if self.is_poisoned {
            return Err(ErrorKind::Poisoned).in_file(self.path());
        }
        let outcome = step(self);
        self.is_poisoned = outcome.is_err();
        outcome.in_file(self.path())
    }

    #[inline]
    fn drain_if_full(&mut self) -> io::Result<()> {
        if self.blocks.len() >= BUFFER_BYTES {
            self.drain()
        } else {
            Ok(())
        }
    }

    fn drain(&mut self) -> io::Result<()> {
        let ready = self.blocks.ready();
        self.sink.write_all(ready)?;
        let len = ready.len();
        self.written += len as u64;
        ready.clear();
        self.target.as_mut().map_or(Ok(()), |target| {
            target.preallocate(self.written, len)?;
            target.write_back(self.written)
        })
    }
}

impl<W: Write> fmt::Debug for Writer<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer")
            .field("path", &self.path())
            .field("header", &self.header)
            .field("size", &self.size())
            .finish_non_exhaustive()
    }
}
