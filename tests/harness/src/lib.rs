//! Starts real Tarantool and PostgreSQL servers for tests and benchmarks. Internal.
//!
//! Each server lives in a temporary folder, listens on loopback or a unix socket only, and ends
//! when it is dropped. Failures panic with the server's log, since the callers are tests.
//! Nothing here knows the product.
//!
//! A test that needs a server begins with `if !Tarantool::available() { return; }`, which names
//! the test as skipped, or fails it under `CI=true`.

mod ports;
mod postgres;
mod prerequisite;
mod process;
mod tarantool;

pub use ports::free_addresses;
pub use postgres::Postgres;
pub use prerequisite::{SKIP_LOG_VARIABLE, client_library, corpus, has_programs, seed};
pub use process::{DEADLINE, interrupt, terminate, wait_until};
pub use tarantool::{Tarantool, TarantoolBuilder, lua_string};
