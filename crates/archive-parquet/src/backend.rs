//! One tenant's view of the engine. All that may wait for a disk runs on tokio's blocking threads.

use std::fs;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Schema};
use async_trait::async_trait;
use sluicedb_archive::backend::{
    Aggregate, Backend, Change, Formula, Formulas, Records, Scan, Select, Selection, Table,
};
use sluicedb_archive::{Batches, Error, Health, Result, Stats};

use crate::background::Running;
use crate::engine::{Engine, store_error};
use crate::manifest::Place;
use crate::read::{self, blocking};
use crate::run::Run;
use crate::state::Stored;

#[derive(Clone)]
pub(crate) struct Tenant {
    running: Arc<Running>,
    name: Arc<str>,
}

impl Tenant {
    pub(crate) fn new(running: Arc<Running>, name: &str) -> Self {
        let name = name.into();
        Self { running, name }
    }

    fn stored(&self, table: &Table) -> Result<Arc<Stored>> {
        self.running.engine.table(&self.name, &table.name)
    }

    /// The work goes on to its end if the future is dropped.
    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Engine, &str) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let own = self.clone();
        blocking(move || work(&own.running.engine, &own.name)).await
    }
}

#[async_trait]
impl Backend for Tenant {
    fn tenant(&self) -> &str {
        &self.name
    }

    fn formulas(&self) -> &dyn Formulas {
        self
    }

    async fn create_database(&self) -> Result<()> {
        self.run(Engine::create_database).await
    }

    async fn delete_database(&self) -> Result<()> {
        self.run(Engine::delete_database).await
    }

    async fn revision(&self) -> Result<Option<u64>> {
        Ok(self.running.engine.revision(&self.name))
    }

    async fn records(&self) -> Result<Option<(u64, Records)>> {
        self.run(|engine, tenant| {
            // The store shows a commit a moment before the tables do.
            let _turn = engine.committing.lock();
            Place(tenant).records(&engine.store.snapshot().map_err(store_error)?)
        })
        .await
    }

    async fn commit(&self, revision: u64, changes: Vec<Change>) -> Result<bool> {
        let outcome = self
            .run(move |engine, tenant| engine.commit(tenant, revision, changes))
            .await;
        self.running.wake_if_due();
        outcome
    }

    async fn scan(&self, scan: Scan) -> Result<Batches<'static>> {
        read::scan(&*self.stored(&scan.selection.table)?, scan)
    }

    async fn select(&self, select: Select) -> Result<(RecordBatch, u64)> {
        read::select(&*self.stored(&select.selection.table)?, select).await
    }

    async fn aggregate(&self, aggregate: Aggregate) -> Result<RecordBatch> {
        read::aggregate(&*self.stored(&aggregate.selection.table)?, aggregate).await
    }

    async fn count_times(&self, selection: Selection, at_most: usize) -> Result<usize> {
        read::count_times(&*self.stored(&selection.table)?, selection, at_most).await
    }

    async fn earliest(&self, table: &Table, within: Range<i64>) -> Result<Option<i64>> {
        read::earliest(&*self.stored(table)?, within).await
    }

    async fn newest(&self, table: &Table) -> Result<Option<i64>> {
        read::newest(&*self.stored(table)?).await
    }

    async fn stats(&self, table: &Table) -> Result<Stats> {
        let stored = match self.stored(table) {
            Err(Error::Damaged(_)) => return Ok(Stats::new(0, 0, Health::Critical)),
            other => other?,
        };
        let bytes =
            stored.runs().map(|run| run.listing.bytes).sum::<usize>() + stored.buffered_bytes();
        let runs: Vec<Arc<Run>> = stored.runs().cloned().collect();
        let is_whole = blocking(move || Ok(runs.iter().all(|run| is_whole(run)))).await?;
        let is_failing = self
            .running
            .engine
            .failing
            .lock()
            .contains(&stored.header.id);
        let (rows, health) = match read::count_all(&stored).await {
            Ok(rows) if !is_whole => (rows, Health::Critical),
            Ok(rows) if is_failing => (rows, Health::Warning),
            Ok(rows) => (rows, Health::Good),
            Err(Error::Damaged(_)) => (0, Health::Critical),
            Err(error) => return Err(error),
        };
        Ok(Stats::new(rows as u64, bytes as u64, health))
    }

    async fn compact(&self, table: &Table, is_full: bool) -> Result<()> {
        let name = table.name.clone();
        self.run(move |engine, tenant| {
            engine.flush(tenant, &name)?;
            if is_full {
                engine.compact(tenant, &name)
            } else {
                Ok(())
            }
        })
        .await
    }
}

fn is_whole(run: &Run) -> bool {
    !run.is_damaged.load(Ordering::Relaxed)
        && fs::metadata(&run.file.path).is_ok_and(|own| own.len() == run.listing.bytes as u64)
}

impl Formulas for Tenant {
    fn rename(
        &self,
        text: &str,
        rename: &mut dyn FnMut(&str) -> Option<String>,
    ) -> Result<String, String> {
        sluicedb_expr::Formula::renamed(text, rename).map_err(|error| error.to_string())
    }

    fn compile(&self, text: &str, columns: &Schema, result: &DataType) -> Result<Formula, String> {
        let formula =
            sluicedb_expr::Formula::new(text, columns, result).map_err(|e| e.to_string())?;
        Ok(Box::new(move |rows, now| formula.evaluate(rows, now)))
    }
}
