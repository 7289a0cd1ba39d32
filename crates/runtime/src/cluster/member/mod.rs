//! A member other than process 0. It does what it is told, and keeps nothing but its share of the state.

mod requests;
mod share;
mod shift;

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};
use parking_lot::{Mutex, RwLock};
use sluicedb_cluster::{Door, Hello, Link, Purpose, Roster};
use sluicedb_flow::BlockCache;
use sluicedb_store::Store;

use self::share::Share;
use self::shift::Shift;
use crate::error::refuse;
use crate::{Error, Result, Settings};

/// It serves process 0 until it is dropped.
pub struct Member {
    seat: Arc<Seat>,
    end: Receiver<Result<()>>,
    door: Option<Door>,
}

struct Seat {
    roster: Arc<Roster>,
    settings: Arc<Settings>,
    cache: BlockCache,
    share: Share,
    /// The last one that was given out. It is locked while a round is joined.
    ticket: Mutex<u64>,
    shift: Mutex<Option<Arc<Shift>>>,
    /// Read-locked by whatever may write for a round.
    activity: RwLock<()>,
    /// The links for requests.
    callers: Mutex<Vec<Link>>,
    last_complaint: Mutex<String>,
    end: Sender<Result<()>>,
}

impl Member {
    /// Listens at its address.
    pub fn start(store: Arc<dyn Store>, settings: Settings) -> Result<Self> {
        let Some(roster) = settings.cluster.as_ref().map(|own| own.roster.clone()) else {
            return refuse("a member needs a cluster");
        };
        let (ender, end) = bounded(1);
        let seat = Arc::new(Seat {
            share: Share::open(store, roster.clone())?,
            cache: BlockCache::new(settings.cache_bytes),
            settings: Arc::new(settings),
            ticket: Mutex::default(),
            shift: Mutex::default(),
            activity: RwLock::default(),
            callers: Mutex::default(),
            last_complaint: Mutex::default(),
            end: ender,
            roster,
        });
        let (judge, host) = (seat.clone(), seat.clone());
        let door = Door::open(
            &seat.roster,
            move |hello| judge.share.refusal_of(&hello.database),
            move |call| match call {
                Ok((hello, link)) => host.serve(&hello, &link),
                Err(refusal) => host.complain(refusal.0),
            },
        );
        let door = door.map_err(|cause| Error::Refused(cause.0))?;
        Ok(Self {
            seat,
            end,
            door: Some(door),
        })
    }

    /// Waits for it to end by itself: well once it has handed its state over, or with a failure of its store or a worker.
    pub fn await_end(&self, patience: Duration) -> Option<Result<()>> {
        self.end.recv_timeout(patience).ok()
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.door = None;
        let mut ticket = self.seat.ticket.lock();
        *ticket += 1;
        self.seat.end_shift("has been stopped");
        self.seat.callers.lock().iter().for_each(Link::close);
    }
}

impl Seat {
    fn serve(self: &Arc<Self>, hello: &Hello, link: &Link) {
        let round = match hello.purpose {
            Purpose::Requests => return self.answer_requests(link),
            Purpose::Orders(round)
            | Purpose::Commits(round)
            | Purpose::Pulse(round)
            | Purpose::Dataflow(round) => round,
        };
        let shift = self.shift.lock().clone();
        if let Some(shift) = shift.filter(|own| own.id == round) {
            let _active = self.activity.read();
            shift.serve(self, hello, link);
        }
    }

    /// Returns once nothing of the round can write any more.
    fn end_shift(&self, why: &str) {
        let shift = self.shift.lock().take();
        shift.iter().for_each(|own| own.end(why));
        drop(self.activity.write());
    }

    /// Process 0 tries again and again, and the log need not show each time.
    fn complain(&self, cause: String) {
        if std::mem::replace(&mut *self.last_complaint.lock(), cause.clone()) != cause {
            tracing::warn!(%cause, "refused a member");
        }
    }

    /// A store that has failed takes no writes until it is opened again.
    fn end_on_fault<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|cause| {
            if let Error::Fault(_) = cause {
                _ = self.end.try_send(Err(cause.clone()));
            }
        })
    }
}
