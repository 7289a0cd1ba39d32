//! What a lookup asks of the disk.
#![cfg(target_os = "linux")]

use sluicedb_store::{Batch, Durability, FjallStore, Store};

fn bytes_read_by_this_thread() -> u64 {
    let counts = std::fs::read_to_string("/proc/thread-self/io").unwrap();
    let mut words = counts.split_whitespace().skip_while(|own| *own != "rchar:");
    words.nth(1).unwrap().parse().unwrap()
}

#[test]
fn a_lookup_reads_a_few_blocks_even_if_no_filter_fits_the_cache() {
    const KEYS: u32 = 200_000;
    let directory = tempfile::tempdir().unwrap();
    let options = FjallStore::options()
        .cache_bytes(64 << 10)
        .write_buffer_bytes(1 << 20);
    let store = options.open(&directory).unwrap();
    let key = |number: u32| number.wrapping_mul(0x9E37_79B9).to_be_bytes().to_vec();
    for first in (0..KEYS).step_by(10_000) {
        let mut batch = Batch::new();
        (first..first + 10_000).for_each(|number| batch.put(key(number), "value"));
        store.commit(batch, Durability::Buffered).unwrap();
    }
    let (snapshot, before) = (store.snapshot().unwrap(), bytes_read_by_this_thread());
    for number in (0..KEYS).step_by(200) {
        assert_eq!(snapshot.get(&key(number)).unwrap().unwrap(), "value");
    }
    let each = (bytes_read_by_this_thread() - before) / u64::from(KEYS / 200);
    assert!(each < 64 << 10, "{each} bytes a lookup");
}
