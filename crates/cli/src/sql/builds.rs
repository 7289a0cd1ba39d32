//! Shows how far a new view has been filled or a source copied, and cancels the first on Ctrl-C.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use sluicedb::{Connection, Database};

use super::interrupt::Interrupt;

const QUIET_TIME: Duration = Duration::from_millis(500);
const REDRAW_INTERVAL: Duration = Duration::from_millis(200);
const TEMPLATE: &str = "{msg} {wide_bar} {percent}%";
const BUILDS: &str = "SELECT namespace, name, rows_read, percent, kind FROM system.builds";

type Build = (String, String, u64, u64, String);

/// Runs a statement. If it takes long while a view is being filled, a bar appears on standard error.
pub(super) fn with_progress<T>(database: &Database, statement: impl FnOnce() -> T) -> T {
    let (running, ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            if ended.recv_timeout(QUIET_TIME) == Err(RecvTimeoutError::Timeout) {
                watch(&mut database.connect(), &ended);
            }
        });
        let outcome = statement();
        drop(running);
        outcome
    })
}

fn watch(connection: &mut Connection, ended: &Receiver<()>) {
    // Whatever fails here fails the statement too, which reports it.
    let mut first_build = || {
        connection
            .query_as::<Build>(BUILDS, ())
            .ok()?
            .into_iter()
            .next()
    };
    let (mut shown, mut cancelled) = (None, None);
    while cancelled.is_none()
        && ended.recv_timeout(REDRAW_INTERVAL) == Err(RecvTimeoutError::Timeout)
    {
        let Some((namespace, name, rows, percent, kind)) = first_build() else {
            shown
                .take()
                .inspect(|(bar, _): &(ProgressBar, _)| bar.finish_and_clear());
            continue;
        };
        let (bar, interrupt) = shown.get_or_insert_with(|| {
            let style = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
            // Nothing cancels the others, and they resume after the process has ended.
            let can_cancel = !matches!(kind.as_str(), "copy" | "sink");
            (
                ProgressBar::new(100).with_style(style),
                can_cancel.then(Interrupt::catch),
            )
        });
        bar.set_message(format!("filling {}: {rows} rows", name.escape_debug()));
        bar.set_position(percent);
        cancelled =
            (interrupt.as_ref().is_some_and(Interrupt::has_come)).then_some([namespace, name]);
    }
    shown.inspect(|(bar, _)| bar.finish_and_clear());
    if let Some([namespace, name]) =
        cancelled.map(|parts| parts.map(|part| part.replace('"', "\"\"")))
    {
        // It may just have become ready.
        let _ = connection.execute(format!("CANCEL BUILD \"{namespace}\".\"{name}\"").as_str());
    }
}
