//! Gives one open sink what its log holds.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{Schema, SchemaRef};
use sluicedb_connector::{self as connector, Connector, Setup, Sink};
use sluicedb_rows::{Column, ColumnType, RowDecoder, fills_batch};
use tokio::runtime::Runtime;
use tokio::sync::watch;

use super::log::Published;
use super::netting::visit_net;
use crate::{Error, Result, connecting};

/// Opens a sink that is about to be created, to learn early that it can't be.
pub(crate) fn try_out(connector: &dyn Connector, setup: &Setup) -> Result<()> {
    let open =
        || Ok(connecting::runtime()?.block_on(async { connector.sink(setup)?.open().await }));
    // The caller may be inside a runtime of its own.
    let outcome: Result<_> = std::thread::scope(|scope| scope.spawn(open).join())
        .map_err(|_| Error::Refused("its connector has panicked".into()))?;
    (outcome?.map(drop))
        .map_err(|cause| Error::Refused(format!("sink \"{}\": {cause}", setup.name)))
}

/// Runs a sink's futures until it is closed.
pub(super) struct Executor {
    pub(super) runtime: Runtime,
    pub(super) closing: watch::Receiver<bool>,
}

impl Executor {
    fn run<T>(&self, work: impl Future<Output = connector::Result<T>>) -> connector::Result<T> {
        let mut closing = self.closing.clone();
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                _ = closing.wait_for(|own| *own) => Err(connector::Error::Engine("it is being closed".into())),
                outcome = work => outcome,
            }
        })
    }
}

pub(super) struct Delivery<'a> {
    sink: Box<dyn Sink>,
    executor: &'a Executor,
    schema: SchemaRef,
    types: Vec<ColumnType>,
    /// The last version that the sink has committed.
    pub(super) version: u64,
}

impl<'a> Delivery<'a> {
    /// `known` is a version that the sink has committed for certain.
    pub(super) fn open(
        connector: &dyn Connector,
        setup: &Setup,
        executor: &'a Executor,
        known: u64,
    ) -> connector::Result<Self> {
        let mut sink = connector.sink(setup)?;
        let fields: Vec<_> = setup.columns.iter().map(Column::to_arrow).collect();
        Ok(Self {
            version: executor.run(sink.open())?.unwrap_or(known),
            schema: Arc::new(Schema::new(fields)),
            types: setup.columns.iter().map(|own| own.column_type).collect(),
            sink,
            executor,
        })
    }

    pub(super) fn interval(&self) -> Duration {
        self.sink.interval()
    }

    /// Fails unless the log goes on where the sink has left off.
    pub(super) fn check(&self, log: &Published, known: u64) -> connector::Result<()> {
        let (own, last) = (self.version, log.head.fence.unwrap_or(log.head.sealed));
        let cause = if own > last {
            format!(
                "its output is at version {own}, ahead of the database, which has sent no more than {last}. The database is an older copy"
            )
        } else if own < known {
            format!(
                "its output is at version {own}, though it had committed {known}. The output has been restored, removed or taken over"
            )
        } else {
            return Ok(());
        };
        Err(connector::Error::Stopped(format!(
            "{cause}; drop the sink, and create it again"
        )))
    }

    /// Commits the next versions: at least one, and about `most_bytes`. Returns their size.
    pub(super) fn commit_some(
        &mut self,
        log: &Published,
        most_bytes: u64,
    ) -> connector::Result<u64> {
        let unreadable = |cause: Error| connector::Error::Stopped(cause.to_string());
        let before = log.bytes_up_to(self.version).map_err(unreadable)?;
        let (mut last, mut bytes) = (self.version, 0);
        while last < log.head.sealed && bytes < most_bytes {
            last += 1;
            bytes = log.bytes_up_to(last).map_err(unreadable)? - before;
        }
        let mut after = self.version;
        while after < last {
            let version = if self.sink.merges_versions() {
                last
            } else {
                after + 1
            };
            let mut refusal = None;
            let written = self.write(log, [after, version], most_bytes, &mut refusal);
            written.map_err(|cause| refusal.unwrap_or_else(|| unreadable(cause)))?;
            after = version;
        }
        self.executor.run(self.sink.commit(last))?;
        self.version = last;
        Ok(bytes)
    }

    /// If it is the sink that fails, its error is left in `refusal`.
    fn write(
        &mut self,
        log: &Published,
        versions: [u64; 2],
        memory_bytes: u64,
        refusal: &mut Option<connector::Error>,
    ) -> Result<()> {
        let (mut decoder, mut diffs, mut bytes) = (RowDecoder::new(&self.types), Vec::new(), 0);
        let mut hand_over = |decoder: &mut RowDecoder, diffs: &mut Vec<i64>| {
            let options = RecordBatchOptions::new().with_row_count(Some(diffs.len()));
            let rows =
                RecordBatch::try_new_with_options(self.schema.clone(), decoder.finish()?, &options)
                    .map_err(|cause| Error::Fault(cause.to_string()))?;
            let written = self
                .executor
                .run(self.sink.write(versions[1], &rows, diffs));
            diffs.clear();
            written.map_err(|cause| Error::Stopped(refusal.insert(cause).to_string()))
        };
        visit_net(
            log,
            versions,
            &self.types,
            memory_bytes,
            &mut |rows, weight| {
                let before = rows.len();
                decoder.push(rows)?;
                bytes += before - rows.len();
                diffs.push(weight);
                if fills_batch(diffs.len(), bytes) {
                    bytes = 0;
                    hand_over(&mut decoder, &mut diffs)?;
                }
                Ok(())
            },
        )?;
        match diffs.is_empty() {
            true => Ok(()),
            false => hand_over(&mut decoder, &mut diffs),
        }
    }
}
