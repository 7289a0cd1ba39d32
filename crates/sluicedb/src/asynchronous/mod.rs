//! The same calls for async code. Each runs on a thread of ours, so any executor will do.

mod connection;
mod mailbox;
mod rows;
mod transaction;

pub use connection::AsyncConnection;
pub use rows::RowStream;
pub use transaction::AsyncTransaction;
