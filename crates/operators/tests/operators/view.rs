//! A view on a store, whose stored rows are held against its output after every step.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, Int64Array};
use sluicedb_flow::{FlowTransaction, Params};
use sluicedb_operators::{InlineJob, Job, Output, Plan, Result, RowGate};
use sluicedb_rows::{ChangeBatch, ColumnType, Failures, Value};
use sluicedb_store::{Durability, KeyRange, MemoryStore, Store};

pub(crate) type Row = Vec<i64>;
pub(crate) type Rows = BTreeMap<Row, i64>;

/// Stands for NULL.
pub(crate) const NULL: i64 = i64::MIN;

pub(crate) fn add(rows: &mut Rows, row: Row, weight: i64) {
    *rows.entry(row).or_default() += weight;
    rows.retain(|_, weight| *weight != 0);
}

pub(crate) fn rows<const N: usize>(copies: &[[i64; N]]) -> Rows {
    let mut rows = Rows::new();
    copies
        .iter()
        .for_each(|row| add(&mut rows, row.to_vec(), 1));
    rows
}

pub(crate) fn decode(mut bytes: &[u8]) -> Row {
    let next = || (!bytes.is_empty()).then(|| Value::read(ColumnType::BigInt, &mut bytes).unwrap());
    (std::iter::from_fn(next).map(|value| value.as_i64().unwrap_or(NULL))).collect()
}

pub(crate) fn encode(row: &[i64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for &value in row {
        let value = Value::from((value != NULL).then_some(value));
        value.write(ColumnType::BigInt, &mut bytes).unwrap();
    }
    bytes
}

/// All that a job has emitted, added up.
#[derive(Default)]
pub(crate) struct Sum {
    pub(crate) rows: Rows,
    pub(crate) failures: Failures,
}

impl Output for Sum {
    fn emit(&mut self, batch: ChangeBatch) -> Result<()> {
        for (at, &weight) in batch.weights().iter().enumerate() {
            let value = |column: &ArrayRef| match column.is_null(at) {
                true => NULL,
                false => column.as_primitive::<Int64Type>().value(at),
            };
            add(
                &mut self.rows,
                batch.columns().iter().map(value).collect(),
                weight,
            );
        }
        Ok(())
    }

    fn failures(&mut self) -> &mut Failures {
        &mut self.failures
    }
}

/// A table, a row of it and a weight.
pub(crate) type Input = (u32, [i64; 2], i64);

pub(crate) fn run_step(
    job: &mut InlineJob,
    transaction: &mut FlowTransaction,
    input: &[Input],
    output: &mut Sum,
) {
    let relations: Vec<u32> = job.scans().map(|(relation, _)| relation).collect();
    for (scan, relation) in relations.into_iter().enumerate() {
        let own = || input.iter().filter(|change| change.0 == relation);
        let column = |at: usize| -> ArrayRef {
            Arc::new(Int64Array::from_iter_values(
                own().map(|change| change.1[at]),
            ))
        };
        let weights: Vec<i64> = own().map(|change| change.2).collect();
        let batch = ChangeBatch::new(vec![column(0), column(1)], weights);
        job.push(scan, batch, output).unwrap();
    }
    job.finish(transaction, output).unwrap();
}

pub(crate) struct View {
    job: Job,
    store: Arc<dyn Store>,
    running: (InlineJob, FlowTransaction),
    output: Sum,
}

impl View {
    pub(crate) fn new(plan: &Plan, gate: Option<Box<dyn RowGate>>) -> Self {
        let (job, store): (_, Arc<dyn Store>) =
            (crate::plans::job(plan), Arc::new(MemoryStore::new()));
        Self {
            running: start(&job, &store, gate),
            job,
            store,
            output: Sum::default(),
        }
    }

    pub(crate) fn restart(&mut self, gate: Option<Box<dyn RowGate>>) {
        self.running = start(&self.job, &self.store, gate);
    }

    /// Returns the rows that are then stored.
    pub(crate) fn step(&mut self, input: &[Input]) -> Rows {
        let (job, transaction) = &mut self.running;
        run_step(job, transaction, input, &mut self.output);
        let writes = transaction.hand_off().unwrap();
        (self.store.commit(writes.to_batch(), Durability::Synced)).unwrap();
        let stored = self.stored();
        assert_eq!(self.output.rows, stored, "readers must get the stored rows");
        stored
    }

    /// What the state of its only operator tells a replacement.
    pub(crate) fn operator_output(&self) -> Rows {
        let mut tables = self.job.table_ids();
        let stored = (tables.find_map(|id| self.job.stored_output(id).ok())).unwrap();
        let (snapshot, mut sum) = (self.store.snapshot().unwrap(), Sum::default());
        for vnode in 0..stored.vnode_count() {
            for batch in stored.read(&snapshot, vnode).unwrap() {
                assert!(stored.vnodes_of(&batch).iter().all(|&own| own == vnode));
                sum.emit(batch).unwrap();
            }
        }
        sum.rows
    }

    pub(crate) fn failures(&self) -> Vec<(&str, i64)> {
        self.output.failures.iter().collect()
    }

    pub(crate) fn stored_keys(&self) -> usize {
        self.store
            .snapshot()
            .unwrap()
            .range(KeyRange::all())
            .count()
    }

    fn stored(&self) -> Rows {
        let (layout, order) = self.job.storage().unwrap();
        let (snapshot, mut rows) = (self.store.snapshot().unwrap(), Rows::new());
        for vnode in 0..layout.vnode_count() {
            let visit = |entry: sluicedb_flow::Entry<'_>| {
                let mut row = vec![0; order.len()];
                for (&column, value) in order.iter().zip(decode(&[entry.key, entry.value].concat()))
                {
                    row[column] = value;
                }
                assert!(entry.weight > 0, "{row:?} was removed but never stored");
                add(&mut rows, row, entry.weight);
            };
            layout.scan(&snapshot, vnode, visit).unwrap();
        }
        rows
    }
}

fn start(
    job: &Job,
    store: &Arc<dyn Store>,
    gate: Option<Box<dyn RowGate>>,
) -> (InlineJob, FlowTransaction) {
    let transaction = FlowTransaction::transactional(Params::new(store.clone()));
    (InlineJob::stored(job, gate).unwrap(), transaction)
}
