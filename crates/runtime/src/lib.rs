//! Commits transactions and keeps views current. Internal to SluiceDB: no API is promised.
//!
//! ```text
//! Transaction ─ ledger: transactional views ─ journal ─ store of tables ─┬─ Reader
//!                                                │                       └─ Subscription
//! source threads ─ chunks ─────────────── coordinator ─ steps ─ workers
//!                                                └─ committer ─ store of epochs
//! ```
//!
//! A *commit* is one of our own transactions. An *epoch* is a run of commits, or of whole
//! transactions from one source: its offsets, the source's table copies, operator state and view
//! rows are one version of the store of epochs. Neither is seen before it is durable. Every queue
//! between threads is bounded. SQL text is unknown here.

mod build;
mod bus;
mod cancel;
mod checkpoint;
mod clock;
mod cluster;
mod committer;
mod connecting;
mod coordinator;
mod definitions;
mod engine;
mod error;
mod failures;
mod health;
mod hooks;
mod input;
mod journal;
mod ledger;
mod reader;
mod settings;
mod shared;
mod sink;
mod source;
mod state;
mod subscription;
mod tables;
mod transaction;
mod workers;

pub use build::Progress;
pub use cancel::Cancellation;
pub use checkpoint::Checkpoint;
pub use cluster::{Member, MemberStatus, Membership};
pub use engine::Engine;
pub use error::{Error, Result};
pub use journal::{Hold, Limit, RestoredJournal};
pub use ledger::Statistics;
pub use reader::{FragmentFlow, FragmentState, Reader, Scan};
pub use settings::{Settings, Storage};
pub use shared::SourceStatus;
pub use sink::SinkStatus;
pub use sluicedb_cluster::Roster;
pub use sluicedb_flow::Clock;
pub use sluicedb_operators::Parallelism;
pub use subscription::{Subscription, Update};
pub use transaction::{Committed, NewPlainView, NewSource, NewView, Savepoint, Transaction};
