//! Moves money between two accounts, while a reader keeps the version that it began with.

use sluicedb_store::{Batch, Durability, MemoryStore, Result, Snapshot, Store};

fn set_balances(store: &dyn Store, checking: u32, savings: u32) -> Result<()> {
    let mut batch = Batch::new();
    batch.put("account/checking", checking.to_string());
    batch.put("account/savings", savings.to_string());
    store.commit(batch, Durability::Synced).map(drop)
}

fn balances(snapshot: &Snapshot) -> Result<Vec<String>> {
    let accounts = snapshot.prefix(b"account/");
    accounts
        .map(|entry| Ok(String::from_utf8_lossy(&entry?.1).into_owned()))
        .collect()
}

fn main() -> Result<()> {
    // With the feature `fjall`, `FjallStore::open(path)` keeps all this on disk.
    let store = MemoryStore::new();
    set_balances(&store, 100, 0)?;
    let before = store.snapshot()?;
    set_balances(&store, 60, 40)?;

    for (snapshot, expected) in [(before, ["100", "0"]), (store.snapshot()?, ["60", "40"])] {
        let found = balances(&snapshot)?;
        println!("version {}: {found:?}", snapshot.version());
        assert_eq!(found, expected);
    }
    Ok(())
}
