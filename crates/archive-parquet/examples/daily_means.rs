//! Stores readings in Parquet files, and keeps their daily means right when one comes late.

use std::error::Error;
use std::{env, fs, process};

use sluicedb_archive_parquet::ParquetArchives;
use sluicedb_archive_parquet::archive::{
    Aggregation, Archives, Buckets, Column, ColumnType, Definition, Function, Period, Point,
    Repository, Rollup, RowQuery, Scope, tokio,
};

async fn keep_daily_means(archives: Archives) -> Result<(), Box<dyn Error>> {
    let meters = Definition::raw("meters").column(Column::new("kwh", ColumnType::Double));
    let daily = Rollup::new(Buckets::calendar(Period::Day, "Europe/Vienna"))
        .source("meters")
        .aggregate(Aggregation::new(Function::Average, "kwh"))
        .with_history();
    archives.ensure_database_created().await?;
    archives.ensure_archive_created(&meters).await?;
    archives
        .ensure_archive_created(&Definition::rollup("daily", daily))
        .await?;

    for (time, kwh, mean) in [
        ("2025-03-01T18:00:00Z", 3.0, 3.0),
        ("2025-03-01T06:00:00Z", 1.0, 2.0),
    ] {
        archives
            .insert(
                "meters",
                &Point::new("cellar", time.parse()?).with("kwh", kwh),
            )
            .await?;
        // A program that lives long spawns `Archives::run` in place of this.
        archives.settle("daily").await?;
        let days = archives
            .query("daily", &RowQuery::new(Scope::all()))
            .await?;
        println!("after {kwh} kWh at {time}: {:?}", days.column("kwh_avg"));
        assert_eq!(days.column("kwh_avg"), Some(vec![mean.into()]));
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let directory = env::temp_dir().join(format!("daily-means-{}", process::id()));
    fs::create_dir(&directory)?;
    let archives = ParquetArchives::open(&directory)?.tenant("acme")?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(keep_daily_means(archives));
    drop(runtime);
    fs::remove_dir_all(directory)?;
    outcome
}
