//! Keeps views current: sources, epochs, timely workers and commits. Internal to SluiceDB: no API
//! is promised.
//!
//! ```text
//! source threads ─ chunks ─ coordinator ─ steps ─ workers
//!                                └─ writes ─ committer ─ store ─ published State ─ queries
//! ```
//!
//! An epoch is a run of whole transactions from one source. Its offset, the source's table copies,
//! operator state and view rows are published as one version of the store, and only once that is
//! durable. Every queue between threads is bounded. SQL text is unknown here.

mod committer;
mod coordinator;
mod engine;
mod error;
mod failures;
mod shared;
mod source;
mod state;
mod workers;

pub use coordinator::{NewView, ObjectKind};
pub use engine::Engine;
pub use error::{Error, Result};
pub use shared::{Settings, SourceStatus};
pub use state::{Scan, State};
