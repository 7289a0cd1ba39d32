//! Draws the figures of `bench nexmark` for the README.

use std::fmt::Write;
use std::fs;

use serde_json::Value;

use crate::Result;

const WIDTH: f64 = 760.0;
const HEIGHT: f64 = 300.0;
/// The edges of the area that the bars stand in.
const LEFT: f64 = 44.0;
const RIGHT: f64 = WIDTH - 12.0;
const TOP: f64 = 56.0;
const BOTTOM: f64 = HEIGHT - 28.0;
const ENGINES: [(&str, &str); 2] = [("SluiceDB", "#0b6fa4"), ("Flink", "#e0a030")];

/// A query's seconds, in the order of [`ENGINES`].
struct Pair {
    query: u64,
    seconds: [f64; 2],
}

pub(crate) fn run(json: &str, svg: &str) -> Result {
    let text = fs::read(json).map_err(|cause| format!("{json}: {cause}"))?;
    let drawing = (serde_json::from_slice(&text).map_err(Into::into))
        .and_then(|figures| draw(&figures))
        .map_err(|cause| format!("{json}: {cause}"))?;
    Ok(fs::write(svg, drawing).map_err(|cause| format!("{svg}: {cause}"))?)
}

/// The queries that both engines ran.
fn pairs(figures: &Value) -> Vec<Pair> {
    let seconds = |usage: &Value| {
        Some(usage["wall"]["secs"].as_f64()? + usage["wall"]["nanos"].as_f64()? / 1e9)
    };
    let pair = |line: &Value| {
        Some(Pair {
            query: line["query"].as_u64()?,
            seconds: [seconds(&line["sink"])?, seconds(&line["flink"])?],
        })
    };
    let lines = figures["queries"].as_array().into_iter().flatten();
    lines.filter_map(pair).collect()
}

/// The least of 1, 2, 5, 10, 20… of which five reach `longest`.
fn grid_step(longest: f64) -> f64 {
    let steps = (0..).flat_map(|power| [1.0, 2.0, 5.0].map(|own| own * 10_f64.powi(power)));
    let mut steps = steps.skip_while(|step| step * 5.0 < longest);
    steps.next().expect("they have no end")
}

fn draw(figures: &Value) -> Result<String> {
    let pairs = pairs(figures);
    let all = pairs.iter().flat_map(|pair| pair.seconds);
    let longest = (all.reduce(f64::max)).ok_or("no query has figures of both engines")?;
    let millions = figures["events"].as_f64().ok_or("`events` is missing")? / 1e6;
    let step = grid_step(longest);
    let lines = (longest / step).ceil().max(1.0);
    let level = |seconds: f64| BOTTOM - (BOTTOM - TOP) * seconds / (lines * step);

    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="11" fill="#333">
<rect width="{WIDTH}" height="{HEIGHT}" fill="#fff"/>
<text x="{LEFT}" y="22" font-size="14">Nexmark: seconds for {millions} million events</text>
<text x="{LEFT}" y="38">Lower is better. Each number is Flink's time over ours.</text>
"##
    );
    for (at, (name, colour)) in (0..).zip(ENGINES) {
        let x = RIGHT - 140.0 + 85.0 * f64::from(at);
        writeln!(
            svg,
            r#"<rect x="{x}" y="12" width="11" height="11" fill="{colour}"/><text x="{}" y="22">{name}</text>"#,
            x + 15.0
        )?;
    }
    for seconds in (0..=lines as u32).map(|line| f64::from(line) * step) {
        let y = level(seconds);
        writeln!(
            svg,
            r##"<path d="M{LEFT} {y:.1}H{RIGHT}" stroke="#ddd"/><text x="{}" y="{:.1}" text-anchor="end">{seconds} s</text>"##,
            LEFT - 6.0,
            y + 4.0
        )?;
    }
    let slot = (RIGHT - LEFT) / pairs.len() as f64;
    let bar = slot * 0.36;
    for (at, Pair { query, seconds }) in (0..).zip(&pairs) {
        let middle = LEFT + slot * (f64::from(at) + 0.5);
        for ((x, &own), (_, colour)) in [middle - bar, middle].iter().zip(seconds).zip(ENGINES) {
            let y = level(own);
            write!(
                svg,
                r#"<rect x="{x:.1}" y="{y:.1}" width="{bar:.1}" height="{:.1}" fill="{colour}"/>"#,
                BOTTOM - y
            )?;
        }
        let [ours, theirs] = *seconds;
        writeln!(
            svg,
            r#"<g text-anchor="middle"><text x="{middle:.1}" y="{:.1}">{:.1}</text><text x="{middle:.1}" y="{}">q{query}</text></g>"#,
            level(ours.max(theirs)) - 4.0,
            theirs / ours,
            BOTTOM + 16.0
        )?;
    }
    Ok(svg + "</svg>\n")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::draw;

    fn usage(secs: u64) -> Value {
        json!({ "wall": { "secs": secs, "nanos": 500_000_000 } })
    }

    #[test]
    fn bars_are_as_high_as_their_times_and_losses_are_shown() {
        let svg = draw(&json!({ "events": 5_000_000, "queries": [
            { "query": 1, "sink": usage(2), "flink": usage(7) },
            { "query": 6, "sink": usage(99), "flink": null },
            { "query": 11, "sink": usage(7), "flink": usage(1) },
        ] }))
        .unwrap();
        // The axis has 216 points for 8 seconds.
        for part in [
            r##"height="67.5" fill="#0b6fa4""##,
            r##"height="202.5" fill="#e0a030""##,
            ">8 s<",
            ">3.0<",
            ">0.2<",
            ">q11<",
            " 5 million",
        ] {
            assert!(svg.contains(part), "{part} is not in {svg}");
        }
        assert!(!svg.contains("q6"));
    }

    #[test]
    fn figures_without_flink_are_refused() {
        let figures = json!({ "events": 1, "queries": [{ "query": 1, "sink": usage(2) }] });
        let message = draw(&figures).unwrap_err().to_string();
        assert_eq!(message, "no query has figures of both engines");
    }
}
