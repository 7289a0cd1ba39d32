//! Shows the buckets of a daily rollup around a change of the clocks.
//!
//! Storing points takes a backend: see the examples of `sluicedb-archive-parquet` and
//! `sluicedb-archive-postgres`.

use std::error::Error;

use sluicedb_archive::{Aggregation, Buckets, Function, Period, Rollup};

fn main() -> Result<(), Box<dyn Error>> {
    let daily = Rollup::new(Buckets::calendar(Period::Day, "Europe/Vienna"))
        .source("meters")
        .aggregate(Aggregation::new(Function::Average, "kwh"));
    println!("{} by {}", daily.aggregations()[0].name(), daily.buckets());

    let mut time = "2025-03-29T12:00:00Z".parse()?;
    for expected in [24, 23, 24] {
        let day = daily.buckets().bucket_of(time)?;
        let hours = (day.end - day.start).num_hours();
        println!("from {}: {hours} hours", day.start);
        assert_eq!(hours, expected);
        time = day.end;
    }
    Ok(())
}
