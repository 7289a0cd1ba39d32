//! Stores a day of readings on the server that is named, and has it compute their peaks.
//!
//! It uses a tenant of its own, which it removes at the end.

use std::error::Error;
use std::time::Duration;
use std::{env, process};

use sluicedb_archive_postgres::PostgresArchives;
use sluicedb_archive_postgres::archive::chrono::{DateTime, TimeDelta, Utc};
use sluicedb_archive_postgres::archive::{
    AggregateQuery, Aggregation, Bins, Column, ColumnType, Definition, Function, Point, Repository,
    Scope, Value, tokio,
};

async fn show_peaks(url: &str) -> Result<(), Box<dyn Error>> {
    let archives = PostgresArchives::new(url)?.tenant(&format!("example_{}", process::id()))?;
    let meters = Definition::raw("meters").column(Column::new("watts", ColumnType::BigInt));
    archives.ensure_database_created().await?;
    archives.ensure_archive_created(&meters).await?;

    let midnight: DateTime<Utc> = "2025-03-01T00:00:00Z".parse()?;
    let at = |hour: i64| midnight + TimeDelta::hours(hour);
    let points: Vec<Point> = (0..24)
        .map(|hour| Point::new("cellar", at(hour)).with("watts", 10 * hour))
        .collect();
    archives.insert_many("meters", &points).await?;

    let peak = Aggregation::new(Function::Max, "watts").named("peak");
    let query = AggregateQuery::new(Scope::between(at(0)..at(24))).aggregate(peak);
    let eight_hours = Bins::of(Duration::from_secs(8 * 3600));
    let peaks = archives
        .downsample("meters", &query, eight_hours)
        .await?
        .column("peak");
    archives.delete_database().await?;

    println!("{peaks:?}");
    assert_eq!(peaks, Some([70, 150, 230].map(Value::from).into()));
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let url = env::args()
        .nth(1)
        .ok_or("usage: downsample postgresql://USER@HOST/DATABASE")?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(show_peaks(&url))
}
