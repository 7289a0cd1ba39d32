use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch, StringArray, TimestampSecondArray};
use sluicedb_archive::{
    AggregateQuery, Aggregation, Archives, Column, ColumnType, Definition, Function, Repository,
    Result, Scope,
};
use sluicedb_archive_parquet::ParquetArchives;

pub(crate) const ENTITIES: i64 = 50;

/// With the archive `m`, which has the double `v`.
pub(crate) async fn meters(all: ParquetArchives) -> Archives {
    let archives = all.tenant("t").unwrap();
    archives.ensure_database_created().await.unwrap();
    let definition = Definition::raw("m").column(Column::new("v", ColumnType::Double));
    archives.ensure_archive_created(&definition).await.unwrap();
    archives
}

pub(crate) async fn open(directory: impl AsRef<Path>) -> Archives {
    meters(ParquetArchives::open(directory).unwrap()).await
}

/// A row of every entity for each of these seconds.
pub(crate) async fn fill(archives: &Archives, seconds: Range<i64>, v: f64) -> Result<()> {
    let rows = || seconds.start * ENTITIES..seconds.end * ENTITIES;
    let columns: [(&str, ArrayRef); 3] = [
        (
            "ts",
            Arc::new(TimestampSecondArray::from_iter_values(
                rows().map(|n| n / ENTITIES),
            )),
        ),
        (
            "entity",
            Arc::new(StringArray::from_iter_values(
                rows().map(|n| format!("e{}", n % ENTITIES)),
            )),
        ),
        (
            "v",
            Arc::new(Float64Array::from_iter_values(rows().map(|_| v))),
        ),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    archives.insert_batches("m", &[batch]).await.map(drop)
}

pub(crate) async fn sum(archives: &Archives, scope: Scope) -> Result<f64> {
    let query = AggregateQuery::new(scope).aggregate(Aggregation::new(Function::Sum, "v"));
    let sums = archives
        .aggregate("m", &query)
        .await?
        .column("v_sum")
        .unwrap();
    Ok(sums[0].as_f64().unwrap_or(0.0))
}

/// Those with an extension, oldest first.
pub(crate) fn files(directory: impl AsRef<Path>, extension: &str) -> Vec<PathBuf> {
    let children = |path: PathBuf| {
        std::fs::read_dir(path)
            .unwrap()
            .map(|own| own.unwrap().path())
    };
    let all = children(directory.as_ref().join("data"))
        .flat_map(children)
        .flat_map(children);
    let mut all: Vec<_> = all
        .filter(|own| own.extension().unwrap() == extension)
        .collect();
    all.sort();
    all
}
