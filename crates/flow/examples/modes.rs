//! One operator of our own, run in each of the three modes.
//!
//! Orders are keys `order/N` whose value is a customer's name. The operator counts them by customer,
//! and cannot tell which mode it is in.

use std::sync::Arc;

use sluicedb_flow::store::{Durability, MemoryStore, Store, Version};
use sluicedb_flow::{
    Change, ColumnType, Diff, EphemeralState, FlowNodeId, FlowTransaction, Params, Pending, Result,
    RowShape, ShapeId, TransactionalParams,
};

const NODE: FlowNodeId = FlowNodeId::new(1);
const VIEW: ShapeId = ShapeId::new(1);
const ORDERS: [(&str, &str); 3] = [
    ("order/1", "acme"),
    ("order/2", "zenith"),
    ("order/3", "acme"),
];

/// The operator: counts one new order, and reports how the view changes.
fn count_order(transaction: &mut FlowTransaction, order: &str) -> Result<()> {
    let Some(customer) = transaction.get(order.as_bytes())? else {
        return Ok(());
    };
    let shape = RowShape::new([
        ("customer".to_owned(), ColumnType::Text),
        ("orders".to_owned(), ColumnType::BigInt),
    ]);
    let old = transaction.load_or_create_row(NODE, &customer, &shape)?;
    let count = old.get("orders").and_then(|orders| orders.as_i64());
    let mut new = old.clone();
    new.set("customer", &*String::from_utf8_lossy(&customer))?;
    new.set("orders", count.unwrap_or(0) + 1)?;
    transaction.save_row(NODE, &customer, &new)?;

    let diff = match count {
        Some(_) => Diff::Update(vec![(old, new)]),
        None => Diff::Insert(vec![new]),
    };
    let (version, now) = (transaction.version()?, transaction.clock().now());
    transaction.track_flow_change(Change::new(VIEW, version, now, vec![diff]));
    Ok(())
}

fn order_writes(order: &'static str, customer: &'static str) -> Pending {
    let mut writes = Pending::new();
    writes.set(order, customer);
    writes
}

fn commit(store: &Arc<dyn Store>, writes: &Pending) -> Result<Version> {
    Ok(store.commit(writes.to_batch(), Durability::Synced)?)
}

/// The flow follows each order's commit, and its state is a commit of its own.
fn deferred(store: &Arc<dyn Store>) -> Result<Vec<(ShapeId, Diff)>> {
    let mut transaction = FlowTransaction::deferred(Params::new(store.clone()));
    for (order, customer) in ORDERS {
        transaction.update_version(commit(store, &order_writes(order, customer))?)?;
        count_order(&mut transaction, order)?;
        commit(store, &*transaction.hand_off()?)?;
    }
    Ok(transaction.take_accumulator_entries())
}

/// The flow reads an order that is not committed yet, and its state commits with it.
fn transactional(store: &Arc<dyn Store>) -> Result<Vec<(ShapeId, Diff)>> {
    let mut diffs = Vec::new();
    for (order, customer) in ORDERS {
        let mut writes = order_writes(order, customer);
        let params = TransactionalParams::new(Params::at(store.snapshot()?));
        let mut transaction = FlowTransaction::transactional(params.base_pending(writes.clone()));
        count_order(&mut transaction, order)?;
        transaction.flush_operator_states()?;
        writes.append(&transaction.take_pending());
        commit(store, &writes)?;
        diffs.extend(transaction.take_accumulator_entries());
    }
    Ok(diffs)
}

/// The flow follows each order's commit, and its state never reaches the store.
fn ephemeral(store: &Arc<dyn Store>) -> Result<Vec<(ShapeId, Diff)>> {
    let (mut state, mut diffs) = (EphemeralState::default(), Vec::new());
    for (order, customer) in ORDERS {
        let version = commit(store, &order_writes(order, customer))?;
        let params = Params::new(store.clone()).version(version)?;
        let mut transaction = FlowTransaction::ephemeral(params, state);
        count_order(&mut transaction, order)?;
        transaction.merge_state()?;
        state = transaction.take_state();
        diffs.extend(transaction.take_accumulator_entries());
    }
    Ok(diffs)
}

/// One line for each mode: how the view changed, and what that left in the store.
pub(crate) fn run() -> Result<Vec<String>> {
    let modes = [
        ("deferred", deferred as fn(&_) -> _),
        ("transactional", transactional),
        ("ephemeral", ephemeral),
    ];
    let mut lines = Vec::new();
    for (mode, run_flow) in modes {
        let store: Arc<dyn Store> = Arc::new(MemoryStore::new());
        let diffs = run_flow(&store)?;
        let changes: Vec<String> = diffs.iter().flat_map(|(_, diff)| describe(diff)).collect();
        let stored = store.snapshot()?;
        lines.push(format!(
            "{mode}: {}; {} commits, {} state keys stored",
            changes.join(", "),
            stored.version(),
            stored.range(NODE.key_range()).count(),
        ));
    }
    Ok(lines)
}

fn describe(diff: &Diff) -> Vec<String> {
    let rows: Vec<_> = match diff {
        Diff::Insert(rows) => rows.iter().map(|row| ("insert", row)).collect(),
        Diff::Update(rows) => rows.iter().map(|(_, row)| ("update", row)).collect(),
        Diff::Remove(rows) => rows.iter().map(|row| ("remove", row)).collect(),
    };
    let lines = rows.into_iter().map(|(verb, row)| {
        let customer = row.values()[0].as_str().unwrap_or_default();
        format!("{verb} {customer} {}", row.values()[1])
    });
    lines.collect()
}

fn main() -> Result<()> {
    run()?.iter().for_each(|line| println!("{line}"));
    Ok(())
}
