//! The promises of the store, through its public API.

mod child;
mod crashes;
mod directory;
mod faults;
mod inspection;
mod packs;
mod reads;
mod resources;

use sluicedb_store::conformance::Backend;
use sluicedb_store::{Batch, FaultyStore, FjallStore, MemoryStore, conformance_suite};

conformance_suite!(memory, Backend::volatile(MemoryStore::new));
conformance_suite!(faulty, Backend::volatile(FaultyStore::new));
conformance_suite!(disk, Backend::persistent(|path| FjallStore::open(path)));
// A tiny buffer makes every case flush, compact, split its batches and outrun its readers.
conformance_suite!(
    disk_with_tiny_buffer,
    Backend::persistent(|path| FjallStore::options()
        .write_buffer_bytes(12 << 10)
        .open(path))
);

fn put(key: &str, value: impl Into<Vec<u8>>) -> Batch {
    let mut batch = Batch::new();
    batch.put(key.to_owned(), value.into());
    batch
}
