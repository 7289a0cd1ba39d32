//! The points, as an Arrow file that every engine reads.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufWriter;
use std::path::Path;
use std::sync::Arc;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sluicedb::arrow::array::{
    ArrayRef, Float64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use sluicedb::arrow::ipc::reader::FileReader;
use sluicedb::arrow::ipc::writer::FileWriter;

use super::Workload;
use crate::Result;

pub(super) const ENTITIES: usize = 1000;
pub(super) const METRICS: usize = 10;
/// 2026-01-01.
pub(super) const START_SECONDS: i64 = 1_767_225_600;
pub(super) const STEP_SECONDS: i64 = 10;
const BATCH_ROWS: usize = 100_000;
/// Six hours.
const LATEST_STEPS: usize = 2160;

struct Point {
    step: usize,
    entity: usize,
    values: [f64; METRICS],
}

pub(super) fn metrics() -> impl Iterator<Item = String> {
    (0..METRICS).map(|metric| format!("m{metric}"))
}

/// Every entity reports at every step. Each metric walks from its own start, by up to 0.5 a step.
pub(super) fn write(path: &Path, workload: Workload) -> Result {
    let mut random = StdRng::seed_from_u64(7);
    let mut walks: Vec<[f64; METRICS]> = (0..ENTITIES)
        .map(|_| std::array::from_fn(|_| random.random_range(0.0..100.0)))
        .collect();
    let mut writer =
        FileWriter::try_new(BufWriter::new(File::create(path)?), &batch(&[])?.schema())?;
    let (mut due, mut late) = (Vec::new(), BTreeMap::<usize, Vec<Point>>::new());
    for step in 0..workload.steps() {
        for (entity, walk) in walks.iter_mut().enumerate() {
            walk.iter_mut()
                .for_each(|value| *value += random.random_range(-0.5..0.5));
            let values = match workload.full_precision {
                true => *walk,
                false => walk.map(|value| (value * 100.0).round() / 100.0),
            };
            let arrivals = match random.random_bool(0.01) {
                true => late
                    .entry(step + random.random_range(1..=LATEST_STEPS))
                    .or_default(),
                false => &mut due,
            };
            arrivals.push(Point {
                step,
                entity,
                values,
            });
        }
        due.extend(late.remove(&step).unwrap_or_default());
        if due.len() >= BATCH_ROWS {
            writer.write(&batch(&due[..BATCH_ROWS])?)?;
            due.drain(..BATCH_ROWS);
        }
    }
    due.extend(late.into_values().flatten());
    for rest in due.chunks(BATCH_ROWS) {
        writer.write(&batch(rest)?)?;
    }
    Ok(writer.into_inner()?.into_inner()?.sync_all()?)
}

fn batch(points: &[Point]) -> Result<RecordBatch> {
    let times = points
        .iter()
        .map(|own| (START_SECONDS + own.step as i64 * STEP_SECONDS) * 1_000_000);
    let entities = points.iter().map(|own| format!("sensor-{:04}", own.entity));
    let mut columns: Vec<(String, ArrayRef)> = vec![
        (
            "ts".to_owned(),
            Arc::new(TimestampMicrosecondArray::from_iter_values(times)),
        ),
        (
            "entity".to_owned(),
            Arc::new(StringArray::from_iter_values(entities)),
        ),
    ];
    for (place, name) in metrics().enumerate() {
        let values = points.iter().map(|own| own.values[place]);
        columns.push((name, Arc::new(Float64Array::from_iter_values(values))));
    }
    Ok(RecordBatch::try_from_iter(columns)?)
}

pub(super) fn read(path: &Path) -> Result<FileReader<File>> {
    Ok(FileReader::try_new(File::open(path)?, None)?)
}
