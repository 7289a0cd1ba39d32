//! A progress bar for long runs.

use std::fmt;
use std::fs::File;
use std::io::{self, IsTerminal, Seek};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::report;

const QUIET_TIME: Duration = Duration::from_secs(1);
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
const TEMPLATE: &str = "{wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left";

/// Shows on standard error, if that is a terminal, how many bytes are read. Dropping it clears it.
///
/// A thread looks at the position of the open file, so the code that reads rows does nothing.
pub(super) struct Progress(Option<Shown>);

struct Shown {
    bar: ProgressBar,
    files: Sender<File>,
    thread: JoinHandle<()>,
}

impl Progress {
    pub(super) fn new(total_bytes: u64) -> Self {
        if !io::stderr().is_terminal() {
            return Self::hidden();
        }
        let style = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
        let bar = ProgressBar::with_draw_target(Some(total_bytes), ProgressDrawTarget::hidden())
            .with_style(style);
        let (files, opened) = mpsc::channel();
        let drawn = bar.clone();
        let thread = thread::Builder::new().spawn(move || draw(&drawn, &opened));
        Self(thread.ok().map(|thread| Shown { bar, files, thread }))
    }

    pub(super) fn hidden() -> Self {
        Self(None)
    }

    /// Follows the reading of a file, such as `reader.get_ref()`. The one before counts as read.
    pub(super) fn watch(&self, file: &File) {
        if let Some(shown) = &self.0
            && let Ok(shared) = file.try_clone()
        {
            let _ = shown.files.send(shared);
        }
    }

    /// Runs something that writes to the terminal, with the bar out of its way.
    pub(super) fn suspend<T>(&self, write: impl FnOnce() -> T) -> T {
        match &self.0 {
            Some(shown) => shown.bar.suspend(write),
            None => write(),
        }
    }

    /// Writes a warning to standard error.
    pub(super) fn warn(&self, message: impl fmt::Display) {
        self.suspend(|| report(format_args!("warning: {message}")));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(Shown { bar, files, thread }) = self.0.take() {
            drop(files);
            let _ = thread.join();
            bar.finish_and_clear();
        }
    }
}

fn draw(bar: &ProgressBar, opened: &Receiver<File>) {
    let started = Instant::now();
    let mut is_drawn = false;
    let mut earlier_bytes = 0;
    let mut current: Option<File> = None;
    loop {
        match opened.recv_timeout(REDRAW_INTERVAL) {
            Ok(next) => {
                let finished = current.replace(next).and_then(|file| file.metadata().ok());
                earlier_bytes += finished.map_or(0, |metadata| metadata.len());
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        if !is_drawn && started.elapsed() >= QUIET_TIME {
            bar.set_draw_target(ProgressDrawTarget::stderr());
            is_drawn = true;
        }
        let position = current
            .as_mut()
            .and_then(|file| file.stream_position().ok());
        bar.set_position(earlier_bytes + position.unwrap_or(0));
    }
}
