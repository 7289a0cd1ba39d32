//! Connecting to servers of the PostgreSQL protocol. Internal to SluiceDB: no API is promised.
//!
//! An [`Address`] gives what `tokio-postgres` needs. A [`Client`] is for what that library keeps
//! to itself: tags, the state of the transaction, types beside text, and replication.

mod address;
mod client;
mod socket;
mod tls;

pub use address::{Address, BadAddress};
pub use client::{Client, Error, Event, Peer, Status};
