//! The thread that reads the slot. It answers the server even while the engine takes nothing.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use crossbeam_channel::{Receiver, RecvTimeoutError, SendTimeoutError, Sender, bounded};
use sluicedb_connector::{Error, Result, Setup};
use sluicedb_pg_client::Event;
use tokio::sync::Notify;

use super::options::Settings;
use super::pgoutput::{self, Message};
use crate::connection::{Connection, identifier};
use crate::lsn::Lsn;

pub(super) const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// Well within any `wal_sender_timeout` that makes sense.
const STATUS_INTERVAL: Duration = Duration::from_secs(1);
const BATCH_BYTES: usize = 256 << 10;
const WAITING_BATCHES: usize = 32;
/// With so much log to go, messages are left to gather for a moment, which spares the server a
/// wake-up for each.
const BACKLOG: (u64, Duration) = (1 << 20, Duration::from_micros(500));
const SECONDS_BEFORE_2000: u64 = 946_684_800;

type Batch = Result<VecDeque<Bytes>>;

#[derive(Default)]
struct Signals {
    has_news: Notify,
    /// Until this place has been received, the server is asked how far it is.
    awaited: AtomicU64,
}

pub(super) struct Stream {
    batches: Receiver<Batch>,
    current: VecDeque<Bytes>,
    signals: Arc<Signals>,
    is_dropped: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Stream {
    /// It has the transactions that commit from `start` on.
    pub(super) fn start(
        mut connection: Connection,
        settings: &Settings,
        start: Lsn,
    ) -> Result<Self> {
        // These commands know no backslashes.
        let publication = identifier(&settings.publication).replace('\'', "''");
        connection.send(&format!(
            "START_REPLICATION SLOT {} LOGICAL {start} (proto_version '1', publication_names '{publication}')",
            identifier(&settings.slot)
        ))?;
        while !matches!(connection.next_event()?, Event::Streaming) {}
        let ((sender, batches), signals) = (bounded(WAITING_BATCHES), Arc::<Signals>::default());
        let is_dropped = connection.is_dropped.clone();
        let mut reader = Reader {
            connection,
            setup: settings.login.setup.clone(),
            sender,
            signals: signals.clone(),
            received: start,
            confirmed: Lsn::default(),
            looked_at: Instant::now(),
            told_at: Instant::now(),
        };
        let thread = thread::Builder::new()
            .name("sluice-slot".to_owned())
            .spawn(move || reader.run());
        Ok(Self {
            batches,
            current: VecDeque::new(),
            signals,
            is_dropped,
            thread: Some(thread.map_err(|cause| Error::Interrupted(cause.to_string()))?),
        })
    }

    pub(super) fn await_place(&self, place: Lsn) {
        self.signals.awaited.fetch_max(place.0, Ordering::Relaxed);
    }

    /// None if nothing comes in time.
    #[inline]
    pub(super) fn next(&mut self, patience: Duration) -> Result<Option<Bytes>> {
        if self.current.is_empty() {
            match self.batches.recv_timeout(patience) {
                Ok(batch) => self.current = batch?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(ended()),
            }
        }
        Ok(self.current.pop_front())
    }

    /// Has a message come again.
    pub(super) fn put_back(&mut self, message: Bytes) {
        self.current.push_front(message);
    }

    pub(super) async fn wait(&self) {
        if self.current.is_empty() && self.batches.is_empty() {
            self.signals.has_news.notified().await;
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.is_dropped.store(true, Ordering::Relaxed);
        self.batches = crossbeam_channel::never();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn ended() -> Error {
    Error::Interrupted("PostgreSQL has ended the stream".to_owned())
}

struct Reader {
    connection: Connection,
    setup: Setup,
    sender: Sender<Batch>,
    signals: Arc<Signals>,
    received: Lsn,
    confirmed: Lsn,
    looked_at: Instant,
    told_at: Instant,
}

impl Reader {
    fn run(&mut self) {
        let Err(cause) = self.follow();
        // What is durable by now is worth telling, if the connection still works.
        let _ = self.tell(false);
        let _ = self.sender.send(Err(cause));
        self.signals.has_news.notify_one();
    }

    fn follow(&mut self) -> Result<std::convert::Infallible> {
        let (mut batch, mut bytes) = (VecDeque::new(), 0);
        loop {
            match self.connection.next_event()? {
                Event::Copied(message) => {
                    self.note(&message)?;
                    bytes += message.len();
                    batch.push_back(message);
                }
                Event::Complete(_) | Event::Ready => return Err(ended()),
                _ => {}
            }
            if bytes < BATCH_BYTES && self.connection.client.has_message() {
                continue;
            }
            let has_backlog =
                self.signals.awaited.load(Ordering::Relaxed) > self.received.0 + BACKLOG.0;
            if !batch.is_empty() {
                self.hand_over(std::mem::take(&mut batch))?;
            }
            if has_backlog && std::mem::take(&mut bytes) < BATCH_BYTES / 4 {
                thread::sleep(BACKLOG.1);
            }
            bytes = 0;
            self.keep_in_touch()?;
        }
    }

    #[inline]
    fn note(&mut self, message: &[u8]) -> Result<()> {
        if let ([b'k', ..], _) | (_, Some(b'C')) = (message, message.get(25)) {
            match pgoutput::parse(message)? {
                Message::Keepalive { sent, wants_reply } => {
                    self.received = self.received.max(sent);
                    if wants_reply {
                        self.tell(false)?;
                    }
                }
                Message::Commit(end) => self.received = self.received.max(end),
                _ => {}
            }
        }
        Ok(())
    }

    fn hand_over(&mut self, batch: VecDeque<Bytes>) -> Result<()> {
        let mut waiting = Ok(batch);
        loop {
            match self.sender.send_timeout(waiting, LOOK_INTERVAL) {
                Ok(()) => {
                    self.signals.has_news.notify_one();
                    return Ok(());
                }
                Err(SendTimeoutError::Timeout(batch)) => waiting = batch,
                Err(SendTimeoutError::Disconnected(_)) => return Err(ended()),
            }
            self.keep_in_touch()?;
        }
    }

    fn keep_in_touch(&mut self) -> Result<()> {
        if self.looked_at.elapsed() < LOOK_INTERVAL {
            return Ok(());
        }
        self.looked_at = Instant::now();
        self.connection.check_open()?;
        let is_awaited = self.received.0 < self.signals.awaited.load(Ordering::Relaxed);
        let has_news = self.confirmed < self.received && self.durable() > self.confirmed;
        match is_awaited || has_news || self.told_at.elapsed() >= STATUS_INTERVAL {
            true => self.tell(is_awaited && !self.sender.is_full()),
            false => Ok(()),
        }
    }

    fn durable(&self) -> Lsn {
        let durable = self
            .setup
            .durable_offset()
            .as_ref()
            .and_then(Lsn::of_offset);
        // A greater one is of a server that this one has taken the place of.
        durable
            .filter(|own| *own <= self.received)
            .unwrap_or_default()
            .max(self.confirmed)
    }

    fn tell(&mut self, wants_reply: bool) -> Result<()> {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let now = since_1970.saturating_sub(Duration::from_secs(SECONDS_BEFORE_2000));
        (self.confirmed, self.told_at) = (self.durable(), Instant::now());
        (self.connection).send_copy(&pgoutput::status(
            self.received,
            self.confirmed,
            now.as_micros() as i64,
            wants_reply,
        ))
    }
}
