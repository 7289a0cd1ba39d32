//! A source and a sink that a user has written.

use std::sync::{Arc, Mutex};

use sluicedb::arrow::array::RecordBatch;
use sluicedb::connector::{
    Column, Connector, Error, Offset, Progress, Result, Setup, Sink, Source, SourceTableId,
    SourceTables, async_trait, encode_row,
};
use sluicedb::{ColumnType, Database};
use tempfile::TempDir;

use crate::support::Session;
use crate::support::sql::text;

#[derive(Default)]
struct World {
    /// The source has the numbers below this.
    count: u64,
    /// What the sink has committed: its version, and the sum of its diffs.
    committed: (u64, i64),
    /// Makes the next commit fail after it has taken effect.
    loses_answer: bool,
    is_released: bool,
}

#[derive(Clone, Default)]
struct Numbers(Arc<Mutex<World>>);

struct Cursor(Numbers, u64, u64);

struct Tally(Numbers, i64);

#[async_trait]
impl Connector for Numbers {
    fn name(&self) -> &'static str {
        "numbers"
    }

    fn is_one_table(&self) -> bool {
        true
    }

    fn source(&self, _: &Setup, offset: Option<Offset>) -> Result<Box<dyn Source>> {
        let next = if let Some(Offset::Sequence(next)) = offset {
            next
        } else {
            0
        };
        Ok(Box::new(Cursor(self.clone(), next, next)))
    }

    async fn release_source(&self, _: &Setup) -> Result<()> {
        self.0.lock().unwrap().is_released = true;
        Ok(())
    }

    fn sink(&self, _: &Setup) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Tally(self.clone(), 0)))
    }
}

#[async_trait]
impl Source for Cursor {
    async fn mark(&mut self) -> Result<()> {
        self.2 = self.0.0.lock().unwrap().count;
        Ok(())
    }

    async fn read(&mut self, tables: &mut dyn SourceTables) -> Result<Progress> {
        // From the third row on, the table has another column.
        let columns = [
            Column::new(0, "n", ColumnType::BigInt),
            Column::new(1, "word", ColumnType::Text),
        ];
        let columns = &columns[..if self.2 > 2 { 2 } else { 1 }];
        tables.declare(SourceTableId(0), "ignored", columns.to_vec());
        for n in std::mem::replace(&mut self.1, self.2)..self.2 {
            let row = encode_row(columns, &[n.into(), "new".into()][..columns.len()])?;
            tables.put(SourceTableId(0), &n.to_be_bytes(), &row)?;
        }
        Ok(Progress::Reached)
    }

    async fn wait(&mut self) {
        std::future::pending().await
    }

    fn offset(&self) -> Option<Offset> {
        Some(Offset::Sequence(self.1))
    }
}

#[async_trait]
impl Sink for Tally {
    async fn open(&mut self) -> Result<Option<u64>> {
        Ok(Some(self.0.0.lock().unwrap().committed.0))
    }

    async fn write(&mut self, _: u64, _: &RecordBatch, diffs: &[i64]) -> Result<()> {
        self.1 += diffs.iter().sum::<i64>();
        Ok(())
    }

    async fn commit(&mut self, version: u64) -> Result<()> {
        let mut world = self.0.0.lock().unwrap();
        world.committed = (version, world.committed.1 + std::mem::take(&mut self.1));
        match std::mem::take(&mut world.loses_answer) {
            true => Err(Error::Interrupted("the answer was lost".to_owned())),
            false => Ok(()),
        }
    }
}

#[test]
fn they_resume_exactly_once_and_are_needed_to_open() {
    let (dir, numbers) = (TempDir::new().unwrap(), Numbers::default());
    let (world, open) = (
        || numbers.0.lock().unwrap(),
        || {
            Database::builder()
                .data_dir(dir.path())
                .connector(numbers.clone())
                .open()
                .unwrap()
        },
    );
    world().count = 2;
    let script = "CREATE SOURCE s WITH (connector = 'numbers'); CREATE SINK k FROM s WITH (connector = 'numbers')";
    open().connect().execute_script(script).unwrap();
    assert_eq!(world().committed, (1, 2));

    let error = Database::open(dir.path()).unwrap_err().to_string();
    assert!(
        error.contains("source \"s\": unknown connector \"numbers\""),
        "{error}"
    );

    let mut ours = open().connect();
    ours.run("FLUSH");
    world().loses_answer = true;
    world().count = 3;
    ours.run("FLUSH");
    assert_eq!(
        (
            text(&mut ours, "SELECT * FROM s ORDER BY n"),
            world().committed
        ),
        ("0,-; 1,-; 2,new".to_owned(), (2, 3))
    );
    ours.run("DROP SOURCE s CASCADE");
    assert!(world().is_released);
}
