//! What it costs to read a key that has been written a million times.

use std::time::{Duration, Instant};

use sluicedb_store::{Batch, Durability, FjallStore, Store};
use tempfile::TempDir;

use crate::measure::median;
use crate::{Result, machine};

const WRITES: u32 = 1_000_000;
const READS: usize = 201;
/// The keys differ only in how often they are written.
const ONCE: &str = "a/once";
const OFTEN: &str = "b/many";

pub(super) fn run() -> Result {
    let scratch = TempDir::new_in(machine::data_dir()?)?;
    let store = FjallStore::open(&scratch)?;
    for count in 1..=WRITES {
        let mut batch = Batch::new();
        batch.put(OFTEN, count.to_string());
        if count == WRITES {
            batch.put(ONCE, count.to_string());
        }
        store.commit(batch, Durability::Buffered)?;
    }
    println!("\na key written {WRITES} times, and one written once; median times; answers checked");
    println!("{:<24}{:>14}{:>14}", "", "once", "many times");
    compare(&store, "")?;
    drop(store);
    compare(&FjallStore::open(&scratch)?, " after a reopen")
}

fn compare(store: &FjallStore, when: &str) -> Result {
    let (snapshot, expected) = (store.snapshot()?, WRITES.to_string());
    let get = |key: &str| Ok(Vec::from_iter(snapshot.get(key.as_bytes())?));
    let scan = |key: &str| {
        let entries = snapshot.prefix(&key.as_bytes()[..2]);
        entries.map(|entry| Ok(entry?.1)).collect()
    };
    for (label, read) in [
        ("read", &get as &dyn Fn(&str) -> Result<Vec<_>>),
        ("scan", &scan),
    ] {
        let time = |key| -> Result<Duration> {
            let started = Instant::now();
            match &read(key)?[..] {
                [value] if *value == expected => Ok(started.elapsed()),
                _ => Err(format!("{key} has a wrong value").into()),
            }
        };
        print!("{:<24}", format!("{label}{when}"));
        for key in [ONCE, OFTEN] {
            let times = (0..READS).map(|_| time(key)).collect::<Result<_>>()?;
            print!("{:>11.1} µs", median(times).as_secs_f64() * 1e6);
        }
        println!();
    }
    Ok(())
}
