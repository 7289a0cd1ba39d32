//! Lets a closing database take back the snapshots that its users still hold.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::{Error, Result};

/// A value that is dropped when the database closes, if not before.
pub(crate) struct Lease<T>(Arc<Mutex<Option<T>>>);

impl<T> Lease<T> {
    pub(crate) fn revoked() -> Self {
        Self(Arc::default())
    }

    /// Uses the value. Closing waits meanwhile.
    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        work(self.0.lock().as_mut().ok_or_else(Error::closed)?)
    }

    /// Drops the value now, on this thread.
    pub(crate) fn end(&self) {
        self.0.revoke();
    }
}

impl<T> Clone for Lease<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

trait Revoke {
    fn revoke(&self);
}

impl<T> Revoke for Mutex<Option<T>> {
    fn revoke(&self) {
        // Dropping may take a while, so it happens outside the lock.
        let value = self.lock().take();
        drop(value);
    }
}

type Leased = Weak<dyn Revoke + Send + Sync>;

/// All leases of one database. None once they have been revoked.
pub(crate) struct Leases(Mutex<Option<Vec<Leased>>>);

impl Leases {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Some(Vec::new())))
    }

    pub(crate) fn lease<T: Send + 'static>(&self, value: T) -> Lease<T> {
        let mut leases = self.0.lock();
        let Some(leases) = &mut *leases else {
            return Lease::revoked();
        };
        if leases.len() == leases.capacity() {
            leases.retain(|lease| lease.strong_count() > 0);
            // As much room again, so that sweeps stay rare.
            leases.reserve(leases.len());
        }
        let lease = Arc::new(Mutex::new(Some(value)));
        leases.push(Arc::downgrade(&lease) as Leased);
        Lease(lease)
    }

    pub(crate) fn revoke(&self) {
        let leases = self.0.lock().take();
        for lease in leases.iter().flatten().filter_map(Weak::upgrade) {
            lease.revoke();
        }
    }
}
