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

/// Appears on standard error, if that is a terminal, once a run has proved long. Dropping it clears it.
pub(super) struct Bar {
    drawing: ProgressBar,
    quiet_since: Option<Instant>,
}

impl Bar {
    pub(super) fn new() -> Self {
        let style = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
        Self {
            drawing: ProgressBar::hidden().with_style(style),
            quiet_since: Some(Instant::now()),
        }
    }

    pub(super) fn show(&mut self, done_bytes: u64, total_bytes: u64) {
        let is_due = |since: &mut Instant| since.elapsed() >= QUIET_TIME;
        if self.quiet_since.take_if(is_due).is_some() {
            self.drawing.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.drawing.set_length(total_bytes);
        self.drawing.set_position(done_bytes);
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.drawing.finish_and_clear();
    }
}

/// A [`Bar`] of how many bytes are read.
///
/// A thread looks at the position of the open file, so the code that reads rows does nothing.
pub(super) struct Progress(Option<Shown>);

struct Shown {
    drawing: ProgressBar,
    files: Sender<File>,
    thread: JoinHandle<()>,
}

impl Progress {
    pub(super) fn new(total_bytes: u64) -> Self {
        if !io::stderr().is_terminal() {
            return Self::hidden();
        }
        let (bar, (files, opened)) = (Bar::new(), mpsc::channel());
        let drawing = bar.drawing.clone();
        let thread = thread::Builder::new().spawn(move || draw(bar, total_bytes, &opened));
        Self(thread.ok().map(|thread| Shown {
            drawing,
            files,
            thread,
        }))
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
            Some(shown) => shown.drawing.suspend(write),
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
        if let Some(Shown { files, thread, .. }) = self.0.take() {
            drop(files);
            let _ = thread.join();
        }
    }
}

fn draw(mut bar: Bar, total_bytes: u64, opened: &Receiver<File>) {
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
        let position = current
            .as_mut()
            .and_then(|file| file.stream_position().ok());
        bar.show(earlier_bytes + position.unwrap_or(0), total_bytes);
    }
}
