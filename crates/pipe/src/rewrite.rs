//! Gives a journal another instance id or other replica ids.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::ops::ControlFlow;
use std::path::Path;

use sluicedb_xlog::msgpack::Cursor;
use sluicedb_xlog::{
    FileHeader, Reader, Request, Result, Row, RowType, Transaction, Uuid, VClock, Writer,
};

use crate::copy::Changed;
use crate::error::refusal;
use crate::files::{Conversion, convert};
use crate::schema::CLUSTER;
use crate::{Progress, Report, copy_raw};

/// The keys in a body whose values are replica ids, and the one whose value is a vclock.
const SYNCHRO_KEYS: (&[u64], u64) = (&[0x02], 0x26);
const RAFT_KEYS: (&[u64], u64) = (&[1, 4], 3);

/// A change of instance id, of replica ids, or of both.
///
/// [`Self::header`] with [`copy_raw`] changes a header and leaves the blocks untouched. Rows hold
/// ids too, and Tarantool starts only if they agree with the headers, so [`Self::copy`] and
/// [`Self::run`] also change those rows.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Rewrite {
    instance: Option<Uuid>,
    replica_ids: BTreeMap<u32, u32>,
    is_headers_only: bool,
}

impl Rewrite {
    /// A rewrite that changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the new id of the instance that wrote the files.
    pub fn instance(mut self, instance: Uuid) -> Self {
        self.instance = Some(instance);
        self
    }

    /// Renumbers a replica. Ids go from 1 to 31, and two replicas can swap theirs but never share.
    pub fn replica_id(mut self, old: u32, new: u32) -> Self {
        self.replica_ids.insert(old, new);
        self
    }

    /// Makes [`Self::run`] forward all blocks untouched.
    pub fn headers_only(mut self, headers_only: bool) -> Self {
        self.is_headers_only = headers_only;
        self
    }

    /// The header with the new ids. The file's name stays the same.
    pub fn header(&self, header: &FileHeader) -> Result<FileHeader> {
        self.check()?;
        let renumber = |vclock: &VClock| -> Result<VClock> {
            vclock
                .iter()
                .map(|(id, lsn)| Ok((self.new_id(id)?, lsn)))
                .collect()
        };
        let mut new = header.clone();
        new.instance = self.instance.unwrap_or(header.instance);
        new.vclock = renumber(&header.vclock)?;
        new.prev_vclock = header.prev_vclock.as_ref().map(renumber).transpose()?;
        Ok(new)
    }

    /// Copies all transactions to a writer that was given [`Self::header`], and returns the number
    /// of rows.
    ///
    /// Ids are changed in row headers, in `_cluster`, and in the bodies of synchronous and election
    /// rows. A block that holds none of them is forwarded untouched.
    pub fn copy<R: Read, W: Write>(
        &self,
        source: &mut Reader<R>,
        destination: &mut Writer<W>,
    ) -> Result<u64> {
        self.check()?;
        let old = source.header().instance;
        let (mut rows, mut changed, mut scratch) = (0, Changed::default(), Vec::new());
        let mut stays = |transaction: &Transaction<'_>| {
            transaction.rows().all(|row| {
                self.row(row, old, &mut scratch).is_ok_and(|new| {
                    new.replica_id == row.replica_id
                        && (std::ptr::eq(new.body, row.body) || new.body == row.body)
                })
            })
        };
        loop {
            let mut block_rows = 0;
            let whole = source.next_block_if(|transaction| {
                block_rows += transaction.row_count() as u64;
                stays(transaction)
            })?;
            if let Some(block) = whole {
                destination.write_block(&block)?;
                rows += block_rows;
            } else if let Some(transaction) = source.next_transaction()? {
                if stays(&transaction) {
                    destination.copy_transaction(&transaction)?;
                } else {
                    changed.write(&transaction, destination, |row, body| {
                        self.row(row, old, body)
                    })?;
                }
                rows += transaction.row_count() as u64;
            } else {
                return Ok(rows);
            }
        }
    }

    /// Rewrites a file, or the xlogs and snapshots of a directory, to `destination`, which must not
    /// exist. `progress` is called often, and can stop the run.
    pub fn run(
        &self,
        source: impl AsRef<Path>,
        destination: impl AsRef<Path>,
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> crate::Result<Report> {
        self.check()?;
        convert(
            source.as_ref(),
            destination.as_ref(),
            &mut &*self,
            &mut progress,
        )
    }

    fn check(&self) -> Result<()> {
        if self.instance.is_some_and(|instance| instance.is_nil()) {
            return Err(refusal("the nil UUID is not an instance id".to_owned()));
        }
        let mut taken = 0u32;
        for (&old, &new) in &self.replica_ids {
            if [old, new]
                .iter()
                .any(|id| !(1..VClock::REPLICAS).contains(id))
            {
                return Err(refusal(format!(
                    "cannot renumber {old} as {new}: replica ids go from 1 to 31"
                )));
            }
            if taken & 1 << new != 0 {
                return Err(refusal(format!("two replicas cannot both get id {new}")));
            }
            taken |= 1 << new;
        }
        Ok(())
    }

    #[inline]
    fn new_id(&self, id: u32) -> Result<u32> {
        match self.replica_ids.get(&id) {
            Some(new) => Ok(*new),
            None if self.replica_ids.values().any(|new| *new == id) => Err(refusal(format!(
                "replica id {id} is in use: renumber that replica too"
            ))),
            None => Ok(id),
        }
    }

    /// New ids take as many bytes as old ones, so a copy of the body is changed in place.
    #[inline]
    fn row<'a>(&self, mut row: Row<'a>, old: Uuid, body: &'a mut Vec<u8>) -> Result<Row<'a>> {
        row.replica_id = self.new_id(row.replica_id)?;
        let keys = match row.row_type {
            RowType::RAFT => Some(RAFT_KEYS),
            row_type if row_type.is_synchro() => Some(SYNCHRO_KEYS),
            _ if row.space_id()? == Some(CLUSTER) => None,
            _ => return Ok(row),
        };
        body.clear();
        body.extend_from_slice(row.body);
        match keys {
            Some(keys) => self.change_fields(&row, keys, body)?,
            None => self.change_member(&row, old, body)?,
        }
        Ok(row.with_body(body))
    }

    fn change_fields(&self, row: &Row<'_>, keys: (&[u64], u64), body: &mut [u8]) -> Result<()> {
        for field in row.fields()? {
            let (key, value) = field?;
            let mut value = Cursor::new(value);
            if keys.0.contains(&key) {
                self.change_id(row, &mut value, body)?;
            } else if key == keys.1 {
                for _ in 0..value.read_map_len()? {
                    self.change_id(row, &mut value, body)?;
                    value.skip()?;
                }
            }
        }
        Ok(())
    }

    fn change_member(&self, row: &Row<'_>, old: Uuid, body: &mut [u8]) -> Result<()> {
        let dml = row.dml()?;
        if let Request::Insert { tuple: fields }
        | Request::Replace { tuple: fields }
        | Request::Upsert { tuple: fields, .. }
        | Request::Update { key: fields, .. }
        | Request::Delete { key: fields } = dml.request
            && dml.index_id == 0
        {
            let mut fields = Cursor::new(fields);
            fields.read_array_len()?;
            self.change_id(row, &mut fields, body)?;
        }
        if let Some(new) = self.instance.filter(|new| *new != old) {
            let (old, new) = (old.to_string(), new.to_string());
            for (start, text) in row.body.windows(old.len()).enumerate() {
                if text.eq_ignore_ascii_case(old.as_bytes()) {
                    body[start..][..new.len()].copy_from_slice(new.as_bytes());
                } else if text.eq_ignore_ascii_case(new.as_bytes()) {
                    return Err(refusal(format!(
                        "{new} is the id of another member of the replica set"
                    )));
                }
            }
        }
        Ok(())
    }

    /// Renumbers the id that is next in `cursor`, which reads a part of `row`'s body.
    fn change_id(&self, row: &Row<'_>, cursor: &mut Cursor<'_>, body: &mut [u8]) -> Result<()> {
        let old = cursor.read_u32()?;
        let new = self.new_id(old)?;
        if new != old {
            // However wide its encoding, a number below 32 is all in the last byte.
            let end = cursor.remaining().as_ptr().addr() - row.body.as_ptr().addr();
            body[end - 1] = new as u8;
        }
        Ok(())
    }
}

impl Conversion for &Rewrite {
    fn header(&self, header: &FileHeader) -> Result<FileHeader> {
        Rewrite::header(self, header)
    }

    fn contents(
        &mut self,
        source: &mut Reader<impl Read>,
        destination: &mut Writer,
    ) -> Result<Option<u64>> {
        if self.is_headers_only {
            copy_raw(source, destination).map(|_| None)
        } else {
            self.copy(source, destination).map(Some)
        }
    }
}
