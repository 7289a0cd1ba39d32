//! Queries. Each reads the slices of its range, several at a time.

mod aggregate;
mod filter;
mod rows;
mod times;
mod unit;

use std::sync::{Arc, LazyLock};
use std::{panic, thread};

use futures::stream::{self, BoxStream, StreamExt};
use sluicedb_archive::{Error, Result};
use tokio::runtime::Handle;

pub(crate) use self::aggregate::aggregate;
pub(crate) use self::rows::{count_all, scan, select};
pub(crate) use self::times::{count_times, earliest, newest};
pub(crate) use self::unit::Unit;

/// For one query, in which each holds a slice in memory, or for writing one run.
pub(crate) static THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get().min(4)));

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    blocking_on(Handle::current(), work).await
}

async fn blocking_on<T: Send + 'static>(
    runtime: Handle,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    match runtime.spawn_blocking(work).await {
        Ok(outcome) => outcome,
        Err(error) if error.is_panic() => panic::resume_unwind(error.into_panic()),
        Err(_) => Err(Error::Storage("the runtime is shutting down".to_owned())),
    }
}

/// The result for each unit, in order.
fn each<T: Send + 'static>(
    units: Vec<Unit>,
    readers: usize,
    read: impl Fn(Unit) -> Result<T> + Send + Sync + 'static,
) -> BoxStream<'static, Result<T>> {
    let (read, runtime) = (Arc::new(read), Handle::current());
    let reads = stream::iter(units).map(move |unit| {
        let read = read.clone();
        blocking_on(runtime.clone(), move || read(unit))
    });
    reads.buffered(readers).boxed()
}
