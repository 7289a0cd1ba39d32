//! Crossing between blocking and async code, whatever executor the caller runs on.

use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Instant;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinHandle;

use crate::{Error, Result};

/// Expressions are evaluated by recursion.
pub(crate) const STACK_BYTES: usize = 16 << 20;

/// Only its pool is used, whose threads come and go with the work. It is apart from the query
/// threads, since statements wait for those, and it outlives the databases that it closes.
static BLOCKING: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_current_thread()
        .thread_name("sluice-call")
        .thread_stack_size(STACK_BYTES)
        .build()
        .expect("a runtime without threads or drivers asks nothing of the system")
});

/// Starts work that may block. It runs to its end, even if the handle is dropped.
pub(crate) fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    BLOCKING.spawn_blocking(work)
}

/// Waits for work that may block.
pub(crate) async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    spawn(work).await.map_err(|_| Error::panicked())?
}

/// Whether this thread belongs to one of the executors that can be recognised.
pub(crate) fn is_in_executor() -> bool {
    Handle::try_current().is_ok() || futures::executor::enter().is_err()
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Polls until there is an answer, or none once the deadline has passed. Unlike an executor's
/// `block_on`, it works inside another.
pub(crate) fn wait_until<T>(
    deadline: Option<Instant>,
    mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
) -> Option<T> {
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        if let Poll::Ready(answer) = poll(&mut Context::from_waker(&waker)) {
            return Some(answer);
        }
        match deadline {
            Some(end) => thread::park_timeout(end.checked_duration_since(Instant::now())?),
            None => thread::park(),
        }
    }
}

/// Polls until there is an answer.
pub(crate) fn wait<T>(mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>) -> T {
    match poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(answer) => answer,
        Poll::Pending => wait_until(None, poll).expect("there is no deadline"),
    }
}
