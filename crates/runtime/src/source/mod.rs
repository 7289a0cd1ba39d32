//! A source's thread: it replays the log into our copies of its tables, and hands over the changes.

mod buffer;
mod copies;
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

use self::copies::Copies;
pub(crate) use self::stamp::Stamped;
use crate::shared::{Shared, Thread};
use crate::{Error, Result};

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
#[derive(Default)]
struct CopyChanges {
    rows: PackedRows,
    vnodes: Vec<u8>,
}

impl CopyChanges {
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
        let connector = shared.settings.connector(&definition.connector)?.clone();
        let options = definition.connector_options().collect();
        let (report, reports) = bounded(0);
        let (tickets, requests) = watch::channel(ticket);
        let copies = Copies::new(
            shared.clone(),
            definition,
            offset.clone(),
            report,
            requests.clone(),
        );
        let thread = shared.spawn("sluice-source", copies, move |copies| {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?;
            let mut follower = Follower {
                copies,
                requests,
                ticket,
            };
            match connector
                .source(&options, offset)
                .and_then(|source| runtime.block_on(follower.follow(source)))
            {
                Ok(()) => {}
                Err(connector::Error::Engine(_)) if follower.copies.is_cancelled() => {}
                Err(connector::Error::Engine(cause)) => return Err(Error::Fault(cause)),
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
    async fn follow(&mut self, mut source: Box<dyn Source>) -> connector::Result<()> {
        let (mut reported, mut finished): (Option<Ticket>, bool) = (None, false);
        while !self.copies.is_cancelled() {
            self.ticket = *self.requests.borrow_and_update();
            if !finished {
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
        source.mark().await?;
        loop {
            let progress = source.read(self.copies).await?;
            self.copies.end_epoch(source, progress)?;
            if progress != Progress::Behind || self.copies.is_cancelled() {
                return Ok(progress);
            }
        }
    }
}
