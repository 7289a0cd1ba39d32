//! The memory that all running queries share.

use std::fmt;

use datafusion::common::Result;
use datafusion::execution::memory_pool::{
    FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};

/// Enough for a sort to begin, and to merge what it has spilled.
const LEAST_SHARE_BYTES_MAX: usize = 10 << 20;

/// A fair pool that always grants an operator a first small share. One that starts last may find
/// all memory taken, and having none itself, it has none to free by spilling.
#[derive(Debug)]
pub(crate) struct QueryMemory {
    pool: FairSpillPool,
    least_share: usize,
}

impl QueryMemory {
    pub(crate) fn new(limit_bytes: usize) -> Self {
        Self {
            pool: FairSpillPool::new(limit_bytes),
            least_share: LEAST_SHARE_BYTES_MAX.min(limit_bytes / 8),
        }
    }
}

impl fmt::Display for QueryMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pool.fmt(f)
    }
}

impl MemoryPool for QueryMemory {
    fn name(&self) -> &str {
        self.pool.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.pool.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.pool.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.pool.grow(reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.pool.shrink(reservation, shrink);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        if reservation.size() + additional > self.least_share {
            return self.pool.try_grow(reservation, additional);
        }
        self.pool.grow(reservation, additional);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.pool.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.pool.memory_limit()
    }
}
