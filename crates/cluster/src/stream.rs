//! A link as timely sees it, which never fails.
//!
//! timely meets a failed socket with panics, which spread through its queues and can abort the process.
//! So a failure ends the round, and timely sees a peer that has closed in good order after a whole message.

use std::io::{self, Cursor, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;

use timely::communication::allocator::zero_copy::stream::Stream;

use crate::link::number;
use crate::{Link, Round};

/// A header is six numbers of 8 bytes. The fifth is the length of what follows, and 0 in the last message.
const HEADER_BYTES: usize = 48;
const LENGTH: std::ops::Range<usize> = 32..40;

pub(crate) struct WholeMessages {
    round: Arc<Round>,
    link: Link,
    message: Cursor<Vec<u8>>,
    is_last: bool,
}

impl WholeMessages {
    pub(crate) fn new(round: Arc<Round>, link: Link) -> Self {
        Self {
            round,
            link,
            message: Cursor::default(),
            is_last: false,
        }
    }

    fn read_message(&mut self) -> io::Result<()> {
        self.message.set_position(0);
        let message = self.message.get_mut();
        message.clear();
        self.link.read_more(message, HEADER_BYTES as u64)?;
        match number(&message[LENGTH]) {
            0 => Err(ErrorKind::UnexpectedEof.into()),
            length => self.link.read_more(message, length),
        }
    }
}

impl Read for WholeMessages {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let is_used_up = self.message.position() == self.message.get_ref().len() as u64;
        if is_used_up
            && !self.is_last
            && let Err(cause) = self.read_message()
        {
            self.round.lose(&self.link, &cause);
            (self.message, self.is_last) = (Cursor::new(vec![0; HEADER_BYTES]), true);
        }
        self.message.read(bytes)
    }
}

impl Write for WholeMessages {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Err(cause) = self.link.write_all(bytes) {
            self.round.lose(&self.link, &cause);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for WholeMessages {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(Self::new(self.round.clone(), self.link.clone()))
    }

    fn set_nonblocking(&self, is_nonblocking: bool) -> io::Result<()> {
        self.link.socket.set_nonblocking(is_nonblocking)
    }

    /// The round closes its links.
    fn shutdown(&self, _: Shutdown) -> io::Result<()> {
        Ok(())
    }
}
