//! A client that has logged in: what is kept for it, and the loop over its messages.

use std::collections::HashMap;
use std::sync::Arc;

use pgwire::messages::response::{self, CommandComplete, ReadyForQuery};
use pgwire::messages::startup::ParameterStatus;
use sluicedb::TransactionStatus;
use sluicedb::serving::{Serve, Settings};

use super::cursor::Portals;
use super::frontend::{self, Reader, SYNC};
use super::prepared::Prepared;
use super::stream::Stream;
use crate::fault::{Fault, Result};
use crate::session::Session;
use crate::sqlstate;

/// The settings that a client is told of whenever they change.
const REPORTED: [&str; 13] = [
    "application_name",
    "client_encoding",
    "DateStyle",
    "default_transaction_read_only",
    "in_hot_standby",
    "integer_datetimes",
    "IntervalStyle",
    "is_superuser",
    "server_encoding",
    "server_version",
    "session_authorization",
    "standard_conforming_strings",
    "TimeZone",
];

pub(super) struct Client<'a> {
    pub(super) stream: &'a mut Stream,
    pub(super) statements: HashMap<String, Arc<Prepared>>,
    pub(super) portals: Portals,
    pub(super) session: Session,
    /// Whether the open transaction is one that the client has not asked for.
    pub(super) is_implicit: bool,
    /// The statement that the position of an error is in.
    pub(super) current: Option<Arc<str>>,
    reported: Option<Arc<Settings>>,
}

impl<'a> Client<'a> {
    pub(super) fn new(stream: &'a mut Stream, session: Session) -> Self {
        Self {
            stream,
            statements: HashMap::new(),
            portals: Portals::default(),
            session,
            is_implicit: false,
            current: None,
            reported: None,
        }
    }

    pub(super) fn run(mut self) -> Result<()> {
        self.ready()?;
        // After an error in the extended protocol, all up to the next `Sync` is passed over.
        let mut is_skipping = false;
        loop {
            let is_holding = self.status() != TransactionStatus::Idle || !self.portals.is_empty();
            let idle = self.session.idle_time();
            self.stream.set_limits(idle.filter(|_| is_holding), idle)?;
            let (kind, body) = self.stream.read(frontend::longest)?;
            let reader = Reader(&body);
            let outcome = match kind {
                b'X' => return Ok(()),
                SYNC => self.end_implicit(),
                _ if is_skipping => continue,
                b'Q' => self.simple_query(reader),
                b'P' => self.parse(reader),
                b'B' => self.bind(reader),
                b'D' => self.describe(reader),
                b'E' => self.execute(reader),
                b'C' => self.close(reader),
                b'H' => self.stream.flush(),
                b'F' => Err(Fault::new(
                    sqlstate::UNSUPPORTED,
                    "function calls are not supported",
                )),
                // The rest of a `COPY` that has failed.
                _ => continue,
            };
            is_skipping = outcome.is_err();
            let current = self.current.take();
            if let Err(fault) = outcome {
                self.fail(fault, current.as_deref().unwrap_or_default())?;
            }
            if matches!(kind, SYNC | b'Q' | b'F') {
                is_skipping = false;
                self.ready()?;
            }
        }
    }

    pub(super) fn status(&self) -> TransactionStatus {
        self.session.connection.transaction_status()
    }

    /// Reports an error, which fails the open transaction. A fatal one is passed on.
    pub(super) fn fail(&mut self, fault: Fault, text: &str) -> Result<()> {
        if fault.is_fatal {
            return Err(fault);
        }
        self.session.shared.metrics.count_error(&fault);
        if fault.code.starts_with("XX") || fault.code.starts_with("58") {
            tracing::error!(code = fault.code, cause = ?fault.message, "a statement failed");
        }
        self.session.connection.abort();
        self.end_implicit()?;
        self.stream.send_error(&fault, text)
    }

    /// Runs a statement, or a part of one, that can be cancelled or run out of time.
    pub(super) fn timed<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outcome = self.session.begin_statement().and_then(|()| work(self));
        self.session.seat.end(outcome)
    }

    pub(super) fn complete(&mut self, tag: String) -> Result<()> {
        self.stream.send(&CommandComplete::new(tag))
    }

    fn ready(&mut self) -> Result<()> {
        let settings = self.session.settings()?;
        if !(self.reported.as_ref()).is_some_and(|own| Arc::ptr_eq(own, settings)) {
            let old = self.reported.replace(settings.clone());
            for name in REPORTED {
                let current = settings.get(name)?;
                if old.as_ref().and_then(|own| own.get(name).ok()) != Some(current) {
                    (self.stream)
                        .send(&ParameterStatus::new(name.to_owned(), current.1.to_owned()))?;
                }
            }
        }
        let status = match self.status() {
            TransactionStatus::Idle => {
                self.portals.end_transaction(true);
                response::TransactionStatus::Idle
            }
            TransactionStatus::Active => response::TransactionStatus::Transaction,
            TransactionStatus::Aborted => response::TransactionStatus::Error,
        };
        self.stream.send(&ReadyForQuery::new(status))?;
        self.stream.flush()
    }
}
