//! What `copy`, `rewrite` and `restore` share: progress, interruption and the closing report.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};

use sluicedb_pipe::{Progress, Report};

use super::progress::Bar;
use super::{Error, Result};
use crate::report;

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Runs a job with a progress bar. A signal stops it in order, so that it removes what it wrote.
pub(super) fn supervise<T>(
    job: impl FnOnce(&mut dyn FnMut(Progress) -> ControlFlow<()>) -> sluicedb_pipe::Result<T>,
) -> Result<T> {
    catch_signals();
    let mut bar = Bar::new();
    let outcome = job(&mut |progress| {
        bar.show(progress.done_bytes, progress.total_bytes);
        match IS_INTERRUPTED.load(Ordering::Relaxed) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    });
    outcome.map_err(Error::new)
}

#[cfg(unix)]
#[allow(unsafe_code, reason = "the standard library can't catch signals")]
fn catch_signals() {
    extern "C" fn interrupt(_: libc::c_int) {
        IS_INTERRUPTED.store(true, Ordering::Relaxed);
    }
    let handler = interrupt as extern "C" fn(libc::c_int) as libc::sighandler_t;
    // Going over the limit on file size is then a failed write like any other.
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGXFSZ] {
        // SAFETY: the handler only stores to an atomic.
        unsafe {
            // One that is ignored, as under `nohup`, stays so.
            if libc::signal(signal, handler) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

#[cfg(not(unix))]
fn catch_signals() {}

pub(super) fn summarize(written: &Report) -> Result<()> {
    for warning in &written.warnings {
        report(format_args!("warning: {warning}"));
    }
    let rows = written
        .rows
        .map_or(String::new(), |rows| count(rows, "row") + ", ");
    let (files, bytes) = (count(written.files, "file"), count(written.bytes, "byte"));
    writeln!(io::stdout(), "wrote {files}, {rows}{bytes}").map_err(Error::output)
}

pub(super) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
