//! Looks at the rows of many blocks at once, on several threads.
//!
//! A window of the file is cut into shares. Each thread guesses where the first block of a share
//! starts, and a guess counts only if the share before ends exactly there. Threads report no errors:
//! whatever they don't pass stays in the input, where reading it in order finds the cause.

use std::io::Read;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::inflate::Inflater;
use super::{Counts, Reader, count_rows, frames};
use crate::block::{FIXHEADER_BYTES, Fixheader, PLAIN_MAGIC};
use crate::{Limits, Result, Row};

const THREADS_MAX: usize = 8;
const WINDOW_BYTES: usize = 4 << 20;
const SHARES: usize = 32;
const SHARE_BYTES_MIN: usize = 512;
/// A block that holds more is read in order, so that threads don't multiply the memory it takes.
const DECODED_BYTES_MAX: usize = 2 << 20;

/// Consecutive blocks as they are stored. Each has a good checksum and holds whole transactions.
#[derive(Debug, Clone, Copy)]
#[doc(hidden)]
pub struct Stretch<'a> {
    bytes: &'a [u8],
    counts: Counts,
}

impl<'a> Stretch<'a> {
    /// The blocks, with their headers.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The number of transactions.
    pub fn transactions(&self) -> u64 {
        self.counts.transactions
    }

    /// The number of rows.
    pub fn rows(&self) -> u64 {
        self.counts.rows
    }
}

pub(super) struct Workers {
    each: Vec<Worker>,
    /// The offset in the file before which they are not asked again.
    idle_until: u64,
}

impl Workers {
    pub(super) fn new(threads: usize) -> Self {
        let (count, idle_until) = match threads {
            0 | 1 => (0, u64::MAX),
            _ => (threads.min(THREADS_MAX), 0),
        };
        Self {
            each: (0..count).map(|_| Worker::default()).collect(),
            idle_until,
        }
    }

    /// What `check` passes, in the file's order. Once a share fails, no further ones are begun.
    fn run<S: Send>(
        &mut self,
        shares: usize,
        check: impl Fn(&mut Worker, usize) -> Option<Passed<S>> + Sync,
    ) -> Vec<Passed<S>> {
        let next = AtomicUsize::new(0);
        let work = |worker: &mut Worker| {
            let mut passed = Vec::new();
            loop {
                let share = next.fetch_add(1, Ordering::Relaxed);
                match (share < shares).then(|| check(worker, share)).flatten() {
                    Some(outcome) => passed.push(outcome),
                    None => break,
                }
            }
            next.store(shares, Ordering::Relaxed);
            passed
        };
        let (own, others) = self.each.split_first_mut().expect("there are at least two");
        let mut passed = thread::scope(|scope| {
            // If a thread can't be had, the others just have more to do.
            let start = |worker| thread::Builder::new().spawn_scoped(scope, || work(worker));
            let threads: Vec<_> = others.iter_mut().flat_map(start).collect();
            let mut passed = work(own);
            for thread in threads {
                let outcome = thread.join();
                passed.extend(outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            passed
        });
        passed.sort_by_key(|passed| passed.place.start);
        passed
    }
}

#[derive(Default)]
struct Worker {
    inflater: Inflater,
    decoded: Vec<u8>,
}

/// The blocks that start in one share, up to the first that is damaged or leaves the window.
struct Passed<S> {
    place: Range<usize>,
    last_block: usize,
    counts: Counts,
    state: S,
}

impl Worker {
    fn check<S>(
        &mut self,
        window: &[u8],
        share: Range<usize>,
        limits: Limits,
        mut state: S,
        accept: &impl Fn(&mut S, &Row<'_>) -> bool,
    ) -> Option<Passed<S>> {
        let looks_like_block = |at: &usize| {
            let head = window[*at..].first_chunk();
            head.is_some_and(|head| head[0] == PLAIN_MAGIC[0] && Fixheader::parse(head).is_ok())
        };
        let start = share.clone().find(looks_like_block).unwrap_or(share.end);
        let (mut at, mut last_block, mut counts) = (start, start, Counts::default());
        while at < share.end
            && let Some(header) = frames::whole_block(&window[at..], limits.block_bytes)
        {
            let mut payload = &window[at..][FIXHEADER_BYTES..header.block_len()];
            if header.is_compressed {
                self.decoded.clear();
                let limit = limits.decoded_bytes.min(DECODED_BYTES_MAX);
                (self.inflater.append(payload, &mut self.decoded, limit)).ok()?;
                payload = &self.decoded;
            }
            let found = count_rows(
                payload,
                limits.nesting,
                #[inline(always)]
                |row| accept(&mut state, row),
            );
            let found = found.filter(|found| found.rows > 0)?;
            counts.transactions += found.transactions;
            counts.rows += found.rows;
            last_block = at;
            at += header.block_len();
        }
        Some(Passed {
            place: start..at,
            last_block,
            counts,
            state,
        })
    }
}

impl<R: Read> Reader<R> {
    /// Passes over blocks on several [threads](crate::ReadOptions::threads), for as long as `accept`
    /// takes every row.
    ///
    /// The blocks are divided into stretches, each with a clone of `blank` that `accept` can note
    /// things in. `take` then gets them in the file's order, and can refuse one by returning false.
    ///
    /// This may stop anywhere, and does nothing with one thread or in the middle of a block. What it
    /// leaves, damage included, is read by the other methods as if it had never been looked at. So
    /// call it before each of those calls; that costs next to nothing where it cannot help.
    #[inline(always)]
    #[doc(hidden)]
    pub fn pass_stretches<S: Clone + Send + Sync>(
        &mut self,
        blank: &S,
        accept: impl Fn(&mut S, &Row<'_>) -> bool + Sync,
        mut take: impl FnMut(Stretch<'_>, S) -> Result<bool>,
    ) -> Result<()> {
        while self.input.offset() >= self.workers.idle_until
            && self.next == self.end
            && !self.transaction.is_open
            && !self.is_after_damage()
        {
            self.pass_window(blank, &accept, &mut take)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn pass_window<S: Clone + Send + Sync>(
        &mut self,
        blank: &S,
        accept: &(impl Fn(&mut S, &Row<'_>) -> bool + Sync),
        take: &mut impl FnMut(Stretch<'_>, S) -> Result<bool>,
    ) -> Result<()> {
        self.input.read_ahead(WINDOW_BYTES);
        let (offset, limits) = (self.input.offset(), self.limits);
        let available = self.input.available();
        let window = &available[..available.len().min(WINDOW_BYTES)];
        let window_end = offset + window.len() as u64;
        self.workers.idle_until = window_end + 1;
        let share_bytes = window.len().div_ceil(SHARES).max(SHARE_BYTES_MIN);
        let shares = window.len().div_ceil(share_bytes);
        if shares < 2 {
            return Ok(());
        }
        let passed = self.workers.run(shares, |worker, share| {
            let share = share * share_bytes..window.len().min((share + 1) * share_bytes);
            worker.check(window, share, limits, blank.clone(), accept)
        });

        let (mut reached, mut outcome) = (0, Ok(true));
        for passed in passed {
            // Such a share lies inside a long block, which a share before it has taken.
            if passed.place.is_empty() || passed.place.start < reached {
                continue;
            }
            if passed.place.start > reached {
                break;
            }
            let (bytes, counts) = (&window[passed.place.clone()], passed.counts);
            outcome = take(Stretch { bytes, counts }, passed.state);
            if !matches!(outcome, Ok(true)) {
                break;
            }
            reached = passed.place.end;
            self.block.offset = offset + passed.last_block as u64;
            self.ending = None;
        }
        // After an early stop the next one is likely near, and looking twice would not pay.
        if reached > window.len() / 2 {
            self.workers.idle_until = 0;
        }
        self.input.consume(reached);
        outcome.map(drop)
    }
}
