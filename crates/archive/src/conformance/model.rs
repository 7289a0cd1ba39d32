//! Random steps, checked against maps and loops.

use std::collections::BTreeMap;
use std::env;
use std::ops::Range;

use super::subject::{Subject, asking, at, hourly, minutes, over, span, text};
use crate::Function::{Count, First, Last, Max, Sum, TimeWeightedAverage};
use crate::{Bins, Buckets, Point, Repository, Result, Scope};

const ENTITIES: [&str; 3] = ["a", "b", "c"];
const END: i64 = 24 * 60;
const LOOK_BACK: i64 = 200;

/// By minute and entity. Values are whole, so that sums are exact in any order.
type Model = BTreeMap<(i64, &'static str), Option<f64>>;

struct Random(u64);

impl Random {
    fn below(&mut self, end: i64) -> i64 {
        self.0 = (self.0.wrapping_mul(6_364_136_223_846_793_005))
            .wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as i64 % end
    }
}

fn shown(value: Option<f64>) -> String {
    value.map_or("-".to_owned(), |own| own.to_string())
}

/// The count, sum, maximum, first, last and weighted average of an entity in a bin, if it is there.
fn expected(model: &Model, entity: &str, bin: &Range<i64>, look_back: i64) -> Option<String> {
    let rows = model.range((bin.start - look_back, "")..(bin.end, ""));
    let rows: Vec<(i64, Option<f64>)> = rows
        .filter(|(key, _)| key.1 == entity)
        .map(|(key, v)| (key.0, *v))
        .collect();
    let own: Vec<Option<f64>> = rows
        .iter()
        .filter(|row| row.0 >= bin.start)
        .map(|row| row.1)
        .collect();
    let known = || own.iter().flatten().copied();
    let held = bin
        .clone()
        .filter_map(|minute| rows.iter().rfind(|row| row.0 <= minute)?.1);
    let (integral, duration) = held.fold((0.0, 0.0), |(sum, count), v| (sum + v, count + 1.0));
    let results = [
        Some(known().count() as f64),
        known().reduce(|a, b| a + b),
        known().reduce(f64::max),
        own.first().copied().flatten(),
        own.last().copied().flatten(),
        (duration > 0.0).then(|| integral / duration),
    ];
    (!rows.is_empty()).then(|| format!("@{} {entity} {}", bin.start, results.map(shown).join(" ")))
}

pub async fn behaves_like_the_model(s: &mut Subject) -> Result<()> {
    let seed = env::var("SLUICEDB_SEED")
        .ok()
        .and_then(|own| own.parse().ok())
        .unwrap_or(7);
    println!("SLUICEDB_SEED={seed}");
    let (mut random, mut model) = (Random(seed), Model::new());
    let functions = [Count, Sum, Max, First, Last, TimeWeightedAverage];
    s.raw("m", &[]).await?;
    s.rollup(
        "hours",
        hourly(&functions)
            .source("m")
            .look_back(minutes(LOOK_BACK))
            .lag(minutes(20)),
    )
    .await?;
    s.rollup(
        "day",
        over(Buckets::fixed(minutes(END)), &[Sum]).source("hours"),
    )
    .await?;
    for now in (0..END).step_by(12) {
        s.set_time(now);
        let mut points = Vec::new();
        for _ in 0..random.below(4) {
            let minute = if random.below(2) == 0 {
                now - now % 36
            } else {
                random.below(END / 5) * 5
            };
            let value = Some(random.below(20) as f64).filter(|&own| own > 1.0);
            let entity = ENTITIES[random.below(3) as usize];
            points.push(Point::new(entity, at(minute)).with("v", value));
            model.insert((minute, entity), value);
        }
        s.insert_many("m", &points).await?;
        match random.below(14) {
            0 => s.flush("m").await?,
            1 => s.flush("hours").await?,
            2 => s.compact("m").await?,
            3 => s.reopen()?,
            4 => {
                s.rewind(
                    "hours",
                    s.progress("hours").await?.watermark - minutes(random.below(300)),
                )
                .await?
            }
            5 => drop(
                s.recompute("hours", span(random.below(END)..END), Some("b"))
                    .await?,
            ),
            6..9 => s.ticked().await?,
            9..12 => continue,
            _ => {
                s.settle("day").await?;
                check_rollups(s, &model, now).await?;
            }
        }
        let rows = model
            .iter()
            .map(|((minute, entity), v)| format!("@{minute} {entity} {}", shown(*v)));
        assert_eq!(
            s.shown("m", "ts entity v").await?,
            rows.collect::<Vec<_>>().join(", ")
        );

        let (start, width) = (random.below(END), 1 + random.below(200));
        let query =
            asking(Scope::between(span(start..start + 3 * width)), &functions).group_by("entity");
        let mut rows = Vec::new();
        for bin in (0..3).map(|bin| start + bin * width..start + (bin + 1) * width) {
            let own: Vec<_> = ENTITIES
                .iter()
                .filter_map(|own| expected(&model, own, &bin, 2 * END))
                .collect();
            rows.push(if own.is_empty() {
                format!("@{}{}", bin.start, " -".repeat(7))
            } else {
                own.join(", ")
            });
        }
        assert_eq!(
            text(&s.downsample("m", &query, Bins::of(minutes(width))).await?),
            rows.join(", ")
        );
    }
    Ok(())
}

async fn check_rollups(s: &Subject, model: &Model, now: i64) -> Result<()> {
    let mut rows = Vec::new();
    for bucket in (0..END).step_by(60).map(|start| start..start + 60) {
        for entity in ENTITIES {
            let is_there = bucket.start <= now || expected(model, entity, &bucket, 0).is_some();
            rows.extend(expected(model, entity, &bucket, LOOK_BACK).filter(|_| is_there));
        }
    }
    let columns = "window_start entity v_count v_sum v_max v_first v_last v_twavg";
    assert_eq!(
        s.shown("hours", columns).await?,
        rows.join(", "),
        "at minute {now}"
    );
    let total = model.values().flatten().copied().reduce(|a, b| a + b);
    assert_eq!(
        text(&s.aggregate("day", &asking(Scope::all(), &[Sum])).await?),
        shown(total)
    );
    Ok(())
}
