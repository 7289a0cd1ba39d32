use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sluicedb_flow::{
    Delta, Entry, Error, FlowNodeId, FlowTransaction, Merge, StateTable, TableLayout,
};
use sluicedb_store::{Batch, Durability, Store};

use crate::{begin, commit, new_store};

const NODE: FlowNodeId = FlowNodeId::new(7);
const VNODES: usize = 2;

/// Weights by key and value.
type Model = BTreeMap<(Vec<u8>, Vec<u8>), i64>;

fn vnode_of(key: &[u8]) -> usize {
    key.last().map_or(0, |&byte| usize::from(byte) % VNODES)
}

/// Empty keys, keys that are prefixes of others, and keys that differ only after eight bytes.
fn random_key(random: &mut StdRng) -> Vec<u8> {
    let prefix = vec![0; [0, 1, 7, 9][random.random_range(0..4)]];
    let suffix: Vec<u8> = (0..random.random_range(0..3))
        .map(|_| random.random_range(0..12))
        .collect();
    [prefix, suffix].concat()
}

fn random_value(random: &mut StdRng) -> Vec<u8> {
    let length = if random.random_ratio(1, 200) {
        70_000
    } else {
        random.random_range(0..4) * 20
    };
    vec![random.random_range(0..30); length]
}

fn of_key<'a>(
    model: &'a Model,
    key: &'a [u8],
    from: &[u8],
) -> impl Iterator<Item = (Vec<u8>, i64)> + 'a {
    let rest = model.range((key.to_vec(), from.to_vec())..);
    rest.take_while(move |((other, _), _)| other == key)
        .map(|((_, value), weight)| (value.clone(), *weight))
}

fn change_randomly(random: &mut StdRng, merge: Merge, model: &mut Model, delta: &mut Delta) {
    let key = random_key(random);
    let existing = of_key(model, &key, &[]).next();
    let (value, weight) = match existing.clone().filter(|_| random.random_ratio(1, 3)) {
        Some((value, weight)) if merge == Merge::Sum => (value, -weight),
        Some(_) => (Vec::new(), 0),
        None => (random_value(random), random.random_range(1..3)),
    };
    delta.push(vnode_of(&key), &key, &value, weight);
    if let (Merge::Latest, Some((old, _))) = (merge, existing) {
        model.remove(&(key.clone(), old));
    }
    let total = model.remove(&(key.clone(), value.clone())).unwrap_or(0) + weight;
    model.extend((total != 0).then_some(((key, value), total)));
}

fn check_lookups(
    random: &mut StdRng,
    layout: TableLayout,
    merge: Merge,
    model: &Model,
    transaction: &mut FlowTransaction,
) {
    let mut table = StateTable::take(transaction, layout).unwrap();
    for _ in 0..20 {
        let key = random_key(random);
        let shard = table.shard(transaction, vnode_of(&key)).unwrap();
        if merge == Merge::Latest {
            let expected = of_key(model, &key, &[]).next().map(|(value, _)| value);
            assert_eq!(shard.get(&key).unwrap().map(Vec::from), expected);
        } else {
            let from = random_value(random);
            let (mut entries, mut found) = (shard.values(&key, &from).unwrap(), Vec::new());
            while let Some(entry) = entries.next_entry().unwrap() {
                found.push((entry.value.to_vec(), entry.weight));
            }
            assert!(
                found == of_key(model, &key, &from).collect::<Vec<_>>(),
                "key {key:?}"
            );
            let (mut entries, mut found) = (shard.values_below(&key, &from).unwrap(), Vec::new());
            while let Some(entry) = entries.next_entry().unwrap() {
                found.insert(0, (entry.value.to_vec(), entry.weight));
            }
            let below = of_key(model, &key, &[]).take_while(|(value, _)| *value < from);
            assert!(below.eq(found), "key {key:?}, backward");
        }
    }
    table.put_back(transaction);
}

fn stored(store: &Arc<dyn Store>, layout: TableLayout) -> Result<Model, Error> {
    let (snapshot, mut model) = (store.snapshot()?, Model::new());
    for vnode in 0..layout.vnode_count() {
        layout.scan(&snapshot, vnode, |entry| {
            assert!(
                model
                    .insert((entry.key.to_vec(), entry.value.to_vec()), entry.weight)
                    .is_none()
            );
        })?;
    }
    Ok(model)
}

fn check_seek(random: &mut StdRng, store: &Arc<dyn Store>, layout: TableLayout, model: &Model) {
    let (from, mut found) = (random_key(random), Vec::new());
    let visit = |entry: Entry<'_>| {
        found.push((entry.key.to_vec(), entry.value.to_vec()));
        found.len() < 50
    };
    (layout.seek(&store.snapshot().unwrap(), 0, &from, visit)).unwrap();
    let expected = (model.keys()).filter(|(key, _)| *key >= from && vnode_of(key) == 0);
    assert!(expected.take(50).eq(&found), "from {from:?}");
}

fn stored_bytes(store: &Arc<dyn Store>) -> usize {
    store
        .snapshot()
        .unwrap()
        .range(NODE.key_range())
        .map(|entry| entry.unwrap().1.len())
        .sum()
}

#[test]
fn tables_behave_like_the_model_through_lagging_commits_and_aborts() {
    for (seed, merge) in (0..4).zip([Merge::Latest, Merge::Sum].into_iter().cycle()) {
        let random = &mut StdRng::seed_from_u64(seed);
        let (store, layout) = (new_store(), TableLayout::new(NODE, merge, VNODES));
        let mut transaction = begin(&store);
        let (mut model, mut committed, mut in_flight) =
            (Model::new(), Model::new(), VecDeque::new());
        for step in 0..120 {
            for _ in 0..random.random_range(1..3) {
                let mut delta = Delta::new(layout);
                for _ in 0..[1, 5, 300][random.random_range(0..3)] {
                    change_randomly(random, merge, &mut model, &mut delta);
                }
                StateTable::write(&mut transaction, &delta.sort()).unwrap();
                check_lookups(random, layout, merge, &model, &mut transaction);
            }
            in_flight.push_back((transaction.hand_off().unwrap(), model.clone()));
            while random.random_bool(0.6)
                && let Some((writes, then)) = in_flight.pop_front()
            {
                store.commit(writes.to_batch(), Durability::Synced).unwrap();
                committed = then;
            }
            if step % 10 == 9 {
                assert!(
                    stored(&store, layout).unwrap() == committed,
                    "seed {seed}, step {step}"
                );
                check_seek(random, &store, layout, &committed);
            }
            if random.random_ratio(1, 15) {
                in_flight.clear();
                (transaction, model) = (begin(&store), committed.clone());
            }
        }
        assert!(committed.len() > 200, "seed {seed} tested too little");
    }
}

/// Gives each of some keys a value and a weight, and commits. Returns the bytes that this wrote.
fn write(
    store: &Arc<dyn Store>,
    transaction: &mut FlowTransaction,
    layout: TableLayout,
    keys: std::ops::Range<u32>,
    weight: i64,
) -> usize {
    let mut delta = Delta::new(layout);
    keys.for_each(|key| delta.push(0, &key.to_be_bytes(), b"some value", weight));
    StateTable::write(transaction, &delta.sort()).unwrap();
    let batch = transaction.hand_off().unwrap().to_batch();
    let put = |operation: &sluicedb_store::Operation| match operation {
        sluicedb_store::Operation::Put(_, value) => value.len(),
        _ => 0,
    };
    let bytes = batch.operations().map(put).sum();
    store.commit(batch, Durability::Synced).unwrap();
    bytes
}

#[test]
fn space_comes_back_after_rewrites_and_deletes() {
    for (merge, removal) in [(Merge::Latest, 0), (Merge::Sum, -50)] {
        let (store, layout) = (new_store(), TableLayout::new(NODE, merge, 1));
        let mut transaction = begin(&store);
        write(&store, &mut transaction, layout, 0..2000, 1);
        let once = stored_bytes(&store);
        for _ in 1..50 {
            write(&store, &mut transaction, layout, 0..2000, 1);
            assert!(stored_bytes(&store) <= 4 * once);
        }
        write(&store, &mut transaction, layout, 0..2000, removal);
        assert_eq!(stored_bytes(&store), 0);
    }
}

#[test]
fn small_changes_write_no_more_in_a_large_table() {
    let written_after = |rows: u32| {
        let (store, layout) = (new_store(), TableLayout::new(NODE, Merge::Latest, 1));
        let mut transaction = begin(&store);
        write(&store, &mut transaction, layout, 0..rows, 1);
        (0..500)
            .map(|key| write(&store, &mut transaction, layout, key..key + 1, 1))
            .sum::<usize>()
    };
    let (small, large) = (written_after(5_000), written_after(50_000));
    assert!(large < small + small / 20, "{small} bytes, then {large}");
}

#[test]
fn deleted_entries_that_readers_keep_passing_are_merged_away() {
    let (store, layout) = (new_store(), TableLayout::new(NODE, Merge::Sum, 1));
    let mut transaction = begin(&store);
    write(&store, &mut transaction, layout, 0..3000, 1);
    let whole = stored_bytes(&store);
    write(&store, &mut transaction, layout, 0..1000, -1);
    assert!(stored_bytes(&store) > whole);
    for key in 1000..1020_u32 {
        let mut table = StateTable::take(&mut transaction, layout).unwrap();
        let mut entries = table.shard(&transaction, 0).unwrap().entries().unwrap();
        assert_eq!(
            entries.next_entry().unwrap().unwrap().key,
            key.to_be_bytes()
        );
        drop(entries);
        table.put_back(&mut transaction);
        write(&store, &mut transaction, layout, key..key + 1, -1);
    }
    assert!(stored_bytes(&store) < whole * 3 / 4);
}

#[test]
fn expiry_keeps_what_is_live_and_little_else_at_a_cost_that_follows_the_writes() {
    const LIVE: u32 = 500;
    for merge in [Merge::Latest, Merge::Sum] {
        let (store, layout) = (new_store(), TableLayout::new(NODE, merge, 1));
        let (mut transaction, mut read) = (begin(&store), 0);
        let mut expire = |transaction: &mut FlowTransaction, bound: u32| {
            let expiry = |entry: Entry<'_>, out: &mut Vec<u8>| {
                read += 1;
                out.extend_from_slice(entry.key);
                Ok::<_, Error>(())
            };
            StateTable::expire(transaction, layout, &bound.to_be_bytes(), expiry).unwrap();
            commit(&store, transaction);
        };
        for end in (10..=5000_u32).step_by(10) {
            write(&store, &mut transaction, layout, end - 10..end, 1);
            let bound = end.saturating_sub(LIVE);
            expire(&mut transaction, bound);
            if end % 250 == 0 {
                let entries = stored(&store, layout).unwrap();
                let live = entries.range((bound.to_be_bytes().to_vec(), Vec::new())..);
                assert_eq!(live.count() as u32, end - bound);
                assert!(entries.len() as u32 <= 2 * LIVE, "{}", entries.len());
            }
        }
        // The bound alone frees the rest.
        expire(&mut transaction, 5000);
        assert_eq!(stored_bytes(&store), 0);
        assert!(read < 5 * 5000, "{read} entries were read");
    }
}

#[test]
fn a_missing_or_cut_part_is_an_error() {
    let (store, layout) = (new_store(), TableLayout::new(NODE, Merge::Latest, 1));
    let mut transaction = begin(&store);
    write(&store, &mut transaction, layout, 0..1000, 1);
    commit(&store, &mut transaction);
    let (key, block) = store
        .snapshot()
        .unwrap()
        .range_rev(NODE.key_range())
        .next()
        .unwrap()
        .unwrap();
    for damaged in [
        None,
        Some(block.slice(..1)),
        Some(block.slice(block.len() - 40..)),
    ] {
        let mut batch = Batch::new();
        match damaged {
            Some(value) => batch.put(key.clone(), value),
            None => batch.remove(key.clone()),
        }
        store.commit(batch, Durability::Synced).unwrap();
        assert!(matches!(
            stored(&store, layout),
            Err(Error::Damaged {
                node: NODE,
                vnode: 0
            })
        ));
    }
}

#[test]
fn a_manifest_with_impossible_numbers_is_an_error() {
    let (store, layout) = (new_store(), TableLayout::new(NODE, Merge::Latest, 1));
    write(&store, &mut begin(&store), layout, 0..1000, 1);
    let mut parts = store.snapshot().unwrap().range(NODE.key_range());
    let (key, manifest) = parts.next().unwrap().unwrap();
    // The next run id, then the run's entries, removals, blocks, id and bytes.
    let numbers: Vec<&[u8]> = manifest.split_inclusive(|byte| *byte < 0x80).collect();
    let huge = &b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"[..];
    // With a next id of 0, a new run would overwrite the stored one.
    for (place, number) in [(0, &[0][..]), (0, huge), (1, huge), (2, huge), (5, huge)] {
        let mut damaged = numbers.clone();
        damaged[place] = number;
        let mut batch = Batch::new();
        batch.put(key.clone(), damaged.concat());
        store.commit(batch, Durability::Synced).unwrap();
        let mut delta = Delta::new(layout);
        delta.push(0, b"key", &[7; 2000], 1);
        let mut transaction = begin(&store);
        let outcome = StateTable::write(&mut transaction, &delta.sort())
            .and_then(|()| transaction.hand_off().map(drop));
        assert!(
            matches!(outcome, Err(Error::Damaged { .. })),
            "number {place}: {outcome:?}"
        );
    }
}
