//! Who is connected, and what ends their statements: a request, a time limit or the server's stop.

use std::collections::HashMap;
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use sluicedb::serving::{Cancellation, Settings};

use crate::fault::{Fault, Result};
use crate::{Limits, login, sqlstate};

/// So that a superuser can still log in and put things right.
const RESERVED_FOR_SUPERUSERS: usize = 3;
/// Room for clients that are logging in, or cancel a statement.
const MOST_WAITING: usize = 1000;
const WATCH_INTERVAL: Duration = Duration::from_millis(50);
/// How long a client has to take the server's last words.
const STOP_GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Seats {
    limits: Limits,
    room: Mutex<Room>,
    changed: Condvar,
}

#[derive(Default)]
struct Room {
    taken: HashMap<i32, Arc<Seat>>,
    admitted: usize,
    last_id: i32,
    is_stopping: bool,
}

/// One connection, or one request of the console.
pub(crate) struct Seat {
    pub(crate) id: i32,
    /// What a request to cancel has to know.
    pub(crate) secret: i32,
    pub(crate) cancellation: Cancellation,
    socket: Option<Arc<TcpStream>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_admitted: bool,
    is_running: bool,
    /// Of the login, and later of the statement, with the time that was allowed.
    deadline: Option<(Instant, Duration)>,
    /// Why the statement has to end.
    verdict: Option<Fault>,
}

/// Gives its seat back when it is dropped.
pub(crate) struct Ticket {
    seats: Arc<Seats>,
    pub(crate) seat: Arc<Seat>,
}

fn deadline_after(limit: Duration) -> Option<(Instant, Duration)> {
    let end = Instant::now().checked_add(limit)?;
    (!limit.is_zero()).then_some((end, limit))
}

impl Seats {
    pub(crate) fn new(limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            limits,
            room: Mutex::default(),
            changed: Condvar::new(),
        })
    }

    pub(crate) fn enter(self: &Arc<Self>, socket: Option<Arc<TcpStream>>) -> Result<Ticket> {
        let mut room = self.room.lock();
        if room.is_stopping {
            return Err(Fault::stopping());
        } else if room.taken.len() - room.admitted >= MOST_WAITING {
            let message = format_args!("more than {MOST_WAITING} clients are logging in");
            return Err(Fault::fatal(sqlstate::TOO_MANY_CONNECTIONS, message));
        }
        let mut ids = (room.last_id..i32::MAX).chain(0..).map(|id| id + 1);
        let id = (ids.find(|id| !room.taken.contains_key(id))).expect("few ids are taken");
        room.last_id = id;
        let seat = Arc::new(Seat {
            id,
            secret: i32::from_ne_bytes(login::random()),
            cancellation: Cancellation::default(),
            socket,
            state: Mutex::new(State {
                deadline: deadline_after(self.limits.login_time),
                ..State::default()
            }),
        });
        room.taken.insert(id, seat.clone());
        let seats = self.clone();
        Ok(Ticket { seats, seat })
    }

    pub(crate) fn admitted(&self) -> usize {
        self.room.lock().admitted
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.room.lock().is_stopping
    }

    pub(crate) fn cancel(&self, id: i32, secret: i32) {
        let room = self.room.lock();
        if let Some(seat) = room.taken.get(&id).filter(|own| own.secret == secret) {
            seat.cancel();
        }
    }

    /// Enforces the deadlines until the server stops.
    pub(crate) fn watch(&self) {
        let mut room = self.room.lock();
        while !room.is_stopping {
            let now = Instant::now();
            room.taken.values().for_each(|seat| seat.check_time(now));
            self.changed.wait_for(&mut room, WATCH_INTERVAL);
        }
    }

    /// Ends every statement and connection, and waits for them.
    pub(crate) fn clear(&self) {
        let mut room = self.room.lock();
        room.is_stopping = true;
        self.changed.notify_all();
        for seat in room.taken.values() {
            seat.state.lock().verdict = Some(Fault::stopping());
            seat.cancellation.set(true);
            seat.shut(Shutdown::Read);
        }
        let is_busy = |room: &mut Room| !room.taken.is_empty();
        self.changed.wait_while_for(&mut room, is_busy, STOP_GRACE);
        (room.taken.values()).for_each(|seat| seat.shut(Shutdown::Both));
        self.changed.wait_while_for(&mut room, is_busy, STOP_GRACE);
    }
}

impl Seat {
    /// A statement starts. It may run for `limit`, unless that is zero.
    pub(crate) fn begin(&self, limit: Duration) {
        let mut state = self.state.lock();
        (state.is_running, state.deadline) = (true, deadline_after(limit));
    }

    pub(crate) fn lift_deadline(&self) {
        self.state.lock().deadline = None;
    }

    /// Fails once the statement has to end.
    pub(crate) fn check(&self) -> Result<()> {
        match self.cancellation.check() {
            Ok(()) => Ok(()),
            Err(_) => self.state.lock().verdict.clone().map_or(Ok(()), Err),
        }
    }

    /// The statement has ended. If it was cancelled, this says why.
    pub(crate) fn end<T>(&self, outcome: Result<T>) -> Result<T> {
        let mut state = self.state.lock();
        (state.is_running, state.deadline) = (false, None);
        let verdict = state.verdict.clone();
        if state.verdict.take_if(|own| !own.is_fatal).is_some() {
            self.cancellation.set(false);
        }
        outcome.map_err(|fault| match verdict {
            Some(verdict) if fault.code == sqlstate::CANCELLED => verdict,
            _ => fault,
        })
    }

    pub(crate) fn cancel(&self) {
        self.interrupt(
            &mut self.state.lock(),
            "canceling statement due to user request",
        );
    }

    /// Whoever waits for its results has gone, so nothing more runs.
    pub(crate) fn abandon(&self) {
        self.state.lock().verdict.get_or_insert_with(Fault::gone);
        self.cancellation.set(true);
    }

    fn interrupt(&self, state: &mut State, message: &str) {
        if state.is_running && state.verdict.is_none() {
            state.verdict = Some(Fault::new(sqlstate::CANCELLED, message));
            self.cancellation.set(true);
        }
    }

    fn check_time(&self, now: Instant) {
        let mut state = self.state.lock();
        match state.deadline.take_if(|(end, _)| *end <= now) {
            Some((_, limit)) if state.is_admitted => {
                let limit = Settings::limit_text(limit);
                let message = format!("canceling statement due to statement timeout of {limit}");
                self.interrupt(&mut state, &message);
            }
            Some(_) => self.shut(Shutdown::Both),
            None => {}
        }
    }

    fn shut(&self, how: Shutdown) {
        // It may have closed by itself.
        (self.socket.iter()).for_each(|own| own.shutdown(how).unwrap_or_default());
    }
}

impl Ticket {
    /// Its client has logged in, and now counts as a connection.
    pub(crate) fn admit(&self, is_superuser: bool) -> Result<()> {
        let (mut room, most) = (self.seats.room.lock(), self.seats.limits.connections);
        if room.admitted >= most + usize::from(is_superuser) * RESERVED_FOR_SUPERUSERS {
            let message = format_args!("too many connections: the server's limit is {most}");
            return Err(Fault::fatal(sqlstate::TOO_MANY_CONNECTIONS, message));
        }
        room.admitted += 1;
        let mut state = self.seat.state.lock();
        (state.is_admitted, state.deadline) = (true, None);
        Ok(())
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut room = self.seats.room.lock();
        room.taken.remove(&self.seat.id);
        room.admitted -= usize::from(self.seat.state.lock().is_admitted);
        if room.is_stopping {
            self.seats.changed.notify_all();
        }
    }
}
