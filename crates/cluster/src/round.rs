//! One life of the timely cluster. Each pair of members has a link for heartbeats, and one for timely.

use std::io;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use serde::Serialize;
use serde::de::DeserializeOwned;
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::{
    CommsGuard, initialize_networking_from_sockets,
};
use timely::communication::{AllocatorBuilder, Hooks};

use crate::stream::WholeMessages;
use crate::{Error, Hello, Link, Purpose, Result, Roster, dial};

/// A member that says nothing for this long is taken to be lost.
pub const SILENCE: Duration = Duration::from_secs(3);
const HEARTBEAT: Duration = Duration::from_millis(500);
/// A member that leaves because of a third says so with its last heartbeat, which may take this long.
const LAST_WORD: Duration = Duration::from_millis(200);

/// A heartbeat, or why the round has ended.
type Pulse = Option<String>;

/// It ends at the first failure of any of its links, and closes them all.
pub struct Round {
    roster: Arc<Roster>,
    inner: Mutex<Inner>,
    has_changed: Condvar,
    on_end: Box<dyn Fn(&Error) + Send + Sync>,
}

#[derive(Default)]
struct Inner {
    cause: Option<Error>,
    links: Vec<Link>,
    pulses: Vec<Link>,
    /// Until timely takes them.
    dataflows: Vec<Link>,
}

/// timely's threads for the network. Dropping it waits for them: drop the workers, and end the round, first.
pub struct Network {
    _threads: CommsGuard,
}

impl Round {
    /// `on_end` is called once, before anyone else learns of the end. It must not use the round.
    pub fn new(roster: &Arc<Roster>, on_end: impl Fn(&Error) + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            roster: roster.clone(),
            inner: Mutex::default(),
            has_changed: Condvar::new(),
            on_end: Box::new(on_end),
        })
    }

    /// Makes a link part of the round.
    pub fn adopt(self: &Arc<Self>, purpose: Purpose, link: &Link) -> Result<()> {
        let mut inner = self.inner.lock();
        if let Some(cause) = &inner.cause {
            link.close();
            return Err(cause.clone());
        }
        inner.links.push(link.clone());
        match purpose {
            Purpose::Dataflow(_) => {
                inner.dataflows.push(link.clone());
                self.has_changed.notify_all();
            }
            Purpose::Pulse(_) => {
                inner.pulses.push(link.clone());
                drop(inner);
                self.keep_pulse(link)
                    .map_err(|cause| self.end(link.explain(&cause)))?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Connects to a member, as part of the round.
    pub fn dial(self: &Arc<Self>, peer: usize, database: &str, purpose: Purpose) -> Result<Link> {
        let hello = Hello {
            database: database.to_owned(),
            purpose,
        };
        let link = dial(&self.roster, peer, &hello).map_err(|cause| self.end(cause))?;
        self.adopt(purpose, &link).map(|()| link)
    }

    /// Sends a message over one of its links.
    pub fn send(&self, link: &Link, message: &impl Serialize) -> Result<()> {
        link.send(message).map_err(|cause| self.lose(link, &cause))
    }

    /// Waits for a message on one of its links.
    pub fn receive<T: DeserializeOwned>(&self, link: &Link) -> Result<T> {
        link.receive().map_err(|cause| self.lose(link, &cause))
    }

    /// Waits for the links for dataflows, hands them to timely, and gives what this member's workers are built from.
    pub fn start_network(
        self: &Arc<Self>,
        members: usize,
        workers: usize,
    ) -> Result<(Vec<AllocatorBuilder>, Network)> {
        let mut streams: Vec<Option<WholeMessages>> = (0..members).map(|_| None).collect();
        let (process, hooks) = (self.roster.process(), Hooks::default());
        let mut inner = self.inner.lock();
        let is_short =
            |inner: &mut Inner| inner.cause.is_none() && inner.dataflows.len() + 1 < members;
        self.has_changed
            .wait_while_for(&mut inner, is_short, 2 * SILENCE);
        let links = std::mem::take(&mut inner.dataflows);
        drop(inner);
        for link in links {
            if let Some(stream) = streams.get_mut(link.peer) {
                *stream = Some(WholeMessages::new(self.clone(), link));
            }
        }
        if let Some(peer) = (0..members).find(|&own| own != process && streams[own].is_none()) {
            return Err(self.end(Error(format!(
                "{} has not connected",
                self.roster.name(peer)
            ))));
        }
        let local =
            ProcessBuilder::new_typed_vector(workers, hooks.refill.clone(), hooks.spill.clone());
        let (builders, threads) = initialize_networking_from_sockets(
            local, streams, process, workers, hooks,
        )
        .map_err(|cause| {
            self.end(Error(format!(
                "{} can't start its network: {cause}",
                self.roster.name(process)
            )))
        })?;
        Ok((
            builders.into_iter().map(AllocatorBuilder::Tcp).collect(),
            Network { _threads: threads },
        ))
    }

    /// Why it has ended.
    pub fn cause(&self) -> Option<Error> {
        self.inner.lock().cause.clone()
    }

    /// Ends it and tells the others why, unless it has ended. Returns the first cause.
    pub fn end(&self, cause: Error) -> Error {
        let mut inner = self.inner.lock();
        if let Some(first) = &inner.cause {
            return first.clone();
        }
        (self.on_end)(&cause);
        for link in &inner.pulses {
            _ = link.send(&Pulse::Some(cause.0.clone()));
        }
        inner.links.iter().for_each(Link::close);
        *inner = Inner {
            cause: Some(cause.clone()),
            ..Inner::default()
        };
        self.has_changed.notify_all();
        cause
    }

    pub(crate) fn lose(&self, link: &Link, cause: &io::Error) -> Error {
        self.has_changed.wait_while_for(
            &mut self.inner.lock(),
            |inner| inner.cause.is_none(),
            LAST_WORD,
        );
        self.end(link.explain(cause))
    }

    fn keep_pulse(self: &Arc<Self>, link: &Link) -> io::Result<()> {
        link.set_patience(Some(SILENCE))?;
        let spawn = |work: fn(&Self, &Link)| {
            let (round, link) = (self.clone(), link.clone());
            thread::Builder::new()
                .name("sluice-pulse".to_owned())
                .spawn(move || work(&round, &link))
        };
        spawn(Self::beat)?;
        spawn(Self::listen).map(drop)
    }

    fn beat(&self, link: &Link) {
        // The lock keeps a heartbeat and the last word apart. Too few go unread to fill the socket.
        let mut inner = self.inner.lock();
        while inner.cause.is_none() && link.send(&Pulse::None).is_ok() {
            self.has_changed.wait_for(&mut inner, HEARTBEAT);
        }
    }

    fn listen(&self, link: &Link) {
        self.end(loop {
            match link.receive::<Pulse>() {
                Ok(None) => {}
                Ok(Some(cause)) => break Error(cause),
                Err(cause) => break link.explain(&cause),
            }
        });
    }
}
