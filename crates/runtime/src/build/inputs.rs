//! The order in which each kind of input is read.

use std::ops::{Bound, Range};
use std::sync::Arc;

use sluicedb_catalog::{Holder, View};
use sluicedb_flow::TableLayout;
use sluicedb_graph::{VnodeCount, vnode_of};
use sluicedb_operators::StoredOutput;
use sluicedb_rows::{Column, ColumnType, Failures, PackedRows, RowEncoder, Value};
use sluicedb_store::{Bytes, KeyRange, Snapshot};

use super::Place;
use crate::definitions::Definitions;
use crate::input::{Input, Projection};
use crate::reader::{RowForm, StoredRows};
use crate::tables::{Shape, row_key, rows_of};
use crate::{Error, Result, Settings};

/// A view whose rows may lie outside their vnodes is read whole this many times.
const PASSES: usize = 16;

pub(super) enum Reading {
    /// By key.
    Table(Shape),
    /// By vnode, as are the rest.
    Source(TableLayout, RowForm),
    View(ViewRows),
    Kept(StoredOutput),
}

pub(super) struct ViewRows {
    layout: TableLayout,
    key: Projection,
    outcomes: TableLayout,
}

pub(super) struct Part {
    pub(super) rows: Vec<Input>,
    /// Of the input that has been read.
    pub(super) fraction: f64,
    pub(super) is_last: bool,
}

impl Reading {
    pub(super) fn new(
        definitions: &Definitions,
        settings: &Settings,
        view: &View,
        id: u32,
    ) -> Result<Self> {
        let Some(relation) = definitions.catalog.relation(id) else {
            return Ok(Self::Kept(definitions.jobs[&view.id].stored_output(id)?));
        };
        Ok(match relation.holder {
            Holder::Table(table) => Self::Table(Shape::new(table)),
            Holder::Source(_) => {
                Self::Source(definitions.layout(id)?, RowForm::of(definitions, id))
            }
            Holder::PlainView(_) => {
                return Err(Error::Fault("a plan scans an ordinary view".into()));
            }
            Holder::View(read) => {
                let (key, outcomes) = definitions.job(read).placement()?;
                let key: Vec<Column> = key.iter().map(|&at| read.columns[at].clone()).collect();
                Self::View(ViewRows {
                    layout: definitions.layout(id)?,
                    key: Projection::new(definitions, settings, id, &key)?,
                    outcomes,
                })
            }
        })
    }

    /// For each row of some changes, whether it lies before `place`.
    pub(super) fn which_are_read(
        &self,
        input: &Input,
        vnodes: &[u8],
        place: &Place,
    ) -> Result<Vec<bool>> {
        let vnodes = match (self, input) {
            (Self::Table(shape), Input::Packed(rows, range)) => {
                let is_read =
                    |at: usize| Ok(Some(&*shape.key(rows.row(at))?) <= place.key.as_deref());
                return range.clone().map(is_read).collect();
            }
            (Self::Source(..), Input::Packed(_, range)) => vnodes[range.clone()]
                .iter()
                .map(|&own| own.into())
                .collect(),
            (Self::View(view), _) => view.vnodes_of(input)?,
            (Self::Kept(operator), Input::Computed(batch)) => operator.vnodes_of(batch),
            _ => return Err(Error::Fault("changes came in the wrong form".into())),
        };
        Ok(vnodes
            .into_iter()
            .map(|vnode| vnode < place.vnode)
            .collect())
    }

    /// Reads on from `place`, and moves it. Only a table can be cut close to `bytes`.
    pub(super) fn read(
        &self,
        snapshot: &Snapshot,
        place: &mut Place,
        bytes: usize,
    ) -> Result<Part> {
        let (first, mut rows) = (place.vnode, Vec::new());
        let count = match self {
            Self::Table(shape) => return read_table(shape, snapshot, place, bytes),
            Self::Kept(operator) => {
                rows.extend(
                    operator
                        .read(snapshot, first)?
                        .into_iter()
                        .map(Input::Computed),
                );
                place.vnode += 1;
                operator.vnode_count()
            }
            Self::View(view) if view.may_have_strays(snapshot)? => {
                let count = view.layout.vnode_count();
                place.vnode = count.min(first + count.div_ceil(PASSES));
                rows = view.search(snapshot, first..place.vnode)?;
                count
            }
            Self::Source(layout, _) | Self::View(ViewRows { layout, .. }) => {
                let form = match self {
                    Self::Source(_, form) => *form,
                    _ => RowForm::KeyAndValue,
                };
                let mut stored =
                    StoredRows::of_vnodes(snapshot, *layout, form, first..layout.vnode_count());
                let packed = stored
                    .read(|rows| rows.size() >= bytes)?
                    .unwrap_or_default();
                rows.extend(Input::batches_of(&Arc::new(packed)));
                place.vnode = stored.next_vnode();
                layout.vnode_count()
            }
        };
        Ok(Part {
            rows,
            fraction: place.vnode as f64 / count as f64,
            is_last: place.vnode == count,
        })
    }
}

impl ViewRows {
    fn vnodes_of(&self, input: &Input) -> Result<Vec<usize>> {
        let (batch, count) = (
            self.key.read(input, &mut Failures::default())?,
            VnodeCount::new(self.layout.vnode_count())?,
        );
        let (encoder, mut key) = (RowEncoder::canonical(batch.columns()), Vec::new());
        let vnode = |row: usize| {
            key.clear();
            encoder.encode(row, &mut key);
            vnode_of(&key, count).index()
        };
        Ok((0..batch.len()).map(vnode).collect())
    }

    /// Whether a hook has replaced a row, which then lies in the vnode of the original.
    fn may_have_strays(&self, snapshot: &Snapshot) -> Result<bool> {
        let mut is_any = false;
        if snapshot
            .range(self.outcomes.node().key_range())
            .next()
            .is_some()
        {
            for vnode in 0..self.outcomes.vnode_count() {
                self.outcomes.scan(snapshot, vnode, |_| is_any = true)?;
            }
        }
        Ok(is_any)
    }

    /// The rows that belong to some vnodes, wherever they lie.
    fn search(&self, snapshot: &Snapshot, wanted: Range<usize>) -> Result<Vec<Input>> {
        let mut stored = StoredRows::of_vnodes(
            snapshot,
            self.layout,
            RowForm::KeyAndValue,
            0..self.layout.vnode_count(),
        );
        let mut found = Vec::new();
        while let Some(rows) = stored.read(PackedRows::fills_batch)? {
            for input in Input::batches_of(&Arc::new(rows)) {
                let is_wanted = self
                    .vnodes_of(&input)?
                    .iter()
                    .map(|own| wanted.contains(own))
                    .collect();
                found.push(input.filter(is_wanted));
            }
        }
        Ok(found)
    }
}

fn read_table(shape: &Shape, snapshot: &Snapshot, place: &mut Place, bytes: usize) -> Result<Part> {
    let all = rows_of(shape.table.id);
    let start = place.key.as_deref().map_or(all.start(), Bound::Excluded);
    let [start, end] = [start, all.end()].map(|bound| bound.map(Bytes::copy_from_slice));
    let (mut entries, mut rows, mut last) = (
        snapshot.range(KeyRange::new(start, end)),
        PackedRows::default(),
        None,
    );
    while rows.size() < bytes {
        let Some((key, stored)) = entries.next().transpose()? else {
            last = None;
            break;
        };
        rows.push(&shape.load(&stored, snapshot)?, 1);
        last = Some(key);
    }
    place.key = last.as_deref().map(<[u8]>::to_vec);
    Ok(Part {
        rows: Input::batches_of(&Arc::new(rows)).collect(),
        fraction: last
            .as_ref()
            .map_or(Ok(1.0), |key| fraction_before(shape, snapshot, key))?,
        is_last: last.is_none(),
    })
}

/// Supposes that keys are spread evenly between the first and the last.
fn fraction_before(shape: &Shape, snapshot: &Snapshot, key: &[u8]) -> Result<f64> {
    let all = rows_of(shape.table.id);
    let ends = [
        snapshot.range(all.clone()).next(),
        snapshot.range_rev(all).next(),
    ];
    let [Some(first), Some(last)] = ends else {
        return Ok(1.0);
    };
    let (first, last) = (first?.0, last?.0);
    let common = first.iter().zip(&last).take_while(|(a, b)| a == b).count();
    let (table, start) = (&shape.table, row_key(shape.table.id, &[]).len());
    let leading_type = table
        .key()
        .first()
        .map_or(ColumnType::BigInt, |&at| table.columns[at].column_type);
    // The bytes of a number begin with its length, so they are not spread as numbers are.
    let leading = |key: &[u8]| match Value::read(leading_type, &mut key.get(start..)?).ok()? {
        Value::Timestamp(micros) | Value::TimestampTz(micros) => Some(micros as f64),
        other => other.as_f64(),
    };
    if let [Some(low), Some(here), Some(high)] = [&first, key, &last].map(leading)
        && (high - low).is_normal()
    {
        return Ok((here - low) / (high - low));
    }
    let number = |key: &[u8]| {
        let digits = key.iter().skip(common).take(8).rev();
        digits.fold(0.0, |rest: f64, &byte| (rest + f64::from(byte)) / 256.0)
    };
    let span = number(&last) - number(&first);
    Ok(if span > 0.0 {
        (number(key) - number(&first)) / span
    } else {
        1.0
    })
}
