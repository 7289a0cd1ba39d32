//! Durable inserts, and reads of Parquet files.

#![allow(missing_docs, reason = "criterion's macros make public functions")]

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use sluicedb_archive::chrono::{DateTime, TimeDelta};
use sluicedb_archive::{
    AggregateQuery, Aggregation, Column, ColumnType, Definition, Function, Point, Repository,
    RowQuery, Scope,
};
use sluicedb_archive_parquet::ParquetArchives;

const POINTS: i64 = 20_000;
const METERS: i64 = 100;

fn files(criterion: &mut Criterion) {
    let (directory, runtime) = (
        tempfile::tempdir().unwrap(),
        tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap(),
    );
    let archives = ParquetArchives::open(&directory)
        .unwrap()
        .tenant("bench")
        .unwrap();
    let meters = Definition::raw("meters").column(Column::new("n", ColumnType::BigInt));
    runtime
        .block_on(archives.ensure_database_created())
        .unwrap();
    runtime
        .block_on(archives.ensure_archive_created(&meters))
        .unwrap();
    let reading = |n: i64| {
        Point::new(
            (n % METERS).to_string(),
            DateTime::UNIX_EPOCH + TimeDelta::seconds(n),
        )
        .with("n", n)
    };
    let points: Vec<Point> = (0..POINTS).map(reading).collect();
    let insert = || {
        runtime
            .block_on(archives.insert_many("meters", &points))
            .unwrap()
            .written
    };
    insert();
    runtime.block_on(archives.compact("meters")).unwrap();

    let one_meter = RowQuery::new(Scope::all().entities(["7"]));
    criterion.bench_function("parquet/read one entity", |b| {
        b.iter(|| {
            let answer = runtime
                .block_on(archives.query("meters", &one_meter))
                .unwrap();
            assert_eq!(answer.rows.num_rows() as i64, POINTS / METERS);
        })
    });
    let mut group = criterion.benchmark_group("parquet");
    group.throughput(Throughput::Elements(POINTS as u64));
    let sum = AggregateQuery::new(Scope::all()).aggregate(Aggregation::new(Function::Sum, "n"));
    group.bench_function("sum", |b| {
        b.iter(|| {
            let answer = runtime
                .block_on(archives.aggregate("meters", &sum))
                .unwrap();
            assert_eq!(
                answer.column("n_sum"),
                Some(vec![(POINTS * (POINTS - 1) / 2).into()])
            );
        })
    });
    group.bench_function("overwrite", |b| {
        b.iter(|| assert_eq!(insert(), POINTS as u64))
    });
    group.finish();
}

criterion_group!(benches, files);
criterion_main!(benches);
