//! Moves transactions or blocks from a reader to a writer.

use std::io::{Read, Write};
use std::ops::Range;

use sluicedb_xlog::{Reader, Result, Row, Transaction, Writer};

use crate::Filter;

/// Copies each transaction in which any row passes any filter, or all if there are no filters.
/// Returns the number of rows written.
///
/// Rows keep their bytes, and so their transaction ids. A block that is kept whole is forwarded as
/// it is stored, whatever the writer's settings. A torn tail is left out: see [`Reader::ending`].
/// The first error ends the copy, and the caller finishes or discards the writer. The reader's
/// [threads](sluicedb_xlog::ReadOptions::threads) speed up long parts that are kept whole.
pub fn copy<R: Read, W: Write>(
    source: &mut Reader<R>,
    destination: &mut Writer<W>,
    filters: &[&dyn Filter],
) -> Result<u64> {
    copy_judged(
        source,
        destination,
        &mut AnyFilter {
            filters,
            is_kept: false,
        },
    )
}

/// Decides which transactions are copied, from their rows in order.
pub(crate) trait Judge: Clone + Send + Sync {
    /// Takes a row. For the one that commits, returns whether its transaction is kept; for any
    /// other, true.
    fn row(&mut self, row: &Row<'_>) -> bool;

    /// The rows since the last call are dealt with.
    fn settle(&mut self) {}

    /// The rows since the last call to [`Self::settle`] will be shown again.
    fn forget(&mut self);

    /// Goes on from a clone that has been shown the next transactions, and has kept them all.
    fn catch_up(&mut self, _with: Self) {}
}

#[derive(Clone)]
struct AnyFilter<'a> {
    filters: &'a [&'a dyn Filter],
    is_kept: bool,
}

impl Judge for AnyFilter<'_> {
    #[inline(always)]
    fn row(&mut self, row: &Row<'_>) -> bool {
        self.is_kept = self.is_kept || passes(row, self.filters);
        !row.is_commit() || std::mem::take(&mut self.is_kept)
    }

    fn forget(&mut self) {
        self.is_kept = false;
    }
}

pub(crate) fn copy_judged<R: Read, W: Write>(
    source: &mut Reader<R>,
    destination: &mut Writer<W>,
    judge: &mut impl Judge,
) -> Result<u64> {
    let (mut rows, blank) = (0, judge.clone());
    loop {
        source.pass_stretches(
            &blank,
            #[inline(always)]
            |judge, row| judge.row(row),
            |stretch, ahead| {
                destination.write_stretch(&stretch)?;
                rows += stretch.rows();
                judge.catch_up(ahead);
                Ok(true)
            },
        )?;
        if let Some((block, count)) = source.next_block_if_rows(
            #[inline(always)]
            |row| judge.row(row),
        )? {
            destination.write_block(&block)?;
            rows += count;
        } else {
            judge.forget();
            let Some(transaction) = source.next_transaction()? else {
                return Ok(rows);
            };
            if transaction.rows().all(|row| judge.row(&row)) {
                destination.copy_transaction(&transaction)?;
                rows += transaction.row_count() as u64;
            }
        }
        judge.settle();
    }
}

/// As [`copy`], but writes what `transform` makes of each row of the transactions that are kept.
///
/// The filters see the rows as they were read. `transform` is lent an empty buffer in which to
/// build a new body. Transaction ids are assigned as [`Writer::write_transaction`] does, and all
/// blocks are formed anew by the writer's settings.
///
/// ```
/// use sluicedb_xlog::{Dml, FileHeader, FileType, Reader, Request, Uuid, VClock, Writer};
///
/// let header = FileHeader::new(FileType::Xlog, Uuid::from_u128(1), VClock::new());
/// let mut writer = Writer::new(Vec::new(), &header)?;
/// let insert = Dml::new(512, Request::Insert { tuple: b"\x91\x07" });
/// writer.write_transaction([insert.encode(&mut Vec::new()).at(1, 1)])?;
/// let file = writer.finish()?;
///
/// let mut writer = Writer::new(Vec::new(), &header)?;
/// sluicedb_pipe::copy_with(&mut Reader::new(&file[..])?, &mut writer, &[], |row, buffer| {
///     let mut moved = row.dml()?;
///     moved.space_id = 600;
///     Ok(row.with_body(moved.encode(buffer).body))
/// })?;
/// let file = writer.finish()?;
/// assert_eq!(Reader::new(&file[..])?.next_row()?.unwrap().space_id()?, Some(600));
/// # Ok::<(), sluicedb_xlog::Error>(())
/// ```
pub fn copy_with<R: Read, W: Write>(
    source: &mut Reader<R>,
    destination: &mut Writer<W>,
    filters: &[&dyn Filter],
    mut transform: impl for<'a> FnMut(Row<'a>, &'a mut Vec<u8>) -> Result<Row<'a>>,
) -> Result<u64> {
    let mut rows = 0;
    let mut changed = Changed::default();
    while let Some(transaction) = source.next_transaction()? {
        if transaction.rows().any(|row| passes(&row, filters)) {
            changed.write(&transaction, destination, &mut transform)?;
            rows += transaction.row_count() as u64;
        }
    }
    Ok(rows)
}

/// Forwards every block byte for byte, and returns their number.
///
/// Checksums are verified, but no row is decoded. Blocks are whole transactions in any file that
/// Tarantool or [`Writer`] made. The writer's header may differ from the reader's. The first error
/// ends the copy, and the caller finishes or discards the writer.
pub fn copy_raw<R: Read, W: Write>(
    source: &mut Reader<R>,
    destination: &mut Writer<W>,
) -> Result<u64> {
    let mut blocks = 0;
    while let Some(block) = source.next_block()? {
        destination.write_block(&block)?;
        blocks += 1;
    }
    Ok(blocks)
}

#[inline]
fn passes(row: &Row<'_>, filters: &[&dyn Filter]) -> bool {
    filters.is_empty() || filters.iter().any(|filter| filter.matches(row))
}

/// Room for the transformed rows of one transaction.
#[derive(Default)]
pub(crate) struct Changed {
    scratch: Vec<u8>,
    bodies: Vec<u8>,
    headers: Vec<(Row<'static>, Range<usize>)>,
}

impl Changed {
    pub(crate) fn write<W: Write>(
        &mut self,
        transaction: &Transaction<'_>,
        destination: &mut Writer<W>,
        mut transform: impl for<'a> FnMut(Row<'a>, &'a mut Vec<u8>) -> Result<Row<'a>>,
    ) -> Result<()> {
        self.bodies.clear();
        self.headers.clear();
        for row in transaction.rows() {
            self.scratch.clear();
            let row =
                transform(row, &mut self.scratch).map_err(|cause| transaction.locate(cause))?;
            let start = self.bodies.len();
            self.bodies.extend_from_slice(row.body);
            self.headers
                .push((row.with_body(&[]), start..self.bodies.len()));
        }
        let rows = self.headers.iter();
        destination
            .write_transaction(rows.map(|(row, body)| row.with_body(&self.bodies[body.clone()])))
    }
}
