//! Nexmark's queries over CSV files, beside Flink, and over events in memory, beside DBSP.

mod checksum;
pub(crate) mod cluster;
mod dbsp;
mod flink;
mod memory;
mod ours;
mod queries;
mod report;
mod tables;

use std::path::{Path, PathBuf};

use clap::{ValueEnum, value_parser};

use self::dbsp::Dbsp;
use self::flink::Flink;
use self::ours::Output;
pub(crate) use self::ours::Run;
use self::queries::Query;
use self::report::Line;
use crate::measure::Usage;
use crate::{Result, machine};

/// Enough for some windows to end, and few enough to compare row by row.
const SAMPLE_EVENTS: usize = 120_000;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[arg(long, default_value_t = 5_000_000)]
    events: usize,
    /// Their numbers, such as 1,4,17. The default is all
    #[arg(long, value_delimiter = ',', value_parser = value_parser!(u8).range(..23))]
    queries: Vec<u8>,
    /// What runs beside our sink; with no value, nothing
    #[arg(long, value_delimiter = ',', num_args = 0.., default_value = "view,one-core,flink,dbsp")]
    peers: Vec<Peer>,
    /// Where to write the figures. The default is beside the input
    #[arg(long)]
    json: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Peer {
    /// Our own stored view
    View,
    /// Our own sink, with one worker on one core
    OneCore,
    /// Flink SQL
    Flink,
    /// Circuits written by hand, for six of the queries
    Dbsp,
    /// Our own sink, over ten times as many events
    TenTimes,
}

pub(crate) fn run(options: &Options) -> Result {
    machine::describe()?;
    let flink = (options.peers.contains(&Peer::Flink))
        .then(Flink::install)
        .transpose()?;
    let dbsp = (options.peers.contains(&Peer::Dbsp))
        .then(Dbsp::build)
        .transpose()?;
    let input = tables::input(options.events)?;
    println!("input     {} events in {}", options.events, input.display());
    let mut queries = Query::all();
    queries
        .retain(|own| options.queries.is_empty() || options.queries.contains(&(own.number as u8)));
    Line::print_heading();
    let mut lines = Vec::new();
    for query in queries {
        let dbsp = dbsp.as_ref().filter(|_| Dbsp::can_run(query));
        let mut line = run_ours(query, &input, &options.peers, dbsp)?;
        if options.peers.contains(&Peer::TenTimes) {
            let longer = tables::input(10 * options.events)?;
            line.ten_times = Some(run_ours(query, &longer, &[], None)?.sink);
        }
        if let Some(flink) = flink.as_ref().filter(|_| Flink::can_run(query)) {
            let sample = tables::input(SAMPLE_EVENTS)?;
            // Flink emits no window of ingestion time that is open when the input ends.
            let expected = (!query.uses_ingestion_time()).then(|| ours::answer(query, &sample));
            line.flink =
                Some(flink.run(query, [&sample, &input], expected.transpose()?.as_deref())?);
        }
        line.print();
        lines.push(line);
    }
    let json = (options.json.clone()).unwrap_or(machine::data_dir()?.join("nexmark.json"));
    report::conclude(options.events, &lines, &json)
}

/// Each result must be that of the one-off engine over the same files.
fn run_ours(query: Query, input: &Path, peers: &[Peer], dbsp: Option<&Dbsp>) -> Result<Line> {
    tables::warm(input)?;
    let mut expected = None;
    let mut run = |output: Output, workers: usize, from_memory: bool| -> Result<Usage> {
        let run = Run {
            query: query.number,
            input: input.to_owned(),
            output,
            workers,
            cluster: Vec::new(),
            from_memory,
            recompute: expected.is_none() || query.uses_ingestion_time(),
            print_rows: false,
        };
        let outcome = run.in_child()?;
        expected = outcome.recomputed.or(expected);
        match Some(outcome.checksum) == expected {
            true => Ok(outcome.usage),
            false => Err(format!(
                "q{} gave {:?}, not {expected:?}",
                query.number, outcome.checksum
            )
            .into()),
        }
    };
    let sink = run(Output::Sink, 2, false)?;
    let view = (peers
        .contains(&Peer::View)
        .then(|| run(Output::View, 2, false)))
    .transpose()?;
    let one_core = (peers
        .contains(&Peer::OneCore)
        .then(|| run(Output::Sink, 1, false)))
    .transpose()?;
    let from_memory = dbsp.map(|_| run(Output::Sink, 2, true)).transpose()?;
    let expected = expected.unwrap_or_default();
    Ok(Line {
        query: query.number,
        rows: expected.rows,
        sink,
        view,
        one_core,
        flink: None,
        from_memory,
        dbsp: dbsp
            .map(|own| own.run(query, input, expected))
            .transpose()?,
        ten_times: None,
    })
}
