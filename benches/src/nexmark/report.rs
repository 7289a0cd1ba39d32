//! The figures of a run, as a table and as JSON.

use std::fs;
use std::path::Path;

use serde::Serialize;

use super::flink;
use crate::Result;
use crate::measure::{MIB, Usage};

const AGAINST_FLINK: f64 = 5.0;
const LEAST_AGAINST_FLINK: f64 = 2.0;
const AGAINST_ONE_CORE: f64 = 1.6;

/// One query's figures.
#[derive(Serialize)]
pub(super) struct Line {
    pub(super) query: usize,
    pub(super) rows: i64,
    pub(super) sink: Usage,
    pub(super) view: Option<Usage>,
    pub(super) one_core: Option<Usage>,
    pub(super) flink: Option<flink::Figures>,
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

    pub(super) fn print_heading() {
        println!(
            "\n{:<14}{:>23}{:>8}{:>31}{:>24}",
            "", "SluiceDB, to a sink", "view", "Flink", "one core"
        );
        println!(
            "{:<5}{:>9}{:>8}{:>8}{:>7}{:>8}{:>8}{:>8}{:>7}{:>8}{:>8}{:>8}{:>8}",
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
            "ratio"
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
            "q{:<4}{:>9}{}{}{:31}{}{}{}",
            self.query,
            self.rows,
            whole(self.sink),
            wall(self.view),
            flink.unwrap_or_default(),
            number(self.against_flink()),
            wall(self.one_core),
            number(self.against_one_core())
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
    let flink: Vec<f64> = lines.iter().filter_map(Line::against_flink).collect();
    let one_core: Vec<f64> = lines.iter().filter_map(Line::against_one_core).collect();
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
    ];
    println!();
    let mut summary = serde_json::Map::new();
    for (label, ratio, target) in ratios {
        if let Some(ratio) = ratio {
            let verdict = if ratio < target { ", missed" } else { "" };
            println!("{label:<34}{ratio:>6.2}  target {target}{verdict}");
            summary.insert(label.to_owned(), ratio.into());
        }
    }
    let all = serde_json::json!({ "events": events, "queries": lines, "ratios": summary });
    fs::write(json, serde_json::to_string_pretty(&all)? + "\n")?;
    println!("The figures are in {}", json.display());
    Ok(())
}
