//! Reads a file to its end, to find out whether it is sound.

use std::io::Read;

use crate::directory::check_link;
use crate::{
    DecodeError, Ending, Error, ErrorKind, FileHeader, FileType, Reader, Result, Row, VClock,
};

/// What a sound file holds.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Verified {
    /// Its header.
    pub header: FileHeader,
    /// The number of its whole transactions.
    pub transactions: u64,
    /// The number of their rows.
    pub rows: u64,
    /// For an xlog, the position after its last row. Otherwise that of the header.
    pub vclock: VClock,
    /// How it ends.
    pub ending: Ending,
}

impl Verified {
    /// Checks that this xlog goes on exactly where another of the same instance ends.
    pub fn check_follows(&self, before: &Self) -> Result<()> {
        let (expected, found) = (before.header.instance, self.header.instance);
        if expected != found {
            return Err(ErrorKind::WrongInstance { expected, found }.into());
        }
        check_link(&before.header, &self.header)?;
        let (reached, next) = (
            Box::new(before.vclock.clone()),
            Box::new(self.header.vclock.clone()),
        );
        if reached == next {
            Ok(())
        } else if reached.is_within(&next) {
            Err(ErrorKind::Gap { reached, next }.into())
        } else {
            Err(ErrorKind::Diverged { reached, next }.into())
        }
    }
}

impl<R: Read> Reader<R> {
    /// Reads the rest of the file. It checks every checksum, decodes every row's header and body,
    /// and checks that transactions are whole and that an xlog's LSNs rise. The values in a tuple
    /// must be well-formed MessagePack, but are not interpreted.
    pub fn verify(&mut self) -> Result<Verified> {
        let header = self.header().clone();
        let mut vclock = header.vclock.clone();
        let (transactions, rows) = match header.file_type {
            FileType::Xlog => self.check_rows(|row| {
                row.decode()?;
                vclock.check_order(row)?;
                vclock.set(row.replica_id, row.lsn);
                Ok(())
            }),
            file_type => self.check_rows(|row| Ok(decode(file_type, row)?)),
        }?;
        let ending = self.ending().unwrap_or(Ending::Open);
        Ok(Verified {
            header,
            transactions,
            rows,
            vclock,
            ending,
        })
    }

    #[inline(always)]
    fn check_rows(
        &mut self,
        mut check: impl FnMut(&Row<'_>) -> Result<(), Error>,
    ) -> Result<(u64, u64)> {
        let (mut transactions, mut rows) = (0, 0);
        while let Some(transaction) = self.next_transaction()? {
            for row in transaction.rows() {
                check(&row).map_err(|cause| transaction.locate(cause))?;
            }
            transactions += 1;
            rows += transaction.row_count() as u64;
        }
        Ok((transactions, rows))
    }
}

fn decode(file_type: FileType, row: &Row<'_>) -> Result<(), DecodeError> {
    match file_type {
        FileType::Xlog | FileType::Snap => row.decode().map(drop),
        FileType::Vylog => row
            .vylog_record()?
            .fields
            .try_for_each(|field| field.map(drop)),
        FileType::Run if row.row_type.is_dml() => row.run_statement().map(drop),
        FileType::Run | FileType::Index => row.fields()?.try_for_each(|field| field.map(drop)),
    }
}
