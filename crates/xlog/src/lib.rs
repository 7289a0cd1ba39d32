//! Reads, writes and follows Tarantool journal files.
