//! What the model leaves out: versions, rows, shapes, changes, slots and failures.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use sluicedb_flow::hooks::{Interceptors, Kind, Object, PostCommit, PreCommit};
use sluicedb_flow::{
    Catalog, Change, Clock, ColumnType, Delta, Diff, EphemeralState, Error, FlowNodeId,
    FlowTransaction, Merge, Params, Pending, RowShape, ShapeId, StateTable, TableLayout,
    TransactionalParams, Value,
};
use sluicedb_store::{Batch, Durability, FaultyStore, KeyRange, Snapshot, Store, Version};

use crate::{begin, commit, new_store};

const NODE: FlowNodeId = FlowNodeId::new(1);
const TABLE: TableLayout = TableLayout::new(NODE, Merge::Sum, 2);

fn in_each_mode(params: Params) -> [FlowTransaction; 3] {
    [
        FlowTransaction::deferred(params.clone()),
        FlowTransaction::transactional(params.clone()),
        FlowTransaction::ephemeral(params, EphemeralState::default()),
    ]
}

fn put(store: &dyn Store, keys: &[&'static str], value: &'static str) -> Version {
    let mut batch = Batch::new();
    keys.iter().for_each(|&key| batch.put(key, value));
    store.commit(batch, Durability::Synced).unwrap()
}

fn shape(column: &str) -> RowShape {
    RowShape::new([(column.to_owned(), ColumnType::Integer)])
}

fn change(origin: u32, diffs: Vec<Diff>) -> Change {
    Change::new(
        ShapeId::new(origin),
        Version::new(1),
        SystemTime::UNIX_EPOCH,
        diffs,
    )
}

fn add(transaction: &mut FlowTransaction, keys: impl IntoIterator<Item = u32>, value: &[u8]) {
    let mut delta = Delta::new(TABLE);
    (keys.into_iter()).for_each(|key| delta.push(1, &key.to_be_bytes(), value, 1));
    StateTable::write(transaction, &delta.sort()).unwrap();
}

fn look_up(snapshot: &Snapshot, key: u32) -> Vec<(Vec<u8>, i64)> {
    let mut found = Vec::new();
    let visit = |entry: sluicedb_flow::Entry<'_>| found.push((entry.value.to_vec(), entry.weight));
    (TABLE.lookup(snapshot, 1, &key.to_be_bytes(), visit)).unwrap();
    found
}

#[test]
fn the_example_gives_the_same_changes_in_each_mode() {
    let changes = "insert acme 1, insert zenith 1, update acme 2";
    assert_eq!(
        crate::example::run().unwrap(),
        [
            format!("deferred: {changes}; 6 commits, 2 state keys stored"),
            format!("transactional: {changes}; 3 commits, 2 state keys stored"),
            format!("ephemeral: {changes}; 3 commits, 0 state keys stored"),
        ]
    );
}

#[test]
fn one_scan_reads_own_rows_as_newest_and_sources_at_the_version() {
    let store = new_store();
    let version = put(&*store, &["order", "view", "zone"], "old");
    let params = Params::new(store.clone()).own_rows(KeyRange::prefix(b"view"));
    let mut transaction = FlowTransaction::deferred(params.version(version).unwrap());
    put(&*store, &["order", "view", "zone"], "new");
    transaction.set("view2", "own");
    let rows = transaction.prefix(b"").unwrap();
    let rows: Vec<_> = (rows.iter().map(|row| (&row.value[..], row.version.get()))).collect();
    assert_eq!(
        rows,
        [(&b"old"[..], 1), (b"new", 2), (b"own", 1), (b"old", 1)]
    );
}

#[test]
fn a_version_that_cannot_be_read_is_refused_and_changes_nothing() {
    let store = new_store();
    let version = put(&*store, &["key"], "value");
    for mut transaction in in_each_mode(Params::new(store.clone())) {
        let error = transaction.update_version(version.next()).unwrap_err();
        assert_eq!(
            error.to_string(),
            "version 2 is not published; the newest is 1"
        );
        assert_eq!(transaction.version().unwrap(), version);
    }
    for mut transaction in in_each_mode(Params::at(store.snapshot().unwrap())) {
        assert!(matches!(
            transaction.update_version(version),
            Err(Error::NoStore)
        ));
    }
}

#[test]
fn a_failed_read_is_an_error_and_ends_the_scan() {
    let store = Arc::new(FaultyStore::new());
    put(&*store, &["a", "b", "c"], "stored");
    for transaction in in_each_mode(Params::new(store.clone())) {
        let mut rows = transaction.range(KeyRange::all(), 1);
        assert_eq!(rows.next().unwrap().unwrap().key, "a");
        store.fail_reads(true);
        assert!(transaction.get(b"a").is_err());
        assert!(transaction.prefix(b"").is_err());
        assert_eq!(rows.filter(Result::is_err).count(), 1);
        store.fail_reads(false);
    }
}

#[test]
fn a_transaction_goes_on_from_the_writes_of_another() {
    let mut writes = Pending::new();
    writes.set("key", "value");
    let mut transaction = FlowTransaction::deferred_from_parts(Params::new(new_store()), writes);
    assert_eq!(transaction.get(b"key").unwrap().unwrap(), "value");
    assert_eq!(transaction.take_pending().to_batch().len(), 1);
}

#[test]
fn a_blank_row_is_stored_only_when_it_is_saved() {
    for mut transaction in in_each_mode(Params::new(new_store())) {
        let mut row = transaction
            .load_or_create_row(NODE, b"k", &shape("n"))
            .unwrap();
        assert_eq!(row.values(), [Value::Null]);
        assert!(transaction.take_pending().is_empty());

        assert!(matches!(row.set("m", 1), Err(Error::Column { .. })));
        row.set("n", "text").unwrap();
        let error = transaction.save_row(NODE, b"k", &row).unwrap_err();
        assert!(error.to_string().starts_with("column \"n\": "), "{error}");

        row.set("n", 7).unwrap();
        transaction.save_row(NODE, b"k", &row).unwrap();
        assert_eq!(
            transaction
                .load_or_create_row(NODE, b"k", &shape("n"))
                .unwrap(),
            row
        );
        let other = transaction.load_or_create_row(NODE, b"k", &shape("m"));
        assert!(matches!(other, Err(Error::OtherShape(NODE))));
    }
}

#[test]
fn shapes_that_the_catalog_lacks_are_pending_once() {
    let table =
        Object::new(Kind::Table, 3, "shop", "t").with_columns(shape("a").columns().to_vec());
    let catalog = Catalog::new().with_object(table).with_shape(shape("b"));
    for mut transaction in in_each_mode(Params::new(new_store()).catalog(catalog)) {
        for column in ["a", "b", "c", "d", "c"] {
            (transaction.save_row(NODE, b"k", &shape(column).blank_row())).unwrap();
        }
        assert_eq!(transaction.take_pending_shapes(), [shape("c"), shape("d")]);
        assert_eq!(transaction.take_pending_shapes(), []);

        let catalog = transaction.catalog();
        assert_eq!(catalog.find(Kind::Table, "shop", "t").unwrap().id(), 3);
        assert_eq!(catalog.find(Kind::View, "shop", "t"), None);
        assert_eq!(catalog.object(3).unwrap().shape(), &shape("a"));
    }
}

#[test]
fn tracked_diffs_keep_their_order_and_group_by_object() {
    let diff = |column| Diff::Insert(vec![shape(column).blank_row()]);
    for mut transaction in in_each_mode(Params::new(new_store())) {
        transaction.track_flow_change(change(2, vec![diff("a"), diff("b")]));
        transaction.track_flow_change(change(1, vec![diff("c")]));
        transaction.track_flow_change(change(2, vec![diff("d")]));
        let entries = transaction.take_accumulator_entries();
        assert_eq!(entries[2], (ShapeId::new(1), diff("c")));
        assert_eq!(
            Change::group(entries, Version::new(1), SystemTime::UNIX_EPOCH),
            [
                change(2, vec![diff("a"), diff("b"), diff("d")]),
                change(1, vec![diff("c")])
            ]
        );
        assert_eq!(transaction.take_accumulator_entries(), []);
    }
}

#[test]
fn only_a_transactional_flow_has_an_overlay() {
    let params = Params::new(new_store());
    let overlays = in_each_mode(params.clone()).map(|transaction| transaction.view_overlay());
    assert_eq!(overlays, [None, Some(Arc::default()), None]);

    let earlier = Arc::new(vec![change(1, Vec::new())]);
    let params = TransactionalParams::new(params).view_overlay(earlier.clone());
    assert_eq!(
        FlowTransaction::transactional(params).view_overlay(),
        Some(earlier)
    );
}

#[test]
fn a_transaction_carries_its_clock_and_its_own_hooks() {
    let noon = SystemTime::UNIX_EPOCH + Duration::from_secs(12 * 3600);
    let mut hooks = Interceptors::new();
    hooks.on_commit::<PreCommit>(|_| Ok(()));
    let params = Params::new(new_store()).clock(Clock::new(move || noon));
    for mut transaction in in_each_mode(params.interceptors(hooks)) {
        assert_eq!(transaction.clock().now(), noon);
        assert!(transaction.interceptors().has_commit::<PreCommit>());
        assert!(!transaction.interceptors().has_commit::<PostCommit>());
        (transaction.interceptors_mut()).on_commit::<PostCommit>(|_| Ok(()));
        assert!(transaction.interceptors().has_commit::<PostCommit>());
    }
}

#[test]
fn an_abort_goes_back_to_the_last_hand_off() {
    let store = new_store();
    for params in [
        Params::new(store.clone()),
        Params::at(store.snapshot().unwrap()),
    ] {
        for mut transaction in in_each_mode(params) {
            add(&mut transaction, 0..500, b"kept");
            let _held = transaction.hand_off().unwrap();
            add(&mut transaction, 0..2000, b"lost");
            let before = transaction.snapshot().unwrap();
            add(&mut transaction, [7], b"never persisted");
            (transaction.save_row(FlowNodeId::new(2), b"", &shape("a").blank_row())).unwrap();
            transaction.track_flow_change(change(1, vec![Diff::Remove(Vec::new())]));

            transaction.abort();
            assert_eq!(transaction.take_pending_shapes(), []);
            assert_eq!(transaction.take_accumulator_entries(), []);
            add(&mut transaction, [7], b"kept");
            assert_eq!(
                look_up(&transaction.snapshot().unwrap(), 7),
                [(b"kept".to_vec(), 2)]
            );
            assert_eq!(
                look_up(&before, 7),
                [(b"kept".to_vec(), 1), (b"lost".to_vec(), 1)]
            );
        }
    }
}

#[test]
fn merged_state_has_the_slots_and_moves_to_another_transaction() {
    let params = Params::new(new_store());
    let mut first = FlowTransaction::ephemeral(params.clone(), EphemeralState::default());
    add(&mut first, 0..1000, b"value");
    first.merge_state().unwrap();
    assert!(first.state_bytes() > 1000 * b"value".len());

    let mut second = FlowTransaction::ephemeral(params, first.take_state());
    assert!(!StateTable::may_have_entries(&mut first, TABLE, 1).unwrap());
    assert!(!StateTable::may_have_entries(&mut second, TABLE, 0).unwrap());
    assert!(StateTable::may_have_entries(&mut second, TABLE, 1).unwrap());
    assert_eq!(
        look_up(&second.snapshot().unwrap(), 999),
        [(b"value".to_vec(), 1)]
    );
    second.state_clear(NODE);
    second.merge_state().unwrap();
    assert_eq!(second.state_bytes(), 0);
}

#[test]
fn a_lookup_finds_a_key_across_runs_and_blocks() {
    let store = new_store();
    let mut transaction = begin(&store);
    let rounds = [(1, b"a"), (7, b"b"), (49, b"a"), (343, b"c")];
    for (stride, value) in rounds {
        add(&mut transaction, (0..5000).step_by(stride), value);
        commit(&store, &mut transaction);
    }
    let snapshot = store.snapshot().unwrap();
    for key in 0..5010 {
        let copies = |wanted: &[u8]| {
            let rounds = rounds.iter().filter(|(_, value)| &value[..] == wanted);
            rounds
                .filter(|(stride, _)| key < 5000 && key % stride == 0)
                .count() as i64
        };
        let mut expected = [b"a", b"b", b"c"]
            .map(|value| (value.to_vec(), copies(value)))
            .to_vec();
        expected.retain(|(_, copies)| *copies > 0);
        assert_eq!(look_up(&snapshot, key as u32), expected, "key {key}");
    }
}
