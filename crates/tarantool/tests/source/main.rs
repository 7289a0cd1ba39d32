//! The connector's promises, through its public API, with real Tarantool as the judge.

mod engine;
mod judge;
mod random;
mod values;
