//! Starts real Tarantool and PostgreSQL servers for tests and benchmarks.
