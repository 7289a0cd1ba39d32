//! The conformance suite on a real server, and what only a server can do wrong.

mod server;

use std::process::Command;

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

#[test]
fn the_example_runs() {
    let Some(server) = Postgres::available().then(Postgres::start) else {
        return;
    };
    let tests = std::env::current_exe().unwrap();
    let example = tests
        .ancestors()
        .nth(2)
        .unwrap()
        .join("examples/downsample");
    let ran = Command::new(example).arg(server.url()).output();
    let ran =
        ran.expect("`cargo test` builds the example, unless it is told which targets to take");
    assert!(ran.status.success(), "{ran:?}");
}
