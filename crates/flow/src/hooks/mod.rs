//! Hooks that watch, change or veto what a transaction does.
//!
//! A hook is a closure over one type of event. Register it with [`Interceptors::on`], for one
//! [`Kind`] of object and the names that pass a filter, or with [`Interceptors::on_commit`].
//!
//! ```
//! use sluicedb_flow::hooks::{ColumnType, Interceptors, Kind, Object, PreInsert, Row, Value};
//!
//! let mut hooks = Interceptors::new();
//! hooks.on::<PreInsert>(Kind::Table, "shop.users", |event| {
//!     let email = event.row().get("email").and_then(Value::as_str);
//!     let email = email.ok_or("a user needs an email address")?.to_lowercase();
//!     event.row_mut().set("email", email)?;
//!     Ok(())
//! })?;
//!
//! // A database fires the events itself. Here it is done by hand.
//! let users = Object::new(Kind::Table, 1, "shop", "users")
//!     .with_columns([("email".to_owned(), ColumnType::Text)]);
//! let mut event = PreInsert::new(Row::new(users.clone(), vec!["Sales@Example.org".into()]));
//! hooks.fire(&mut event)?;
//! assert_eq!(event.into_replacement(), Some(vec!["sales@example.org".into()]));
//!
//! let veto = hooks.fire(&mut PreInsert::new(Row::new(users, vec![Value::Null])));
//! assert_eq!(
//!     veto.unwrap_err().to_string(),
//!     "a pre-insert hook on table shop.users failed: a user needs an email address",
//! );
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Events | For | A hook may |
//! |---|---|---|
//! | [`PreInsert`], [`PreUpdate`] | Tables, views, ring buffers, dictionaries and series | Replace the row, or veto |
//! | [`PostInsert`], [`PostUpdate`], [`PreDelete`], [`PostDelete`] | The same | Veto |
//! | [`PostCreate`], [`PreDrop`] | Every kind | Veto |
//! | [`PreAlter`], [`PostAlter`] | All but granted roles and authentications | Veto |
//! | [`PreCommit`] | Each commit | Add writes, or veto |
//! | [`PostCommit`] | Each commit | Only watch |
//!
//! Hooks run on the thread that does the work, in the order in which they were registered, and each
//! sees the row that the one before it left. An error or a panic is a [`Veto`], which ends the chain.
//! "Post" means after the write but inside the transaction, so those hooks can veto too. Only
//! post-commit hooks come too late for that: all of them run, whatever the others return.
//!
//! | Filter | Passes |
//! |---|---|
//! | `shop.users` | That object |
//! | `shop.*` or `shop` | Everything in that namespace, and the namespace itself |
//! | `*.users` | That name in any namespace |
//! | `*` | Everything |
//!
//! Case counts. Put a name that holds a dot, a star, a quote or a space in double quotes, as in SQL.
//! Identities, roles, granted roles and authentications are in the namespace `system`.

mod commit;
mod definition;
mod event;
mod filter;
mod interceptors;
mod object;
mod row;

pub use commit::{AddedWrite, CatalogChange, PostCommit, PreCommit, RowChange};
pub use definition::{PostAlter, PostCreate, PreAlter, PreDrop};
pub use event::{CommitEvent, Event, ObjectEvent};
pub use interceptors::{BoxError, HookError, Interceptors, Veto};
pub use object::{Kind, Object};
pub use row::{PostDelete, PostInsert, PostUpdate, PreDelete, PreInsert, PreUpdate, Row};
pub use sluicedb_rows::{ColumnType, Value};
