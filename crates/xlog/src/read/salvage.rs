//! What a reader does with damage: it fails, or in salvage mode records it and goes on.

use std::io::Read;

use super::{Reader, Skipped, frames};
use crate::error::InFile;
use crate::{Error, ErrorKind, Result};

#[derive(Default)]
pub(super) struct Salvage {
    skipped: Vec<Skipped>,
    /// Whether the next transaction may have begun in what was skipped.
    is_after_damage: bool,
    has_reported_end: bool,
}

impl<R: Read> Reader<R> {
    /// What [salvage](crate::ReadOptions::salvage) has passed over so far, in order.
    pub fn skipped(&self) -> &[Skipped] {
        self.salvage
            .as_ref()
            .map_or(&[], |salvage| &salvage.skipped)
    }

    /// Takes what [`Self::skipped`] holds, so that a long salvage can report as it goes.
    pub fn take_skipped(&mut self) -> Vec<Skipped> {
        self.salvage
            .as_mut()
            .map(|salvage| std::mem::take(&mut salvage.skipped))
            .unwrap_or_default()
    }

    /// Deals with damage at the front of the input, whose length is known if its checksum is good.
    #[cold]
    pub(super) fn bad_block(&mut self, cause: Error, len: Option<usize>) -> Result<()> {
        let offset = self.input.offset();
        let cause = self.tolerate(cause.at_offset(offset))?;
        match len {
            Some(len) => self.input.consume(len),
            None => frames::pass_damage(&mut self.input, self.limits.block_bytes)
                .in_file(self.path.as_deref())?,
        }
        self.record(cause, offset, self.end);
        Ok(())
    }

    /// Deals with rows that cannot be returned: any of an open transaction, and those up to `resume`.
    #[cold]
    pub(super) fn bad_rows(&mut self, cause: Error, resume: usize) -> Result<()> {
        let cause = self.tolerate(cause.at_offset(self.block.offset))?;
        self.record(cause, self.block.offset, resume);
        Ok(())
    }

    #[cold]
    pub(super) fn missing_end(&mut self) -> Result<()> {
        let offset = self.input.offset();
        let cause = self.tolerate(Error::from(ErrorKind::Truncated).at_offset(offset))?;
        if let Some(salvage) = &mut self.salvage
            && !std::mem::replace(&mut salvage.has_reported_end, true)
        {
            self.input.consume(self.input.available().len());
            self.record(cause, offset, self.end);
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn is_after_damage(&self) -> bool {
        self.salvage
            .as_ref()
            .is_some_and(|salvage| salvage.is_after_damage)
    }

    /// Returns false, and skips the current transaction, if it lost its first rows to damage.
    #[cold]
    pub(super) fn keep_salvaged(&mut self) -> bool {
        if let Some(salvage) = &mut self.salvage {
            salvage.is_after_damage = false;
        }
        let transaction = self.current();
        let tsn = transaction.tsn();
        if transaction
            .rows()
            .find(|row| !row.is_local())
            .unwrap_or(transaction.first())
            .lsn
            == tsn
        {
            return true;
        }
        let cause = transaction.locate(ErrorKind::Headless { tsn });
        self.transaction.is_open = true;
        self.record(cause, self.block.offset, self.next);
        false
    }

    fn tolerate(&self, cause: Error) -> Result<Error> {
        let cause = cause.in_file(self.path());
        let is_damage = !matches!(cause.kind(), ErrorKind::Io(_));
        if self.salvage.is_some() && is_damage {
            Ok(cause)
        } else {
            Err(cause)
        }
    }

    /// Records all from `offset` to the front of the input as skipped, with any open transaction.
    fn record(&mut self, cause: Error, offset: u64, resume: usize) {
        let (offset, first_row) = if std::mem::take(&mut self.transaction.is_open) {
            (self.transaction.offset, self.transaction.start)
        } else {
            (offset, self.next)
        };
        self.next = resume;
        if let Some(salvage) = &mut self.salvage {
            let bytes = offset..self.input.offset();
            salvage.skipped.push(Skipped {
                bytes,
                row_bytes: resume - first_row,
                cause,
            });
            salvage.is_after_damage = true;
        }
    }
}
