//! Process 0's requests to other members. They need no round, so what is up can be read while another is down.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use sluicedb_cluster::{Error, Hello, Link, Purpose, Result, Roster, SILENCE, dial};

use super::Marker;
use super::messages::Request;

/// For a slow disk. A member that is lost is noticed sooner, by its heartbeats.
const PATIENCE: Duration = Duration::from_secs(60);
const IDLE_LINKS_MAX: usize = 64;

pub(super) struct Peers {
    pub(super) roster: Arc<Roster>,
    pub(super) database: String,
    all: Vec<Mutex<Peer>>,
}

#[derive(Default)]
struct Peer {
    /// Why it could not join.
    trouble: Option<Error>,
    idle: Vec<Link>,
    busy: BTreeMap<u64, Link>,
    requests: u64,
}

impl Peers {
    pub(super) fn new(roster: Arc<Roster>, database: String) -> Self {
        let unmet = |member: usize| {
            let trouble = Some(Error(format!("{} has not joined yet", roster.name(member))));
            Mutex::new(Peer {
                trouble,
                ..Peer::default()
            })
        };
        Self {
            all: (0..roster.addresses().len()).map(unmet).collect(),
            roster,
            database,
        }
    }

    pub(super) fn trouble(&self, member: usize) -> Option<Error> {
        self.all[member].lock().trouble.clone()
    }

    /// Brings a member to the marker's epoch, and has it expect a round.
    pub(super) fn invite(&self, member: usize, round: u64, marker: &Marker) -> Result<()> {
        let outcome = self.dial(member, SILENCE).and_then(|link| {
            let ticket = exchange(&link, &Request::Knock).flatten()?;
            exchange(
                &link,
                &Request::Join {
                    ticket,
                    round,
                    marker: marker.clone(),
                },
            )
            .flatten()
        });
        let mut peer = self.all[member].lock();
        peer.trouble = outcome.clone().err();
        peer.idle.clear();
        if outcome.is_err() {
            peer.busy.values().for_each(Link::close);
        }
        outcome
    }

    /// Has all requests dial anew, which soon shows who is cut off.
    pub(super) fn hang_up(&self) {
        for mut peer in self.all.iter().map(Mutex::lock) {
            peer.idle.clear();
            peer.busy.values().for_each(Link::close);
        }
    }

    pub(super) fn ask<T: DeserializeOwned>(&self, member: usize, request: &Request) -> Result<T> {
        self.ask_once(member, request)?
            .or_else(|_| self.ask_once(member, request).flatten())
    }

    /// The inner error is that of a link which has broken.
    fn ask_once<T: DeserializeOwned>(&self, member: usize, request: &Request) -> Result<Result<T>> {
        self.trouble(member).map_or(Ok(()), Err)?;
        let (slot, idle) = (&self.all[member], self.all[member].lock().idle.pop());
        let link = idle.map_or_else(|| self.dial(member, PATIENCE), Ok)?;
        let number = {
            let mut peer = slot.lock();
            peer.trouble.clone().map_or(Ok(()), Err)?;
            let number = peer.requests + 1;
            peer.requests = number;
            peer.busy.insert(number, link.clone());
            number
        };
        let outcome = exchange(&link, request);
        let mut peer = slot.lock();
        peer.busy.remove(&number);
        match outcome {
            Ok(answer) => {
                if peer.idle.len() < IDLE_LINKS_MAX && peer.trouble.is_none() {
                    peer.idle.push(link);
                }
                answer.map(Ok)
            }
            Err(cause) => {
                peer.idle.clear();
                Ok(Err(peer.trouble.clone().unwrap_or(cause)))
            }
        }
    }

    fn dial(&self, member: usize, patience: Duration) -> Result<Link> {
        let hello = Hello {
            database: self.database.clone(),
            purpose: Purpose::Requests,
        };
        let link = dial(&self.roster, member, &hello)?;
        link.set_patience(Some(patience))
            .map_err(|cause| link.explain(&cause))?;
        Ok(link)
    }
}

/// The outer error is the link's, and the inner one the member's answer.
fn exchange<T: DeserializeOwned>(link: &Link, request: &Request) -> Result<Result<T>> {
    let answer = link
        .send(request)
        .and_then(|()| link.receive::<std::result::Result<T, String>>());
    answer
        .map(|own| own.map_err(Error))
        .map_err(|cause| link.explain(&cause))
}
