//! Damaged files and failing writes.

use std::fs;
use std::process::Command;
use std::sync::Arc;

use sluicedb_archive::{Archives, Definition, Error, Health, Repository, Scope, State};
use sluicedb_archive_parquet::ParquetArchives;
use sluicedb_store::{Fault, FaultyStore};

use crate::support::{files, fill, meters, open, sum};

async fn health(archives: &Archives) -> Health {
    archives.stats(&["m"]).await.unwrap()["m"].health
}

#[tokio::test]
async fn a_flipped_byte_gives_an_error() {
    let directory = tempfile::tempdir().unwrap();
    fill(&open(&directory).await, 0..100, 1.0).await.unwrap();
    let path = files(&directory, "parquet").remove(0);
    let clean = fs::read(&path).unwrap();
    let archives = open(&directory).await;
    for place in (0..clean.len()).step_by(97) {
        let mut bytes = clean.clone();
        bytes[place] ^= 4;
        fs::write(&path, bytes).unwrap();
        let outcome = sum(&archives, Scope::all()).await;
        assert!(
            matches!(&outcome, Err(Error::Damaged(text)) if text.contains(".parquet")),
            "{outcome:?}"
        );
    }
    assert_eq!(health(&archives).await, Health::Critical);
    fs::write(&path, clean).unwrap();
    assert_eq!(sum(&archives, Scope::all()).await.unwrap(), 5000.0);
}

#[tokio::test]
async fn a_lost_manifest_costs_no_file() {
    let directory = tempfile::tempdir().unwrap();
    fill(&open(&directory).await, 0..1, 1.0).await.unwrap();
    fs::remove_dir_all(directory.path().join("manifest")).unwrap();
    assert!(matches!(
        ParquetArchives::open(&directory),
        Err(Error::Damaged(_))
    ));
    assert_eq!(files(&directory, "parquet").len(), 1);
}

#[tokio::test]
async fn a_table_that_cannot_be_made_fails_and_can_be_retried() {
    let directory = tempfile::tempdir().unwrap();
    let archives = ParquetArchives::open(&directory)
        .unwrap()
        .tenant("t")
        .unwrap();
    archives.ensure_database_created().await.unwrap();
    fs::write(directory.path().join("data"), "in the way").unwrap();
    assert!(
        archives
            .ensure_archive_created(&Definition::raw("m"))
            .await
            .is_err()
    );
    assert_eq!(archives.status("m").await.unwrap().state, State::Failed);
    fs::remove_file(directory.path().join("data")).unwrap();
    archives.retry("m").await.unwrap();
    assert_eq!(health(&archives).await, Health::Good);
}

#[tokio::test]
async fn a_failed_flush_loses_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let archives = open(&directory).await;
    fill(&archives, 0..1, 1.0).await.unwrap();
    let (data, away) = (directory.path().join("data"), directory.path().join("away"));
    fs::rename(&data, &away).unwrap();
    assert!(archives.flush("m").await.is_err());
    assert_eq!(health(&archives).await, Health::Warning);
    assert_eq!(sum(&archives, Scope::all()).await.unwrap(), 50.0);
    fs::rename(&away, &data).unwrap();
    archives.flush("m").await.unwrap();
    assert_eq!(health(&archives).await, Health::Good);
}

#[tokio::test]
async fn a_commit_of_unknown_outcome_keeps_its_files() {
    for fault in [Fault::Refused, Fault::Lost, Fault::Unacknowledged] {
        for successes in 0..4 {
            let (directory, store) = (tempfile::tempdir().unwrap(), Arc::new(FaultyStore::new()));
            let archives =
                meters(ParquetArchives::with_store(&directory, store.clone()).unwrap()).await;
            store.fail_write(successes, fault);
            let mut acknowledged = 0.0;
            for value in [1.0, 2.0] {
                if fill(&archives, 0..200, value).await.is_err() {
                    break;
                }
                acknowledged = value;
                if archives.flush("m").await.is_err() {
                    break;
                }
            }
            store.fail_write(0, fault);
            let after = Arc::new(store.crash());
            drop(archives);
            let archives = meters(ParquetArchives::with_store(&directory, after).unwrap()).await;
            let found = sum(&archives, Scope::all()).await.unwrap() / 10_000.0;
            assert!(
                found == acknowledged || found == acknowledged + 1.0,
                "{found}"
            );
            assert!(
                files(&directory, "parquet").len() <= 1 && files(&directory, "arrows").len() <= 1
            );
        }
    }
}

#[tokio::test]
async fn an_older_manifest_costs_no_file() {
    let directory = tempfile::tempdir().unwrap();
    let (manifest, older) = (
        directory.path().join("manifest"),
        directory.path().join("older"),
    );
    fill(&open(&directory).await, 0..1, 1.0).await.unwrap();
    assert!(
        Command::new("cp")
            .arg("-R")
            .args([&manifest, &older])
            .status()
            .unwrap()
            .success()
    );
    fill(&open(&directory).await, 1..2, 1.0).await.unwrap();
    let newer = files(&directory, "parquet");
    fs::remove_dir_all(&manifest).unwrap();
    fs::rename(older, manifest).unwrap();
    assert_eq!(health(&open(&directory).await).await, Health::Critical);
    assert_eq!(files(&directory, "parquet"), newer);
}

#[tokio::test]
async fn a_damaged_buffer_fails_only_its_archive() {
    let (directory, store) = (tempfile::tempdir().unwrap(), Arc::new(FaultyStore::new()));
    let archives = meters(ParquetArchives::with_store(&directory, store.clone()).unwrap()).await;
    fill(&archives, 0..200, 1.0).await.unwrap();
    let after = Arc::new(store.crash());
    drop(archives);
    let path = files(&directory, "arrows").remove(0);
    let mut bytes = fs::read(&path).unwrap();
    bytes[9000] ^= 1;
    fs::write(&path, bytes).unwrap();
    let archives = meters(ParquetArchives::with_store(&directory, after).unwrap()).await;
    assert!(matches!(
        sum(&archives, Scope::all()).await,
        Err(Error::Damaged(_))
    ));
    assert_eq!(health(&archives).await, Health::Critical);
    archives
        .ensure_archive_created(&Definition::raw("other"))
        .await
        .unwrap();
    archives.delete_archive("m").await.unwrap();
}
