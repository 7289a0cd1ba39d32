//! How a reader moves from one block to the next.

use std::io::Read;

use super::frames::{self, Frame};
use super::{CurrentBlock, Ending, Reader};
use crate::block::{FIXHEADER_BYTES, Fixheader, PLAIN_MAGIC};
use crate::{ErrorKind, Result};

impl<R: Read> Reader<R> {
    /// Makes the next block that has rows the current one. Returns false at the end of the file.
    #[inline(always)]
    pub(super) fn load_block(&mut self) -> Result<bool> {
        // Kept apart from the rest, so that the header of a small block never leaves the registers.
        if !self.transaction.is_open
            && self.input.available().starts_with(&PLAIN_MAGIC)
            && let Some(header) =
                frames::whole_block(self.input.available(), self.limits.block_bytes)
            && header.payload_len > 0
        {
            self.ending = None;
            self.load_in_place(header);
            return Ok(true);
        }
        self.load_any_block()
    }

    #[inline(always)]
    fn load_in_place(&mut self, header: Fixheader) {
        self.is_decoded = false;
        self.next = self.input.index() + FIXHEADER_BYTES;
        self.end = self.input.index() + header.block_len();
        self.take_block(header);
    }

    #[inline(never)]
    fn load_any_block(&mut self) -> Result<bool> {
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
                self.load_in_place(header);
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
            Ok(()) => self.take_block(header),
            Err(cause) => self.bad_block(cause, Some(header.block_len()))?,
        }
        Ok(())
    }

    pub(super) fn peek_block(&mut self) -> Result<Option<Fixheader>> {
        self.ending = None;
        loop {
            match self.peek_frame() {
                Ok(Frame::Block(header)) => return Ok(Some(header)),
                Ok(Frame::End(ending)) => return self.reach_end(ending).map(|()| None),
                Err(cause) => self.bad_block(cause, None)?,
            }
        }
    }

    #[inline(always)]
    pub(super) fn take_block(&mut self, header: Fixheader) {
        let (offset, index, len) = (self.input.offset(), self.input.index(), header.block_len());
        self.block = CurrentBlock { offset, index, len };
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
            // Salvage has skipped whatever was torn.
            ending = Ending::Open;
        }
        self.ending = Some(ending);
        Ok(())
    }
}
