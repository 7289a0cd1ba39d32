//! More rows than one slice holds.

use std::fs::{self, File};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use sluicedb_archive::{
    AggregateQuery, Aggregation, Error, Function, Point, Repository, RowQuery, Scope,
};

use crate::support::{files, fill, open, sum};

fn at(second: i64) -> DateTime<Utc> {
    DateTime::from_timestamp(second, 0).unwrap()
}

#[tokio::test]
async fn late_rows_find_their_slices_and_queries_open_only_theirs() {
    let directory = tempfile::tempdir().unwrap();
    let archives = open(&directory).await;
    let rare = |second, v| Point::new("rare", at(second)).with("v", v);
    archives.insert("m", &rare(5, 8.0)).await.unwrap();
    for seconds in [0..9000, 9000..12_000] {
        fill(&archives, seconds, 1.0).await.unwrap();
        archives.flush("m").await.unwrap();
    }
    let first = files(&directory, "parquet");
    assert_eq!(first.len(), 3);
    fill(&archives, 4490..4510, 3.0).await.unwrap();
    for step in 0..3 {
        assert_eq!(sum(&archives, Scope::all()).await.unwrap(), 602_008.0);
        assert_eq!(
            sum(&archives, Scope::all().entities(["e7", "e49", "f"]))
                .await
                .unwrap(),
            24_080.0
        );
        let page = RowQuery::new(Scope::all())
            .descending("ts")
            .offset(149_999)
            .page_size(2);
        let page = archives.query("m", &page).await.unwrap();
        assert_eq!(
            (page.column("ts").unwrap(), page.total),
            (vec![at(9000).into(), at(8999).into()], 600_001)
        );
        let held = AggregateQuery::new(Scope::between(at(20_000)..at(20_010)))
            .aggregate(Aggregation::new(Function::TimeWeightedAverage, "v"));
        let held = archives
            .aggregate("m", &held)
            .await
            .unwrap()
            .column("v_twavg")
            .unwrap();
        assert_eq!(held, [(58.0 / 51.0).into()]);
        match step {
            0 => archives.flush("m").await.unwrap(),
            1 => {
                assert_eq!(
                    files(&directory, "parquet")[..3],
                    first,
                    "late rows rewrite nothing"
                );
                archives.compact("m").await.unwrap();
            }
            _ => {}
        }
    }

    let last = files(&directory, "parquet");
    let read = |path| ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap()).unwrap();
    let rows = last.iter().flat_map(|path| read(path).build().unwrap());
    assert_eq!(
        rows.map(|own| own.unwrap().num_rows()).sum::<usize>(),
        600_001
    );
    assert!(files(&directory, "arrows").is_empty());

    fs::remove_file(&first[2]).unwrap();
    assert_eq!(
        sum(&archives, Scope::all().to(at(9000))).await.unwrap(),
        452_008.0
    );
    assert!(matches!(
        sum(&archives, Scope::all()).await,
        Err(Error::Damaged(_))
    ));
}

#[tokio::test]
async fn single_points_are_flushed_in_the_background() {
    let directory = tempfile::tempdir().unwrap();
    let archives = open(&directory).await;
    for second in 0..1100 {
        archives
            .insert("m", &Point::new("a", at(second % 1000)).with("v", 1))
            .await
            .unwrap();
    }
    let deadline = Instant::now() + Duration::from_secs(120);
    while files(&directory, "parquet").is_empty() {
        assert!(Instant::now() < deadline);
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert_eq!(sum(&archives, Scope::all()).await.unwrap(), 1000.0);
    archives.delete_archive("m").await.unwrap();
    drop(archives);
    assert!(files(&directory, "parquet").is_empty());
}
