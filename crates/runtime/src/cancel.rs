//! Lets another thread end the waits of a statement.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, Result};

thread_local! {
    static CURRENT: RefCell<Option<Cancellation>> = const { RefCell::new(None) };
}

/// A flag that its clones share.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    /// Raises or lowers it.
    pub fn set(&self, is_cancelled: bool) {
        self.0.store(is_cancelled, Ordering::SeqCst);
    }

    /// Fails while it is raised.
    pub fn check(&self) -> Result<()> {
        match self.0.load(Ordering::SeqCst) {
            true => Err(Error::Cancelled("the statement was cancelled".into())),
            false => Ok(()),
        }
    }

    /// Runs `work`, whose waits for epochs and sources end once the flag is raised. Those for a
    /// commit never do.
    pub fn watch<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Cancellation>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _restore = Restore(CURRENT.replace(Some(self.clone())));
        work()
    }

    /// The one that this thread [watches](Self::watch).
    pub fn current() -> Option<Self> {
        CURRENT.with_borrow(Clone::clone)
    }

    pub(crate) fn check_current() -> Result<()> {
        CURRENT.with_borrow(|own| own.as_ref().map_or(Ok(()), Self::check))
    }
}
