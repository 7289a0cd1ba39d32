//! Connecting to servers of the PostgreSQL protocol. Internal to SluiceDB: no API is promised.
//!
//! An [`Address`] gives what `tokio-postgres` needs. A [`Client`] is for a prompt, which needs what
//! that library keeps to itself: tags, the state of the transaction, and types beside text.

mod address;
mod client;
mod socket;
mod tls;

pub use address::{Address, BadAddress};
pub use client::{Client, Error, Event, Status};
