//! The writes and reads that both stores are given, and their right answers.

use std::cell::OnceCell;
use std::ops::{Deref, Range};
use std::rc::Rc;
use std::thread;
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use sluicedb_store::Direction::{self, Forward, Reverse};

use super::subject::{Reader, Subject};
use crate::Result;
use crate::measure::{Usage, own_cpu_time};

pub(super) const BATCH_KEYS: usize = 1000;
pub(super) const VALUE_BYTES: usize = 64;
const SHORT_SCAN_KEYS: u32 = 10;

pub(super) type Key = [u8; 16];
pub(super) type Value = [u8; VALUE_BYTES];
pub(super) type Phase<'a> = Box<dyn FnOnce() -> Result<Usage> + 'a>;
type Reading<'a, R> = Box<dyn FnOnce(&R) -> Result + 'a>;

/// Keys are in the order of their numbers.
fn key(number: u32) -> Key {
    let mut key = *b"table/orders....";
    key[12..].copy_from_slice(&number.to_be_bytes());
    key
}

fn value(number: u32, round: u8) -> Value {
    let mut value = [round; VALUE_BYTES];
    value[..4].copy_from_slice(&number.to_be_bytes());
    value
}

pub(super) struct Workload {
    /// Every key's number, in random order: once for writing and once for reading.
    written: Vec<u32>,
    read: Vec<u32>,
}

impl Workload {
    pub(super) fn new(keys: u32) -> Self {
        let mut random = StdRng::seed_from_u64(1);
        let [written, read] = [(); 2].map(|()| {
            let mut numbers = Vec::from_iter(0..keys);
            numbers.shuffle(&mut random);
            numbers
        });
        Self { written, read }
    }

    /// The phases, to be run in order. Each has its label, and gives its times.
    pub(super) fn phases<'a, S: Subject>(&'a self, store: &'a S) -> Vec<(String, Phase<'a>)> {
        let (written, keys) = (&self.written[..], self.written.len() as u32);
        let [some, few] = [5, 25].map(|divisor| &self.read[..self.read.len() / divisor]);
        let half = &written[..written.len() / 2];
        let range_from = move |start: u32| start..keys.min(start + SHORT_SCAN_KEYS);
        let mut phases: Vec<(String, Phase)> = Vec::new();
        for (label, round) in [("write every key", 1), ("write every key again", 2)] {
            let phase = move || measure(|| write(store, written, round));
            phases.push((label.into(), Box::new(phase)));
        }

        let mut reading = |label: String, read: Reading<'a, S::Reader>| {
            phases.push((
                label,
                Box::new(move || measure(|| read(&store.snapshot()?))),
            ));
        };
        reading(
            format!("read {} keys", some.len()),
            Box::new(move |reader| get(reader, some, 2)),
        );
        for (way, direction) in [("forwards", Forward), ("backwards", Reverse)] {
            reading(
                format!("scan all keys {way}"),
                Box::new(move |reader| scan(reader, 0..keys, direction, 2)),
            );
        }
        reading(
            format!("scan {} ranges of {SHORT_SCAN_KEYS} keys", few.len()),
            Box::new(move |reader| {
                (few.iter()).try_for_each(|&start| scan(reader, range_from(start), Forward, 2))
            }),
        );
        reading(
            format!("stop {} scans after {SHORT_SCAN_KEYS} keys", few.len()),
            Box::new(move |reader| {
                few.iter().try_for_each(|&start| {
                    let entries = reader.scan(key(start), key(keys), Forward);
                    check(entries.take(range_from(start).len()), range_from(start), 2)
                })
            }),
        );

        let old = Rc::new(OnceCell::new());
        let kept = Rc::clone(&old);
        let overwrite = move || {
            _ = kept.set(store.retain()?);
            let usage = measure(|| write(store, half, 3))?;
            get(&store.snapshot()?, &half[..half.len() / 100], 3).and(Ok(usage))
        };
        phases.push((
            "keep a version, write half the keys".into(),
            Box::new(overwrite),
        ));
        let mut reading_old = |label: String, read: Reading<'a, S::Reader>| {
            let old = Rc::clone(&old);
            let phase = move || measure(|| read(old.get().expect("an earlier phase has set it")));
            phases.push((label, Box::new(phase)));
        };
        reading_old(
            format!("read {} keys of that version", few.len()),
            Box::new(move |reader| get(reader, few, 2)),
        );
        reading_old(
            "scan all keys of that version".into(),
            Box::new(move |reader| scan(reader, 0..keys, Forward, 2)),
        );
        phases
    }
}

/// The CPU time includes the flushes and compactions that `work` leaves behind, which are waited for.
fn measure(work: impl FnOnce() -> Result) -> Result<Usage> {
    let mut usage = Usage::of_call(work)?;
    loop {
        let before = own_cpu_time()?;
        thread::sleep(Duration::from_millis(100));
        let spent = own_cpu_time()? - before;
        if spent < Duration::from_millis(2) {
            return Ok(usage);
        }
        usage.cpu += spent;
    }
}

fn write(store: &impl Subject, numbers: &[u32], round: u8) -> Result {
    for batch in numbers.chunks(BATCH_KEYS) {
        store.write(
            batch
                .iter()
                .map(|&number| (key(number), value(number, round))),
        )?;
    }
    store.sync()
}

fn get(reader: &impl Reader, numbers: &[u32], round: u8) -> Result {
    for &number in numbers {
        if reader.get(&key(number))?.as_deref() != Some(&value(number, round)) {
            return Err(format!("key {number} has a wrong value").into());
        }
    }
    Ok(())
}

fn scan(reader: &impl Reader, numbers: Range<u32>, direction: Direction, round: u8) -> Result {
    let entries = reader.scan(key(numbers.start), key(numbers.end), direction);
    match direction {
        Forward => check(entries, numbers, round),
        Reverse => check(entries, numbers.rev(), round),
    }
}

fn check<B: Deref<Target = [u8]>>(
    mut entries: impl Iterator<Item = Result<(B, B)>>,
    numbers: impl Iterator<Item = u32>,
    round: u8,
) -> Result {
    for number in numbers {
        let found = entries.next().transpose()?;
        if found.is_none_or(|found| *found.0 != key(number) || *found.1 != value(number, round)) {
            return Err(format!("a scan went wrong at key {number}").into());
        }
    }
    match entries.next() {
        None => Ok(()),
        Some(_) => Err("a scan went beyond its range".into()),
    }
}
