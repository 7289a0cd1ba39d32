//! A source's thread: it replays the log into our copies of its tables, and hands over the changes.

mod batches;
mod buffer;
mod copies;
mod host;
mod resync;
mod stamp;

use std::collections::BTreeMap;
use std::sync::Arc;

use crossbeam_channel::{Receiver, bounded};
use sluicedb_catalog::SourceTable;
use sluicedb_connector::{self as connector, Offset, Progress, Source};
use sluicedb_flow::{FlowNodeId, Merge, Pending, TableLayout};
use sluicedb_graph::VnodeCount;
use sluicedb_rows::PackedRows;
use tokio::sync::watch;

pub(crate) use self::batches::{rejections, watermark};
use self::copies::Copies;
use self::host::SourceHost;
pub(crate) use self::stamp::Stamped;
use crate::shared::{Shared, Thread};
use crate::{Error, Result, connecting};

/// One thread writes all of a copy; vnodes only keep its merges and scans small. Each fits a byte.
const COPY_VNODES: VnodeCount = VnodeCount::DEFAULT;

pub(crate) fn table_layout(id: u32) -> TableLayout {
    TableLayout::new(FlowNodeId::new(id), Merge::Latest, COPY_VNODES.get())
}

/// Counts the requests to catch up. A source that has seen one reads all that its input held then.
pub(crate) type Ticket = u64;

pub(crate) enum Report {
    /// Part of a transaction that is too large to hold. More of it follows.
    Spill(Chunk),
    /// Whole transactions, or the end of a spilled one.
    Epoch {
        chunk: Chunk,
        offset: Option<Offset>,
        /// All the source's tables, if any has come, gone or been declared anew.
        tables: Option<Declared>,
    },
    Reached(Ticket),
    /// The last report. What was spilled since the last epoch is void.
    Failed(Ticket, connector::Error),
}

pub(crate) struct Chunk {
    /// The net changes to declared tables, by relation.
    pub(crate) changes: Vec<(u32, Arc<PackedRows>)>,
    pub(crate) vnodes: Vnodes,
    pub(crate) writes: Arc<Pending>,
}

/// A source's tables, and the number of requests to copy afresh that they answer.
pub(crate) type Declared = (BTreeMap<u64, SourceTable>, u32);

/// By relation, the vnode of the copy in which each changed row lies.
pub(crate) type Vnodes = BTreeMap<u32, Vec<u8>>;

/// The changes to one copy.
struct CopyChanges {
    rows: PackedRows,
    vnodes: Vec<u8>,
}

impl CopyChanges {
    fn new(holds_batches: bool) -> Self {
        Self {
            rows: PackedRows::new(holds_batches),
            vnodes: Vec::new(),
        }
    }

    #[inline]
    fn push(&mut self, vnode: usize, row: &[u8], weight: i64) {
        self.rows.push(row, weight);
        self.vnodes.push(vnode as u8);
    }
}

/// Dropping it ends the thread, and voids the reports that were not taken.
pub(crate) struct RunningSource {
    /// Closes first, so that a thread which can't report knows why.
    tickets: watch::Sender<Ticket>,
    pub(crate) reports: Receiver<Report>,
    _thread: Thread,
}

impl RunningSource {
    /// Starts from what is published, which must be all that the source has had committed.
    pub(crate) fn start(
        shared: &Arc<Shared>,
        definition: &sluicedb_catalog::Source,
        ticket: Ticket,
    ) -> Result<Self> {
        let is_resync = definition.resyncs_asked != definition.resyncs_done;
        let offset = shared.state().offset(definition.id)?.filter(|_| !is_resync);
        let connector = shared.settings.connector(&definition.connector).cloned();
        let (report, reports) = bounded(0);
        let (tickets, requests) = watch::channel(ticket);
        let host = SourceHost::new(shared, definition, requests.clone());
        let setup = shared.source_setup(definition, Some(Arc::new(host)));
        let copies = Copies::new(
            shared.clone(),
            definition,
            offset.clone(),
            report,
            requests.clone(),
        );
        let engine = shared.clone();
        let thread = shared.spawn("sluice-source", copies, move |copies| {
            let runtime = connecting::runtime()?;
            let mut follower = Follower {
                copies,
                requests,
                ticket,
            };
            match connector
                .map_err(|cause| connector::Error::Stopped(cause.to_string()))
                .and_then(|connector| connector.source(&setup, offset))
                .and_then(|source| runtime.block_on(follower.follow_until_closed(source)))
            {
                Ok(()) => {}
                Err(connector::Error::Engine(_)) if follower.copies.is_cancelled() => {}
                Err(connector::Error::Engine(cause)) => {
                    return engine.blame_outage(Err(Error::Fault(cause)));
                }
                Err(error) => follower
                    .copies
                    .report(Report::Failed(follower.ticket, error))
                    .unwrap_or_default(),
            }
            Ok(())
        })?;
        Ok(Self {
            tickets,
            reports,
            _thread: thread,
        })
    }

    /// Has the connector of a dropped source free what that held. Says what it could not.
    pub(crate) fn release(
        shared: &Shared,
        definition: &sluicedb_catalog::Source,
    ) -> Result<Option<String>> {
        let Ok(connector) = shared.settings.connector(&definition.connector) else {
            return Ok(None);
        };
        // The coordinator waits meanwhile.
        const PATIENCE: std::time::Duration = std::time::Duration::from_secs(10);
        let deadline = connecting::Deadline(std::time::Instant::now() + PATIENCE);
        let setup = shared.source_setup(definition, Some(Arc::new(deadline)));
        let outcome = connecting::runtime()?.block_on(connector.release_source(&setup));
        Ok(outcome
            .err()
            .map(|cause| format!("source \"{}\": {cause}", definition.name)))
    }

    pub(crate) fn request(&self, ticket: Ticket) {
        self.tickets.send_replace(ticket);
    }
}

struct Follower<'a> {
    copies: &'a mut Copies,
    requests: watch::Receiver<Ticket>,
    ticket: Ticket,
}

impl Follower<'_> {
    async fn follow_until_closed(&mut self, source: Box<dyn Source>) -> connector::Result<()> {
        let mut requests = self.requests.clone();
        tokio::select! {
            outcome = self.follow(source) => outcome,
            _ = requests.wait_for(|_| false) => Ok(()),
        }
    }

    async fn follow(&mut self, mut source: Box<dyn Source>) -> connector::Result<()> {
        let (mut reported, mut finished): (Option<Ticket>, bool) = (None, false);
        while !self.copies.is_cancelled() {
            self.ticket = *self.requests.borrow_and_update();
            if !finished {
                match reported == Some(self.ticket) {
                    true => source.mark_arrived().await?,
                    false => source.mark().await?,
                }
                finished = self.catch_up(&mut *source).await? == Progress::Finished;
            }
            if reported.replace(self.ticket) != Some(self.ticket) {
                self.copies.report(Report::Reached(self.ticket))?;
            }
            tokio::select! {
                _ = self.requests.changed() => {}
                () = source.wait(), if !finished => {}
            }
        }
        Ok(())
    }

    async fn catch_up(&mut self, source: &mut dyn Source) -> connector::Result<Progress> {
        loop {
            let progress = source.read(self.copies).await?;
            self.copies.end_epoch(source, progress)?;
            if progress != Progress::Behind || self.copies.is_cancelled() {
                return Ok(progress);
            }
        }
    }
}
