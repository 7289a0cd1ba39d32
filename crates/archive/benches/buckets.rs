//! Walks through the buckets of four years. Each backend has benchmarks of storing and querying.

#![allow(missing_docs, reason = "criterion's macros make public functions")]

use std::time::Duration;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use sluicedb_archive::chrono::{DateTime, Utc};
use sluicedb_archive::{Buckets, Period};

fn walks(criterion: &mut Criterion) {
    let [start, end] = ["2020-01-01T00:00:00Z", "2024-01-01T00:00:00Z"]
        .map(|own| own.parse::<DateTime<Utc>>().unwrap());
    let mut group = criterion.benchmark_group("buckets");
    for (buckets, count) in [
        (Buckets::fixed(Duration::from_secs(12 * 3600)), 2 * 1461),
        (Buckets::calendar(Period::Day, "Europe/Lisbon"), 1461),
        (Buckets::calendar(Period::Month, "Europe/Lisbon"), 48),
    ] {
        group.throughput(Throughput::Elements(count));
        group.bench_function(buckets.to_string(), |b| {
            b.iter(|| {
                let last_edge =
                    (0..count).fold(start, |edge, _| buckets.bucket_of(edge).unwrap().end);
                assert_eq!(last_edge, end);
            })
        });
    }
    group.finish();
}

criterion_group!(benches, walks);
criterion_main!(benches);
