//! The Tarantool journal source of SluiceDB (internal).
