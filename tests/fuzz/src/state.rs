//! Any bytes as the manifest, the index and the blocks of a state table.
//!
//! The input is a byte that picks the merge rule, then those parts with separators between them.

use std::sync::{Arc, LazyLock};

use sluicedb_flow::{
    BlockCache, Delta, Entries, Error, FlowNodeId, FlowTransaction, Merge, Params, Result,
    StateTable, TableLayout,
};
use sluicedb_store::{Batch, Bytes, Durability, KeyRange, MemoryStore, Store};

const SEPARATOR: u8 = 0xa5;

type Listing = Vec<(Vec<u8>, Vec<u8>, i64)>;

fn layout(choice: u8) -> TableLayout {
    let merge = [Merge::Latest, Merge::Sum][usize::from(choice & 1)];
    TableLayout::new(FlowNodeId::new(1), merge, 1)
}

fn begin(store: &Arc<dyn Store>) -> FlowTransaction {
    FlowTransaction::deferred(Params::new(store.clone()).cache(BlockCache::new(32 << 10)))
}

fn write(store: &Arc<dyn Store>, layout: TableLayout, count: u8, value_len: usize) -> Result<()> {
    let (mut transaction, mut delta) = (begin(store), Delta::new(layout));
    (0..count).for_each(|key| delta.push(0, &[key], &vec![key; value_len], 1));
    StateTable::write(&mut transaction, &delta.sort())?;
    store.commit(transaction.hand_off()?.to_batch(), Durability::Synced)?;
    Ok(())
}

/// The stored keys and values of a table that has a stored run and one in its manifest.
fn sample(value_len: usize) -> Vec<(Bytes, Bytes)> {
    let store: Arc<dyn Store> = Arc::new(MemoryStore::new());
    write(&store, layout(0), 6, value_len).unwrap();
    write(&store, layout(0), 2, 1).unwrap();
    let parts = store.snapshot().unwrap().range(KeyRange::all());
    parts.map(|part| part.unwrap()).collect()
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let seed = |(choice, value_len)| {
        let parts = sample(value_len).into_iter().map(|(_, part)| part.to_vec());
        [vec![choice], parts.collect::<Vec<_>>().join(&SEPARATOR)].concat()
    };
    let choices = [(0, 2), (1, 2), (0, 180), (1, 180), (0, 900), (1, 900)];
    choices.map(seed).to_vec()
}

pub(crate) fn check(input: &[u8]) {
    static SAMPLE: LazyLock<Vec<(Bytes, Bytes)>> = LazyLock::new(|| sample(900));
    let [choice, parts @ ..] = input else {
        return;
    };
    let mut batch = Batch::new();
    for ((key, _), part) in SAMPLE.iter().zip(parts.split(|byte| *byte == SEPARATOR)) {
        batch.put(key.clone(), part.to_vec());
    }
    let store: Arc<dyn Store> = Arc::new(MemoryStore::new());
    store.commit(batch, Durability::Synced).unwrap();
    let layout = layout(*choice);
    for outcome in [read(&store, layout), write(&store, layout, 3, 400)] {
        assert!(matches!(outcome, Ok(()) | Err(Error::Damaged { .. })));
    }
}

/// A snapshot and a transaction see the same entries, and a lookup finds only its own key.
fn read(store: &Arc<dyn Store>, layout: TableLayout) -> Result<()> {
    let mut scanned = Listing::new();
    let scan = layout.scan(&store.snapshot()?, 0, |entry| {
        scanned.push((entry.key.to_vec(), entry.value.to_vec(), entry.weight));
    });
    let mut transaction = begin(store);
    let mut table = StateTable::take(&mut transaction, layout)?;
    let keys = scanned.iter().take(4).map(|(key, ..)| &key[..]);
    for key in keys.chain([&[5][..]]) {
        if layout == self::layout(0) {
            table.shard(&transaction, 0)?.get(key)?;
        } else {
            let found = list(table.shard(&transaction, 0)?.values(key, b"")?)?;
            assert!(found.iter().all(|(other, ..)| other == key));
        }
    }
    assert_eq!(list(table.shard(&transaction, 0)?.entries()?)?, scanned);
    scan
}

fn list(mut entries: Entries<'_>) -> Result<Listing> {
    let mut listing = Listing::new();
    while let Some(entry) = entries.next_entry()? {
        listing.push((entry.key.to_vec(), entry.value.to_vec(), entry.weight));
    }
    Ok(listing)
}
