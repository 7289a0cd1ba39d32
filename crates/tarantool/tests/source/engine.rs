//! The least engine that keeps the connector's contract.

use std::collections::BTreeMap;
use std::path::Path;

use sluicedb_connector::{
    Connector, Error, KeyedRow, Offset, Options, Progress, Result, Source, SourceTableId,
    SourceTables,
};
use sluicedb_rows::{ChangeBatch, Column, Failures, PackedRows};
use sluicedb_tarantool::Tarantool;

use crate::allocations::uncounted;
use crate::values::{self, cells};

const PARTS: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Declared {
    pub(crate) name: String,
    pub(crate) columns: Vec<Column>,
    pub(crate) stop: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Tables {
    pub(crate) rows: BTreeMap<SourceTableId, BTreeMap<Vec<u8>, Vec<u8>>>,
    pub(crate) declared: BTreeMap<SourceTableId, Declared>,
    /// The number of writes that make a `read` full.
    pub(crate) capacity: Option<usize>,
    writes: usize,
}

impl SourceTables for Tables {
    fn get(&mut self, table: SourceTableId, key: &[u8]) -> Result<Option<&[u8]>> {
        Ok((self.rows.get(&table).and_then(|rows| rows.get(key))).map(Vec::as_slice))
    }

    fn put(&mut self, table: SourceTableId, key: &[u8], row: &[u8]) -> Result<()> {
        self.writes += 1;
        let rows = self.rows.entry(table).or_default();
        uncounted(|| rows.insert(key.to_vec(), row.to_vec()));
        Ok(())
    }

    fn remove(&mut self, table: SourceTableId, key: &[u8]) -> Result<()> {
        self.writes += 1;
        self.rows.entry(table).or_default().remove(key);
        Ok(())
    }

    fn clear(&mut self, table: SourceTableId) -> Result<()> {
        self.rows.remove(&table);
        Ok(())
    }

    fn part(&mut self, table: SourceTableId, part: usize) -> Result<Option<Vec<KeyedRow>>> {
        let part_of = |key: &[u8]| key.iter().map(|&byte| usize::from(byte)).sum::<usize>() % PARTS;
        let rows = self.rows.get(&table).into_iter().flatten();
        let rows = rows.filter(|(key, _)| part_of(key) == part);
        Ok((part < PARTS).then(|| rows.map(|(key, row)| (key.clone(), row.clone())).collect()))
    }

    fn declare(&mut self, table: SourceTableId, name: &str, columns: Vec<Column>) {
        let declared = Declared {
            name: name.to_owned(),
            columns,
            stop: None,
        };
        self.declared.insert(table, declared);
    }

    fn stop(&mut self, table: SourceTableId, message: String) {
        self.declared
            .get_mut(&table)
            .expect("a declared table")
            .stop = Some(message);
    }

    fn drop_table(&mut self, table: SourceTableId) -> Result<()> {
        self.declared.remove(&table);
        self.clear(table)
    }

    fn is_full(&self) -> bool {
        self.capacity
            .is_some_and(|capacity| self.writes >= capacity)
    }
}

pub(crate) struct Engine {
    pub(crate) tables: Tables,
    pub(crate) offset: Option<Offset>,
    options: BTreeMap<String, String>,
    source: Option<Box<dyn Source>>,
    runtime: tokio::runtime::Runtime,
}

impl Engine {
    pub(crate) fn new(dir: &Path) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .build();
        let mut engine = Self {
            tables: Tables::default(),
            offset: None,
            options: BTreeMap::new(),
            source: None,
            runtime: runtime.unwrap(),
        };
        engine.move_to(dir);
        engine
    }

    /// An engine that has read all that `dir` holds.
    #[track_caller]
    pub(crate) fn over(dir: &Path) -> Self {
        let mut engine = Self::new(dir);
        engine.flush();
        engine
    }

    pub(crate) fn with(mut self, name: &str, value: &str) -> Self {
        self.options.insert(name.to_owned(), value.to_owned());
        self
    }

    pub(crate) fn move_to(&mut self, dir: &Path) {
        self.options
            .insert("dir".to_owned(), dir.to_str().unwrap().to_owned());
        self.restart();
    }

    /// Drops the source, so that the next one starts from the offset.
    pub(crate) fn restart(&mut self) {
        self.source = None;
    }

    pub(crate) fn mark(&mut self) -> Result<()> {
        if self.source.is_none() {
            let options: Options = self.options.clone().into_iter().collect();
            self.source = Some(Tarantool.source(
                &sluicedb_connector::Setup::new("shop", options),
                self.offset.clone(),
            )?);
        }
        self.runtime.block_on(self.source.as_mut().unwrap().mark())
    }

    /// One `read`, which an error undoes.
    pub(crate) fn read(&mut self) -> Result<Progress> {
        if self.source.is_none() {
            self.mark()?;
        }
        let source = self.source.as_mut().unwrap();
        self.tables.writes = 0;
        let before = self.tables.clone();
        let progress = self.runtime.block_on(source.read(&mut self.tables));
        match progress {
            Ok(_) => self.offset = source.offset(),
            Err(_) => (self.tables, self.source) = (before, None),
        }
        progress
    }

    pub(crate) fn try_flush(&mut self) -> Result<Progress> {
        self.mark()?;
        for _ in 0..100_000 {
            match self.read()? {
                Progress::Behind => {}
                progress => return Ok(progress),
            }
        }
        panic!("the source never reaches its mark");
    }

    #[track_caller]
    pub(crate) fn flush(&mut self) -> Progress {
        self.try_flush().unwrap()
    }

    /// Why the source stops. Asking again must not get past it.
    #[track_caller]
    pub(crate) fn failure(&mut self) -> String {
        match (self.try_flush(), self.try_flush()) {
            (Err(Error::Stopped(message)), Err(Error::Stopped(_))) => message,
            other => panic!("the source did not stop: {other:?}"),
        }
    }

    pub(crate) fn wait(&mut self) {
        self.runtime.block_on(self.source.as_mut().unwrap().wait());
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        self.source.as_ref().unwrap().warnings()
    }

    pub(crate) fn lag_bytes(&self) -> u64 {
        self.source.as_ref().unwrap().lag_bytes()
    }

    /// The offset's LSN for one replica.
    pub(crate) fn lsn(&self, replica: u32) -> u64 {
        match &self.offset {
            Some(Offset::VClock(clock)) => clock.get(&replica).copied().unwrap_or(0),
            other => panic!("the offset is {other:?}"),
        }
    }

    pub(crate) fn names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self
            .tables
            .declared
            .values()
            .map(|table| &*table.name)
            .collect();
        names.sort_unstable();
        names
    }

    #[track_caller]
    fn find(&self, name: &str) -> (&SourceTableId, &Declared) {
        let found = self
            .tables
            .declared
            .iter()
            .find(|(_, table)| table.name == name);
        found.unwrap_or_else(|| panic!("no table {name} among {:?}", self.names()))
    }

    /// As in `id BIGINT, name TEXT`.
    #[track_caller]
    pub(crate) fn columns(&self, name: &str) -> String {
        let describe = |column: &Column| format!("{} {}", column.name, column.column_type);
        self.find(name)
            .1
            .columns
            .iter()
            .map(describe)
            .collect::<Vec<_>>()
            .join(", ")
    }

    #[track_caller]
    pub(crate) fn stop(&self, name: &str) -> Option<&str> {
        self.find(name).1.stop.as_deref()
    }

    #[track_caller]
    pub(crate) fn raw(&self, name: &str) -> Vec<&[u8]> {
        assert_eq!(self.stop(name), None);
        let rows = self
            .tables
            .rows
            .get(self.find(name).0)
            .into_iter()
            .flatten();
        rows.map(|(_, row)| &row[..]).collect()
    }

    /// The tuples of a table, shown by [`values::show`] and sorted.
    #[track_caller]
    pub(crate) fn tuples(&self, name: &str) -> Vec<String> {
        let mut tuples: Vec<_> = self.raw(name).into_iter().map(values::show).collect();
        tuples.sort_unstable();
        tuples
    }

    /// The rows as SQL sees them, sorted, and the messages of those that fail.
    #[track_caller]
    pub(crate) fn select(&self, name: &str) -> (Vec<String>, Vec<String>) {
        let (batch, failures) = decode(name, &self.find(name).1.columns, &self.raw(name));
        let mut rows: Vec<_> = (0..batch.len())
            .map(|row| cells(&batch, row).join(" | "))
            .collect();
        rows.sort_unstable();
        (
            rows,
            failures
                .iter()
                .map(|(message, _)| message.to_owned())
                .collect(),
        )
    }
}

pub(crate) fn decode(table: &str, columns: &[Column], tuples: &[&[u8]]) -> (ChangeBatch, Failures) {
    let mut rows = PackedRows::default();
    tuples.iter().for_each(|tuple| rows.push(tuple, 1));
    let mut failures = Failures::default();
    let format = Tarantool.row_format(table, columns);
    let batch = format.decode(&rows, 0..rows.len(), &mut failures).unwrap();
    for (array, column) in batch.columns().iter().zip(columns) {
        assert_eq!(*array.data_type(), column.column_type.to_arrow());
    }
    (batch, failures)
}
