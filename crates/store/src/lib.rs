//! Versioned, ordered keys with atomic batches, in memory or on disk.
