//! The conformance suite on a real server, and what only a server can do wrong.

mod server;

use sluicedb_archive::conformance::Storage;
use sluicedb_archive_postgres::PostgresArchives;
use sluicedb_harness::Postgres;

sluicedb_archive::conformance_suite!(
    conformance,
    Postgres::available().then(Postgres::start).map(|server| {
        Storage::new(move |tenants| {
            let all = PostgresArchives::new(&server.url())?;
            tenants.iter().map(|name| all.tenant(name)).collect()
        })
    })
);
