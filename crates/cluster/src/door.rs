//! Takes the calls of other members.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::{Error, Hello, Link, Result, Roster, SILENCE, handshake};

/// More callers who have yet to prove themselves are turned away.
const UNPROVED_MAX: usize = 1024;
/// Plans are read by recursion.
const STACK_BYTES: usize = 16 << 20;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

/// Listens at this member's address until it is dropped.
pub struct Door {
    address: SocketAddr,
    is_closed: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Door {
    /// `admit` may give a reason to refuse a caller who knows the secret. `serve` gets each link, or
    /// why it was refused, on a thread of its own.
    pub fn open(
        roster: &Arc<Roster>,
        admit: impl Fn(&Hello) -> Option<String> + Send + Sync + 'static,
        serve: impl Fn(Result<(Hello, Link)>) + Send + Sync + 'static,
    ) -> Result<Self> {
        let own = &roster.addresses[roster.process()];
        let failed = |cause: std::io::Error| {
            Error(format!("cannot listen for other members on {own}: {cause}"))
        };
        let listener = TcpListener::bind(own).map_err(failed)?;
        let (address, is_closed) = (
            listener.local_addr().map_err(failed)?,
            Arc::<AtomicBool>::default(),
        );
        let (host, closed, unproved) = (
            Arc::new((roster.clone(), admit, serve)),
            is_closed.clone(),
            Arc::new(()),
        );
        let listen = move || {
            for socket in listener
                .incoming()
                .take_while(|_| !closed.load(Ordering::Acquire))
            {
                let Some(socket) = socket
                    .ok()
                    .filter(|_| Arc::strong_count(&unproved) <= UNPROVED_MAX)
                else {
                    thread::sleep(PAUSE_AFTER_ERROR);
                    continue;
                };
                let (host, unproved) = (host.clone(), unproved.clone());
                // A caller who gets no thread calls again.
                _ = thread::Builder::new()
                    .name("sluice-link".to_owned())
                    .stack_size(STACK_BYTES)
                    .spawn(move || {
                        let (roster, admit, serve) = &*host;
                        let answered = handshake::answer(roster, socket, admit);
                        drop(unproved);
                        answered.into_iter().for_each(serve);
                    });
            }
        };
        let thread = thread::Builder::new()
            .name("sluice-door".to_owned())
            .spawn(listen);
        Ok(Self {
            address,
            is_closed,
            thread: Some(thread.map_err(failed)?),
        })
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::Release);
        // Only a call wakes the listener.
        if TcpStream::connect_timeout(&self.address, SILENCE).is_ok() {
            _ = self.thread.take().map(JoinHandle::join);
        }
    }
}
