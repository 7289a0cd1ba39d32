//! Moves transactions or blocks from a reader to a writer.

use std::io::{Read, Write};

use sluicedb_xlog::{Reader, Result, Row, Transaction, Writer};

use crate::Filter;

/// Copies each transaction in which any row passes any filter, or all if there are no filters.
/// Returns the number of rows written.
///
/// Rows keep their bytes, and so their transaction ids. A block that is kept whole is forwarded as
/// it is stored, whatever the writer's settings. A torn tail is left out: see [`Reader::ending`].
/// The first error ends the copy, and the caller finishes or discards the writer.
pub fn copy<R: Read, W: Write>(
    source: &mut Reader<R>,
    destination: &mut Writer<W>,
    filters: &[&dyn Filter],
) -> Result<u64> {
    let mut rows = 0;
    loop {
        let mut block_rows = 0;
        let whole = source.next_block_if(|transaction| {
            block_rows += transaction.row_count() as u64;
            is_kept(transaction, filters)
        })?;
        if let Some(block) = whole {
            destination.write_block(&block)?;
            rows += block_rows;
        } else if let Some(transaction) = source.next_transaction()? {
            if is_kept(&transaction, filters) {
                destination.copy_transaction(&transaction)?;
                rows += transaction.row_count() as u64;
            }
        } else {
            return Ok(rows);
        }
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
    let (mut buffer, mut bodies, mut headers) = (Vec::new(), Vec::new(), Vec::new());
    while let Some(transaction) = source.next_transaction()? {
        if !is_kept(&transaction, filters) {
            continue;
        }
        bodies.clear();
        headers.clear();
        for row in transaction.rows() {
            buffer.clear();
            let row = transform(row, &mut buffer).map_err(|cause| transaction.locate(cause))?;
            headers.push((
                row.with_body(&[]),
                bodies.len()..bodies.len() + row.body.len(),
            ));
            bodies.extend_from_slice(row.body);
        }
        let changed =
            (headers.iter()).map(|(header, body)| header.with_body(&bodies[body.clone()]));
        destination.write_transaction(changed)?;
        rows += headers.len() as u64;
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
fn is_kept(transaction: &Transaction<'_>, filters: &[&dyn Filter]) -> bool {
    let passes = |row| filters.iter().any(|filter| filter.matches(&row));
    filters.is_empty() || transaction.rows().any(passes)
}
