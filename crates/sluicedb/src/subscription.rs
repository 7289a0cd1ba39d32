use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use datafusion::arrow::datatypes::SchemaRef;
use futures::channel::oneshot;
use futures::{FutureExt, Stream};

use crate::backend::Backend;
use crate::lease::Lease;
use crate::session::Warden;
use crate::update::Schemas;
use crate::{Database, Error, ErrorKind, Result, Update, threads};

/// The result of a query, and then each commit's changes to it, with no gap or repeat.
///
/// Async code reads it as a [`Stream`], which ends after an error or when the database closes.
/// Blocking code calls [`recv`](Self::recv). While nobody reads, it holds no thread and slows no
/// writer; one that falls too far behind gets [`ErrorKind::Lagged`].
pub struct Subscription {
    feed: Feed,
    /// The update that is being computed for the stream.
    advancing: Option<oneshot::Receiver<Result<Option<Update>>>>,
    /// Why it ended.
    end: Option<Error>,
    is_async: bool,
    /// Held until it has ended.
    database: Option<Database>,
}

/// The engine's side of a subscription.
#[derive(Clone)]
pub(crate) struct Feed {
    source: Lease<(sluicedb_runtime::Subscription, Arc<Backend>)>,
    schemas: Schemas,
    warden: Warden,
    /// What its user must stay allowed to read.
    named: Arc<[u32]>,
}

impl Feed {
    pub(crate) fn new(
        backend: &Arc<Backend>,
        subscription: sluicedb_runtime::Subscription,
        schemas: Schemas,
        warden: Warden,
        named: Arc<[u32]>,
    ) -> Self {
        let source = backend.leases.lease((subscription, backend.clone()));
        Self {
            source,
            schemas,
            warden,
            named,
        }
    }

    fn poll_ready(&self, context: &mut Context<'_>) -> Poll<()> {
        let ready = self
            .source
            .with(|(source, _)| Ok(source.poll_ready(context)));
        // `advance` says that it is closed.
        ready.unwrap_or(Poll::Ready(()))
    }

    /// May block.
    fn advance(&self) -> Result<Option<Update>> {
        let update = self.source.with(|(source, backend)| {
            let update = source.advance().map_err(Error::of_engine)?;
            // Afterwards, so that nothing committed after a `REVOKE` gets out.
            (self.warden).check_reads(backend, &backend.engine.catalog(), &self.named)?;
            Ok(update)
        })?;
        (update.map(|update| Update::new(update, &self.schemas))).transpose()
    }
}

impl Subscription {
    pub(crate) fn new(feed: Feed, database: &Database, is_async: bool) -> Self {
        Self {
            feed,
            advancing: None,
            end: None,
            is_async,
            database: Some(database.clone()),
        }
    }

    /// The columns of [`Update::to_batch`]: `sluice_version`, `sluice_diff` and those of the query.
    pub fn schema(&self) -> SchemaRef {
        self.feed.schemas.shown.clone()
    }

    /// Blocks until the next update. After an error there are no more, and the error is repeated;
    /// [`ErrorKind::Closed`] is the clean end.
    pub fn recv(&mut self) -> Result<Update> {
        self.receive(None)
            .map(|update| update.expect("there is no deadline"))
    }

    /// As [`recv`](Self::recv), but gives `None` if nothing has changed within `timeout`.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<Update>> {
        self.receive(Instant::now().checked_add(timeout))
    }

    fn receive(&mut self, deadline: Option<Instant>) -> Result<Option<Update>> {
        loop {
            if let Some(end) = &self.end {
                return Err(end.clone());
            }
            let advanced = threads::wait_until(deadline, |context| match self.advancing {
                Some(_) => self.poll_advancing(context),
                None => self.feed.poll_ready(context).map(|()| self.feed.advance()),
            });
            match advanced {
                Some(Ok(None)) if deadline.is_none_or(|end| Instant::now() < end) => {}
                Some(Ok(update)) => return Ok(update),
                Some(Err(error)) => self.finish(error),
                None => return Ok(None),
            }
        }
    }

    fn poll_advancing(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Update>>> {
        let Some(advancing) = &mut self.advancing else {
            return Poll::Ready(Ok(None));
        };
        let advanced = ready!(advancing.poll_unpin(context));
        self.advancing = None;
        Poll::Ready(advanced.unwrap_or_else(|_| Err(Error::panicked())))
    }

    fn finish(&mut self, cause: Error) {
        self.end = Some(cause);
        self.release();
    }

    fn release(&mut self) {
        let Some(database) = self.database.take() else {
            return;
        };
        let source = self.feed.source.clone();
        if self.is_async || threads::is_in_executor() {
            threads::spawn(move || source.end());
            database.drop_without_blocking();
        } else {
            source.end();
        }
    }
}

impl Stream for Subscription {
    type Item = Result<Update>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.is_async = true;
        while self.end.is_none() {
            match ready!(self.poll_advancing(context)) {
                Ok(Some(update)) => return Poll::Ready(Some(Ok(update))),
                Ok(None) => {
                    ready!(self.feed.poll_ready(context));
                    let (feed, (sender, advancing)) = (self.feed.clone(), oneshot::channel());
                    threads::spawn(move || drop(sender.send(feed.advance())));
                    self.advancing = Some(advancing);
                }
                Err(error) => {
                    self.finish(error.clone());
                    if error.kind() != ErrorKind::Closed {
                        return Poll::Ready(Some(Err(error)));
                    }
                }
            }
        }
        Poll::Ready(None)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.release();
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription")
            .field("schema", &self.feed.schemas.shown)
            .finish_non_exhaustive()
    }
}
