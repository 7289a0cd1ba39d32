//! The thread that flushes and compacts.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use sluicedb_archive::{Error, Result};

use crate::engine::Engine;
use crate::flush::BUFFER_ENTRIES;

/// How long after its last write a buffer is flushed. A failure is tried again after as long.
const IDLE: Duration = Duration::from_secs(10);
/// How long after the last late row the runs of a slice are merged.
const SETTLED: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Call {
    #[default]
    None,
    Work,
    Stop,
}

#[derive(Default)]
struct Bell(Mutex<Call>, Condvar);

/// An engine with its thread.
pub(crate) struct Running {
    pub(crate) engine: Arc<Engine>,
    bell: Arc<Bell>,
    thread: Option<JoinHandle<()>>,
}

impl Running {
    pub(crate) fn start(engine: Engine) -> Result<Self> {
        let (engine, bell) = (Arc::new(engine), Arc::<Bell>::default());
        let shared = (engine.clone(), bell.clone());
        let builder = thread::Builder::new().name("sluicedb-archive".to_owned());
        let thread = builder.spawn(move || work(&shared.0, &shared.1));
        let thread =
            thread.map_err(|cause| Error::Storage(format!("cannot start a thread: {cause}")))?;
        let thread = Some(thread);
        Ok(Self {
            engine,
            bell,
            thread,
        })
    }

    pub(crate) fn wake_if_due(&self) {
        let tables = self.engine.tables();
        if tables
            .iter()
            .map(|(_, own)| own.buffered_bytes())
            .sum::<usize>()
            >= self.engine.buffer_bytes()
            || tables
                .iter()
                .any(|(_, own)| own.buffer.len() >= BUFFER_ENTRIES)
        {
            self.ring(Call::Work);
        }
    }

    fn ring(&self, call: Call) {
        *self.bell.0.lock() = call;
        self.bell.1.notify_one();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.ring(Call::Stop);
        if let Some(thread) = self.thread.take() {
            thread.join().ok();
        }
    }
}

fn work(engine: &Engine, bell: &Bell) {
    let mut retries = false;
    loop {
        let is_busy = step(engine, retries);
        let mut call = bell.0.lock();
        retries = !is_busy && *call == Call::None && bell.1.wait_for(&mut call, IDLE).timed_out();
        if std::mem::take(&mut *call) == Call::Stop {
            break;
        }
    }
    for (tenant, stored) in engine.tables() {
        // What fails stays in the buffer, which is durable.
        engine.flush(&tenant, &stored.header.table.name).ok();
    }
}

/// Does the most urgent thing. False if there is none, or it fails.
fn step(engine: &Engine, retries: bool) -> bool {
    let turn = engine.rewriting.lock();
    let mut tables = engine.tables();
    let is_full = tables
        .iter()
        .map(|(_, own)| own.buffered_bytes())
        .sum::<usize>()
        >= engine.buffer_bytes();
    tables.retain(|(_, own)| retries || !engine.failing.lock().contains(&own.header.id));
    tables.sort_by_key(|(_, own)| std::cmp::Reverse(own.buffered_bytes()));
    let mut due = tables.iter().filter(|(_, own)| {
        !own.buffer.is_empty()
            && (is_full || own.buffer.len() >= BUFFER_ENTRIES || own.written.elapsed() >= IDLE)
    });
    let is_done = due.any(|(tenant, stored)| engine.flush_some(tenant, stored).is_ok())
        || tables.iter().any(|(tenant, stored)| {
            let mut settled = stored.slices.iter().filter(|(_, runs)| {
                runs.len() > 1 && runs.iter().all(|run| run.written.elapsed() >= SETTLED)
            });
            (settled.next())
                .is_some_and(|(&start, _)| engine.compact_slice(tenant, stored, start).is_ok())
        });
    MutexGuard::unlock_fair(turn);
    is_done
}
