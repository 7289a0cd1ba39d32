//! Reads a file to its end, to find out whether it is sound.

use std::io::Read;

use crate::directory::check_link;
use crate::read::Counts;
use crate::{
    DecodeError, Ending, ErrorKind, FileHeader, FileType, Reader, Result, Row, RowType, VClock,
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
        let (file_type, mut vclock) = (header.file_type, header.vclock.clone());
        let (mut transactions, mut rows) = (0, 0);
        loop {
            self.pass_stretches(
                &Span::EMPTY,
                #[inline(always)]
                |span, row| {
                    (file_type != FileType::Xlog || span.add(row)) && is_sound(file_type, row)
                },
                |stretch, span| {
                    let follows = (span.first.iter()).all(|(id, lsn)| lsn > vclock.get(id));
                    if follows {
                        vclock.merge(&span.last);
                        transactions += stretch.transactions();
                        rows += stretch.rows();
                    }
                    Ok(follows)
                },
            )?;
            if let Some(counts) = self.pass_usual_block(file_type, &mut vclock)? {
                transactions += counts.transactions;
                rows += counts.rows;
                continue;
            }
            let Some(transaction) = self.next_transaction()? else {
                let ending = self.ending().unwrap_or(Ending::Open);
                return Ok(Verified {
                    header,
                    transactions,
                    rows,
                    vclock,
                    ending,
                });
            };
            for row in transaction.rows() {
                decode(file_type, &row).map_err(|cause| transaction.locate(cause))?;
            }
            if file_type == FileType::Xlog {
                let ordered = vclock.advance_in_order(transaction.rows());
                ordered.map_err(|cause| transaction.locate(cause))?;
            }
            transactions += 1;
            rows += transaction.row_count() as u64;
        }
    }

    /// The quick way over a sound block in which one replica changes spaces, as most blocks are.
    #[inline(always)]
    fn pass_usual_block(
        &mut self,
        file_type: FileType,
        vclock: &mut VClock,
    ) -> Result<Option<Counts>> {
        if !matches!(file_type, FileType::Xlog | FileType::Snap) {
            return Ok(None);
        }
        let (is_ordered, mut last) = (file_type == FileType::Xlog, None);
        let counts = self.pass_block_if(
            #[inline(always)]
            |row| {
                let (replica_id, lsn) =
                    last.unwrap_or_else(|| (row.replica_id, vclock.get(row.replica_id)));
                last = Some((replica_id, row.lsn));
                let is_in_order = row.replica_id == replica_id && row.lsn > lsn;
                (is_in_order || !is_ordered) && row.is_sound_dml()
            },
        )?;
        if let (Some(_), Some((replica_id, lsn)), true) = (counts, last, is_ordered) {
            vclock.set(replica_id, lsn);
        }
        Ok(counts)
    }
}

/// The first and the last LSN of each replica in a part of a log.
#[derive(Clone)]
struct Span {
    first: VClock,
    last: VClock,
}

impl Span {
    const EMPTY: Self = Self {
        first: VClock::new(),
        last: VClock::new(),
    };

    /// Returns whether the row comes after those before it.
    #[inline(always)]
    fn add(&mut self, row: &Row<'_>) -> bool {
        let previous = self.last.get(row.replica_id);
        if previous == 0 {
            self.first.set(row.replica_id, row.lsn);
        }
        self.last.set(row.replica_id, row.lsn);
        row.lsn > previous
    }
}

#[inline(always)]
fn is_sound(file_type: FileType, row: &Row<'_>) -> bool {
    // Takes the row's parts, so that the caller need not put the row in memory.
    #[inline(never)]
    fn decodes(file_type: FileType, row_type: RowType, body: &[u8]) -> bool {
        decode(file_type, &Row::new(row_type, body)).is_ok()
    }
    matches!(file_type, FileType::Xlog | FileType::Snap) && row.is_sound_dml()
        || decodes(file_type, row.row_type, row.body)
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
