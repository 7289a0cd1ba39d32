//! The conformance suite, and what only files can do wrong.

mod faults;
mod slices;
mod support;

use sluicedb_archive::conformance::Storage;
use sluicedb_archive_parquet::ParquetArchives;

sluicedb_archive::conformance_suite!(conformance, {
    let directory = tempfile::tempdir().unwrap();
    Some(Storage::new(move |tenants| {
        let all = ParquetArchives::open(&directory)?;
        tenants.iter().map(|name| all.tenant(name)).collect()
    }))
});
