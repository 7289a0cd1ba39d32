//! Computes a stream plan over the fixture's tables, with the operators that keep views current.

use datafusion::arrow::array::{Array, new_empty_array};
use datafusion::arrow::compute::concat;
use sluicedb_flow::{EphemeralState, FlowTransaction, Params};
use sluicedb_graph::IdAllocator;
use sluicedb_operators::{InlineJob, Job, Output, Plan};
use sluicedb_rows::{ChangeBatch, Failures, RowEncoder};
use sluicedb_store::{MemoryStore, Store};

use crate::fixture::tables;

/// Above those of the fixture's tables.
const VIEW_ID: u32 = 1000;

/// The rows of a plan, each with weight 1, or the first failure of any row.
pub(super) fn compute(plan: &Plan) -> Result<ChangeBatch, String> {
    let emitted = run(plan).map_err(|error| error.to_string())?;
    if let Some((message, _)) = emitted.failures.iter().next() {
        return Err(message.to_owned());
    }
    let column = |(place, declared): (usize, &sluicedb_rows::ColumnType)| {
        let empty = new_empty_array(&declared.to_arrow());
        let parts = emitted.batches.iter().map(|own| &*own.columns()[place]);
        let parts: Vec<&dyn Array> = parts.chain([&*empty]).collect();
        concat(&parts).expect("columns have the types that the plan declares")
    };
    let weights = emitted
        .batches
        .iter()
        .flat_map(|own| own.weights().to_vec());
    let columns = plan.types.iter().enumerate().map(column).collect();
    Ok(copies(&ChangeBatch::new(columns, Vec::from_iter(weights))))
}

fn run(plan: &Plan) -> sluicedb_operators::Result<Emitted> {
    let job = Job::new(
        plan,
        VIEW_ID,
        "v",
        &mut IdAllocator::starting_at(VIEW_ID + 1),
    )?;
    let (mut job, mut emitted, tables) = (InlineJob::unstored(&job)?, Emitted::default(), tables());
    let inputs = job.scans().map(|(relation, columns)| {
        let arrays = &tables.0[relation as usize].1;
        let columns = columns.iter().map(|own| arrays[own.id as usize].clone());
        ChangeBatch::new(columns.collect(), vec![1; arrays[0].len()])
    });
    for (scan, batch) in Vec::from_iter(inputs).into_iter().enumerate() {
        job.push(scan, batch, &mut emitted)?;
    }
    let params = Params::at(MemoryStore::new().snapshot().unwrap());
    let mut state = FlowTransaction::ephemeral(params, EphemeralState::default());
    job.finish(&mut state, &mut emitted)?;
    Ok(emitted)
}

/// Adds up the weights of equal rows, and writes out their copies.
fn copies(changes: &ChangeBatch) -> ChangeBatch {
    let encoder = RowEncoder::exact(changes.columns());
    let mut net = std::collections::BTreeMap::new();
    for (row, weight) in changes.weights().iter().enumerate() {
        let mut bytes = Vec::new();
        encoder.encode(row, &mut bytes);
        net.entry(bytes).or_insert((row as u32, 0)).1 += weight;
    }
    let repeated = |(row, weight): (u32, i64)| {
        vec![row; usize::try_from(weight).expect("no row is removed more often than added")]
    };
    let rows = changes.take(net.into_values().flat_map(repeated).collect());
    ChangeBatch::new(rows.columns().to_vec(), vec![1; rows.len()])
}

#[derive(Default)]
struct Emitted {
    batches: Vec<ChangeBatch>,
    failures: Failures,
}

impl Output for Emitted {
    fn emit(&mut self, batch: ChangeBatch) -> sluicedb_operators::Result<()> {
        self.batches.push(batch);
        Ok(())
    }

    fn failures(&mut self) -> &mut Failures {
        &mut self.failures
    }
}
