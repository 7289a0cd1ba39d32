//! The archives under test, and short ways to fill and read them. Times are minutes from 2026-03-01.

use std::ops::{Deref, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::Storage;
use crate::time::{SECOND, moment};
use crate::{
    AggregateQuery, Aggregation, Answer, Archives, Buckets, Column, ColumnType, Definition,
    Function, Point, Repository, Result, Rollup, RollupStatus, RowQuery, Scope, Value,
};

const ORIGIN: i64 = 1_772_323_200 * SECOND;
pub(super) const DAY: i64 = 1440;

#[doc(hidden)]
pub struct Subject {
    /// The one that most tests use, and another.
    pub(super) tenants: Vec<Archives>,
    now: Arc<AtomicI64>,
    storage: Storage,
}

impl Deref for Subject {
    type Target = Archives;

    fn deref(&self) -> &Archives {
        &self.tenants[0]
    }
}

impl Subject {
    pub(super) async fn open(storage: Storage) -> Result<Self> {
        let (tenants, now) = (Vec::new(), Arc::default());
        let mut subject = Self {
            tenants,
            now,
            storage,
        };
        subject.reopen()?;
        subject.ensure_database_created().await?;
        Ok(subject)
    }

    pub(super) fn reopen(&mut self) -> Result<()> {
        self.tenants.clear();
        for archives in (self.storage.0)(&["acme", "Acme"])? {
            let now = self.now.clone();
            self.tenants
                .push(archives.with_clock(move || at(now.load(Ordering::Relaxed))));
        }
        Ok(())
    }

    pub(super) fn set_time(&self, minute: i64) {
        self.now.store(minute, Ordering::Relaxed);
    }

    /// A raw archive with the double `v`, and these points.
    pub(super) async fn raw(&self, id: &str, points: &[(&str, i64, f64)]) -> Result<()> {
        self.ensure_archive_created(&Definition::raw(id).column(double("v")))
            .await?;
        self.put(id, points).await
    }

    pub(super) async fn put(&self, id: &str, points: &[(&str, i64, f64)]) -> Result<()> {
        let point =
            |&(entity, minute, v): &(&str, i64, f64)| Point::new(entity, at(minute)).with("v", v);
        self.insert_many(id, &points.iter().map(point).collect::<Vec<_>>())
            .await
            .map(drop)
    }

    /// The same with windows.
    pub(super) async fn windows(&self, id: &str, points: &[(&str, Range<i64>, f64)]) -> Result<()> {
        self.ensure_archive_created(&Definition::time_range(id).column(double("v")))
            .await?;
        let points = points
            .iter()
            .map(|(entity, own, v)| Point::new(*entity, span(own.clone())).with("v", *v));
        self.insert_time_range(id, &points.collect::<Vec<_>>())
            .await
            .map(drop)
    }

    pub(super) async fn rollup(&self, id: &str, rollup: Rollup) -> Result<()> {
        self.ensure_archive_created(&Definition::rollup(id, rollup))
            .await
    }

    /// Some columns of all rows.
    pub(super) async fn shown(&self, id: &str, columns: &str) -> Result<String> {
        let query = RowQuery::new(Scope::all()).columns(columns.split(' '));
        Ok(text(&self.query(id, &query).await?))
    }

    pub(super) async fn settled(&self, id: &str, columns: &str) -> Result<String> {
        self.settle(id).await?;
        self.shown(id, columns).await
    }

    pub(super) async fn ticked(&self) -> Result<()> {
        self.tick()
            .await?
            .pop()
            .map_or(Ok(()), |(_, error)| Err(error))
    }

    pub(super) async fn progress(&self, id: &str) -> Result<RollupStatus> {
        Ok(self.status(id).await?.rollup.expect("it is a rollup"))
    }
}

pub(super) fn at(minute: i64) -> DateTime<Utc> {
    moment(ORIGIN + minute * 60 * SECOND)
}

pub(super) fn span(minutes: Range<i64>) -> Range<DateTime<Utc>> {
    at(minutes.start)..at(minutes.end)
}

pub(super) fn minutes(count: i64) -> Duration {
    Duration::from_secs(60 * count.unsigned_abs())
}

pub(super) fn double(name: &str) -> Column {
    Column::new(name, ColumnType::Double)
}

pub(super) fn of_v(function: Function) -> Aggregation {
    Aggregation::new(function, "v")
}

/// Functions of `v`, still without a source.
pub(super) fn over(buckets: Buckets, functions: &[Function]) -> Rollup {
    (functions.iter()).fold(Rollup::new(buckets), |rollup, &own| {
        rollup.aggregate(of_v(own))
    })
}

pub(super) fn hourly(functions: &[Function]) -> Rollup {
    over(Buckets::fixed(minutes(60)), functions)
}

pub(super) fn asking(scope: Scope, functions: &[Function]) -> AggregateQuery {
    (functions.iter()).fold(AggregateQuery::new(scope), |query, &own| {
        query.aggregate(of_v(own))
    })
}

/// Values with spaces between them, and rows with commas. A time is `@` and its minute.
pub(super) fn text(answer: &Answer) -> String {
    let cell = |value: Option<Value>| match value.expect("it has a column type") {
        Value::Null => "-".to_owned(),
        Value::Text(text) => text,
        Value::Float(number) => format!("{number}"),
        Value::TimestampTz(time) => format!("@{}", (time - at(0)).as_seconds_f64() / 60.0),
        Value::Interval(length) => format!("{}m", length.as_seconds_f64() / 60.0),
        other => other.to_string(),
    };
    let row = |row: usize| {
        let cells = answer
            .rows
            .columns()
            .iter()
            .map(|own| cell(Value::of_array(own, row)));
        cells.collect::<Vec<String>>().join(" ")
    };
    (0..answer.rows.num_rows())
        .map(row)
        .collect::<Vec<String>>()
        .join(", ")
}

#[track_caller]
pub(super) fn refused<T>(outcome: Result<T>, words: &str) {
    match outcome {
        Ok(_) => panic!("it was not refused with \"{words}\""),
        Err(error) => assert!(
            error.to_string().contains(words),
            "\"{error}\" lacks \"{words}\""
        ),
    }
}
