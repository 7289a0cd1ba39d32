//! The time and memory that a process takes.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::Result;

pub(crate) const MIB: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub(crate) wall: Duration,
    pub(crate) cpu: Duration,
    pub(crate) peak_rss_bytes: u64,
}

impl Usage {
    /// Runs `command` to its end, which must be a success.
    ///
    /// A child's peak memory starts from that of its parent, so call this only while this process
    /// has never been large.
    #[allow(
        unsafe_code,
        reason = "the standard library does not report a child's resource usage"
    )]
    pub(crate) fn of(command: &mut Command) -> Result<Self> {
        let started = Instant::now();
        let child = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn()?;
        let mut status = 0;
        // SAFETY: `rusage` holds only integers, for which zero is a value.
        let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
        // SAFETY: both pointers are to live locals, and nothing else waits for this child.
        if unsafe { libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage) } < 0 {
            return Err(io::Error::last_os_error().into());
        }
        let wall = started.elapsed();
        let status = ExitStatus::from_raw(status);
        if !status.success() {
            return Err(format!("{command:?} failed ({status})").into());
        }
        Ok(Self::reported(wall, &usage))
    }

    /// Runs `work` in this process. The CPU time is that of all its threads, and the peak that of
    /// its whole life.
    pub(crate) fn of_call(work: impl FnOnce() -> Result) -> Result<Self> {
        let (started, before) = (Instant::now(), own_cpu_time()?);
        work()?;
        let mut usage = Self::reported(started.elapsed(), &own_usage()?);
        usage.cpu -= before;
        Ok(usage)
    }

    fn reported(wall: Duration, usage: &libc::rusage) -> Self {
        let duration = |time: libc::timeval| {
            Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
        };
        let rss_unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
        Self {
            wall,
            cpu: duration(usage.ru_utime) + duration(usage.ru_stime),
            peak_rss_bytes: usage.ru_maxrss as u64 * rss_unit,
        }
    }

    /// The median times and the highest peak of some runs.
    pub(crate) fn summarize(runs: &[Self]) -> Self {
        Self {
            wall: median(runs.iter().map(|run| run.wall).collect()),
            cpu: median(runs.iter().map(|run| run.cpu).collect()),
            peak_rss_bytes: runs.iter().map(|run| run.peak_rss_bytes).max().unwrap_or(0),
        }
    }
}

/// The CPU time that this process has taken so far.
pub(crate) fn own_cpu_time() -> Result<Duration> {
    Ok(Usage::reported(Duration::ZERO, &own_usage()?).cpu)
}

#[allow(
    unsafe_code,
    reason = "the standard library does not report resource usage"
)]
fn own_usage() -> Result<libc::rusage> {
    // SAFETY: `rusage` holds only integers, for which zero is a value.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: the pointer is to a live local.
    if unsafe { libc::getrusage(libc::RUSAGE_SELF, &mut usage) } < 0 {
        return Err(io::Error::last_os_error().into());
    }
    Ok(usage)
}

/// The middle of some times, of which there must be at least one.
pub(crate) fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    (times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2
}

pub(crate) fn millis(time: Duration) -> String {
    format!("{:.3} ms", time.as_secs_f64() * 1e3)
}
