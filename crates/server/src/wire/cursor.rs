//! Results that are being read, and the portals and cursors that name them.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::BufMut;
use datafusion::arrow::array::RecordBatch;
use sluicedb::{Rows, Subscription, Value};

use super::client::Client;
use super::frontend::Formats;
use super::prepared::Prepared;
use super::values::{Columns, RowWriter, columns_of};
use crate::fault::{Fault, Result};
use crate::sqlstate;

const MOST_PORTALS: usize = 100;
/// Of the plans and values of a connection's portals.
const MOST_PORTAL_BYTES: usize = 256 << 20;
/// How long a quiet subscription takes to notice that it was cancelled, or that its client has left.
const LOOK_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Cursor {
    pub(super) columns: Columns,
    source: Source,
    /// Taken from the source, and not yet sent.
    pending: VecDeque<RecordBatch>,
    /// That of a statement other than a query.
    tag: Option<String>,
}

enum Source {
    Rows(Rows),
    Subscription(Subscription),
}

pub(super) struct Sent {
    pub(super) rows: u64,
    /// Whether the result has ended.
    pub(super) is_all: bool,
}

impl Cursor {
    /// `described` tells JSON from text.
    pub(super) fn of_rows(rows: Rows, described: Option<Columns>, tag: Option<String>) -> Self {
        Self {
            columns: columns_of(&rows.schema(), described),
            source: Source::Rows(rows),
            pending: VecDeque::new(),
            tag,
        }
    }

    pub(super) fn of_subscription(subscription: Subscription) -> Self {
        Self {
            columns: columns_of(&subscription.schema(), None),
            source: Source::Subscription(subscription),
            pending: VecDeque::new(),
            tag: None,
        }
    }

    pub(super) fn tag(&self, rows: u64) -> String {
        self.tag.clone().unwrap_or_else(|| format!("SELECT {rows}"))
    }

    fn take_pending(&mut self, most: u64) -> Option<RecordBatch> {
        let batch = self.pending.pop_front()?;
        let (rows, most) = (
            batch.num_rows(),
            usize::try_from(most).unwrap_or(usize::MAX),
        );
        if rows <= most {
            return Some(batch);
        }
        self.pending.push_front(batch.slice(most, rows - most));
        Some(batch.slice(0, most))
    }
}

impl Client<'_> {
    /// Sends rows as `DataRow`s, or without formats only counts them.
    pub(super) fn send_rows(
        &mut self,
        cursor: &mut Cursor,
        formats: Option<&Formats>,
        most: Option<u64>,
        timeout: Option<Duration>,
    ) -> Result<Sent> {
        let columns = cursor.columns.clone();
        self.drain(cursor, most, timeout, |client, batch| {
            let Some(formats) = formats else {
                return Ok(());
            };
            let mut writer = RowWriter::new(batch, &columns, formats)?;
            (0..batch.num_rows()).try_for_each(|row| {
                client.stream.send_with(b'D', |out| {
                    out.put_u16(columns.len() as u16);
                    writer.write(row, out)
                })
            })
        })
    }

    /// Hands on up to `most` rows. With such a limit a subscription waits only for its first row,
    /// and for that no longer than `timeout`.
    pub(super) fn drain(
        &mut self,
        cursor: &mut Cursor,
        most: Option<u64>,
        timeout: Option<Duration>,
        mut consume: impl FnMut(&mut Self, &RecordBatch) -> Result<()>,
    ) -> Result<Sent> {
        let deadline = timeout.and_then(|own| Instant::now().checked_add(own));
        // A subscription that never pauses must still let a `FETCH ALL` end.
        let (mut rows, mut has_whole_version) = (0, false);
        while most.is_none_or(|most| rows < most) {
            // A write may have committed, and must then not be said to have failed.
            if cursor.tag.is_none() {
                self.session.seat.check()?;
            }
            if let Some(batch) = cursor.take_pending(most.map_or(u64::MAX, |most| most - rows)) {
                rows += batch.num_rows() as u64;
                consume(self, &batch)?;
                continue;
            }
            let subscription = match &mut cursor.source {
                Source::Subscription(subscription) => subscription,
                Source::Rows(source) => match source.next().transpose()? {
                    Some(batch) => {
                        cursor.pending.push_back(batch);
                        continue;
                    }
                    None => return Ok(Sent { rows, is_all: true }),
                },
            };
            if has_whole_version && most == Some(u64::MAX) {
                break;
            }
            self.session.seat.lift_deadline();
            let mut update = subscription.recv_timeout(Duration::ZERO)?;
            if update.is_none() {
                let left = deadline.map(|end| end.saturating_duration_since(Instant::now()));
                if most.is_some() && rows > 0 || left == Some(Duration::ZERO) {
                    break;
                }
                self.stream.flush()?;
                update = subscription
                    .recv_timeout(left.map_or(LOOK_INTERVAL, |own| own.min(LOOK_INTERVAL)))?;
            }
            match update {
                Some(update) => {
                    has_whole_version = update.is_last();
                    cursor
                        .pending
                        .extend([update.to_batch()].into_iter().chain(update.end_mark()));
                }
                None => self.stream.check_present()?,
            }
        }
        Ok(Sent {
            rows,
            is_all: false,
        })
    }
}

pub(super) struct Portal {
    pub(super) stage: Stage,
    pub(super) formats: Formats,
    pub(super) life: Life,
    bytes: usize,
}

pub(super) enum Stage {
    Bound(Arc<Prepared>, Vec<Value>),
    Open(Box<Cursor>),
    /// It has run, and had no rows.
    Spent,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Life {
    Transaction,
    HeldOnCommit,
    Held,
}

impl Portal {
    pub(super) fn new(stage: Stage, formats: Formats, bytes: usize) -> Self {
        let life = Life::Transaction;
        Self {
            stage,
            formats,
            life,
            bytes,
        }
    }
}

/// Portals and cursors share their names.
#[derive(Default)]
pub(super) struct Portals(HashMap<String, Portal>);

fn missing(name: &str) -> Fault {
    Fault::new(
        sqlstate::NO_SUCH_CURSOR,
        format_args!("cursor \"{name}\" does not exist"),
    )
}

impl Portals {
    pub(super) fn add(&mut self, name: &str, portal: Portal) -> Result<()> {
        if !name.is_empty() {
            let bytes = portal.bytes + self.0.values().map(|own| own.bytes).sum::<usize>();
            if self.0.contains_key(name) {
                let message = format_args!("cursor \"{name}\" already exists");
                return Err(Fault::new(sqlstate::CURSOR_EXISTS, message));
            } else if self.0.len() >= MOST_PORTALS || bytes > MOST_PORTAL_BYTES {
                let message = format!(
                    "a connection can have {MOST_PORTALS} cursors, with {MOST_PORTAL_BYTES} bytes \
                     of plans and values in all; close some"
                );
                return Err(Fault::new(sqlstate::TOO_LARGE, message));
            }
        }
        self.put_back(name, portal);
        Ok(())
    }

    pub(super) fn get(&self, name: &str) -> Result<&Portal> {
        self.0.get(name).ok_or_else(|| missing(name))
    }

    /// One that fails while it is out stays closed.
    pub(super) fn take(&mut self, name: &str) -> Result<Portal> {
        self.0.remove(name).ok_or_else(|| missing(name))
    }

    pub(super) fn put_back(&mut self, name: &str, portal: Portal) {
        self.0.insert(name.to_owned(), portal);
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn end_transaction(&mut self, has_committed: bool) {
        self.0.retain(|_, portal| {
            if has_committed && portal.life == Life::HeldOnCommit {
                portal.life = Life::Held;
            }
            portal.life == Life::Held
        });
    }
}
