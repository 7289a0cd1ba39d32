//! Whether an engine can still write.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, Result};

#[derive(Default)]
pub(crate) struct Health {
    fault: OnceLock<String>,
    is_closed: AtomicBool,
}

impl Health {
    /// The first failure of any thread.
    pub(crate) fn fault(&self) -> Option<Error> {
        self.fault.get().map(|cause| {
            Error::Fault(format!(
                "{cause}; what was committed is kept, and nothing more is written until the database is opened again"
            ))
        })
    }

    /// The error for a thread that no longer answers.
    pub(crate) fn gone(&self) -> Error {
        self.fault()
            .unwrap_or_else(|| Error::Closed("the database is closed".into()))
    }

    /// Fails once nothing more is written.
    pub(crate) fn check(&self) -> Result<()> {
        match self.fault.get().is_some() || self.is_closed.load(Ordering::Acquire) {
            true => Err(self.gone()),
            false => Ok(()),
        }
    }

    pub(crate) fn close(&self) {
        self.is_closed.store(true, Ordering::Release);
    }

    /// Ends writing if `work` panics or gives a fault. Other errors pass through.
    pub(crate) fn watch<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let cause = match catch_panic(work) {
            Err(Error::Fault(cause)) => cause,
            outcome => return outcome,
        };
        self.fault.get_or_init(|| cause);
        Err(self.gone())
    }

    /// Like [`Self::watch`], for work that must not fail in any way.
    pub(crate) fn insist<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.watch(|| work().map_err(|error| Error::Fault(error.to_string())))
    }
}

/// Turns a panic into a fault.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        Err(Error::Fault(format!(
            "internal error: {}",
            text.unwrap_or("a thread panicked")
        )))
    })
}
