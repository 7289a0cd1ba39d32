//! Copies members under one snapshot, over several connections.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded, unbounded};
use sluicedb_connector::{Error, Gauge, Result, SourceTables};
use sluicedb_pg_client::Event;
use sluicedb_rows::PackedRows;

use super::catalog::Member;
use super::options::Settings;
use super::rows::Rows;
use super::server::{Server, Snapshot};
use super::stream::LOOK_INTERVAL;
use super::types::Digits;
use crate::connection::{Connection, identifier, unexpected};
use crate::lsn::Lsn;

/// A larger table is copied in parts, which servers from this version on find without a scan.
const PART_PAGES: u64 = 4096;
const FIRST_VERSION_WITH_RANGES: u32 = 140_000;
/// For a table that the server has not analysed.
const GUESSED_ROWS_PER_PAGE: f64 = 60.0;
const BATCH_ROWS: u64 = 2048;

struct Part {
    member: Arc<Member>,
    statement: String,
}

/// By column, of those whose scale is open.
pub(super) type Scales = BTreeMap<u32, Digits>;

enum Delivery {
    /// Each key is followed by its row.
    Rows(u32, PackedRows),
    End(u32, Scales),
}

pub(super) struct Copy {
    pub(super) point: Lsn,
    deliveries: Receiver<Result<Delivery>>,
    /// By member: how its rows are stored, its parts that have not ended, and what they have shown.
    open: BTreeMap<u32, (Rows, usize, Scales)>,
    rows: u64,
    expected_rows: f64,
    rate: Option<u64>,
    started: Instant,
    workers: Vec<(Arc<AtomicBool>, JoinHandle<()>)>,
}

impl Copy {
    /// `first` has entered the snapshot. Each member comes with its number of rows, if that is known.
    pub(super) fn start(
        settings: &Settings,
        server: &Server,
        snapshot: &Snapshot,
        mut first: Connection,
        members: Vec<(Member, Option<f64>)>,
    ) -> Result<Self> {
        let ((queue, parts), (sender, deliveries)) =
            (unbounded(), bounded(2 * settings.copy_workers));
        let mut copy = Self {
            point: snapshot.point,
            deliveries,
            open: BTreeMap::new(),
            rows: 0,
            expected_rows: 0.0,
            rate: settings.copy_rate,
            started: Instant::now(),
            workers: Vec::new(),
        };
        for (member, rows) in members {
            let size = format!(
                "SELECT coalesce(pg_relation_size({}), 0) / current_setting('block_size')::int",
                member.oid
            );
            let pages: u64 = first.row(&size)?.unwrap_or_default().get(0)?;
            let can_split =
                server.version >= FIRST_VERSION_WITH_RANGES && settings.copy_workers > 1;
            let statements = statements(
                &member,
                if can_split { pages } else { 0 },
                settings.copy_workers as u64,
            );
            copy.expected_rows += rows.unwrap_or(pages as f64 * GUESSED_ROWS_PER_PAGE);
            copy.open.insert(
                member.oid,
                (Rows::of(&member), statements.len(), Scales::new()),
            );
            let member = Arc::new(member);
            for statement in statements {
                let member = member.clone();
                queue
                    .send(Part { member, statement })
                    .expect("its receiver is here");
            }
        }
        drop(queue);
        let mut connections = vec![first];
        while connections.len() < settings.copy_workers.min(parts.len()) {
            let mut connection = settings.login.connect()?;
            snapshot.enter(&mut connection)?;
            connections.push(connection);
        }
        let batch_rows = settings
            .copy_rate
            .map_or(BATCH_ROWS, |rate| (rate / 10).clamp(1, BATCH_ROWS));
        for mut connection in connections {
            let (parts, sender, is_dropped) =
                (parts.clone(), sender.clone(), connection.is_dropped.clone());
            let work = move || {
                let copied = parts
                    .iter()
                    .try_for_each(|part| copy_part(&mut connection, &part, batch_rows, &sender));
                copied.unwrap_or_else(|cause| sender.send(Err(cause)).unwrap_or_default());
            };
            let thread = thread::Builder::new()
                .name("sluice-copy".to_owned())
                .spawn(work);
            copy.workers.push((
                is_dropped,
                thread.map_err(|cause| Error::Interrupted(cause.to_string()))?,
            ));
        }
        Ok(copy)
    }

    pub(super) fn is_done(&self) -> bool {
        self.open.is_empty()
    }

    pub(super) fn gauge(&self) -> Gauge {
        Gauge::Copying(
            self.rows,
            (self.rows as f64 / self.expected_rows.max(1.0)).min(0.99),
        )
    }

    /// Stores some rows, or waits a moment. Returns a member that is now whole.
    pub(super) fn advance(
        &mut self,
        tables: &mut dyn SourceTables,
    ) -> Result<Option<(u32, Scales)>> {
        let due = self
            .rate
            .map(|rate| Duration::from_secs_f64(self.rows as f64 / rate as f64));
        if let Some(early) = due.and_then(|own| own.checked_sub(self.started.elapsed())) {
            thread::sleep(early.min(LOOK_INTERVAL));
            return Ok(None);
        }
        match self.deliveries.recv_timeout(LOOK_INTERVAL) {
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Error::Interrupted("a copy has ended early".to_owned()));
            }
            Ok(Err(cause)) => return Err(cause),
            Ok(Ok(Delivery::Rows(member, packed))) => {
                let rows = &self.open[&member].0;
                for at in (0..packed.len()).step_by(2) {
                    rows.put(tables, packed.row(at), packed.row(at + 1))?;
                }
                self.rows += packed.len() as u64 / 2;
            }
            Ok(Ok(Delivery::End(member, scales))) => {
                let (_, parts, all) = self.open.get_mut(&member).expect("it has a part");
                scales
                    .into_iter()
                    .for_each(|(id, own)| all.entry(id).or_default().widen(own));
                *parts -= 1;
                if *parts == 0 {
                    return Ok(self.open.remove(&member).map(|own| (member, own.2)));
                }
            }
        }
        Ok(None)
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        self.workers
            .iter()
            .for_each(|own| own.0.store(true, Ordering::Relaxed));
        self.deliveries = crossbeam_channel::never();
        self.workers
            .drain(..)
            .for_each(|own| own.1.join().unwrap_or_default());
    }
}

/// One for each part.
fn statements(member: &Member, pages: u64, workers: u64) -> Vec<String> {
    let columns: Vec<String> = member.kept().map(|own| identifier(&own.name)).collect();
    let (columns, only) = (
        columns.join(", "),
        if member.has_partitions { "" } else { "ONLY " },
    );
    let filter = member.filter.as_deref().unwrap_or("true");
    let size = PART_PAGES.max(pages / (4 * workers));
    let count = (pages / size).max(1);
    let statement = |part: u64| {
        let from = (part > 0).then(|| format!(" AND ctid >= '({},0)'", part * size));
        let to = (part + 1 < count).then(|| format!(" AND ctid < '({},0)'", (part + 1) * size));
        let range: String = from.into_iter().chain(to).collect();
        format!(
            "COPY (SELECT {columns} FROM {only}{} WHERE ({filter}){range}) TO STDOUT",
            member.full_name
        )
    };
    (0..count).map(statement).collect()
}

fn copy_part(
    connection: &mut Connection,
    part: &Part,
    batch_rows: u64,
    sender: &Sender<Result<Delivery>>,
) -> Result<()> {
    let (member, rows, mut scales) = (&part.member, Rows::of(&part.member), Scales::new());
    let deliver = |own: Delivery| {
        sender
            .send(Ok(own))
            .map_err(|_| Error::Engine("it is being closed".to_owned()))
    };
    let (columns, mut packed) = (member.kept().collect::<Vec<_>>(), PackedRows::default());
    let (mut row, mut key, mut scratch) = (Vec::new(), Vec::new(), Vec::new());
    connection.send(&part.statement)?;
    loop {
        // The server sends each row as one message.
        let line = match connection.next_event()? {
            Event::Copied(line) => line,
            Event::Ready => break,
            _ => continue,
        };
        let line = line
            .strip_suffix(b"\n")
            .ok_or_else(|| unexpected("a copied row has no end"))?;
        let (mut start, has_escapes) = (0, memchr::memchr(b'\\', line).is_some());
        let mut ends = memchr::memchr_iter(b'\t', line).chain([line.len()]);
        row.clear();
        for column in &columns {
            let end = ends
                .next()
                .ok_or_else(|| unexpected("a copied row is too short"))?;
            let value = match &line[std::mem::replace(&mut start, end + 1)..end] {
                b"\\N" => continue,
                value if has_escapes => unescape(value, &mut scratch),
                value => value,
            };
            if column.has_open_scale {
                scales
                    .entry(column.id)
                    .or_default()
                    .widen(Digits::of(value));
            }
            column.form.write(column.id, value, &mut row);
        }
        key.clear();
        rows.write_key(&row, &mut key)?;
        packed.push(&key, 1);
        packed.push(&row, 1);
        if packed.len() as u64 >= 2 * batch_rows || packed.fills_batch() {
            deliver(Delivery::Rows(member.oid, std::mem::take(&mut packed)))?;
        }
    }
    deliver(Delivery::Rows(member.oid, packed))?;
    deliver(Delivery::End(member.oid, scales))
}

/// `COPY TO` writes no octal or hexadecimal escapes.
fn unescape<'a>(text: &[u8], out: &'a mut Vec<u8>) -> &'a [u8] {
    let mut bytes = text.iter().copied();
    out.clear();
    while let Some(byte) = bytes.next() {
        out.push(match (byte == b'\\').then(|| bytes.next()).flatten() {
            Some(b'b') => 0x08,
            Some(b'f') => 0x0c,
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b't') => b'\t',
            Some(b'v') => 0x0b,
            Some(other) => other,
            None => byte,
        });
    }
    out
}
