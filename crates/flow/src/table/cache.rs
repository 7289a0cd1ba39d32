use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use sluicedb_store::Bytes;

/// Stands for one run in memory. It is never used again, so an aborted run's blocks can't be
/// mistaken for those of the run that later takes its number in the store.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct RunToken(u64);

impl RunToken {
    pub(super) fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

type BlockKey = (RunToken, usize);

#[derive(Clone)]
struct BlockWeight;

impl Weighter<BlockKey, Bytes> for BlockWeight {
    fn weight(&self, _: &BlockKey, block: &Bytes) -> u64 {
        const BOOKKEEPING_BYTES: u64 = 128;
        block.len() as u64 + BOOKKEEPING_BYTES
    }
}

/// Keeps the blocks of state tables that are in use. Clones share one cache and one limit.
#[derive(Clone)]
pub struct BlockCache(Arc<Cache<BlockKey, Bytes, BlockWeight>>);

impl BlockCache {
    /// A cache of at most `capacity_bytes`.
    pub fn new(capacity_bytes: u64) -> Self {
        // The estimate sizes the cache's own tables, which grow when needed.
        let blocks = (capacity_bytes / 4096).clamp(1, 1 << 20) as usize;
        Self(Arc::new(Cache::with_weighter(
            blocks,
            capacity_bytes,
            BlockWeight,
        )))
    }

    #[inline]
    pub(super) fn get(&self, run: RunToken, block: usize) -> Option<Bytes> {
        self.0.get(&(run, block))
    }

    pub(super) fn insert(&self, run: RunToken, block: usize, bytes: Bytes) {
        self.0.insert((run, block), bytes);
    }

    pub(super) fn remove(&self, run: RunToken, block: usize) {
        self.0.remove(&(run, block));
    }
}
