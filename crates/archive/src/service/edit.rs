//! A commit in the making.

use std::collections::BTreeSet;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use tokio::sync::MutexGuard;

use super::catalog::{Archive, Catalog, DESCRIPTION, HISTORY, History, PROGRESS, Progress, encode};
use super::shape::{Description, Shape};
use crate::backend::{Change, Formulas, Keys, WriteMode};
use crate::grid::Grid;
use crate::time::overlap;
use crate::{Error, Result};

pub(super) struct Edit<'a> {
    _turn: MutexGuard<'a, ()>,
    pub(super) base: Arc<Catalog>,
    /// The archives with the edits so far.
    pub(super) catalog: Arc<Catalog>,
    pub(super) now: i64,
    pub(super) formulas: &'a dyn Formulas,
    pub(super) changes: Vec<Change>,
    touched: BTreeSet<String>,
}

impl<'a> Edit<'a> {
    pub(super) fn new(
        turn: MutexGuard<'a, ()>,
        base: Arc<Catalog>,
        now: i64,
        formulas: &'a dyn Formulas,
    ) -> Self {
        Self {
            _turn: turn,
            catalog: base.clone(),
            base,
            now,
            formulas,
            changes: Vec::new(),
            touched: BTreeSet::new(),
        }
    }

    /// For a change to the records of one id.
    pub(super) fn catalog_mut(&mut self, id: &str) -> &mut Catalog {
        self.touched.insert(id.to_owned());
        Arc::make_mut(&mut self.catalog)
    }

    fn archive(&mut self, id: &str) -> Result<&mut Archive> {
        let archive = self.catalog_mut(id).archives.get_mut(id);
        Ok(Arc::make_mut(
            archive.ok_or_else(|| Error::NotFound(id.to_owned()))?,
        ))
    }

    pub(super) fn progress(&mut self, id: &str) -> Result<&mut Progress> {
        Ok(&mut self.archive(id)?.progress)
    }

    /// For a change that a chunk in the making must not overlook.
    pub(super) fn stamped(&mut self, id: &str) -> Result<&mut Progress> {
        let revision = self.base.revision;
        let progress = self.progress(id)?;
        progress.stamp = revision;
        Ok(progress)
    }

    pub(super) fn history(&mut self, id: &str) -> &mut History {
        let histories = &mut self.catalog_mut(id).histories;
        Arc::make_mut(histories.entry(id.to_owned()).or_default())
    }

    pub(super) fn describe(
        &mut self,
        id: &str,
        change: impl FnOnce(&mut Description),
    ) -> Result<Arc<Shape>> {
        let archive = self.archive(id)?;
        let mut description = archive.shape.description.clone();
        change(&mut description);
        archive.shape = Arc::new(Shape::new(description)?);
        Ok(archive.shape.clone())
    }

    /// Stores rows, and notes which buckets they outdate.
    pub(super) fn write(
        &mut self,
        shape: &Shape,
        rows: RecordBatch,
        mode: WriteMode,
    ) -> Result<()> {
        if rows.num_rows() > 0 {
            self.outdate(&shape.table.name, Keys::of(&rows).starts)?;
            (self.changes).push(Change::Write(shape.table.clone(), rows, mode));
        }
        Ok(())
    }

    /// Marks the buckets that hold these times of a source.
    pub(super) fn outdate(&mut self, source: &str, times: &[i64]) -> Result<()> {
        self.outdate_with(source, |_, grid| {
            let mut buckets: Vec<Range<i64>> = Vec::new();
            for time in times {
                if !buckets.iter().rev().take(2).any(|own| own.contains(time)) {
                    buckets.push(grid.bucket(*time));
                }
            }
            buckets
        })
    }

    pub(super) fn outdate_with(
        &mut self,
        source: &str,
        buckets: impl Fn(&Shape, Grid) -> Vec<Range<i64>>,
    ) -> Result<()> {
        let dependents = self.catalog.dependents(source);
        let shapes: Vec<Arc<Shape>> = dependents.map(|own| own.shape.clone()).collect();
        for shape in shapes.iter().filter(|own| own.has_table()) {
            let span = shape.span_of(source).unwrap_or_default();
            let ((rollup, grid), catalog) = (shape.rollup()?, &self.catalog);
            let mut buckets = buckets(shape, grid);
            // A frozen bucket's mark waits, but its values are carried into the thawed ones at once.
            let edge = catalog.get(&shape.table.name)?.frozen_edge();
            let frozen = buckets
                .iter()
                .map(|own| own.end)
                .filter(|&end| end <= edge)
                .max();
            if let Some((end, look_back)) =
                frozen.zip(rollup.carry_from(&catalog.get(source)?.shape))
            {
                buckets.push(edge..grid.ceil(end + look_back).min(grid.bucket(self.now).end));
            }
            let progress = self.progress(&shape.table.name)?;
            progress
                .stale
                .add(buckets.iter().map(|own| overlap(own, &span)));
            progress.stale.widen_to(progress.spans_max());
        }
        Ok(())
    }

    /// All changes, and the archives after them. None if nothing changes.
    pub(super) fn finish(&mut self) -> Result<Option<(Vec<Change>, Catalog)>> {
        let mut changes = mem::take(&mut self.changes);
        for id in &self.touched {
            let [old, new] = [&self.base, &self.catalog].map(|own| own.archives.get(id));
            let descriptions = [old, new].map(|own| Some(&own?.shape.description));
            changes.extend(record(DESCRIPTION, id, descriptions)?);
            changes.extend(record(
                PROGRESS,
                id,
                [old, new].map(|own| Some(&own?.progress)),
            )?);
            let histories = [&self.base, &self.catalog].map(|own| own.histories.get(id));
            changes.extend(record(HISTORY, id, histories)?);
        }
        if changes.is_empty() {
            return Ok(None);
        }
        let mut next = Arc::unwrap_or_clone(mem::take(&mut self.catalog));
        next.revision += 1;
        Ok(Some((changes, next)))
    }
}

fn record<T: PartialEq + serde::Serialize>(
    kind: &str,
    id: &str,
    [old, new]: [Option<&T>; 2],
) -> Result<Option<Change>> {
    if old == new {
        return Ok(None);
    }
    let value = new.map(encode).transpose()?;
    Ok(Some(Change::Record(format!("{kind}/{id}"), value)))
}
