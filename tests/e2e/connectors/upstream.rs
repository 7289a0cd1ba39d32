//! A PostgreSQL that publishes its tables.

use postgres::{Client, NoTls};
use sluicedb_harness::Postgres;

use super::folder::Folder;
use crate::support::Session;
use crate::support::sql::{Reference, sorted};

pub(super) const LOGICAL: [&str; 2] = ["wal_level=logical", "max_slot_wal_keep_size=1GB"];

pub(super) fn upstream(script: &str) -> Option<Reference> {
    upstream_with(&LOGICAL, script)
}

pub(super) fn upstream_with(settings: &[&str], script: &str) -> Option<Reference> {
    let server = Postgres::available().then(|| Postgres::start_with(settings))?;
    let mut client = Client::connect(&server.url(), NoTls).unwrap();
    client.batch_execute(script).unwrap();
    Some(Reference { client, server })
}

impl Reference {
    #[track_caller]
    pub(super) fn must(&mut self, script: &str) {
        self.client.batch_execute(script).unwrap();
    }

    /// The sorted rows, as in `1,a; 2,-`.
    #[track_caller]
    pub(super) fn text(&mut self, query: &str) -> String {
        let rows = self.run(query).unwrap().0.into_iter();
        let line = |row: Vec<Option<String>>| {
            row.iter()
                .map(|own| own.as_deref().unwrap_or("-"))
                .collect::<Vec<_>>()
                .join(",")
        };
        rows.map(line).collect::<Vec<_>>().join("; ")
    }

    pub(super) fn restart(&mut self) {
        self.server.restart();
        self.client = Client::connect(&self.server.url(), NoTls).unwrap();
    }

    /// The statement that makes the publication `p` the source `pg`.
    pub(super) fn source(&self, options: &str) -> String {
        let url = self.server.url();
        format!(
            "CREATE SOURCE IF NOT EXISTS pg WITH (connector = 'postgres', url = '{url}', publication = 'p'{options})"
        )
    }

    /// After a `FLUSH`, a query must give the same here as there. `pg.` is left out there.
    #[track_caller]
    pub(super) fn assert_same(&mut self, ours: &mut Folder, query: &str) {
        ours.db.run("FLUSH");
        let theirs = self.run(&query.replace("pg.", "")).unwrap().0;
        assert_eq!(sorted(ours.db.select(query)), theirs, "{query}");
    }
}
