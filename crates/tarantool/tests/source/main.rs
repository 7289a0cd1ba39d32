//! The connector's promises, through its public API, with real Tarantool as the judge.

mod allocations;
mod engine;
mod files;
mod formats;
mod judge;
mod keys;
mod options;
mod random;
mod replicas;
mod requests;
mod schema;
mod synchronous;
mod values;
mod versions;
mod written;
