//! SluiceDB over the PostgreSQL protocol, with metrics and a console. Internal to SluiceDB: no API
//! is promised.
//!
//! Each client has a thread that reads its socket and runs its statements, so a lookup changes
//! threads nowhere, and a client that stalls holds up only itself. What a user may do is checked by
//! the library, for the protocol and the console alike.

mod fault;
mod http;
mod login;
mod metrics;
mod options;
mod pg_catalog;
mod seats;
mod server;
mod session;
mod sqlstate;
#[cfg(test)]
mod tests;
mod tls;
mod wire;

pub use options::{Limits, Options};
pub use server::{Server, StartError};
pub use sluicedb_sql::parse_duration;

/// The name of the one database.
const DATABASE: &str = "sluicedb";
