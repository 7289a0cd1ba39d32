//! A database with a folder of files beside it.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use sluicedb::{Connection, Database, Outcome};
use tempfile::TempDir;

use crate::support::Session;
use crate::support::sql::text;

pub(super) struct Folder {
    pub(super) db: Connection,
    database: Database,
    home: TempDir,
}

pub(super) fn open(dir: &Path) -> Database {
    // So small that a few thousand rows make several epochs, and spill.
    Database::builder()
        .data_dir(dir)
        .memory_limit(4 << 20)
        .workers(2)
        .open()
        .unwrap()
}

impl Folder {
    pub(super) fn new() -> Self {
        let home = TempDir::new().unwrap();
        let database = open(&home.path().join("data"));
        fs::create_dir(home.path().join("in")).unwrap();
        Self {
            db: database.connect(),
            database,
            home,
        }
    }

    pub(super) fn close(&self) {
        self.database.clone().close().unwrap();
    }

    pub(super) fn reopen(&mut self) {
        self.close();
        self.database = open(&self.path("data"));
        self.db = self.database.connect();
    }

    pub(super) fn connect(&self) -> Connection {
        self.database.connect()
    }

    /// How many stored rows a query reads.
    pub(super) fn reads(&mut self, query: &str) -> u64 {
        let before = self.database.statistics().rows_read;
        self.text(query);
        self.database.statistics().rows_read - before
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub(super) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path("draft"), contents).unwrap();
        fs::rename(self.path("draft"), self.path(name)).unwrap();
    }

    pub(super) fn append(&self, name: &str, contents: impl AsRef<[u8]>) {
        let file = OpenOptions::new()
            .create(true)
            .append(true)
            .open(self.path(name));
        file.unwrap().write_all(contents.as_ref()).unwrap();
    }

    /// Runs a statement in which `~` is the folder. Gives its warnings, or its error, with `~` again.
    pub(super) fn attempt(&mut self, sql: &str) -> Result<String, String> {
        let home = self.home.path().to_str().unwrap();
        let outcome = self
            .db
            .execute(sql.replace('~', home).as_str())
            .and_then(|own| match own {
                Outcome::Done(done) => Ok(done.warnings().join("\n")),
                Outcome::Rows(rows) => rows.into_text().map(|_| String::new()),
                _ => Ok(String::new()),
            });
        outcome
            .map(|own| own.replace(home, "~"))
            .map_err(|own| own.to_string().replace(home, "~"))
    }

    /// Each statement must pass without a warning.
    #[track_caller]
    pub(super) fn run(&mut self, script: &str) {
        for statement in script.split(";\n").flat_map(|own| own.split(";; ")) {
            assert_eq!(self.attempt(statement), Ok(String::new()), "{statement}");
        }
    }

    #[track_caller]
    pub(super) fn fails(&mut self, sql: &str, parts: &[&str]) {
        let error = self.attempt(sql).expect_err(sql);
        assert!(
            parts.iter().all(|own| error.contains(own)),
            "{sql}: {error}"
        );
    }

    #[track_caller]
    pub(super) fn warns(&mut self, sql: &str, parts: &[&str]) {
        let warnings = self.attempt(sql).unwrap();
        assert!(
            parts.iter().all(|own| warnings.contains(own)),
            "{sql}: {warnings}"
        );
    }

    #[track_caller]
    pub(super) fn text(&mut self, query: &str) -> String {
        text(&mut self.db, query).replace(self.home.path().to_str().unwrap(), "~")
    }

    #[track_caller]
    pub(super) fn flushed(&mut self, query: &str) -> String {
        self.db.run("FLUSH");
        self.text(query)
    }
}

/// The files that a sink has published, in order.
pub(super) fn published(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|own| own.unwrap().path());
    let mut paths: Vec<_> = paths
        .filter(|own| !own.file_name().unwrap().to_str().unwrap().starts_with('.'))
        .collect();
    paths.sort();
    paths
}

/// The changes in a sink's CSV files, as version, diff and the rest of the line. Fails unless versions
/// come in order, each with its removals first. Beyond that they have none, so they are sorted.
pub(super) fn changes(dir: &Path) -> Vec<(u64, i64, String)> {
    let mut all: Vec<(u64, i64, String)> = Vec::new();
    for path in published(dir) {
        for line in fs::read_to_string(path).unwrap().lines().skip(1) {
            let parts: Vec<&str> = line.splitn(3, ',').collect();
            all.push((
                parts[0].parse().unwrap(),
                parts[1].parse().unwrap(),
                parts[2].to_owned(),
            ));
        }
    }
    assert!(all.is_sorted_by_key(|own| (own.0, own.1 > 0)), "{all:?}");
    all.sort();
    all
}

/// The rows that changes add up to. Fails if a row goes that is not there.
pub(super) fn replay(changes: &[(u64, i64, String)]) -> Vec<String> {
    let mut rows = BTreeMap::<&str, i64>::new();
    for (version, diff, row) in changes {
        let count = rows.entry(row).or_default();
        *count += diff;
        assert!(*count >= 0, "version {version} removes {row}");
    }
    rows.into_iter()
        .flat_map(|(row, count)| vec![row.to_owned(); count as usize])
        .collect()
}
