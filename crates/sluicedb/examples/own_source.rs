//! A source of your own: it replays a log of stock levels that the program keeps.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use sluicedb::connector::{
    Column, Connector, Offset, Progress, Result, Setup, Source, SourceTableId, SourceTables,
    async_trait, encode_row,
};
use sluicedb::{ColumnType, Database};

const STOCK: SourceTableId = SourceTableId(0);

/// Each entry is an item and its new level, or none if it is no longer sold.
type Log = Arc<Mutex<Vec<(&'static str, Option<i64>)>>>;

struct Warehouse(Log);

impl Connector for Warehouse {
    fn name(&self) -> &'static str {
        "warehouse"
    }

    fn source(&self, setup: &Setup, offset: Option<Offset>) -> Result<Box<dyn Source>> {
        setup.options.allow_only(&[])?;
        let next = match offset {
            Some(Offset::Sequence(next)) => next as usize,
            _ => 0,
        };
        let log = self.0.clone();
        Ok(Box::new(Replay {
            log,
            next,
            end: next,
        }))
    }
}

struct Replay {
    log: Log,
    next: usize,
    end: usize,
}

#[async_trait]
impl Source for Replay {
    async fn mark(&mut self) -> Result<()> {
        self.end = self.log.lock().unwrap().len();
        Ok(())
    }

    async fn read(&mut self, tables: &mut dyn SourceTables) -> Result<Progress> {
        let columns = [
            Column::new(0, "item", ColumnType::Text),
            Column::new(1, "level", ColumnType::BigInt),
        ];
        tables.declare(STOCK, "stock", columns.to_vec());
        while self.next < self.end {
            if tables.is_full() {
                return Ok(Progress::Behind);
            }
            let (item, level) = self.log.lock().unwrap()[self.next];
            match level {
                Some(level) => {
                    let row = encode_row(&columns, &[item.into(), level.into()])?;
                    tables.put(STOCK, item.as_bytes(), &row)?;
                }
                None => tables.remove(STOCK, item.as_bytes())?,
            }
            self.next += 1;
        }
        Ok(Progress::Reached)
    }

    async fn wait(&mut self) {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }

    fn offset(&self) -> Option<Offset> {
        Some(Offset::Sequence(self.next as u64))
    }
}

fn main() -> sluicedb::Result<()> {
    let log = Log::default();
    let database = Database::builder()
        .connector(Warehouse(log.clone()))
        .open()?;
    let mut connection = database.connect();
    connection.execute_script(
        "CREATE SOURCE north WITH (connector = 'warehouse');
         CREATE MATERIALIZED VIEW total AS SELECT sum(level)::BIGINT AS items FROM north.stock;",
    )?;

    let entries = [
        ("nails", Some(90)),
        ("glue", Some(4)),
        ("nails", Some(70)),
        ("glue", None),
    ];
    log.lock().unwrap().extend(entries);
    connection.execute("FLUSH")?;

    let (items,): (i64,) = connection.query_one("SELECT items FROM total", ())?;
    assert_eq!(items, 70);
    println!("{items} items in stock");
    Ok(())
}
