//! A source whose events are in memory already, as DBSP's are.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use sluicedb::connector::{
    self, Connector, Offset, Progress, Setup, Source, SourceTableId, SourceTables, async_trait,
};
use sluicedb_expr::{TextParser, TimeZone};
use sluicedb_rows::{
    BATCH_ROWS, ChangeBatch, Column, ColumnType, DamagedRow, Decoded, Failures, PackedRows,
    RowFormat, Value,
};

use super::tables::{FILES, Table};
use crate::Result;

const ROWS: SourceTableId = SourceTableId(0);

/// By table, its rows in the order of time.
pub(super) type Events = BTreeMap<&'static str, Vec<ChangeBatch>>;

fn types_of(table: &Table) -> Result<Vec<ColumnType>> {
    let columns = table
        .columns
        .split(", ")
        .filter_map(|own| own.split_once(' '));
    let types = columns.filter(|(name, _)| *name != "WATERMARK");
    types.map(|(_, own)| Ok(own.parse()?)).collect()
}

pub(super) fn load(tables: impl Iterator<Item = &'static Table>, input: &Path) -> Result<Events> {
    let mut events = Events::new();
    for table in tables {
        let (types, batches) = (types_of(table)?, events.entry(table.name).or_default());
        for file in FILES {
            let path = input.join(table.name).join(file);
            let mut records = csv::ReaderBuilder::new()
                .has_headers(false)
                .from_path(path)?
                .into_records()
                .peekable();
            while records.peek().is_some() {
                let parser = |own: &_| TextParser::new(*own, TimeZone::UTC);
                let (mut parsers, mut weights): (Vec<TextParser>, _) =
                    (types.iter().map(parser).collect(), Vec::new());
                for record in records.by_ref().take(BATCH_ROWS) {
                    for (parser, text) in parsers.iter_mut().zip(&record?) {
                        parser.push(text)?;
                    }
                    weights.push(1);
                }
                let columns = parsers.into_iter().map(|own| Ok(own.finish()?));
                batches.push(ChangeBatch::new(columns.collect::<Result<_>>()?, weights));
            }
        }
    }
    Ok(events)
}

/// The connector `memory`. Its tables are empty until it is filled.
#[derive(Clone, Default)]
pub(super) struct Memory(Arc<OnceLock<Events>>);

impl Memory {
    pub(super) fn fill(&self, events: Events) {
        self.0.get_or_init(|| events);
    }

    fn batches(&self, table: &str) -> &[ChangeBatch] {
        self.0
            .get()
            .and_then(|own| own.get(table))
            .map_or(&[], Vec::as_slice)
    }

    fn batch(&self, table: &str, number: usize, ids: &[u32]) -> Option<ChangeBatch> {
        let batch = self.batches(table).get(number)?;
        let places: Vec<usize> = ids.iter().map(|&id| id as usize).collect();
        Some(ChangeBatch::new(
            batch.select(&places),
            batch.weights().clone(),
        ))
    }
}

impl Connector for Memory {
    fn name(&self) -> &'static str {
        "memory"
    }

    fn is_one_table(&self) -> bool {
        true
    }

    fn stores_batches(&self) -> bool {
        true
    }

    fn source(&self, setup: &Setup, offset: Option<Offset>) -> connector::Result<Box<dyn Source>> {
        let next = match offset {
            Some(Offset::Sequence(next)) => next as usize,
            _ => 0,
        };
        Ok(Box::new(MemorySource {
            memory: self.clone(),
            setup: setup.clone(),
            next,
        }))
    }

    fn row_format(&self, table: &str, columns: &[Column]) -> Arc<dyn RowFormat> {
        let ids = columns.iter().map(|own| own.id).collect();
        Arc::new(Numbered(self.clone(), table.to_owned(), ids))
    }
}

/// Some columns of a table whose stored rows are the numbers of batches.
struct Numbered(Memory, String, Vec<u32>);

impl RowFormat for Numbered {
    fn decode(
        &self,
        rows: &PackedRows,
        range: Range<usize>,
        _: &mut Failures,
    ) -> std::result::Result<ChangeBatch, DamagedRow> {
        let number = usize::from_be_bytes(*rows.row(range.start).first_chunk().ok_or(DamagedRow)?);
        self.0.batch(&self.1, number, &self.2).ok_or(DamagedRow)
    }
}

struct MemorySource {
    memory: Memory,
    setup: Setup,
    next: usize,
}

impl MemorySource {
    fn watermark(&self) -> Option<i64> {
        let (rule, last) = (
            self.setup.watermark?,
            &self.memory.batches(&self.setup.name)[self.next.checked_sub(1)?],
        );
        match Value::of_array(&last.columns()[rule.column], last.len() - 1)? {
            Value::Timestamp(micros) => Some(micros - rule.delay_micros),
            _ => None,
        }
    }
}

#[async_trait]
impl Source for MemorySource {
    async fn mark(&mut self) -> connector::Result<()> {
        Ok(())
    }

    async fn read(&mut self, tables: &mut dyn SourceTables) -> connector::Result<Progress> {
        let (name, tables) = (
            &self.setup.name,
            tables.batches().expect("it stores batches"),
        );
        tables.declare(ROWS, name, self.setup.columns.clone());
        let (ids, mut progress) = (tables.columns_in_use(ROWS), Progress::Reached);
        while let Some(batch) = self.memory.batch(name, self.next, &ids) {
            if tables.is_full() {
                progress = Progress::Behind;
                break;
            }
            let (number, ids) = (self.next.to_be_bytes(), ids.clone());
            tables.put_batch(ROWS, &number, &number, Decoded { ids, batch })?;
            self.next += 1;
        }
        tables.set_watermark(ROWS, self.watermark(), 0)?;
        Ok(progress)
    }

    async fn wait(&mut self) {
        std::future::pending().await
    }

    fn offset(&self) -> Option<Offset> {
        Some(Offset::Sequence(self.next as u64))
    }
}
