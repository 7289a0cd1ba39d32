//! Our copies of one source's tables, as the source writes to them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use crossbeam_channel::Sender;
use hashbrown::HashMap;
use sluicedb_catalog::{Declaration, Source, SourceTable};
use sluicedb_connector::{Error, KeyedRow, Offset, Result, SourceTableId, SourceTables};
use sluicedb_flow::{FlowNodeId, FlowTransaction, StateTable};
use sluicedb_rows::{Column, PackedRows};
use tokio::sync::watch;

use super::buffer::TableBuffer;
use super::{COPY_VNODES, Chunk, Report, Ticket, table_layout};
use crate::shared::Shared;

fn engine_error(cause: impl ToString) -> Error {
    Error::Engine(cause.to_string())
}

pub(super) struct Copies {
    shared: Arc<Shared>,
    source: u32,
    transaction: FlowTransaction,
    reports: Sender<Report>,
    requests: watch::Receiver<Ticket>,
    tables: BTreeMap<u64, SourceTable>,
    tables_were_touched: bool,
    /// `declare` has no way to fail, so its error waits here for the end of the epoch.
    error: Option<Error>,
    buffers: HashMap<SourceTableId, TableBuffer>,
    /// What closed buffers changed, by relation.
    changes: BTreeMap<u32, PackedRows>,
    /// The size of all that the next chunk will hold.
    held_bytes: usize,
    reported: Reported,
}

/// What the coordinator knows.
struct Reported {
    offset: Option<Offset>,
    tables: BTreeMap<u64, SourceTable>,
    has_spilled: bool,
}

impl Copies {
    pub(super) fn new(
        shared: Arc<Shared>,
        source: &Source,
        offset: Option<Offset>,
        reports: Sender<Report>,
        requests: watch::Receiver<Ticket>,
    ) -> Self {
        Self {
            transaction: shared.transaction(),
            shared,
            source: source.id,
            reports,
            requests,
            tables: source.tables.clone(),
            tables_were_touched: false,
            error: None,
            buffers: HashMap::new(),
            changes: BTreeMap::new(),
            held_bytes: 0,
            reported: Reported {
                offset,
                tables: source.tables.clone(),
                has_spilled: false,
            },
        }
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.requests.has_changed().is_err()
    }

    pub(super) fn report(&self, report: Report) -> Result<()> {
        self.reports
            .send(report)
            .map_err(|_| engine_error("the source is being stopped"))
    }

    /// Hands over all since the last epoch, unless that is nothing.
    pub(super) fn end_epoch(&mut self, source: &dyn sluicedb_connector::Source) -> Result<()> {
        let offset = source.offset();
        self.error.take().map_or(Ok(()), Err)?;
        let chunk = self.cut()?;
        // A source that starts again declares all its tables anew, mostly as they were.
        let tables = (std::mem::take(&mut self.tables_were_touched)
            && self.tables != self.reported.tables)
            .then(|| self.tables.clone());
        let has_spilled = std::mem::take(&mut self.reported.has_spilled);
        if self.reported.offset != offset
            || tables.is_some()
            || has_spilled
            || !chunk.writes.is_empty()
        {
            self.reported.offset = offset.clone();
            tables
                .iter()
                .for_each(|tables| self.reported.tables = tables.clone());
            self.report(Report::Epoch {
                chunk,
                offset,
                tables,
            })?;
        }
        let mut statuses = self.shared.statuses.lock();
        let status = statuses.entry(self.source).or_default();
        (status.lag_bytes, status.warnings) = (source.lag_bytes(), source.warnings());
        Ok(())
    }

    #[inline]
    fn spill_if_overfull(&mut self) -> Result<()> {
        if self.held_bytes >= 2 * self.shared.settings.epoch_bytes {
            let chunk = self.cut()?;
            self.reported.has_spilled = true;
            self.report(Report::Spill(chunk))?;
        }
        Ok(())
    }

    fn cut(&mut self) -> Result<Chunk> {
        for table in self.buffers.keys().copied().collect::<Vec<_>>() {
            self.close_buffer(table)?;
        }
        self.held_bytes = 0;
        let changes = std::mem::take(&mut self.changes)
            .into_iter()
            .filter(|(_, rows)| !rows.is_empty());
        Ok(Chunk {
            changes: changes
                .map(|(relation, rows)| (relation, Arc::new(rows)))
                .collect(),
            writes: self.transaction.hand_off().map_err(engine_error)?,
        })
    }

    fn close_buffer(&mut self, table: SourceTableId) -> Result<()> {
        let (Some(buffer), Some(table)) = (self.buffers.remove(&table), self.tables.get(&table.0))
        else {
            return Ok(());
        };
        let changes = table
            .declaration
            .is_some()
            .then(|| self.changes.entry(table.id).or_default());
        buffer
            .close(&mut self.transaction, changes)
            .map_err(engine_error)
    }

    fn table(&mut self, table: SourceTableId) -> Result<&mut SourceTable> {
        Ok(match self.tables.entry(table.0) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                self.tables_were_touched = true;
                entry.insert(SourceTable {
                    id: self.shared.new_id().map_err(engine_error)?,
                    declaration: None,
                })
            }
        })
    }

    /// Works on a table's buffer, and keeps count of how it grows.
    #[inline]
    fn with_buffer<T>(
        &mut self,
        table: SourceTableId,
        work: impl FnOnce(&mut TableBuffer, &FlowTransaction) -> T,
    ) -> Result<T> {
        self.spill_if_overfull()?;
        let buffer = match self.buffers.get_mut(&table) {
            Some(buffer) => buffer,
            None => {
                let layout = table_layout(self.table(table)?.id);
                let buffer =
                    TableBuffer::new(&mut self.transaction, layout).map_err(engine_error)?;
                self.buffers.entry(table).or_insert(buffer)
            }
        };
        let size_before = buffer.size();
        let result = work(buffer, &self.transaction);
        self.held_bytes += buffer.size() - size_before;
        Ok(result)
    }

    /// Visits the keys and rows of one vnode. The table's buffer must be closed.
    fn visit(
        transaction: &mut FlowTransaction,
        id: u32,
        vnode: usize,
        mut visit: impl FnMut(&[u8], &[u8]),
    ) -> sluicedb_flow::Result<()> {
        let mut stored = StateTable::take(transaction, table_layout(id))?;
        let mut entries = stored.shard(transaction, vnode)?.entries()?;
        while let Some(entry) = entries.next_entry()? {
            visit(entry.key, entry.value);
        }
        drop(entries);
        stored.put_back(transaction);
        Ok(())
    }
}

impl SourceTables for Copies {
    fn get(&mut self, table: SourceTableId, key: &[u8]) -> Result<Option<&[u8]>> {
        let place = self.with_buffer(table, |buffer, transaction| buffer.load(transaction, key))?;
        Ok(self.buffers[&table].row(place.map_err(engine_error)?))
    }

    fn put(&mut self, table: SourceTableId, key: &[u8], row: &[u8]) -> Result<()> {
        self.with_buffer(table, |buffer, _| buffer.set(key, Some(row)))
    }

    fn remove(&mut self, table: SourceTableId, key: &[u8]) -> Result<()> {
        self.with_buffer(table, |buffer, _| buffer.set(key, None))
    }

    fn clear(&mut self, table: SourceTableId) -> Result<()> {
        self.close_buffer(table)?;
        let Some(SourceTable { id, declaration }) = self.tables.get(&table.0) else {
            return Ok(());
        };
        let id = *id;
        if declaration.is_some() {
            for vnode in 0..COPY_VNODES.get() {
                let changes = self.changes.entry(id).or_default();
                let size_before = changes.size();
                Self::visit(&mut self.transaction, id, vnode, |_, row| {
                    changes.push(row, -1)
                })
                .map_err(engine_error)?;
                self.held_bytes += changes.size() - size_before;
                self.spill_if_overfull()?;
            }
        }
        self.transaction.state_clear(FlowNodeId::new(id));
        Ok(())
    }

    fn part(&mut self, table: SourceTableId, part: usize) -> Result<Option<Vec<KeyedRow>>> {
        self.close_buffer(table)?;
        let Some(table) = self
            .tables
            .get(&table.0)
            .filter(|_| part < COPY_VNODES.get())
        else {
            return Ok(None);
        };
        let mut rows = Vec::new();
        Self::visit(&mut self.transaction, table.id, part, |key, row| {
            rows.push((key.to_vec(), row.to_vec()))
        })
        .map_err(engine_error)?;
        Ok(Some(rows))
    }

    fn declare(&mut self, table: SourceTableId, name: &str, columns: Vec<Column>) {
        let declaration = Some(Declaration {
            name: name.to_owned(),
            columns,
            stopped: None,
        });
        match self.table(table) {
            Ok(table) => {
                table.declaration = declaration;
                self.tables_were_touched = true;
            }
            Err(error) => self.error = Some(error),
        }
    }

    fn stop(&mut self, table: SourceTableId, message: String) {
        if let Some(declaration) = self
            .tables
            .get_mut(&table.0)
            .and_then(|table| table.declaration.as_mut())
        {
            self.tables_were_touched = true;
            declaration.stopped = Some(message);
        }
    }

    fn drop_table(&mut self, table: SourceTableId) -> Result<()> {
        self.buffers.remove(&table);
        // Nothing is retracted: the views that read it stop short of this epoch.
        if let Some(table) = self.tables.remove(&table.0) {
            self.changes.remove(&table.id);
            self.transaction.state_clear(FlowNodeId::new(table.id));
            self.tables_were_touched = true;
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.held_bytes >= self.shared.settings.epoch_bytes
            || self.reported.has_spilled
            || self.is_cancelled()
    }
}
