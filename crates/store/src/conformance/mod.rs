//! The tests that every backend must pass.
//!
//! One line in a test file declares them all, as a module of the given name:
//!
//! ```
//! use sluicedb_store::conformance::Backend;
//! use sluicedb_store::{MemoryStore, conformance_suite};
//!
//! conformance_suite!(memory, Backend::volatile(MemoryStore::new));
//! ```
//!
//! The test against a model is seeded. `SLUICEDB_SEED` and `SLUICEDB_CASES` change its seed and its
//! number of cases.

#[doc(hidden)]
pub mod cases;
mod machine;
mod model;

use std::fmt;
use std::path::Path;

use tempfile::TempDir;

use crate::{Result, Store};

/// Declares a module that holds the whole [conformance suite](crate::conformance) for a
/// [`Backend`](crate::conformance::Backend).
#[macro_export]
macro_rules! conformance_suite {
    ($name:ident, $backend:expr) => {
        $crate::conformance_suite!(@cases $name, $backend,
            starts_empty,
            commits_count_up,
            later_operation_wins,
            scans_keep_order_and_bounds,
            long_scans_are_complete,
            paused_scans_go_on_where_they_were,
            keys_of_every_length_work,
            oversized_key_writes_nothing,
            snapshots_do_not_change,
            versions_are_collected_below_the_oldest_reader,
            staged_batches_wait_for_the_commit,
            staged_batches_can_be_discarded,
            retained_versions_can_be_dropped_back_to,
            readers_of_dropped_writes_outlast_later_commits,
            rewritten_keys_read_right_at_every_version,
            reopen_keeps_only_what_is_published,
            concurrent_readers_see_whole_versions,
            behaves_like_the_model
        );
    };
    (@cases $name:ident, $backend:expr, $($case:ident),*) => {
        mod $name {
            #[allow(unused_imports)]
            use super::*;
            $(
                #[test]
                fn $case() -> $crate::Result<()> {
                    $crate::conformance::cases::$case(&$backend)
                }
            )*
        }
    };
}

type Open = dyn Fn(&Path) -> Result<Box<dyn Store>>;

/// How the suite gets stores of the backend under test.
pub struct Backend {
    open: Box<Open>,
    persistent: bool,
}

impl Backend {
    /// A backend whose contents end with the store. `create` makes an empty one.
    pub fn volatile<S: Store>(create: impl Fn() -> S + 'static) -> Self {
        Self {
            open: Box::new(move |_| Ok(Box::new(create()))),
            persistent: false,
        }
    }

    /// A backend that can be reopened. `open` gets a directory that is empty, or that a store which
    /// has been dropped was using.
    pub fn persistent<S: Store>(open: impl Fn(&Path) -> Result<S> + 'static) -> Self {
        Self {
            open: Box::new(move |path| Ok(Box::new(open(path)?))),
            persistent: true,
        }
    }

    fn create(&self) -> Result<Subject<'_>> {
        let directory = TempDir::new().expect("cannot make a temporary directory");
        Ok(Subject {
            store: (self.open)(directory.path())?,
            directory,
            backend: self,
        })
    }
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backend")
            .field("persistent", &self.persistent)
            .finish_non_exhaustive()
    }
}

/// A store under test.
struct Subject<'a> {
    store: Box<dyn Store>,
    directory: TempDir,
    backend: &'a Backend,
}

impl Subject<'_> {
    /// Reopens the store, which must have no snapshots left. A volatile one just drops what is staged.
    fn reopen(mut self) -> Result<Self> {
        self.store.sync()?;
        if self.backend.persistent {
            drop(self.store);
            self.store = (self.backend.open)(self.directory.path())?;
        } else {
            self.store.discard_staged()?;
        }
        Ok(self)
    }
}

impl std::ops::Deref for Subject<'_> {
    type Target = dyn Store;

    fn deref(&self) -> &Self::Target {
        &*self.store
    }
}
