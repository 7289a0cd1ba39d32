//! Embedded time-series archives in Parquet files.
//!
//! **Promise:** an insert is on disk and readable when it returns, whether it is large or small, late
//! or repeated. No crash loses it or shows part of it, and a damaged file gives an error, never
//! other values.
//!
//! ```
//! use chrono::Utc;
//! use sluicedb_archive_parquet::archive::{Column, ColumnType, Definition, Point, Repository, RowQuery, Scope};
//! use sluicedb_archive_parquet::ParquetArchives;
//!
//! # let directory = tempfile::tempdir()?;
//! # tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
//! let archives = ParquetArchives::open(&directory)?.tenant("acme")?;
//! archives.ensure_database_created().await?;
//! let meters = Definition::raw("meters").column(Column::new("kwh", ColumnType::Double));
//! archives.ensure_archive_created(&meters).await?;
//!
//! archives.insert("meters", &Point::new("cellar", Utc::now()).with("kwh", 1.5)).await?;
//! let rows = archives.query("meters", &RowQuery::new(Scope::all())).await?;
//! assert_eq!(rows.column("kwh"), Some(vec![1.5.into()]));
//! # Ok::<(), sluicedb_archive::Error>(()) })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A write goes to a durable buffer. A background thread moves it into *runs*: Parquet files that are
//! sorted by entity and time. Time is cut into *slices* of a few runs each, so a query opens only the
//! slices of its range, and in those only the pages of its entities. The manifest of all that is in a
//! [store], whose commit makes each step atomic.

mod backend;
mod background;
mod buffer;
mod checkpoint;
mod checksums;
mod commit;
mod encode;
mod engine;
mod files;
mod flush;
mod manifest;
mod merge;
mod read;
mod run;
mod slicing;
mod state;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// The operations on archives, and all their types.
pub use sluicedb_archive as archive;
use sluicedb_archive::backend::check_id;
use sluicedb_archive::{Archives, Result};
/// The store that [`ParquetArchives::with_store`] takes.
pub use sluicedb_store as store;
use sluicedb_store::{FjallStore, Store};

use self::backend::Tenant;
use self::background::Running;
pub use self::checkpoint::Checkpoint;
use self::engine::{Engine, store_error};

/// The folder of the Parquet files.
const DATA: &str = "data";

/// The archives of all tenants in one directory, which one process at a time can have open.
///
/// When the last clone and the last tenant are dropped, buffered rows are moved into Parquet files.
#[derive(Clone)]
pub struct ParquetArchives(Arc<Running>);

impl ParquetArchives {
    /// Opens a directory, and creates it if need be.
    pub fn open(directory: impl AsRef<Path>) -> Result<Self> {
        let options = FjallStore::options()
            .cache_bytes(1 << 20)
            .write_buffer_bytes(8 << 20);
        let store = options.open(directory.as_ref().join("manifest"));
        Self::with_store(directory, Arc::new(store.map_err(store_error)?))
    }

    /// The same, with the manifest and the buffer of small writes in a store of the caller's choice.
    pub fn with_store(directory: impl AsRef<Path>, store: Arc<dyn Store>) -> Result<Self> {
        let engine = Engine::open(directory.as_ref().join(DATA), store)?;
        Ok(Self(Arc::new(Running::start(engine)?)))
    }

    /// Keeps the buffers of all archives to about this size: at least 2 MiB, and never more than the
    /// default of 96 MiB. They are flushed from half of it on, and writers wait beyond it.
    pub fn limit_buffers(&self, bytes: usize) {
        let half = (bytes / 2).clamp(1 << 20, flush::BUFFER_BYTES);
        self.0.engine.buffer_bytes.store(half, Ordering::Relaxed);
    }

    /// All archives as they are now, to be copied while writes go on.
    #[doc(hidden)]
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        Checkpoint::of(&self.0.engine)
    }

    /// Fails if a write has failed in such a way that none is taken until the directory is opened again.
    pub fn check_health(&self) -> Result<()> {
        self.0.engine.store.sync().map(drop).map_err(store_error)
    }

    /// The archives of one tenant.
    pub fn tenant(&self, name: &str) -> Result<Archives> {
        check_id("the name of a tenant", name)?;
        Ok(Archives::new(Tenant::new(self.0.clone(), name)))
    }
}

impl fmt::Debug for ParquetArchives {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ParquetArchives")
            .field(&self.0.engine.root)
            .finish()
    }
}
