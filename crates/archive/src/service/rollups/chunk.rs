//! Computes some buckets, and swaps their rows in.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow_select::filter::filter_record_batch;
use hashbrown::HashMap;

use crate::backend::{
    Aggregate, Carry, Change, ENTITY, ENTITY_NAME, Keys, MeasureKind, ROW_CREATED, Scan, Selection,
    WAS_UPDATED, WINDOW_END, WINDOW_START, WriteMode,
};
use crate::error::invalid_definition;
use crate::limits::RESULT_ROWS_MAX;
use crate::service::Archives;
use crate::service::batch::repeated_time;
use crate::service::catalog::{Archive, Catalog, Work};
use crate::service::edit::Edit;
use crate::service::measures::{Plan, measure};
use crate::service::shape::{SOURCE_ROWS, Shape};
use crate::{ColumnType, Error, Result, time};

const BUCKETS_MAX: usize = 2000;
/// A chunk of several buckets shrinks until it has no more values than this.
const VALUES_MAX: usize = 8_000_000;

/// How many buckets the next chunk has.
pub(super) struct Pace(usize);

impl Default for Pace {
    fn default() -> Self {
        Self(64)
    }
}

pub(super) struct Chunk {
    /// The first part of the work that was asked for.
    pub(super) work: Work,
    /// Its buckets, less those that were passed over.
    pub(super) computed: Range<i64>,
    /// Whether it is up to date now. Frozen and sealed buckets are not.
    is_mended: bool,
    stamp: u64,
    /// The columns that are not computed.
    columns: Vec<ArrayRef>,
    /// The window starts of the rows that it replaces.
    old_starts: Vec<i64>,
}

impl Chunk {
    pub(super) fn rows(&self) -> u64 {
        self.columns.first().map_or(0, |own| own.len() as u64)
    }
}

/// The source of the buckets from `range.start` on, unless they are passed over, and where that ends.
fn stretch<'a>(archive: &'a Archive, range: &Range<i64>) -> Result<(Option<&'a str>, i64)> {
    let start = range.start;
    let mut kept = archive.progress.sealed.iter();
    let kept_until = kept.find(|own| own.contains(&start)).map(|own| own.end);
    let sources = &archive.shape.rollup()?.0.sources;
    let (source, end) = match kept_until.unwrap_or(i64::MIN).max(archive.frozen_edge()) {
        until if until > start => (None, until),
        _ => match sources.iter().find(|own| own.span().contains(&start)) {
            Some(own) => (Some(own.archive.as_str()), own.span().end),
            None => {
                let later = sources
                    .iter()
                    .map(|own| own.span().start)
                    .filter(|&own| own > start);
                (None, later.min().unwrap_or(i64::MAX))
            }
        },
    };
    Ok((source, end.min(range.end)))
}

impl Archives {
    /// None if it must be tried again.
    pub(super) async fn compute(
        &self,
        catalog: &Catalog,
        archive: &Archive,
        mut work: Work,
        pace: &mut Pace,
    ) -> Result<Option<Chunk>> {
        let (source, end) = stretch(archive, &work.range)?;
        work.range.end = end;
        let mut chunk = Chunk {
            work,
            computed: 0..0,
            is_mended: source.is_some(),
            stamp: archive.progress.stamp,
            columns: Vec::new(),
            old_starts: Vec::new(),
        };
        let Some(id) = source else {
            return Ok(Some(chunk));
        };
        let source = &catalog.activated(id)?.shape;
        match self.fill(&mut chunk, &archive.shape, source, pace).await {
            Ok(()) => Ok(Some(chunk)),
            Err(Error::TooManyRows(_)) if pace.0 > 1 => {
                pace.0 = (pace.0 / 4).max(1);
                Ok(None)
            }
            // A formula's new version has replaced the column that was being read.
            Err(_) if self.catalog().await?.get(id)?.shape.table != source.table => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn fill(
        &self,
        chunk: &mut Chunk,
        shape: &Shape,
        source: &Shape,
        pace: &mut Pace,
    ) -> Result<()> {
        let (rollup, grid) = shape.rollup()?;
        let range = chunk.work.range.clone();
        let span = shape.span_of(&source.table.name).unwrap_or_default();
        let reach = rollup.carry_from(source);
        let looking_back = |from: i64| span.start.max(from - reach.unwrap_or(0));
        let future = grid.bucket(self.now()).end;

        let from = if range.start < future {
            looking_back(range.start)
        } else {
            range.start
        };
        let first_source = self
            .backend
            .earliest(&source.table, from..range.end)
            .await?;
        let first_own = self.backend.earliest(&shape.table, range.clone()).await?;
        let Some(first) = first_source.into_iter().chain(first_own).min() else {
            return Ok(());
        };
        let edges = grid.edges_from(first.max(range.start)).take(pace.0 + 1);
        let mut edges: Vec<i64> = edges.collect();
        edges.truncate(edges.partition_point(|&own| own < range.end) + 1);
        let computed = edges[0]..edges[edges.len() - 1];
        self.check_edges(shape, source, &edges).await?;
        let select = |shape: &Shape, starts: Range<i64>| Selection {
            entities: chunk.work.entity.iter().cloned().collect(),
            ..Selection::new(shape.table.clone(), starts)
        };

        let (plan, [name, rows, updated]) = plan(shape, source)?;
        let rows_max = match pace.0 {
            1 => RESULT_ROWS_MAX,
            _ => VALUES_MAX / shape.table.columns.len(),
        };
        let found = self.backend.aggregate(Aggregate {
            selection: select(source, looking_back(computed.start)..computed.end),
            edges: edges.clone(),
            groups: vec![ENTITY.to_owned()],
            measures: plan.measures.clone(),
            carry: reach.map(|reach| Carry { reach: Some(reach) }),
            rows_max,
        });
        let mut found = found.await?;
        if found.num_rows() <= rows_max / 4 {
            pace.0 = (pace.0 * 4).min(BUCKETS_MAX);
        }
        if computed.end > future {
            // Nothing is carried into a bucket that has not begun.
            let [bins, rows] =
                [0, 2 + rows].map(|own| found.column(own).as_primitive::<Int64Type>());
            let is_kept = (bins.values().iter().zip(rows))
                .map(|(&bin, rows)| Some(edges[bin as usize] < future || rows > Some(0)));
            found = filter_record_batch(&found, &is_kept.collect())?;
        }
        let old = self.collect(Scan {
            selection: select(shape, computed.clone()),
            columns: [WINDOW_START, WINDOW_END, ENTITY, ROW_CREATED]
                .map(Into::into)
                .into(),
            is_ordered: false,
            limit: None,
        });
        let old = old.await?;

        let measures = &found.columns()[2..];
        let inherited = source
            .table
            .is_windowed
            .then(|| measures[updated].as_boolean());
        chunk.columns = standard(&found, &edges, &old, inherited, self.now());
        chunk.columns.insert(3, measures[name].clone());
        chunk.columns.push(measures[rows].clone());
        chunk.columns.extend(plan.stored(measures)?);
        chunk.old_starts = Keys::of(&old).starts.to_vec();
        chunk.work.range.end = range.end.min(computed.end);
        chunk.computed = computed;
        Ok(())
    }

    /// Activation compares the zones only as they are now. A row across an edge would count nowhere.
    async fn check_edges(&self, shape: &Shape, source: &Shape, edges: &[i64]) -> Result<()> {
        let Ok((_, finer)) = source.rollup() else {
            return Ok(());
        };
        for &edge in edges.iter().filter(|&&own| finer.floor(own) != own) {
            if self
                .backend
                .earliest(&source.table, finer.floor(edge)..edge)
                .await?
                .is_some()
            {
                return invalid_definition(format_args!(
                    "a bucket of \"{}\" begins at {}, inside one of \"{}\"; give it a source with shorter buckets",
                    shape.table.name,
                    time::iso(edge),
                    source.table.name
                ));
            }
        }
        Ok(())
    }
}

/// With the places of the measures for `entity_name`, `source_rows` and `was_updated`.
fn plan(shape: &Shape, source: &Shape) -> Result<(Plan, [usize; 3])> {
    let mut plan = Plan::new(source, &shape.rollup()?.0.aggregations)?;
    let name = plan.add(measure(MeasureKind::Max, ENTITY_NAME, ColumnType::Text));
    let rows = plan.add(match source.rollup() {
        Ok(_) => measure(MeasureKind::Sum, SOURCE_ROWS, ColumnType::BigInt),
        Err(_) => measure(MeasureKind::Count, ENTITY, ColumnType::BigInt),
    });
    let updated = measure(MeasureKind::Max, WAS_UPDATED, ColumnType::Boolean);
    let updated = source.table.is_windowed.then(|| plan.add(updated));
    Ok((plan, [name, rows, updated.unwrap_or(0)]))
}

/// The key, `row_created`, `row_changed` and `was_updated` of the rows that replace `old`.
fn standard(
    found: &RecordBatch,
    edges: &[i64],
    old: &RecordBatch,
    inherited: Option<&BooleanArray>,
    now: i64,
) -> Vec<ArrayRef> {
    let keys = Keys::of(old);
    let created = old.column(3).as_primitive::<TimestampMicrosecondType>();
    let created: HashMap<(i64, &str), i64> = (0..old.num_rows())
        .map(|row| {
            (
                (keys.starts[row], keys.entities.value(row)),
                created.value(row),
            )
        })
        .collect();
    let bins = found.column(0).as_primitive::<Int64Type>().values();
    let entities = found.column(1).as_string::<i32>();
    let edge = |row: usize, side: usize| edges[bins[row] as usize + side];
    let rows = 0..found.num_rows();
    let earlier: Vec<Option<i64>> = (rows.clone())
        .map(|row| created.get(&(edge(row, 0), entities.value(row))).copied())
        .collect();
    let times = |of: &dyn Fn(usize) -> i64| {
        ColumnType::TimestampTz
            .primitive::<TimestampMicrosecondType>(rows.clone().map(|row| Some(of(row))))
    };
    let is_updated = |row: usize| {
        Some(
            earlier[row].is_some()
                || inherited.is_some_and(|own| own.is_valid(row) && own.value(row)),
        )
    };
    vec![
        times(&|row| edge(row, 0)),
        times(&|row| edge(row, 1)),
        found.column(1).clone(),
        times(&|row| earlier[row].unwrap_or(now)),
        repeated_time(now, found.num_rows()),
        Arc::new(rows.clone().map(is_updated).collect::<BooleanArray>()),
    ]
}

impl Edit<'_> {
    /// False if the rollup has changed since the chunk was begun.
    pub(super) fn apply(&mut self, id: &str, chunk: &Chunk) -> Result<bool> {
        let archive = self.catalog.activated(id)?.clone();
        if archive.progress.stamp != chunk.stamp {
            return Ok(false);
        }
        let (shape, entity) = (&archive.shape, &chunk.work.entity);
        let progress = self.stamped(id)?;
        if chunk.is_mended && entity.is_none() {
            progress.left_out.remove(&chunk.work.range);
        }
        if !chunk.old_starts.is_empty() {
            let erasure =
                Change::Erase(shape.table.clone(), chunk.computed.clone(), entity.clone());
            self.changes.push(erasure);
            self.outdate(id, &chunk.old_starts)?;
        }
        if chunk.rows() > 0 {
            let rows = self.completed(shape, chunk.columns.clone())?;
            self.write(shape, rows, WriteMode::Replace)?;
        }
        Ok(true)
    }
}
