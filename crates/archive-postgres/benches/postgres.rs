//! Inserts and grouped aggregates on a server of its own, which does not sync.

#![allow(missing_docs, reason = "criterion's macros make public functions")]

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use sluicedb_archive::chrono::DateTime;
use sluicedb_archive::{
    AggregateQuery, Aggregation, Column, ColumnType, Definition, Function, Point, Repository, Scope,
};
use sluicedb_archive_postgres::PostgresArchives;
use sluicedb_harness::Postgres;

const HOSTS: i64 = 50;
const SECONDS: i64 = 100;

fn server(criterion: &mut Criterion) {
    let Some(server) = Postgres::available().then(Postgres::start) else {
        return;
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let archives = PostgresArchives::new(&server.url())
        .unwrap()
        .tenant("bench")
        .unwrap();
    let mut points = Vec::new();
    for second in 0..SECONDS {
        let time = DateTime::from_timestamp(second, 0).unwrap();
        points
            .extend((0..HOSTS).map(|host| Point::new(host.to_string(), time).with("load", second)));
    }
    runtime.block_on(async {
        let hosts = Definition::raw("hosts").column(Column::new("load", ColumnType::BigInt));
        archives.ensure_database_created().await.unwrap();
        archives.ensure_archive_created(&hosts).await.unwrap();
        archives.insert_many("hosts", &points).await.unwrap();
    });

    let mut group = criterion.benchmark_group("postgres");
    group
        .throughput(Throughput::Elements(points.len() as u64))
        .sample_size(20);
    let peaks = AggregateQuery::new(Scope::all())
        .aggregate(Aggregation::new(Function::Max, "load"))
        .group_by("entity");
    group.bench_function("peak of each entity", |b| {
        b.iter(|| {
            let answer = runtime
                .block_on(archives.aggregate("hosts", &peaks))
                .unwrap();
            assert_eq!(
                answer.column("load_max"),
                Some(vec![(SECONDS - 1).into(); HOSTS as usize])
            );
        })
    });
    group.bench_function("overwrite", |b| {
        b.iter(|| {
            let inserted = runtime
                .block_on(archives.insert_many("hosts", &points))
                .unwrap();
            assert_eq!(inserted.written, points.len() as u64);
        })
    });
    group.finish();
}

criterion_group!(benches, server);
criterion_main!(benches);
