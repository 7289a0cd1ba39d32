//! Counts what files hold.

use std::collections::{BTreeMap, BTreeSet};

use sluicedb_xlog::{
    Ending, FileHeader, FileType, ReadOptions, Reader, RowType, Transaction, Uuid, VClock,
};

use crate::log::files::JournalFile;
use crate::log::progress::Progress;
use crate::log::{Error, Result};

#[derive(Default)]
pub(super) struct Counts {
    pub(super) bytes: u64,
    pub(super) blocks: u64,
    pub(super) compressed_blocks: u64,
    /// The size of the blocks' payloads as they are stored.
    pub(super) stored_bytes: u64,
    /// The size of the rows before compression.
    pub(super) row_bytes: u64,
    pub(super) transactions: u64,
    pub(super) rows: u64,
    /// The earliest and the latest time of a row.
    pub(super) times: Option<(f64, f64)>,
    pub(super) by_type: BTreeMap<RowType, u64>,
    pub(super) by_space: BTreeMap<u32, u64>,
    pub(super) by_replica: BTreeMap<u32, u64>,
}

impl Counts {
    fn add_transaction(&mut self, transaction: &Transaction<'_>) -> Result<()> {
        self.transactions += 1;
        self.row_bytes += transaction.bytes().len() as u64;
        for row in transaction.rows() {
            self.rows += 1;
            *self.by_type.entry(row.row_type).or_default() += 1;
            *self.by_replica.entry(row.replica_id).or_default() += 1;
            if let Some(space) = row.space_id().map_err(|cause| transaction.locate(cause))? {
                *self.by_space.entry(space).or_default() += 1;
            }
            if row.timestamp != 0.0 && row.timestamp.is_finite() {
                self.add_times((row.timestamp, row.timestamp));
            }
        }
        Ok(())
    }

    fn add_times(&mut self, (from, to): (f64, f64)) {
        let (earliest, latest) = self.times.unwrap_or((from, to));
        self.times = Some((earliest.min(from), latest.max(to)));
    }

    fn add(&mut self, other: &Self) {
        fn merge<K: Ord + Copy>(ours: &mut BTreeMap<K, u64>, theirs: &BTreeMap<K, u64>) {
            for (key, count) in theirs {
                *ours.entry(*key).or_default() += count;
            }
        }
        self.bytes += other.bytes;
        self.blocks += other.blocks;
        self.compressed_blocks += other.compressed_blocks;
        self.stored_bytes += other.stored_bytes;
        self.row_bytes += other.row_bytes;
        self.transactions += other.transactions;
        self.rows += other.rows;
        if let Some(times) = other.times {
            self.add_times(times);
        }
        merge(&mut self.by_type, &other.by_type);
        merge(&mut self.by_space, &other.by_space);
        merge(&mut self.by_replica, &other.by_replica);
    }
}

pub(super) enum End {
    /// The file is a last log whose header is not written yet.
    NoHeader,
    Read(Ending),
    /// Reading stopped at this fault. The counts are of what lies before it.
    Failed(String),
}

pub(super) struct Summary<'a> {
    pub(super) file: &'a JournalFile,
    pub(super) header: Option<FileHeader>,
    /// The position after the last row of an xlog.
    pub(super) end_vclock: Option<VClock>,
    pub(super) counts: Counts,
    pub(super) end: End,
}

impl<'a> Summary<'a> {
    pub(super) fn read(file: &'a JournalFile, progress: &Progress) -> Self {
        let mut summary = Self {
            file,
            header: None,
            end_vclock: None,
            counts: Counts {
                bytes: file.size,
                ..Counts::default()
            },
            end: End::NoHeader,
        };
        if let Err(Error::Failed(fault)) = summary.count(progress) {
            summary.end = End::Failed(fault);
        }
        summary
    }

    fn count(&mut self, progress: &Progress) -> Result<()> {
        let Some(mut reader) = self.file.open(&ReadOptions::new())? else {
            return Ok(());
        };
        progress.watch(reader.get_ref());
        let header = self.header.insert(reader.header().clone());
        self.end_vclock = (header.file_type == FileType::Xlog).then(|| header.vclock.clone());
        let counted = self.count_rows(&mut reader);
        counted.and(self.count_blocks(reader.offset()))
    }

    fn count_rows(&mut self, reader: &mut Reader) -> Result<()> {
        while let Some(transaction) = reader.next_transaction()? {
            self.counts.add_transaction(&transaction)?;
            if let Some(vclock) = &mut self.end_vclock {
                transaction.rows().for_each(|row| vclock.advance(&row));
            }
        }
        self.end = End::Read(reader.ending().expect("the file is read to its end"));
        Ok(())
    }

    /// A second pass, which decodes nothing. It stops at `end`, since a live file grows meanwhile.
    fn count_blocks(&mut self, end: u64) -> Result<()> {
        let mut reader = Reader::open(&self.file.path)?;
        while reader.offset() < end
            && let Some(block) = reader.next_block()?
        {
            self.counts.blocks += 1;
            self.counts.compressed_blocks += u64::from(block.is_compressed());
            self.counts.stored_bytes += block.payload().len() as u64;
        }
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Total {
    pub(super) instances: BTreeSet<Uuid>,
    /// The positions before and after all xlogs, if the files come from one instance.
    pub(super) vclocks: Option<(VClock, VClock)>,
    pub(super) counts: Counts,
}

impl Total {
    pub(super) fn of(summaries: &[Summary<'_>]) -> Self {
        let mut total = Self::default();
        for summary in summaries {
            total.counts.add(&summary.counts);
            let Some(header) = &summary.header else {
                continue;
            };
            total.instances.insert(header.instance);
            if let Some(reached) = &summary.end_vclock {
                let first = || (header.vclock.clone(), reached.clone());
                let (start, end) = total.vclocks.get_or_insert_with(first);
                if header.vclock.sum() < start.sum() {
                    start.clone_from(&header.vclock);
                }
                end.merge(reached);
            }
        }
        total.vclocks.take_if(|_| total.instances.len() > 1);
        total
    }
}
