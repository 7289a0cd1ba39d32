//! Some of the queries on two processes of one worker, beside one process of two.

use std::path::Path;
use std::process::{Command, Stdio};

use clap::value_parser;
use sluicedb_harness::{free_addresses, terminate};
use sluicedb_store::{FjallStore, Store};
use tempfile::TempDir;

use super::ours::{Outcome, Output, Run};
use super::tables;
use crate::measure::{MIB, median};
use crate::{Result, machine};

const TARGET: f64 = 0.7;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[arg(long, default_value_t = 5_000_000)]
    events: usize,
    #[arg(long, value_delimiter = ',', default_value = "4,5,17", value_parser = value_parser!(u8).range(..23))]
    queries: Vec<u8>,
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u8).range(1..))]
    runs: u8,
}

pub(crate) fn run(options: &Options) -> Result {
    machine::describe()?;
    let input = tables::input(options.events)?;
    tables::warm(&input)?;
    println!("query  one process  two processes  speed  state in MiB  bytes an event");
    for &query in &options.queries {
        let run = |cluster: Vec<String>, recompute: bool| Run {
            query: query.into(),
            input: input.clone(),
            output: Output::Sink,
            workers: if cluster.is_empty() { 2 } else { 1 },
            cluster,
            from_memory: false,
            recompute,
            print_rows: false,
        };
        let (mut expected, mut times, mut sizes) = (None, [Vec::new(), Vec::new()], [0; 3]);
        for _ in 0..options.runs {
            let alone = run(Vec::new(), expected.is_none()).in_child()?;
            expected = expected.or(alone.recomputed);
            let (together, other_state) = with_member(|cluster| run(cluster, false).in_child())?;
            for (outcome, times) in [&alone, &together].into_iter().zip(&mut times) {
                if Some(outcome.checksum) != expected {
                    return Err(
                        format!("q{query} gave {:?}, not {expected:?}", outcome.checksum).into(),
                    );
                }
                times.push(outcome.usage.wall);
            }
            sizes = [together.state_bytes, other_state, together.exchanged_bytes];
        }
        let [alone, together] = times.map(|own| median(own).as_secs_f64());
        let [first, second, exchanged] = sizes.map(|own| own as f64);
        let (speed, [first, second]) = (
            alone / together,
            [first, second].map(|own| own / MIB as f64),
        );
        let verdict = if speed < TARGET {
            format!("  misses {TARGET}")
        } else {
            String::new()
        };
        let per_event = exchanged / options.events as f64;
        println!(
            "q{query:<4} {alone:>10.2} s {together:>12.2} s {speed:>6.2} {first:>6.1} {second:>6.1} {per_event:>15.1}{verdict}"
        );
    }
    Ok(())
}

/// Also gives the bytes of state that the other member is left with.
fn with_member(work: impl FnOnce(Vec<String>) -> Result<Outcome>) -> Result<(Outcome, u64)> {
    let addresses = Vec::from(free_addresses::<2>().map(|own| own.to_string()));
    let folder = TempDir::new_in(machine::data_dir()?)?;
    let mut member = Command::new(machine::binary()?)
        .args([
            "serve",
            "--log-level=error",
            "--process=1",
            "--cluster",
            &addresses.join(","),
            "--data",
        ])
        .arg(folder.path())
        .stdin(Stdio::null())
        .spawn()?;
    let outcome = work(addresses);
    terminate(&mut member);
    member.wait()?;
    Ok((outcome?, state_bytes(&folder.path().join("member"))?))
}

/// The keys and values of the state tables in a store that is closed.
pub(super) fn state_bytes(store: &Path) -> Result<u64> {
    let (store, mut bytes) = (FjallStore::open(store)?, 0);
    for entry in store.snapshot()?.prefix(b"s") {
        bytes += entry.map(|(key, value)| key.len() + value.len())? as u64;
    }
    Ok(bytes)
}
