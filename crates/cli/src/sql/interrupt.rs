//! Catches Ctrl-C for a while.

use std::sync::atomic::{AtomicBool, Ordering};

static HAS_COME: AtomicBool = AtomicBool::new(false);

/// While it lives, a first Ctrl-C is only noted. A second ends the process, which may be stuck on
/// its output.
pub(super) struct Interrupt {
    #[cfg(unix)]
    previous: libc::sighandler_t,
}

impl Interrupt {
    pub(super) fn catch() -> Self {
        HAS_COME.store(false, Ordering::Relaxed);
        Self {
            #[cfg(unix)]
            previous: unix::catch(),
        }
    }

    pub(super) fn has_come(&self) -> bool {
        HAS_COME.load(Ordering::Relaxed)
    }
}

#[cfg(unix)]
#[allow(unsafe_code, reason = "the standard library can't catch signals")]
mod unix {
    use super::{HAS_COME, Interrupt, Ordering};

    /// Returns the handler that was there before.
    pub(super) fn catch() -> libc::sighandler_t {
        extern "C" fn note(signal: libc::c_int) {
            HAS_COME.store(true, Ordering::Relaxed);
            // SAFETY: `signal` may be called from a handler.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        let handler = note as extern "C" fn(libc::c_int) as libc::sighandler_t;
        // SAFETY: the handler only stores to an atomic and resets itself.
        unsafe { libc::signal(libc::SIGINT, handler) }
    }

    impl Drop for Interrupt {
        fn drop(&mut self) {
            // SAFETY: it is the handler that was installed before.
            unsafe { libc::signal(libc::SIGINT, self.previous) };
        }
    }
}
