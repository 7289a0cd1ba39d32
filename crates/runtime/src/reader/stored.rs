//! A relation's rows in packed form, read a part at a time.

use std::ops::Range;

use sluicedb_catalog::View;
use sluicedb_flow::{Entry, TableLayout};
use sluicedb_graph::{VnodeCount, vnode_of};
use sluicedb_rows::{ColumnType, KeySpan, PackedRows};
use sluicedb_store::{Bytes, Snapshot};

use crate::Result;
use crate::definitions::Definitions;
use crate::tables::{self, TableRows};

pub(crate) enum StoredRows {
    Table(Box<TableRows>),
    /// A view, or our copy of a source's table.
    State {
        snapshot: Snapshot,
        layout: TableLayout,
        key_is_part_of_row: bool,
        vnodes: Range<usize>,
        /// Read in place of `vnodes`.
        keys: Vec<Vec<u8>>,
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
        let keys = view
            .zip(spans)
            .and_then(|(view, spans)| whole_keys(view, spans));
        Ok(Self::State {
            snapshot: snapshot.clone(),
            layout,
            key_is_part_of_row: view.is_some(),
            vnodes: 0..keys.as_ref().map_or(layout.vnode_count(), |_| 0),
            keys: keys.unwrap_or_default(),
        })
    }

    pub(crate) fn of_vnodes(
        snapshot: &Snapshot,
        layout: TableLayout,
        key_is_part_of_row: bool,
        vnodes: Range<usize>,
    ) -> Self {
        Self::State {
            snapshot: snapshot.clone(),
            layout,
            key_is_part_of_row,
            vnodes,
            keys: Vec::new(),
        }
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
        let mut rows = PackedRows::default();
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
                key_is_part_of_row,
                vnodes,
                keys,
            } => {
                let push = |entry: Entry<'_>| {
                    rows.push_with(entry.weight, |row| {
                        if *key_is_part_of_row {
                            row.extend_from_slice(entry.key);
                        }
                        row.extend_from_slice(entry.value);
                    });
                };
                if let Some(key) = keys.pop() {
                    let vnode = vnode_of(&key, VnodeCount::new(layout.vnode_count())?);
                    layout.lookup(snapshot, vnode.index(), &key, push)?;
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

/// The keys of the spans, if each is one key of the view that has only one spelling.
fn whole_keys(view: &View, spans: &[KeySpan]) -> Option<Vec<Vec<u8>>> {
    let types: Vec<ColumnType> = (view.key.iter())
        .map(|&at| view.columns[at].column_type)
        .collect();
    let is_usable = !types.is_empty()
        && types.iter().all(|&own| tables::has_one_spelling(own))
        && spans.iter().all(|span| tables::is_whole_key(&types, span));
    is_usable.then(|| spans.iter().rev().map(|span| span.prefix.clone()).collect())
}
