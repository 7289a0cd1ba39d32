//! A live Tarantool and a database over it, for tests that spell out each step.

use sluicedb::{Connection, Database, Error};
use sluicedb_harness::Tarantool;
use tempfile::TempDir;

use super::{Session, create_source};

pub(crate) struct Fixture {
    /// None while the database is closed.
    connection: Option<Connection>,
    pub(crate) tarantool: Tarantool,
    pub(crate) data: TempDir,
}

/// `space(name, 'field type, …')` makes a space whose first field is its key and whose others may be nil.
const HELPERS: &str = "
    decimal = require('decimal')
    function double(number) return require('ffi').cast('double', number) end
    function space(name, fields)
        local format = {}
        for field, kind in fields:gmatch('([%w_]+) (%w+)') do
            table.insert(format, {field, kind, is_nullable = #format > 0})
        end
        box.schema.space.create(name, {format = format}):create_index('primary')
    end";

impl Fixture {
    /// Runs `lua`, then makes the journal the source `shop`. None if Tarantool is not installed.
    pub(crate) fn start(lua: &str) -> Option<Self> {
        let tarantool = Tarantool::available().then(Tarantool::start)?;
        tarantool.eval(HELPERS);
        tarantool.eval(lua);
        let mut fixture = Self {
            connection: None,
            tarantool,
            data: TempDir::new().unwrap(),
        };
        fixture.reopen(2);
        fixture.run(&create_source(fixture.tarantool.dir()));
        Some(fixture)
    }

    pub(crate) fn close(&mut self) {
        self.connection = None;
    }

    /// The memory limit is low, so that a few thousand rows are spilled and don't fit the cache.
    pub(crate) fn reopen(&mut self, workers: usize) {
        self.close();
        let builder = Database::builder()
            .data_dir(self.data.path())
            .workers(workers);
        self.connection = Some(builder.memory_limit(4 << 20).open().unwrap().connect());
    }

    pub(crate) fn connection(&mut self) -> &mut Connection {
        self.connection.as_mut().unwrap()
    }

    pub(crate) fn run(&mut self, statement: &str) {
        self.connection().run(statement);
    }

    pub(crate) fn view(&mut self, name: &str, query: &str) {
        self.run(&format!("CREATE MATERIALIZED VIEW {name} AS {query}"));
    }

    /// Runs `lua` and flushes.
    pub(crate) fn write(&mut self, lua: &str) {
        self.tarantool.eval(lua);
        self.run("FLUSH");
    }

    /// Sorted rows, with `|` between values.
    pub(crate) fn rows(&mut self, query: &str) -> Vec<String> {
        let line = |row: super::Row| {
            row.iter()
                .map(|value| value.as_deref().unwrap_or("NULL"))
                .collect::<Vec<_>>()
                .join("|")
        };
        let mut rows: Vec<_> = self
            .connection()
            .select(query)
            .into_iter()
            .map(line)
            .collect();
        rows.sort();
        rows
    }

    /// Asserts that a statement fails with a message that has all of `parts`.
    #[track_caller]
    pub(crate) fn fails(&mut self, statement: &str, parts: &[&str]) -> Error {
        let error = match self.connection().execute(statement) {
            Ok(sluicedb::Outcome::Rows(rows)) => rows.into_text().expect_err(statement),
            other => other.expect_err(statement),
        };
        assert!(
            parts.iter().all(|part| error.to_string().contains(part)),
            "{statement}: {error}"
        );
        error
    }
}
