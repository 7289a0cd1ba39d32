//! The figures of a run, as a table and as JSON.

use std::fs;
use std::path::Path;

use serde::Serialize;

use super::{dbsp, flink};
use crate::Result;
use crate::measure::{MIB, Usage};

const AGAINST_FLINK: f64 = 5.0;
const LEAST_AGAINST_FLINK: f64 = 2.0;
const AGAINST_ONE_CORE: f64 = 1.6;
const AGAINST_DBSP: f64 = 0.5;
/// An event of the longer run may cost 1.3 times as much.
const RATE_OF_TEN_TIMES: f64 = 1.0 / 1.3;

/// One query's figures.
#[derive(Serialize)]
pub(super) struct Line {
    pub(super) query: usize,
    pub(super) rows: i64,
    pub(super) sink: Usage,
    pub(super) view: Option<Usage>,
    pub(super) one_core: Option<Usage>,
    pub(super) flink: Option<flink::Figures>,
    pub(super) from_memory: Option<Usage>,
    pub(super) dbsp: Option<dbsp::Figures>,
    pub(super) ten_times: Option<Usage>,
}

impl Line {
    fn against(&self, peer: Option<Usage>) -> Option<f64> {
        peer.map(|peer| peer.wall.div_duration_f64(self.sink.wall))
    }

    fn against_flink(&self) -> Option<f64> {
        self.against(self.flink.map(|own| own.usage))
    }

    fn against_one_core(&self) -> Option<f64> {
        self.against(self.one_core)
    }

    fn against_dbsp(&self) -> Option<f64> {
        Some(self.dbsp?.wall.div_duration_f64(self.from_memory?.wall))
    }

    /// Its events a second, against those of the usual run.
    fn rate_of_ten_times(&self) -> Option<f64> {
        Some(10.0 / self.against(self.ten_times)?)
    }

    pub(super) fn print_heading() {
        println!(
            "\n{:<14}{:>23}{:>8}{:>31}{:>24}{:>24}{:>16}",
            "", "SluiceDB, to a sink", "view", "Flink", "one core", "from memory", "ten times"
        );
        println!(
            "{:<5}{:>9}{:>8}{:>8}{:>7}{:>8}{:>8}{:>8}{:>7}{:>8}{:>8}{:>8}{:>8}{:>8}{:>8}{:>8}{:>8}{:>8}",
            "",
            "rows",
            "wall s",
            "CPU s",
            "MiB",
            "wall s",
            "wall s",
            "CPU s",
            "MiB",
            "state",
            "ratio",
            "wall s",
            "ratio",
            "wall s",
            "DBSP s",
            "ratio",
            "wall s",
            "rate"
        );
    }

    pub(super) fn print(&self) {
        let number =
            |own: Option<f64>| own.map_or_else(|| " ".repeat(8), |own| format!("{own:>8.2}"));
        let wall = |usage: Option<Usage>| number(usage.map(|own| own.wall.as_secs_f64()));
        let whole = |own: Usage| {
            let (wall, cpu) = (own.wall.as_secs_f64(), own.cpu.as_secs_f64());
            format!("{wall:>8.2}{cpu:>8.2}{:>7}", own.peak_rss_bytes / MIB)
        };
        let flink = self
            .flink
            .map(|own| format!("{}{:>8}", whole(own.usage), own.state));
        let line = format!(
            "q{:<4}{:>9}{}{}{:31}{}{}{}{}{}{}{}{}",
            self.query,
            self.rows,
            whole(self.sink),
            wall(self.view),
            flink.unwrap_or_default(),
            number(self.against_flink()),
            wall(self.one_core),
            number(self.against_one_core()),
            wall(self.from_memory),
            number(self.dbsp.map(|own| own.wall.as_secs_f64())),
            number(self.against_dbsp()),
            wall(self.ten_times),
            number(self.rate_of_ten_times())
        );
        println!("{}", line.trim_end());
    }
}

fn geometric_mean(ratios: &[f64]) -> Option<f64> {
    let logarithms: f64 = ratios.iter().map(|own| own.ln()).sum();
    (!ratios.is_empty()).then(|| (logarithms / ratios.len() as f64).exp())
}

/// Prints the ratios beside their targets, and writes all figures to `json`.
pub(super) fn conclude(events: usize, lines: &[Line], json: &Path) -> Result {
    let [flink, one_core, dbsp, ten_times] = [
        Line::against_flink,
        Line::against_one_core,
        Line::against_dbsp,
        Line::rate_of_ten_times,
    ]
    .map(|ratio| Vec::from_iter(lines.iter().filter_map(ratio)));
    let ratios = [
        (
            "against Flink, geometric mean",
            geometric_mean(&flink),
            AGAINST_FLINK,
        ),
        (
            "against Flink, least",
            flink.iter().copied().reduce(f64::min),
            LEAST_AGAINST_FLINK,
        ),
        (
            "against one core, geometric mean",
            geometric_mean(&one_core),
            AGAINST_ONE_CORE,
        ),
        (
            "against DBSP, geometric mean",
            geometric_mean(&dbsp),
            AGAINST_DBSP,
        ),
        (
            "rate of ten times, geometric mean",
            geometric_mean(&ten_times),
            RATE_OF_TEN_TIMES,
        ),
    ];
    println!();
    let mut summary = serde_json::Map::new();
    for (label, ratio, target) in ratios {
        if let Some(ratio) = ratio {
            let verdict = if ratio < target { ", missed" } else { "" };
            println!("{label:<34}{ratio:>6.2}  target {target:.2}{verdict}");
            summary.insert(label.to_owned(), ratio.into());
        }
    }
    let all = serde_json::json!({ "events": events, "queries": lines, "ratios": summary });
    fs::write(json, serde_json::to_string_pretty(&all)? + "\n")?;
    println!("The figures are in {}", json.display());
    Ok(())
}
