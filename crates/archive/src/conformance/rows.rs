//! Inserts.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::{
    ArrayRef, Float64Array, Int16Array, LargeStringArray, RecordBatch, TimestampSecondArray,
};
use chrono::{DateTime, TimeDelta, Utc};

use super::subject::{Subject, at, double, hourly, refused, span, text};
use crate::{
    AggregateQuery, Aggregation, Column, ColumnType, Condition, Definition, Error, Function, Point,
    Problem, Repository, Result, RowQuery, Scope, Value,
};

/// For each type its least value, another, and its greatest.
pub(super) fn extremes() -> Vec<(ColumnType, [Value; 3])> {
    let time =
        |text: &str| Value::TimestampTz(text.parse::<DateTime<Utc>>().expect("it is a time"));
    let wide = 10_i128.pow(38) - 1;
    vec![
        (ColumnType::Boolean, [false, false, true].map(Into::into)),
        (ColumnType::Integer, [i32::MIN, 0, i32::MAX].map(Into::into)),
        (
            ColumnType::BigInt,
            [i64::MIN, (1 << 53) + 1, i64::MAX].map(Into::into),
        ),
        (ColumnType::WideInteger, [-wide, 9, wide].map(Into::into)),
        (
            ColumnType::Double,
            [f64::NEG_INFINITY, 0.1 + 0.2, f64::MAX].map(Into::into),
        ),
        (
            ColumnType::Text,
            ["", "Z \"\\\n\r\t'", "é😀"].map(Into::into),
        ),
        (
            ColumnType::TimestampTz,
            [
                "0001-01-01T00:00:00Z",
                "1969-12-31T23:59:59.999999Z",
                "9999-12-31T23:59:59.999999Z",
            ]
            .map(time),
        ),
        (
            ColumnType::Interval,
            [-i64::MAX, 1, i64::MAX].map(|own| TimeDelta::microseconds(own).into()),
        ),
    ]
}

/// A column `c<n>` for each type, with a row for each of those values and one of NULLs.
pub(super) async fn all_types(s: &Subject, id: &str) -> Result<Definition> {
    let mut definition = Definition::raw(id);
    let mut points: Vec<Point> = (0..4)
        .map(|row| Point::new("a", at(row)).named("Anna"))
        .collect();
    for (place, (column_type, values)) in extremes().into_iter().enumerate() {
        definition = definition.column(Column::new(format!("c{place}"), column_type).indexed());
        for (point, value) in points.iter_mut().zip(values) {
            *point = point.clone().with(format!("C.{place}"), value);
        }
    }
    s.ensure_archive_created(&definition).await?;
    s.insert_many(id, &points).await?;
    Ok(definition)
}

pub async fn every_type_keeps_its_values(s: &mut Subject) -> Result<()> {
    let _ = all_types(s, "m").await?;
    for _ in 0..2 {
        for (place, (_, values)) in extremes().into_iter().enumerate() {
            let name = format!("c{place}");
            let rows = s
                .query("m", &RowQuery::new(Scope::all()).ascending(&name))
                .await?;
            assert_eq!(
                rows.column(&name),
                Some([&values[..], &[Value::Null]].concat())
            );
            let greatest = Scope::all().filter(&name, Condition::In(vec![values[2].clone()]));
            assert_eq!(s.query("m", &RowQuery::new(greatest)).await?.total, 1);
            let of = |function| Aggregation::new(function, &name);
            let query = AggregateQuery::new(Scope::all())
                .aggregate(of(Function::Min))
                .aggregate(of(Function::Max));
            let found = s
                .aggregate("m", &query.aggregate(of(Function::First)))
                .await?;
            let found: Vec<_> = found
                .rows
                .columns()
                .iter()
                .filter_map(|own| Value::of_array(own, 0))
                .collect();
            assert_eq!(found, [0, 2, 0].map(|own| values[own].clone()));
        }
        s.reopen()?;
    }
    Ok(())
}

pub async fn a_repeated_key_overwrites(s: &mut Subject) -> Result<()> {
    s.raw(
        "m",
        &[("a", 0, 1.0), ("b", 0, 2.0), ("a", 0, 3.0), ("a", 0, 4.0)],
    )
    .await?;
    s.windows(
        "w",
        &[
            ("a", 0..10, 1.0),
            ("a", 0..20, 2.0),
            ("b", 0..10, 3.0),
            ("b", 0..10, 4.0),
        ],
    )
    .await?;
    assert_eq!(
        s.shown("w", "ts entity v was_updated").await?,
        "@10 a 1 false, @10 b 4 true, @20 a 2 false"
    );
    s.flush("m").await?;
    s.set_time(7);
    let points = [
        Point::new("b", at(0)).with("unknown", 1),
        Point::new("a", at(0)).of_type("pump"),
    ];
    let inserted = s.insert_many("m", &points).await?;
    assert_eq!((inserted.written, inserted.skipped), (1, 1));
    s.windows("w", &[("a", 0..20, 5.0)]).await?;
    for _ in 0..2 {
        assert_eq!(
            s.shown("m", "entity v row_created row_changed").await?,
            "a 4 @0 @0, b - @0 @7"
        );
        assert_eq!(
            s.shown("w", "v was_updated row_created").await?,
            "1 false @0, 4 true @0, 5 true @0"
        );
        s.reopen()?;
    }
    Ok(())
}

fn fault<T>(outcome: Result<T>) -> Option<(u64, String, Problem)> {
    match outcome {
        Err(Error::InvalidRow(row)) => Some((row.index, row.field, row.problem)),
        _ => None,
    }
}

pub async fn a_batch_is_checked_whole(s: &mut Subject) -> Result<()> {
    let definition = Definition::raw("m").column(double("v").required());
    s.ensure_archive_created(&definition.column(Column::new("n", ColumnType::Integer)))
        .await?;
    let good = || Point::new("a", at(0)).with("v", 1);
    for (bad, field, problem) in [
        (Point::new("a", at(1)), "v", Problem::Missing),
        (good().with("v", Value::Null), "v", Problem::Missing),
        (good().with("v", "1"), "v", Problem::WrongValue),
        (good().with("n", 1.5), "n", Problem::WrongValue),
        (good().with("n", 1_i64 << 31), "n", Problem::WrongValue),
        (good().named("a\0"), "entity_name", Problem::WrongValue),
        (
            Point::new("", at(1)).with("v", 1),
            "entity",
            Problem::WrongEntity,
        ),
        (
            Point::new("a", DateTime::<Utc>::MAX_UTC).with("v", 1),
            "ts",
            Problem::WrongValue,
        ),
    ] {
        let points = [good(), good().of_type("pump"), bad, good().with("v", true)];
        assert_eq!(
            fault(s.insert_many("m", &points).await),
            Some((2, field.to_owned(), problem))
        );
    }
    assert_eq!(s.shown("m", "v").await?, "");

    let outcome = s.windows("w", &[("a", 0..5, 1.0), ("a", 5..5, 1.0)]).await;
    assert_eq!(
        fault(outcome),
        Some((1, "window_end".to_owned(), Problem::WrongWindow))
    );
    refused(
        s.insert_time_range("m", &[Point::new("a", span(0..5))])
            .await,
        "is a raw archive",
    );
    refused(s.insert("w", &good()).await, "is a time-range archive");
    s.rollup("r", hourly(&[Function::Sum]).source("m")).await?;
    refused(
        s.insert_time_range("r", &[Point::new("a", span(0..60))])
            .await,
        "is a rollup",
    );
    s.ensure_archive_created(&Definition::raw("hex").hex_entity_ids())
        .await?;
    s.insert("hex", &Point::new("0123456789abcdefABCDEF00", at(0)))
        .await?;
    refused(s.insert("hex", &good()).await, "24 hexadecimal digits");
    Ok(())
}

pub async fn arrow_batches_are_converted_or_refused(s: &mut Subject) -> Result<()> {
    let definition = Definition::raw("m").column(double("v"));
    s.ensure_archive_created(&definition.column(Column::new("n", ColumnType::BigInt)))
        .await?;
    let batch = |n: [f64; 2]| {
        let columns: [(&str, ArrayRef); 4] = [
            ("N", Arc::new(Float64Array::from(n.to_vec()))),
            ("v", Arc::new(Int16Array::from(vec![Some(7), None]))),
            ("entity", Arc::new(LargeStringArray::from(vec!["a", "b"]))),
            (
                "ts",
                Arc::new(TimestampSecondArray::from(vec![at(1).timestamp(); 2])),
            ),
        ];
        RecordBatch::try_from_iter(columns)
    };
    let outcome = s
        .insert_batches("m", &[batch([1.0, 2.0])?, batch([1.0, 2.5])?])
        .await;
    assert_eq!(
        fault(outcome),
        Some((3, "n".to_owned(), Problem::WrongValue))
    );
    let outcome = s
        .insert_batches("m", &[batch([1.0, 2.0])?.project(&[0, 2])?])
        .await;
    assert_eq!(fault(outcome), Some((0, "ts".to_owned(), Problem::Missing)));
    assert_eq!(s.shown("m", "v").await?, "");
    assert_eq!(
        s.insert_batches("m", &[batch([-0.0, 2.0])?]).await?.written,
        2
    );
    assert_eq!(s.shown("m", "ts entity v n").await?, "@1 a 7 0, @1 b - 2");
    Ok(())
}

pub async fn names_and_values_stay_text(s: &mut Subject) -> Result<()> {
    let (id, nasty) = ("../\"; DROP TABLE x; --", "'); DELETE FROM y; -- $1 \\ %");
    let names = ["se\"le'ct", "xmin", "order", "Bin", "ünï code"];
    let columns = names.map(|name| Column::new(name, ColumnType::Text));
    s.ensure_archive_created(
        &columns
            .into_iter()
            .fold(Definition::raw(id), Definition::column),
    )
    .await?;
    // Alike but for case, and in all that a server might cut off.
    for twin in ["t", "T", &"l".repeat(56), &("l".repeat(55) + "m")] {
        s.raw(twin, &[(twin, 0, 1.0)]).await?;
        assert_eq!(s.shown(twin, "entity").await?, twin);
    }
    s.insert(
        id,
        &names
            .iter()
            .fold(Point::new(nasty, at(0)), |own, name| own.with(*name, nasty)),
    )
    .await?;
    s.reopen()?;
    for name in names {
        let scope = Scope::all()
            .entities([nasty, "\0"])
            .filter(name, Condition::Equal(nasty.into()));
        let query = AggregateQuery::new(scope)
            .group_by(name)
            .aggregate(Aggregation::new(Function::Last, name));
        assert_eq!(
            text(&s.aggregate(id, &query).await?),
            format!("{nasty} {nasty}")
        );
    }
    Ok(())
}

pub async fn dropped_inserts_are_whole_or_absent(s: &mut Subject) -> Result<()> {
    s.raw("m", &[]).await?;
    s.rollup("r", hourly(&[Function::Count]).source("m"))
        .await?;
    let entities: Vec<String> = (0..300).map(|own| format!("e{own}")).collect();
    for round in 0..24_i64 {
        let points: Vec<_> = entities
            .iter()
            .map(|own| (own.as_str(), round, 1.0))
            .collect();
        let patience = Duration::from_micros(50 * (round * round).unsigned_abs());
        tokio::time::timeout(patience, s.put("m", &points))
            .await
            .unwrap_or(Ok(()))?;
    }
    s.put("m", &[("last", 59, 1.0)]).await?;
    let count = Aggregation::new(Function::Count, "v");
    let by_time = AggregateQuery::new(Scope::all().to(at(59)))
        .group_by("ts")
        .aggregate(count.clone());
    let counts = s
        .aggregate("m", &by_time)
        .await?
        .column("v_count")
        .unwrap_or_default();
    assert!(
        counts.iter().all(|own| own.as_i64() == Some(300)),
        "{counts:?}"
    );
    s.settle("r").await?;
    let total = s
        .aggregate("r", &AggregateQuery::new(Scope::all()).aggregate(count))
        .await?;
    assert_eq!(text(&total), (300 * counts.len() + 1).to_string());
    Ok(())
}
