//! Waiting and signalling.

use std::fs;
use std::path::Path;
use std::process::Child;
use std::thread;
use std::time::{Duration, Instant};

/// How long anything may take before a test gives up: only a hang should reach it.
pub const DEADLINE: Duration = Duration::from_secs(300);

/// Polls `is_done` until it holds, and panics naming `what` after [`DEADLINE`].
#[track_caller]
pub fn wait_until(what: &str, mut is_done: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_done() {
        assert!(started.elapsed() < DEADLINE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// Sends SIGTERM.
pub fn terminate(child: &mut Child) {
    signal(child, libc::SIGTERM);
}

/// Sends what Ctrl-C does.
pub fn interrupt(child: &mut Child) {
    signal(child, libc::SIGINT);
}

pub(crate) fn has_exited(child: &mut Child) -> bool {
    child.try_wait().expect("poll the server").is_some()
}

#[allow(
    unsafe_code,
    reason = "the standard library can send no signal but SIGKILL"
)]
pub(crate) fn signal(child: &mut Child, signal: libc::c_int) {
    if !has_exited(child) {
        // SAFETY: takes no pointers. The child is not yet reaped, so the id is still its own.
        unsafe { libc::kill(child.id() as libc::pid_t, signal) };
    }
}

pub(crate) fn log_tail(path: &Path) -> String {
    let bytes = fs::read(path).unwrap_or_default();
    String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(4000)..]).into_owned()
}
