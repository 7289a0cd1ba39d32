//! Versioned, ordered keys with atomic batches, in memory or on disk.
//!
//! A [`Store`] maps byte keys to byte values. Each [`Batch`] that it commits becomes the next
//! [`Version`], and a [`Snapshot`] reads one version for as long as it is held.
//!
//! **Promise:** nobody sees part of a version, before or after a crash, and a commit that was
//! acknowledged as [`Durability::Synced`] is on disk. What keys and values mean is unknown here.
//!
//! ```
//! use sluicedb_store::{Batch, Durability, MemoryStore, Store};
//!
//! let store = MemoryStore::new();
//! let mut batch = Batch::new();
//! batch.put("fruit/apple", "3");
//! batch.put("fruit/pear", "5");
//! store.commit(batch, Durability::Synced)?;
//! let before = store.snapshot()?;
//!
//! let mut batch = Batch::new();
//! batch.remove("fruit/apple");
//! store.commit(batch, Durability::Synced)?;
//!
//! assert_eq!(store.snapshot()?.get(b"fruit/apple")?, None);
//! assert_eq!(before.prefix(b"fruit/").count(), 2);
//! # Ok::<(), sluicedb_store::Error>(())
//! ```
//!
//! A version too large for memory is [staged](Store::stage) in parts and published by a commit. Old
//! versions are collected below the oldest reader, unless they are [retained](Store::retain_from).
//!
//! | Feature | Adds |
//! |---|---|
//! | none | [`MemoryStore`] |
//! | `fjall` | `FjallStore`, the backend on disk |
//! | `faults` | `FaultyStore`, which fails on demand, for testing the code above a store |
//! | `conformance` | `conformance`, the tests that every backend must pass |

mod batch;
#[cfg(feature = "conformance")]
pub mod conformance;
#[cfg(feature = "fjall")]
mod disk;
mod error;
#[cfg(feature = "faults")]
mod faults;
mod history;
mod memory;
mod range;
mod snapshot;
mod store;

pub use batch::{Batch, KEY_BYTES_MAX, Operation, VALUE_BYTES_MAX};
pub use bytes::Bytes;
#[cfg(feature = "fjall")]
pub use disk::{FjallOptions, FjallStore, Inspection};
pub use error::{Cause, Error, Result};
#[cfg(feature = "faults")]
pub use faults::{Fault, FaultyStore};
pub use memory::MemoryStore;
pub use range::KeyRange;
pub use snapshot::{Direction, Entries, Scan, Snapshot, View};
pub use store::{Durability, Store, Version};
