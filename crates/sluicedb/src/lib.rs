//! An embeddable streaming SQL database.
//!
//! SluiceDB keeps materialized views current over its own tables and over transaction logs, exactly
//! once. A query sees all its tables and views at one point of the input, and never part of a
//! transaction.
//!
//! ```
//! let database = sluicedb::Database::in_memory()?;
//! let mut connection = database.connect();
//! connection.execute_script(
//!     "CREATE TABLE orders (id SERIAL PRIMARY KEY, country TEXT NOT NULL, amount INTEGER);
//!      CREATE MATERIALIZED VIEW revenue WITH (mode = 'transactional') AS
//!          SELECT country, sum(amount) AS total FROM orders GROUP BY country;",
//! )?;
//! let mut changes = connection.subscribe("SUBSCRIBE TO revenue")?;
//! assert!(changes.recv()?.is_initial());
//!
//! let insert = connection.prepare("INSERT INTO orders (country, amount) VALUES ($1, $2)")?;
//! let mut transaction = connection.transaction()?;
//! transaction.execute_with(&insert, ("AT", 10))?;
//! transaction.execute_with(&insert, ("AT", 15))?;
//! transaction.commit()?;
//!
//! #[derive(Debug, PartialEq, serde::Deserialize)]
//! struct Revenue {
//!     country: String,
//!     total: i64,
//! }
//! let austria: Revenue = connection.query_one("SELECT * FROM revenue WHERE country = $1", ["AT"])?;
//! assert_eq!(austria.total, 25);
//! assert_eq!(changes.recv()?.deserialize()?, [(austria, 1)]);
//! # Ok::<(), sluicedb::Error>(())
//! ```
//!
//! A [`Connection`] blocks. An [`AsyncConnection`] does the same under any executor, and never
//! blocks it.
//!
//! The cargo features `tarantool` and `postgres`, for those connectors, and `archive-postgres`, for
//! archives on a server, are on by default. [`connector`] is for sources and sinks of your own.

mod access;
mod archives;
mod asynchronous;
mod backend;
pub mod backup;
mod builder;
mod comparison;
mod connection;
pub mod connector;
mod database;
mod deserialize;
mod directory;
mod error;
mod lease;
mod memory;
mod outcome;
mod params;
mod relations;
mod rows;
mod saved;
#[doc(hidden)]
pub mod serving;
mod session;
mod settings;
mod statement;
mod subscription;
mod system;
mod text;
mod threads;
mod transaction;
mod update;
mod zoned;

pub use asynchronous::{AsyncConnection, AsyncTransaction, RowStream};
pub use builder::Builder;
pub use connection::Connection;
pub use database::{Database, Statistics};
/// The version of Arrow that results come in.
pub use datafusion::arrow;
pub use deserialize::from_batch;
pub use error::{Error, ErrorKind, Result};
pub use outcome::{Done, Outcome};
pub use params::{Params, ToValue};
pub use rows::Rows;
pub use sluicedb_flow::hooks;
pub use sluicedb_rows::{ColumnType, ElementType, UnknownType, Value, WrongType};
pub use sluicedb_sql::{Script, ScriptStatement};
pub use statement::{Sql, Statement};
pub use subscription::Subscription;
pub use text::TextColumn;
pub use transaction::{Transaction, TransactionStatus};
pub use update::Update;
