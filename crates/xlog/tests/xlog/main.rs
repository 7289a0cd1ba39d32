//! The crate's promises, through its public API.

mod allocation;
mod codec;
mod corpus;
mod damage;
mod directory;
mod follow;
mod preallocation;
mod round_trip;
mod shortcuts;
mod support;
mod tarantool;
mod writer;
