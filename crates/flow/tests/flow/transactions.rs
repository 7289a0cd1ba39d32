use sluicedb_flow::{Error, FlowNodeId, FlowTransaction, PersistFn, Result};
use sluicedb_store::Durability;

use crate::{begin, commit, new_store};

const NODE: FlowNodeId = FlowNodeId::new(1);
const OTHER: FlowNodeId = FlowNodeId::new(2);

fn get(transaction: &FlowTransaction, node: FlowNodeId, key: &str) -> Option<String> {
    let value = transaction.state_get(node, key.as_bytes()).unwrap();
    value.map(|value| String::from_utf8(value.to_vec()).unwrap())
}

fn load_counter(transaction: &mut FlowTransaction) -> Result<(u8, PersistFn<u8>)> {
    let count = transaction
        .state_get(NODE, b"count")?
        .map_or(0, |value| value[0]);
    let persist = |count: &mut u8, transaction: &mut FlowTransaction| {
        transaction.state_set(NODE, b"count", vec![*count]);
        Ok(())
    };
    Ok((count, Box::new(persist)))
}

#[test]
fn clearing_a_node_hides_its_stored_keys_and_no_others() {
    let store = new_store();
    let mut transaction = begin(&store);
    transaction.state_set(NODE, b"old", "1");
    transaction.state_set(OTHER, b"old", "2");
    commit(&store, &mut transaction);
    transaction.state_clear(NODE);
    transaction.state_set(NODE, b"new", "3");
    for _before_and_after_the_commit in 0..2 {
        assert_eq!(get(&transaction, NODE, "old"), None);
        assert_eq!(get(&transaction, NODE, "new").unwrap(), "3");
        assert_eq!(get(&transaction, OTHER, "old").unwrap(), "2");
        commit(&store, &mut transaction);
    }
}

#[test]
fn writes_on_their_way_to_the_store_are_read() {
    let store = new_store();
    let mut transaction = begin(&store);
    transaction.state_set(NODE, b"key", "first");
    let first = transaction.hand_off().unwrap();
    assert_eq!(get(&transaction, NODE, "key").unwrap(), "first");
    transaction.state_set(NODE, b"key", "second");
    let second = transaction.hand_off().unwrap();
    assert_eq!(get(&transaction, NODE, "key").unwrap(), "second");

    store.stage(first.to_batch()).unwrap();
    store.commit(second.to_batch(), Durability::Synced).unwrap();
    drop(second);
    assert_eq!(
        get(&transaction, NODE, "key").unwrap(),
        "second",
        "the older batch is still held"
    );
    drop(first);
}

#[test]
fn only_dirty_slots_are_persisted_and_all_stay_warm() {
    let store = new_store();
    let mut transaction = begin(&store);
    *transaction.operator_state(NODE, load_counter).unwrap() = 5;
    assert!(transaction.hand_off().unwrap().is_empty());
    assert_eq!(*transaction.operator_state(NODE, load_counter).unwrap(), 5);

    transaction.mark_state_dirty(NODE);
    commit(&store, &mut transaction);
    assert_eq!(
        *begin(&store).operator_state(NODE, load_counter).unwrap(),
        5
    );
}

#[test]
fn a_flush_persists_and_empties_the_slots() {
    let mut transaction = begin(&new_store());
    let (count, persist) = transaction.take_operator_state(NODE, load_counter).unwrap();
    transaction.put_operator_state(NODE, count + 1, persist);
    transaction.flush_operator_states().unwrap();
    *transaction.operator_state(NODE, load_counter).unwrap() += 10;
    transaction.flush_operator_states().unwrap();
    assert_eq!(*transaction.operator_state(NODE, load_counter).unwrap(), 1);
    assert_eq!(transaction.take_pending().to_batch().len(), 1);
}

#[test]
fn a_slot_of_another_type_is_an_error_and_stays() {
    let mut transaction = begin(&new_store());
    *transaction.operator_state(NODE, load_counter).unwrap() = 7;
    let taken = transaction.take_operator_state::<String>(NODE, |_| panic!("the slot is there"));
    assert!(matches!(taken, Err(Error::SlotType(NODE))));
    assert_eq!(*transaction.operator_state(NODE, load_counter).unwrap(), 7);
}
