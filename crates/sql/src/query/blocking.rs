//! Reads a query's stream from a thread that blocks.
//!
//! The stream is polled only in tasks of its own runtime. Were it polled here, inside another
//! executor, it could wait for a wake-up that that executor never gets to deliver.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use sluicedb_rows::{ChangeBatch, Column, KeySpan};
use tokio::runtime::Handle;

use super::QueryStream;
use crate::inputs::Context;
use crate::table::Batches;
use crate::{BoxError, Error, Relations, Result};

const CANCEL_CHECK: Duration = Duration::from_millis(50);

pub(crate) struct BlockingRows {
    /// None after its end.
    stream: Option<QueryStream>,
    runtime: Handle,
    loan: Arc<Loan>,
}

impl BlockingRows {
    pub(super) fn start<F>(context: &Context, run: impl FnOnce(Context) -> F) -> Result<Self>
    where
        F: Future<Output = Result<QueryStream>> + Send + 'static,
    {
        let mut rows = Self {
            stream: None,
            runtime: context.runtime.clone(),
            loan: Arc::new(Loan(Mutex::new(context.relations.clone()))),
        };
        let mut context = context.clone();
        context.relations = Some(rows.loan.clone());
        rows.stream = Some(rows.wait_for(run(context))?);
        Ok(rows)
    }

    fn wait_for<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = mpsc::sync_channel(1);
        let task = (self.runtime).spawn(async move { drop(sender.send(work.await)) });
        loop {
            if let Err(cause) = self.loan.check_cancelled() {
                task.abort();
                return Err(Error::Scan(cause));
            }
            match receiver.recv_timeout(CANCEL_CHECK) {
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    let message = "the query was stopped before its end";
                    return Err(Error::Execution(message.to_owned()));
                }
                Ok(outcome) => return outcome,
            }
        }
    }
}

impl Iterator for BlockingRows {
    type Item = Result<ChangeBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut stream = self.stream.take()?;
        let read = self.wait_for(async move {
            let batch = stream.next().await.transpose()?;
            Ok(batch.map(|batch| (batch, stream)))
        });
        Some(read.transpose()?.map(|(batch, stream)| {
            self.stream = Some(stream);
            let (_, columns, rows) = batch.into_parts();
            ChangeBatch::new(columns, vec![1; rows])
        }))
    }
}

impl Drop for BlockingRows {
    fn drop(&mut self) {
        *self.loan.0.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

/// Relations that are taken back at the query's end, since DataFusion's tasks may linger.
struct Loan(Mutex<Option<Arc<dyn Relations>>>);

impl Loan {
    fn relations(&self) -> Option<Arc<dyn Relations>> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }
}

impl Relations for Loan {
    fn check_cancelled(&self) -> Result<(), BoxError> {
        self.relations().map_or(Ok(()), |all| all.check_cancelled())
    }

    fn scan_index(
        &self,
        id: u32,
        index: u32,
        columns: &[Column],
        spans: &[KeySpan],
    ) -> Result<Batches, BoxError> {
        let relations = self.relations().ok_or("the statement has ended")?;
        relations.scan_index(id, index, columns, spans)
    }

    fn scan(
        &self,
        id: u32,
        columns: &[Column],
        spans: Option<&[KeySpan]>,
    ) -> Result<Batches, BoxError> {
        let relations = self.relations().ok_or("the statement has ended")?;
        relations.scan(id, columns, spans)
    }
}
