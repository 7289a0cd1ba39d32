//! What versions cost beside plain fjall, and how many offset commits share a sync.

mod commits;
mod rewrites;
mod subject;
mod workload;

use clap::{Args, value_parser};
use tempfile::TempDir;

use self::subject::{Plain, Subject, Versioned};
use self::workload::{BATCH_KEYS, VALUE_BYTES, Workload};
use crate::measure::Usage;
use crate::{Result, machine};

#[derive(Args)]
pub(crate) struct Options {
    /// Keys in each store
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u32).range(1000..))]
    keys: u32,
    /// Timed runs, each on new stores
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
}

pub(crate) fn run(options: &Options) -> Result {
    machine::describe()?;
    let workload = Workload::new(options.keys);
    let runs = (0..options.runs).map(|_| compare(&workload));
    let runs = runs.collect::<Result<Vec<_>>>()?;

    println!(
        "\n{} keys with values of {VALUE_BYTES} bytes, in batches of {BATCH_KEYS}; median times; \
         answers checked",
        options.keys
    );
    println!("{:<40}{:^20}{:^20}{:^14}", "", "fjall", "store", "ratio");
    println!(
        "{:<40}{:>10}{:>10}{:>10}{:>10}{:>7}{:>7}",
        "", "wall", "CPU", "wall", "CPU", "wall", "CPU"
    );
    for (phase, (label, _)) in runs[0].iter().enumerate() {
        let [theirs, ours] = [0, 1].map(|side| {
            Usage::summarize(&Vec::from_iter(runs.iter().map(|run| run[phase].1[side])))
        });
        let times = [theirs.wall, theirs.cpu, ours.wall, ours.cpu];
        println!(
            "{label:<40}{}{:>7.2}{:>7.2}",
            times
                .map(|time| format!("{:>8.3} s", time.as_secs_f64()))
                .concat(),
            ours.wall.div_duration_f64(theirs.wall),
            ours.cpu.div_duration_f64(theirs.cpu)
        );
    }
    rewrites::run()?;
    commits::run()
}

/// The label of each phase, with the times of plain fjall and of the store.
fn compare(workload: &Workload) -> Result<Vec<(String, [Usage; 2])>> {
    let scratch = TempDir::new_in(machine::data_dir()?)?;
    let plain = Plain::open(&scratch.path().join("plain"))?;
    let versioned = Versioned::open(&scratch.path().join("versioned"))?;
    // In turns, so that a busy spell of the machine hits both.
    std::iter::zip(workload.phases(&plain), workload.phases(&versioned))
        .map(|((label, theirs), (_, ours))| Ok((label, [theirs()?, ours()?])))
        .collect()
}
