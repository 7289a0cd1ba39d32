//! A connection to the database for a user who has logged in, and the limits that it runs under.

use std::sync::Arc;
use std::time::Duration;

use sluicedb::serving::{self, Guest, Inspect, Serve, Settings};
use sluicedb::{Connection, Done};
use sluicedb_catalog::Identity;

use crate::fault::Result;
use crate::pg_catalog::PgCatalog;
use crate::seats::{Seat, Ticket};
use crate::server::Shared;

const STATEMENT_TIMEOUT: &str = "statement_timeout";
const IDLE_TIMEOUT: &str = "idle_in_transaction_session_timeout";

pub(crate) struct Session {
    pub(crate) connection: Connection,
    pub(crate) seat: Arc<Seat>,
    pub(crate) shared: Arc<Shared>,
    user: u32,
    /// As last seen, with the limits that they give.
    settings: Arc<Settings>,
    statement_time: Duration,
    idle_time: Duration,
}

impl Session {
    /// `wishes` are the settings that the client asks for.
    pub(crate) fn open(
        shared: &Arc<Shared>,
        ticket: &Ticket,
        user: &Identity,
        wishes: &[(String, String)],
    ) -> Result<Self> {
        ticket.admit(user.superuser)?;
        let (seat, limits) = (ticket.seat.clone(), shared.options.limits);
        let guest = Guest {
            user: user.id,
            cancellation: seat.cancellation.clone(),
            extension: Box::new(PgCatalog::new(seat.id)),
        };
        let facts = [
            (
                "is_superuser",
                if user.superuser { "on" } else { "off" }.to_owned(),
            ),
            ("session_authorization", user.name.clone()),
            ("max_connections", limits.connections.to_string()),
            (
                STATEMENT_TIMEOUT,
                Settings::limit_text(limits.statement_time),
            ),
            (IDLE_TIMEOUT, Settings::limit_text(limits.idle_time)),
        ];
        let mut connection = shared.database.connect();
        connection.admit(guest, &facts, wishes)?;
        let mut session = Self {
            settings: connection.settings()?,
            connection,
            seat,
            shared: shared.clone(),
            user: user.id,
            statement_time: Duration::ZERO,
            idle_time: Duration::ZERO,
        };
        session.work_out_limits()?;
        Ok(session)
    }

    pub(crate) fn settings(&mut self) -> Result<&Arc<Settings>> {
        let current = self.connection.settings()?;
        if !Arc::ptr_eq(&current, &self.settings) {
            self.settings = current;
            self.work_out_limits()?;
        }
        Ok(&self.settings)
    }

    /// None if there is no limit.
    pub(crate) fn idle_time(&self) -> Option<Duration> {
        Some(self.idle_time).filter(|own| !own.is_zero())
    }

    /// Starts the clock. [`Seat::end`] stops it.
    pub(crate) fn begin_statement(&mut self) -> Result<()> {
        self.settings()?;
        self.shared.metrics.count_statement();
        self.seat.begin(self.statement_time);
        self.seat.check()
    }

    pub(crate) fn note(&self, done: &Done) {
        if let Some(latency) = serving::commit_latency(done) {
            self.shared.metrics.count_commit(latency);
        }
    }

    /// Anybody may lower the server's limits, but only a superuser raise them.
    fn work_out_limits(&mut self) -> Result<()> {
        let is_superuser = self.shared.database.catalog()?.is_superuser(self.user);
        let limit = |name: &str, most: Duration| match self.settings.limit(name) {
            own if is_superuser || most.is_zero() => own.unwrap_or_default(),
            own => own.map_or(most, |own| own.min(most)),
        };
        let limits = self.shared.options.limits;
        (self.statement_time, self.idle_time) = (
            limit(STATEMENT_TIMEOUT, limits.statement_time),
            limit(IDLE_TIMEOUT, limits.idle_time),
        );
        Ok(())
    }
}
