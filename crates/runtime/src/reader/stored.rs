//! A relation's rows in packed form, read a part at a time.

use std::ops::Range;

use sluicedb_flow::{Entry, TableLayout};

use sluicedb_rows::{KeySpan, PackedRows};
use sluicedb_store::{Bytes, Snapshot};

use super::spans::Probe;
use crate::Result;
use crate::definitions::Definitions;
use crate::tables::TableRows;

/// What the entries of a state table are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RowForm {
    /// A row is a key and then a value, as in a view.
    KeyAndValue,
    Value,
    /// A value stands for many rows.
    Batch,
}

impl RowForm {
    pub(crate) fn of(definitions: &Definitions, relation: u32) -> Self {
        match definitions.catalog.relation(relation) {
            Some(own) if own.holds_batches() => Self::Batch,
            _ if definitions.catalog.views.contains_key(&relation) => Self::KeyAndValue,
            _ => Self::Value,
        }
    }
}

pub(crate) enum StoredRows {
    Table(Box<TableRows>),
    /// A view, or our copy of a source's table.
    State {
        snapshot: Snapshot,
        layout: TableLayout,
        form: RowForm,
        vnodes: Range<usize>,
        /// Read in place of `vnodes`.
        probes: Vec<Probe>,
    },
}

impl StoredRows {
    /// All rows, or at least those in `spans`.
    pub(crate) fn new(
        definitions: &Definitions,
        snapshot: &Snapshot,
        relation: u32,
        spans: Option<&[KeySpan]>,
    ) -> Result<Self> {
        if let Some(table) = definitions.catalog.tables.get(&relation) {
            let rows = TableRows::new(table, snapshot, spans);
            return Ok(Self::Table(Box::new(rows)));
        }
        let layout = definitions.layout(relation)?;
        let view = definitions.catalog.views.get(&relation);
        let probes = view
            .zip(spans)
            .map(|(view, spans)| Probe::all(view, layout, spans));
        let probes = probes.transpose()?.flatten();
        Ok(Self::State {
            snapshot: snapshot.clone(),
            layout,
            form: RowForm::of(definitions, relation),
            vnodes: 0..probes.as_ref().map_or(layout.vnode_count(), |_| 0),
            probes: probes.unwrap_or_default(),
        })
    }

    /// The rows of a source's table that are stored under some keys.
    pub(super) fn of_keys(snapshot: &Snapshot, layout: TableLayout, keys: Vec<Vec<u8>>) -> Self {
        Self::State {
            snapshot: snapshot.clone(),
            layout,
            form: RowForm::Value,
            vnodes: 0..0,
            probes: keys.into_iter().rev().map(Probe::Key).collect(),
        }
    }

    pub(crate) fn of_vnodes(
        snapshot: &Snapshot,
        layout: TableLayout,
        form: RowForm,
        vnodes: Range<usize>,
    ) -> Self {
        Self::State {
            snapshot: snapshot.clone(),
            layout,
            form,
            vnodes,
            probes: Vec::new(),
        }
    }

    pub(crate) fn holds_batches(&self) -> bool {
        matches!(self, Self::State { form, .. } if *form == RowForm::Batch)
    }

    /// The first vnode that has not been read. Each is read whole.
    pub(crate) fn next_vnode(&self) -> usize {
        match self {
            Self::Table(_) => 0,
            Self::State { vnodes, .. } => vnodes.start,
        }
    }

    /// Reads until the rows are `enough`. None at the end.
    pub(crate) fn read(
        &mut self,
        enough: impl Fn(&PackedRows) -> bool,
    ) -> Result<Option<PackedRows>> {
        self.read_with_keys(enough, |_| {})
    }

    /// Also shows the stored key of each row of one of our own tables.
    pub(crate) fn read_with_keys(
        &mut self,
        enough: impl Fn(&PackedRows) -> bool,
        mut visit_key: impl FnMut(Bytes),
    ) -> Result<Option<PackedRows>> {
        let mut rows = PackedRows::new(self.holds_batches());
        while !enough(&rows) && self.read_part(&mut rows, &mut visit_key)? {}
        Ok((!rows.is_empty()).then_some(rows))
    }

    fn read_part(
        &mut self,
        rows: &mut PackedRows,
        visit_key: &mut impl FnMut(Bytes),
    ) -> Result<bool> {
        match self {
            Self::Table(table) => Ok(table
                .next_row()?
                .map(|(key, row)| {
                    rows.push(&row, 1);
                    visit_key(key);
                })
                .is_some()),
            Self::State {
                snapshot,
                layout,
                form,
                vnodes,
                probes,
            } => {
                let push = |entry: Entry<'_>| {
                    rows.push_with(entry.weight, |row| {
                        if *form == RowForm::KeyAndValue {
                            row.extend_from_slice(entry.key);
                        }
                        row.extend_from_slice(entry.value);
                    });
                };
                if let Some(probe) = probes.pop() {
                    probes.extend(probe.read(*layout, snapshot, push)?);
                } else if let Some(vnode) = vnodes.next() {
                    layout.scan(snapshot, vnode, push)?;
                } else {
                    return Ok(false);
                }
                Ok(true)
            }
        }
    }
}
