//! A job over columns of any type, which is restarted and aborted at random.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow_array::ArrayRef;
use rand::Rng;
use rand::rngs::StdRng;
use sluicedb_flow::{FlowTransaction, Params};
use sluicedb_operators::{InlineJob, Job, Operator, Output, Plan, Result, SortKey};
use sluicedb_rows::{BATCH_ROWS, ChangeBatch, Column, ColumnType, Failures, RowDecoder, Value};
use sluicedb_store::{
    Bytes, Direction, Durability, Entries, KeyRange, MemoryStore, Snapshot, Store,
};

pub(crate) type Row = Vec<Value>;

/// A relation, a row of it and a weight.
pub(crate) type Change = (u32, Row, i64);

pub(crate) fn scan(relation: u32, types: &[ColumnType]) -> Plan {
    let columns = (0..).zip(types).map(|(id, &own)| Column::new(id, "", own));
    let columns = columns.collect();
    plan(Operator::Scan { relation, columns }, Vec::new(), types)
}

pub(crate) fn plan(operator: Operator, inputs: Vec<Plan>, types: &[ColumnType]) -> Plan {
    Plan {
        operator,
        inputs,
        types: types.to_vec(),
    }
}

pub(crate) fn columns<'a>(
    types: &[ColumnType],
    rows: impl Iterator<Item = &'a [Value]>,
) -> Vec<ArrayRef> {
    let mut decoder = RowDecoder::new(types);
    for row in rows {
        let mut bytes = Vec::new();
        for (value, &column_type) in row.iter().zip(types) {
            value.write(column_type, &mut bytes).unwrap();
        }
        decoder.push(&mut &*bytes).unwrap();
    }
    decoder.finish().unwrap()
}

/// A number below `end`, or now and then NULL.
pub(crate) fn number(random: &mut StdRng, end: i64) -> Value {
    Value::from((!random.random_ratio(1, 8)).then(|| random.random_range(0..end)))
}

pub(crate) fn sort_key(random: &mut StdRng, column: usize) -> SortKey {
    SortKey {
        column,
        descending: random.random(),
        nulls_first: random.random(),
    }
}

/// Sorts as a key says that an integer does.
pub(crate) fn sorted_as(key: &SortKey, value: &Value) -> i64 {
    match (value.as_i64(), key.nulls_first) {
        (Some(value), _) if key.descending => -value,
        (Some(value), _) => value,
        (None, true) => i64::MIN,
        (None, false) => i64::MAX,
    }
}

/// Adds and removes up to `most` rows of a table, which lists each copy.
pub(crate) fn change(
    random: &mut StdRng,
    (relation, table): (u32, &mut Vec<Row>),
    most: usize,
    mut new_row: impl FnMut(&mut StdRng) -> Row,
) -> Vec<Change> {
    let change = |_| {
        if !table.is_empty() && random.random_ratio(2, 5) {
            return (
                relation,
                table.swap_remove(random.random_range(0..table.len())),
                -1,
            );
        }
        let (row, copies) = (
            new_row(random),
            [1, 1, 1, 1, 1, 1, 2, 7][random.random_range(0..8)],
        );
        table.extend(vec![row.clone(); copies]);
        (relation, row, copies as i64)
    };
    (0..most).map(change).collect()
}

/// Weighted rows and failures.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Bag {
    pub(crate) rows: BTreeMap<String, i64>,
    pub(crate) failures: Failures,
}

impl Bag {
    pub(crate) fn of(rows: impl IntoIterator<Item = Row>) -> Self {
        let mut bag = Self::default();
        rows.into_iter().for_each(|row| bag.add(&row, 1));
        bag
    }

    pub(crate) fn add(&mut self, row: &[Value], weight: i64) {
        let row = format!("{row:?}");
        let total = self.rows.remove(&row).unwrap_or(0) + weight;
        self.rows.extend((total != 0).then_some((row, total)));
    }
}

impl Output for Bag {
    fn emit(&mut self, batch: ChangeBatch) -> Result<()> {
        assert!(batch.len() <= BATCH_ROWS);
        for (at, &weight) in batch.weights().iter().enumerate() {
            let value = |column: &ArrayRef| Value::of_array(column, at).unwrap();
            self.add(&Vec::from_iter(batch.columns().iter().map(value)), weight);
        }
        Ok(())
    }

    fn failures(&mut self) -> &mut Failures {
        &mut self.failures
    }
}

pub(crate) struct Run {
    job: Job,
    store: Arc<dyn Store>,
    inline: InlineJob,
    transaction: FlowTransaction,
    pub(crate) output: Bag,
}

impl Run {
    pub(crate) fn new(plan: &Plan) -> Self {
        let (job, store): (_, Arc<dyn Store>) =
            (crate::plans::job(plan), Arc::new(MemoryStore::new()));
        Self {
            inline: InlineJob::unstored(&job).unwrap(),
            transaction: FlowTransaction::deferred(Params::new(store.clone())),
            job,
            store,
            output: Bag::default(),
        }
    }

    /// Returns all that has been emitted so far.
    pub(crate) fn step(&mut self, changes: &[Change]) -> &Bag {
        feed(
            &mut self.inline,
            &mut self.transaction,
            changes,
            &mut self.output,
        );
        let writes = self.transaction.hand_off().unwrap();
        (self.store.commit(writes.to_batch(), Durability::Synced)).unwrap();
        &self.output
    }

    /// Like [`Self::step`], but perhaps after a restart, or after a first try that is aborted.
    pub(crate) fn troubled_step(&mut self, random: &mut StdRng, changes: &[Change]) -> &Bag {
        match random.random_range(0..10) {
            0 => {
                self.inline = InlineJob::unstored(&self.job).unwrap();
                self.transaction = FlowTransaction::deferred(Params::new(self.store.clone()));
            }
            1 => {
                feed(
                    &mut self.inline,
                    &mut self.transaction,
                    changes,
                    &mut Bag::default(),
                );
                self.transaction.abort();
                self.inline = InlineJob::unstored(&self.job).unwrap();
            }
            _ => {}
        }
        self.step(changes)
    }

    /// How often some changes would read the store if nothing were in memory. They are not kept.
    pub(crate) fn reads_of(&self, changes: &[Change]) -> usize {
        let snapshot = self.store.snapshot().unwrap();
        let (version, counted) = (snapshot.version(), Arc::new(Counted(snapshot, 0.into())));
        let params = Params::at(Snapshot::new(version, counted.clone()));
        let mut inline = InlineJob::unstored(&self.job).unwrap();
        feed(
            &mut inline,
            &mut FlowTransaction::deferred(params),
            changes,
            &mut Bag::default(),
        );
        counted.1.load(Ordering::Relaxed)
    }

    /// Checks that the state of its only operator tells a replacement all that has been emitted.
    pub(crate) fn check_stored_output(&self) {
        let mut tables = self.job.table_ids();
        let stored = (tables.find_map(|id| self.job.stored_output(id).ok())).unwrap();
        let (snapshot, mut told) = (self.store.snapshot().unwrap(), Bag::default());
        for vnode in 0..stored.vnode_count() {
            for batch in stored.read(&snapshot, vnode).unwrap() {
                assert!(stored.vnodes_of(&batch).iter().all(|&own| own == vnode));
                told.emit(batch).unwrap();
            }
        }
        assert_eq!(told.rows, self.output.rows);
    }

    /// The entries of all its state tables.
    pub(crate) fn state_entries(&self) -> usize {
        let (snapshot, mut entries) = (self.store.snapshot().unwrap(), 0);
        for fragment in self.job.graph().fragments() {
            for table in self.job.fragment_tables(fragment.id()).unwrap() {
                for vnode in 0..table.vnode_count() {
                    table.scan(&snapshot, vnode, |_| entries += 1).unwrap();
                }
            }
        }
        entries
    }
}

fn feed(
    job: &mut InlineJob,
    transaction: &mut FlowTransaction,
    changes: &[Change],
    output: &mut Bag,
) {
    let types = |columns: &[Column]| Vec::from_iter(columns.iter().map(|own| own.column_type));
    let scans: Vec<_> = job.scans().map(|(id, own)| (id, types(own))).collect();
    for (scan, (relation, types)) in scans.into_iter().enumerate() {
        let own: Vec<&Change> = changes.iter().filter(|own| own.0 == relation).collect();
        for own in own.chunks(BATCH_ROWS) {
            let weights: Vec<i64> = own.iter().map(|change| change.2).collect();
            let columns = columns(&types, own.iter().map(|change| &*change.1));
            (job.push(scan, ChangeBatch::new(columns, weights), output)).unwrap();
        }
    }
    job.finish(transaction, output).unwrap();
}

struct Counted(Snapshot, AtomicUsize);

impl sluicedb_store::View for Counted {
    fn get(&self, key: &[u8]) -> sluicedb_store::Result<Option<Bytes>> {
        self.1.fetch_add(1, Ordering::Relaxed);
        self.0.get(key)
    }

    fn scan(self: Arc<Self>, range: KeyRange, direction: Direction) -> Entries {
        let entries = self.0.scan(range, direction);
        Box::new(entries.inspect(move |_| _ = self.1.fetch_add(1, Ordering::Relaxed)))
    }
}
