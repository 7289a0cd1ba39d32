//! Our copies of one source's tables, as the source writes to them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use crossbeam_channel::Sender;
use hashbrown::HashMap;
use sluicedb_catalog::{Declaration, Source, SourceKey, SourceTable};
use sluicedb_connector::{
    BatchTables, Error, KeyedRow, Offset, Progress, Result, SourceTableId, SourceTables,
};
use sluicedb_flow::{FlowNodeId, FlowTransaction};
use sluicedb_rows::Column;
use tokio::sync::watch;

use super::buffer::TableBuffer;
use super::resync::{take_over, visit};
use super::stamp::{Stamps, add_column};
use super::{COPY_VNODES, Chunk, CopyChanges, Report, Ticket, table_layout};
use crate::shared::Shared;

pub(super) fn engine_error(cause: impl ToString) -> Error {
    Error::Engine(cause.to_string())
}

pub(super) struct Copies {
    pub(super) shared: Arc<Shared>,
    source: u32,
    /// The name of its table, if it is one.
    table_name: Option<String>,
    stores_batches: bool,
    transaction: FlowTransaction,
    reports: Sender<Report>,
    requests: watch::Receiver<Ticket>,
    tables: BTreeMap<u64, SourceTable>,
    tables_were_touched: bool,
    /// `declare` has no way to fail, so its error waits here for the end of the epoch.
    error: Option<Error>,
    buffers: HashMap<SourceTableId, TableBuffer>,
    /// What closed buffers changed, by relation.
    changes: BTreeMap<u32, CopyChanges>,
    /// The size of all that the next chunk will hold.
    held_bytes: usize,
    reported: Reported,
    /// While the source is copied afresh into `tables`: the copies that views have seen.
    outdated: Option<BTreeMap<u64, SourceTable>>,
    resyncs: u32,
    /// The names of the source and of its ingestion-time column, if it has one.
    ingestion: Option<(String, String)>,
    /// The time of the epoch under way, from its first row on.
    stamp: Option<[u8; 8]>,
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
        let mut tables = source.tables.clone();
        let outdated =
            (source.resyncs_asked != source.resyncs_done).then(|| std::mem::take(&mut tables));
        Self {
            outdated,
            resyncs: source.resyncs_asked,
            ingestion: source
                .ingestion_column()
                .map(|column| (source.name.clone(), column.to_owned())),
            stamp: None,
            transaction: shared.transaction(),
            shared,
            source: source.id,
            table_name: source.is_table.then(|| source.name.clone()),
            stores_batches: source.stores_batches,
            reports,
            requests,
            tables,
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

    fn stamps(&self) -> Stamps {
        Stamps(self.ingestion.is_some())
    }

    /// What the rows of this epoch end with.
    pub(super) fn stamp(&mut self) -> Option<[u8; 8]> {
        let now = || self.shared.settings.now_micros().to_be_bytes();
        (self.ingestion.is_some()).then(|| *self.stamp.get_or_insert_with(now))
    }

    /// The relation of a table, if it shows in SQL.
    pub(super) fn declared(&self, table: SourceTableId) -> Option<(u32, &Declaration)> {
        let table = self.tables.get(&table.0)?;
        Some((table.id, table.declaration.as_ref()?))
    }

    pub(super) fn set_declaration(&mut self, table: SourceTableId, declaration: Declaration) {
        match self.table(table) {
            Ok(table) => {
                table.declaration = Some(declaration);
                self.tables_were_touched = true;
            }
            Err(error) => self.error = Some(error),
        }
    }

    fn holds_batches(&self, table: u64) -> bool {
        self.stores_batches && table != Source::WATERMARK_TABLE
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
    pub(super) fn end_epoch(
        &mut self,
        source: &dyn sluicedb_connector::Source,
        progress: Progress,
    ) -> Result<()> {
        let offset = source.offset();
        self.stamp = None;
        self.error.take().map_or(Ok(()), Err)?;
        let is_resync = self.outdated.is_some();
        if is_resync && progress == Progress::Behind {
            // Views get the difference in one piece, and only once the fresh copy has caught up.
            return self.spill();
        }
        self.end_resync()?;
        let chunk = self.cut()?;
        // A source that starts again declares all its tables anew, mostly as they were.
        let has_changed =
            std::mem::take(&mut self.tables_were_touched) && self.tables != self.reported.tables;
        let tables = (has_changed || is_resync).then(|| (self.tables.clone(), self.resyncs));
        let has_spilled = std::mem::take(&mut self.reported.has_spilled);
        if self.reported.offset != offset
            || tables.is_some()
            || has_spilled
            || !chunk.writes.is_empty()
        {
            self.reported.offset = offset.clone();
            tables
                .iter()
                .for_each(|(tables, _)| self.reported.tables = tables.clone());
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
            self.spill()?;
        }
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        let chunk = self.cut()?;
        self.reported.has_spilled = true;
        self.report(Report::Spill(chunk))
    }

    /// Has each old copy take over the rows of the fresh one of its name, and so keep its readers.
    fn end_resync(&mut self) -> Result<()> {
        self.close_buffers()?;
        let name = |table: &SourceTable| Some(table.declaration.as_ref()?.name.clone());
        for (number, old) in self.outdated.take().unwrap_or_default() {
            let holds_batches = self.holds_batches(number);
            let fresh = self
                .tables
                .values_mut()
                .find(|fresh| name(&old).is_some() && name(fresh) == name(&old));
            let Some(fresh) = fresh.map(|fresh| std::mem::replace(&mut fresh.id, old.id)) else {
                self.transaction.state_clear(FlowNodeId::new(old.id));
                continue;
            };
            for vnode in 0..COPY_VNODES.get() {
                let stamps = self.stamps();
                let changes =
                    (self.changes.entry(old.id)).or_insert_with(|| CopyChanges::new(holds_batches));
                let size_before = changes.rows.size();
                take_over(
                    &mut self.transaction,
                    [old.id, fresh],
                    vnode,
                    changes,
                    stamps,
                )
                .map_err(engine_error)?;
                self.held_bytes += changes.rows.size() - size_before;
                self.spill_if_overfull()?;
            }
            self.transaction.state_clear(FlowNodeId::new(fresh));
        }
        Ok(())
    }

    fn close_buffers(&mut self) -> Result<()> {
        let tables: Vec<SourceTableId> = self.buffers.keys().copied().collect();
        tables
            .into_iter()
            .try_for_each(|table| self.close_buffer(table))
    }

    fn cut(&mut self) -> Result<Chunk> {
        self.close_buffers()?;
        self.held_bytes = 0;
        let changes = std::mem::take(&mut self.changes)
            .into_iter()
            .filter(|(_, own)| !own.rows.is_empty());
        let (changes, vnodes) = changes
            .map(|(id, own)| ((id, Arc::new(own.rows)), (id, own.vnodes)))
            .unzip();
        Ok(Chunk {
            changes,
            vnodes,
            writes: self.transaction.hand_off().map_err(engine_error)?,
        })
    }

    fn close_buffer(&mut self, table: SourceTableId) -> Result<()> {
        let holds_batches = self.holds_batches(table.0);
        let (Some(buffer), Some(table)) = (self.buffers.remove(&table), self.tables.get(&table.0))
        else {
            return Ok(());
        };
        let stamps = self.stamps();
        let changes = (table.declaration.is_some() && self.outdated.is_none()).then(|| {
            (self.changes.entry(table.id)).or_insert_with(|| CopyChanges::new(holds_batches))
        });
        buffer
            .close(&mut self.transaction, changes, stamps)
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
    pub(super) fn with_buffer<T>(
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
}

impl SourceTables for Copies {
    fn get(&mut self, table: SourceTableId, key: &[u8]) -> Result<Option<&[u8]>> {
        let place = self.with_buffer(table, |buffer, transaction| buffer.load(transaction, key))?;
        let row = self.buffers[&table].row(place.map_err(engine_error)?);
        Ok(row.map(|row| self.stamps().strip(row)))
    }

    fn put(&mut self, table: SourceTableId, key: &[u8], row: &[u8]) -> Result<()> {
        let stamp = self.stamp();
        let stamp = stamp.as_ref().map_or(&[][..], |stamp| stamp);
        self.with_buffer(table, |buffer, _| buffer.set(key, Some([row, stamp])))
    }

    fn remove(&mut self, table: SourceTableId, key: &[u8]) -> Result<()> {
        self.with_buffer(table, |buffer, _| buffer.set(key, None))
    }

    fn clear(&mut self, table: SourceTableId) -> Result<()> {
        self.close_buffer(table)?;
        let Some(SourceTable { id, declaration }) = self.tables.get(&table.0) else {
            return Ok(());
        };
        let (id, holds_batches) = (*id, self.holds_batches(table.0));
        if declaration.is_some() && self.outdated.is_none() {
            for vnode in 0..COPY_VNODES.get() {
                let changes =
                    (self.changes.entry(id)).or_insert_with(|| CopyChanges::new(holds_batches));
                let size_before = changes.rows.size();
                visit(&mut self.transaction, id, vnode, |_, row| {
                    changes.push(vnode, row, -1)
                })
                .map_err(engine_error)?;
                self.held_bytes += changes.rows.size() - size_before;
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
        let (mut rows, stamps) = (Vec::new(), self.stamps());
        visit(&mut self.transaction, table.id, part, |key, row| {
            rows.push((key.to_vec(), stamps.strip(row).to_vec()))
        })
        .map_err(engine_error)?;
        Ok(Some(rows))
    }

    fn declare(&mut self, table: SourceTableId, name: &str, columns: Vec<Column>) {
        let mut declaration = Declaration {
            name: self.table_name.as_deref().unwrap_or(name).to_owned(),
            columns,
            stopped: None,
            key: None,
        };
        if let Some((source, column)) = &self.ingestion {
            add_column(&mut declaration, source, column);
        }
        self.set_declaration(table, declaration);
    }

    fn declare_key(&mut self, table: SourceTableId, columns: &[u32], form: String) {
        if let Some(declaration) =
            (self.tables.get_mut(&table.0)).and_then(|own| own.declaration.as_mut())
        {
            let place = |id: &u32| declaration.columns.iter().position(|own| own.id == *id);
            let columns: Option<Vec<usize>> = columns.iter().map(place).collect();
            declaration.key = columns.map(|columns| SourceKey { columns, form });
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
            || self.reported.has_spilled && self.outdated.is_none()
            || self.is_cancelled()
    }

    fn start_afresh(&mut self) -> Result<()> {
        self.close_buffers()?;
        let tables = std::mem::take(&mut self.tables);
        let (seen, unseen) = match self.outdated.take() {
            Some(outdated) => (outdated, tables),
            None => (tables, BTreeMap::new()),
        };
        (unseen.values()).for_each(|own| self.transaction.state_clear(FlowNodeId::new(own.id)));
        self.outdated = Some(seen);
        Ok(())
    }

    fn batches(&mut self) -> Option<&mut dyn BatchTables> {
        self.stores_batches.then_some(self)
    }
}
