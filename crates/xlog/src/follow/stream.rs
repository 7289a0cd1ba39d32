//! Following as a stream, on any executor.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::thread;

use futures::channel::mpsc;
use futures::executor::block_on;
use futures::{SinkExt, Stream, StreamExt};

use crate::{Follower, OwnedTransaction, Result};

/// How many transactions are read ahead of the consumer.
const READ_AHEAD: usize = 32;

/// The transactions of a [`Follower`], from [`Follower::into_stream`].
///
/// It ends after an error, or when a single file is finished.
#[derive(Debug)]
#[must_use = "a stream does nothing unless it is polled"]
pub struct TransactionStream(mpsc::Receiver<Result<OwnedTransaction>>);

impl Follower {
    /// Turns the follower into a [`Stream`].
    ///
    /// A thread of its own reads the files, so that no executor is blocked or needed. It stays at
    /// most a few dozen transactions ahead, and ends soon after the stream is dropped.
    pub fn into_stream(mut self) -> Result<TransactionStream> {
        let (mut sender, receiver) = mpsc::channel(READ_AHEAD);
        thread::Builder::new()
            .name("xlog-follower".to_owned())
            .spawn(move || {
                while !sender.is_closed() && !self.is_finished() {
                    let Some(item) = self.wait(self.options.poll_interval).transpose() else {
                        continue;
                    };
                    let is_last = item.is_err();
                    if block_on(sender.feed(item.map(OwnedTransaction::from))).is_err() || is_last {
                        break;
                    }
                }
            })?;
        Ok(TransactionStream(receiver))
    }
}

impl Stream for TransactionStream {
    type Item = Result<OwnedTransaction>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}
