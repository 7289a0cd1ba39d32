//! A query's current result and then its changes, computed on the subscriber's own thread.

mod net;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll};

use sluicedb_flow::{EphemeralState, FlowTransaction, Params};
use sluicedb_operators::{InlineJob, Job};
use sluicedb_rows::{ChangeBatch, ColumnType, PackedRows};
use sluicedb_store::{MemoryStore, Store};

use self::net::Net;
use crate::bus::{Bus, Cursor};
use crate::definitions::Definitions;
use crate::error::refuse;
use crate::input::{Input, Projection};
use crate::reader::StoredRows;
use crate::shared::Shared;
use crate::{Error, Reader, Result, Settings};

/// Some of the changes of one version.
#[derive(Clone, Debug)]
pub struct Update {
    /// The commit or epoch.
    pub version: u64,
    /// Net changes. There are none only if the first result is empty, or has just ended.
    pub changes: ChangeBatch,
    /// Whether this is part of the result as it was at the start.
    pub is_initial: bool,
    /// Whether the version ends here.
    pub is_last: bool,
}

/// Where a subscription begins.
pub(crate) struct Start {
    pub(crate) bus: Arc<Bus>,
    pub(crate) cursor: Cursor,
    /// Reads the cursor's version.
    pub(crate) reader: Reader,
}

/// A running subscription. It stores nothing and holds no thread.
pub struct Subscription {
    bus: Arc<Bus>,
    cursor: Cursor,
    job: InlineJob,
    is_stateless: bool,
    projections: Vec<Projection>,
    flow: FlowTransaction,
    net: Net,
    /// The relations still to be read for the first result, the next one last.
    unread: Option<Vec<(u32, StoredRows)>>,
    ready: VecDeque<Update>,
    failure: Option<Error>,
    memory: Memory,
    settings: Arc<Settings>,
}

impl Subscription {
    pub(crate) fn new(
        shared: &Shared,
        job: &Job,
        types: Vec<ColumnType>,
        start: Start,
        after: Option<u64>,
    ) -> Result<Self> {
        let (Start { bus, reader, .. }, mut cursor) = (&start, start.cursor.clone());
        let inline = InlineJob::unstored(job)?;
        let projections = inline.scans().map(|(relation, columns)| {
            Projection::new(&reader.definitions, &shared.settings, relation, columns)
        });
        let projections = projections.collect::<Result<_>>()?;
        let stored = |&id: &u32| Ok((id, reader.stored_rows(id, None)?));
        let unread = cursor
            .relations
            .iter()
            .rev()
            .map(stored)
            .collect::<Result<_>>()?;
        if let Some(after) = after {
            if !job.is_stateless() {
                return refuse(
                    "AFTER works on one table or view, not on joins or groups, whose state is not kept; \
                     create a materialized view and subscribe to that",
                );
            }
            bus.rewind(&mut cursor, after)?;
        }
        let params = Params::at(MemoryStore::new().snapshot()?).cache(shared.cache.clone());
        bus.join(&cursor);
        Ok(Self {
            bus: bus.clone(),
            cursor,
            job: inline,
            is_stateless: job.is_stateless(),
            projections,
            flow: FlowTransaction::ephemeral(params, EphemeralState::default()),
            net: Net::new(types),
            unread: after.is_none().then_some(unread),
            ready: VecDeque::new(),
            failure: None,
            settings: shared.settings.clone(),
            memory: Memory {
                total: shared.subscription_bytes.clone(),
                limit: shared.settings.subscription_bytes,
                own: 0,
            },
        })
    }

    /// Ready when [`Self::advance`] has something to do. It never blocks.
    pub fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if self.unread.is_some() || self.failure.is_some() || !self.ready.is_empty() {
            return Poll::Ready(());
        }
        let news = self.bus.poll(&mut self.cursor, Some(context.waker()));
        news.map(drop)
    }

    /// The next update, if there is one yet. It may compute and read the disk. An error is final.
    pub fn advance(&mut self) -> Result<Option<Update>> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        while self.ready.is_empty() {
            let worked = match self.unread {
                Some(_) => self.read_first_result().map(|()| true),
                None => self.take_news(),
            };
            if !worked.inspect_err(|error| self.failure = Some(error.clone()))? {
                break;
            }
        }
        Ok(self.ready.pop_front())
    }

    /// Reads one more batch of stored rows.
    fn read_first_result(&mut self) -> Result<()> {
        let Some((relation, stored)) = self.unread.iter_mut().flatten().last() else {
            self.unread = None;
            self.end_step()?;
            return self.release(true, true);
        };
        let relation = *relation;
        let Some(rows) = stored.read(PackedRows::fills_batch)? else {
            self.unread.as_mut().and_then(Vec::pop);
            return Ok(());
        };
        for input in Input::batches_of(&Arc::new(rows)) {
            self.push(relation, &input)?;
        }
        self.end_step()?;
        // Where there is state, later rows may take back what these gave.
        match self.is_stateless {
            true => self.release(true, false),
            false => Ok(()),
        }
    }

    fn take_news(&mut self) -> Result<bool> {
        let Poll::Ready(news) = self.bus.poll(&mut self.cursor, None) else {
            return Ok(false);
        };
        let (news, relations) = (news?, &self.cursor.relations);
        if let Some((_, trouble)) = news.troubles.iter().find(|own| relations.contains(&own.0)) {
            return Err(trouble.clone());
        }
        self.cursor.seen = news.version;
        for (relation, input, definitions) in &news.changes {
            self.refit(*relation, definitions)?;
            self.push(*relation, input)?;
        }
        self.end_step()?;
        self.release(false, true)?;
        Ok(true)
    }

    /// Follows a view that has been replaced to where its columns are now.
    fn refit(&mut self, relation: u32, definitions: &Definitions) -> Result<()> {
        for (projection, (_, columns)) in self.projections.iter_mut().zip(self.job.scans()) {
            if projection.relation == relation && !projection.fits(definitions) {
                *projection = Projection::new(definitions, &self.settings, relation, columns)?;
            }
        }
        Ok(())
    }

    fn push(&mut self, relation: u32, input: &Input) -> Result<()> {
        for (scan, projection) in self.projections.iter().enumerate() {
            if projection.relation == relation {
                let batch = projection.read(input, &mut self.net.failures)?;
                self.job.push(scan, batch, &mut self.net)?;
            }
        }
        Ok(())
    }

    fn end_step(&mut self) -> Result<()> {
        self.job.finish(&mut self.flow, &mut self.net)?;
        if self.is_stateless {
            return Ok(());
        }
        self.flow.merge_state()?;
        self.memory.set(self.flow.state_bytes() + self.net.bytes)
    }

    /// Makes updates of what has been computed.
    fn release(&mut self, is_initial: bool, ends_version: bool) -> Result<()> {
        if let Some((cause, _)) = self.net.failures.iter().find(|(_, weight)| *weight > 0) {
            return Err(Error::FailingRow(format!(
                "the subscription has a failing row: {cause}"
            )));
        }
        let mut batches = self.net.take()?;
        if batches.is_empty() && is_initial && ends_version {
            batches.push(self.net.no_changes()?);
        }
        let count = batches.len();
        self.ready
            .extend((1..).zip(batches).map(|(number, changes)| Update {
                version: self.cursor.seen,
                changes,
                is_initial,
                is_last: ends_version && number == count,
            }));
        self.memory.set(self.flow.state_bytes())
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.bus.leave(&self.cursor);
    }
}

/// One subscription's part of the memory that all share.
struct Memory {
    total: Arc<AtomicUsize>,
    limit: usize,
    own: usize,
}

impl Memory {
    fn set(&mut self, bytes: usize) -> Result<()> {
        let before = std::mem::replace(&mut self.own, bytes);
        let growth = bytes.wrapping_sub(before);
        let total = (self.total.fetch_add(growth, Ordering::Relaxed)).wrapping_add(growth);
        if bytes > before && total > self.limit {
            return Err(Error::TooLarge(format!(
                "the state of all subscriptions may take {} bytes; raise the memory limit, or create a materialized view and subscribe to that",
                self.limit
            )));
        }
        Ok(())
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.total.fetch_sub(self.own, Ordering::Relaxed);
    }
}
