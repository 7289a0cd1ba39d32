//! An embeddable streaming SQL database.
//!
//! SluiceDB follows a transaction log and keeps materialized views current over it, exactly once.
//! A query sees all its tables and views at one point of the input, and never part of a transaction.
//!
//! ```
//! # let journal = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/examples");
//! let database = sluicedb::Database::in_memory()?;
//! let mut connection = database.connect();
//! connection.set_base_dir(journal);
//! connection.execute_script(
//!     "CREATE SOURCE shop WITH (connector = 'tarantool', dir = 'journal');
//!      CREATE MATERIALIZED VIEW by_status AS
//!          SELECT status, count(*) AS orders FROM shop.orders GROUP BY status;",
//! )?;
//!
//! let rows = connection.query("SELECT status, orders FROM by_status ORDER BY status")?;
//! for row in rows.into_text()? {
//!     println!("{row:?}");
//! }
//! # Ok::<(), sluicedb::Error>(())
//! ```
//!
//! Every call blocks. From async code, make it on a thread that may block.

mod builder;
mod connection;
mod database;
mod error;
mod outcome;
mod relations;
mod rows;
mod system;
mod text;

pub use builder::Builder;
pub use connection::Connection;
pub use database::Database;
/// The version of Arrow that results come in.
pub use datafusion::arrow;
pub use error::{Error, ErrorKind, Result};
pub use outcome::{Done, Outcome};
pub use rows::Rows;
pub use sluicedb_sql::{Script, ScriptStatement};
pub use text::TextColumn;
