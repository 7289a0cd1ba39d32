//! Connections to the server, whose waits end when their source or sink is closed.

use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fs};

pub(crate) use postgres_protocol::escape::{
    escape_identifier as identifier, escape_literal as literal,
};
use sluicedb_connector::{Error, Result, Setup};
use sluicedb_pg_client::{self as client, Address, Client, Event, Peer};

pub(crate) const LOGIN_OPTIONS: [&str; 4] = ["url", "password", "password_env", "password_file"];

/// A value has the same text in a copy as in the stream, whatever the server's defaults are.
const SETTINGS: [(&str, &str); 9] = [
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO, YMD"),
    ("TimeZone", "UTC"),
    ("IntervalStyle", "postgres"),
    ("extra_float_digits", "3"),
    ("bytea_output", "hex"),
    ("standard_conforming_strings", "on"),
    // A policy then fails a copy, and does not thin it out.
    ("row_security", "off"),
    ("jit", "off"),
];

/// Older servers lack some of these.
const NO_TIMEOUTS: &str = "SELECT pg_catalog.set_config(name, '0', false) FROM pg_catalog.pg_settings WHERE name IN \
    ('statement_timeout', 'lock_timeout', 'transaction_timeout', 'idle_session_timeout', 'idle_in_transaction_session_timeout')";

/// Where the server is, and how to log in.
#[derive(Clone)]
pub(crate) struct Login {
    address: Address,
    pub(crate) setup: Setup,
}

impl Login {
    pub(crate) fn new(setup: &Setup) -> Result<Self> {
        let address = Address::parse(setup.options.require("url")?);
        if LOGIN_OPTIONS[1..]
            .iter()
            .filter(|own| setup.options.get(own).is_some())
            .count()
            > 1
        {
            let message = "only one of password, password_env and password_file can be given";
            return Err(Error::Options(message.to_owned()));
        }
        Ok(Self {
            address: address.map_err(|cause| Error::Options(cause.to_string()))?,
            setup: setup.clone(),
        })
    }

    /// It is read for each connection, so that it can be changed.
    fn password(&self) -> Result<Option<String>> {
        let options = &self.setup.options;
        if let Some(name) = options.get("password_env") {
            let unset =
                |_| Error::Stopped("the variable that password_env names is not set".to_owned());
            return env::var(name).map(Some).map_err(unset);
        } else if let Some(path) = options.get("password_file") {
            let unreadable =
                |cause| Error::Stopped(format!("the password_file can't be read: {cause}"));
            let text = fs::read_to_string(path).map_err(unreadable)?;
            let line = text.trim_start_matches('\u{feff}').lines().next();
            return Ok(Some(line.unwrap_or_default().to_owned()));
        }
        Ok(options.get("password").map(str::to_owned))
    }

    pub(crate) fn connect(&self) -> Result<Connection> {
        self.connect_with(&[])
    }

    pub(crate) fn connect_for_replication(&self) -> Result<Connection> {
        self.connect_with(&[("replication", "database")])
    }

    fn connect_with(&self, settings: &[(&str, &str)]) -> Result<Connection> {
        self.setup.check_open()?;
        let mut address = self.address.clone();
        self.password()?.inspect(|own| address.set_password(own));
        let user = env::var("PGUSER").or_else(|_| env::var("USER"));
        let peer = Peer {
            user: user.as_deref().unwrap_or("postgres"),
            port: 5432,
            settings: &[&SETTINGS, settings].concat(),
            allows_weak_logins: true,
        };
        let mut connection = Connection {
            client: Client::connect(&address, peer).map_err(failure)?,
            setup: self.setup.clone(),
            is_dropped: Arc::default(),
            is_busy: false,
        };
        connection.run(NO_TIMEOUTS).map(|_| connection)
    }
}

/// Sorts an error by whether waiting can mend it, and adds the way out where there is one.
pub(crate) fn failure(error: client::Error) -> Error {
    let with = |advice: &str| Error::Stopped(format!("PostgreSQL: {error}; {advice}"));
    match error.code.as_deref().unwrap_or("08") {
        "28P01" => with("give the password in the url, or with password_env or password_file"),
        "28000" => with("check the user, and the server's pg_hba.conf"),
        "53400" => with("a copy needs one slot beside the source's own"),
        // Connections, resources, shutdowns, conflicts, and a slot that is still in use.
        code if ["08", "53", "57", "40", "55006"]
            .iter()
            .any(|own| code.starts_with(own)) =>
        {
            Error::Interrupted(format!("PostgreSQL: {error}"))
        }
        _ => Error::Stopped(format!("PostgreSQL: {error}")),
    }
}

pub(crate) fn unexpected(what: impl std::fmt::Display) -> Error {
    Error::Stopped(format!(
        "the server has sent what PostgreSQL would not: {what}"
    ))
}

/// One row of an answer.
#[derive(Default)]
pub(crate) struct Row(Vec<Option<String>>);

impl Row {
    pub(crate) fn text(&self, at: usize) -> Option<&str> {
        self.0.get(at)?.as_deref()
    }

    pub(crate) fn get<T: FromStr>(&self, at: usize) -> Result<T> {
        (self.text(at).and_then(|own| own.parse().ok()))
            .ok_or_else(|| unexpected("an answer lacks a value"))
    }

    pub(crate) fn is_true(&self, at: usize) -> bool {
        self.text(at) == Some("t")
    }
}

#[derive(Default)]
pub(crate) struct Answer {
    pub(crate) rows: Vec<Row>,
    /// How many rows the last statement has affected.
    pub(crate) count: u64,
}

pub(crate) struct Connection {
    pub(crate) client: Client,
    setup: Setup,
    /// Lets whoever has given it to a thread end that thread's waits.
    pub(crate) is_dropped: Arc<AtomicBool>,
    /// Whether the server is working on a statement.
    is_busy: bool,
}

impl Connection {
    pub(crate) fn check_open(&self) -> Result<()> {
        match self.is_dropped.load(Ordering::Relaxed) {
            true => Err(Error::Engine("it is being closed".to_owned())),
            false => self.setup.check_open(),
        }
    }

    pub(crate) fn send(&mut self, sql: &str) -> Result<()> {
        self.is_busy = true;
        self.client.send(sql).map_err(failure)
    }

    /// After an error the connection is of no more use.
    #[inline]
    pub(crate) fn next_event(&mut self) -> Result<Event> {
        match self.client.next_event().map_err(failure)? {
            Event::Failed(error) => {
                self.is_busy = false;
                Err(failure(error))
            }
            Event::Quiet => self.check_open().map(|()| Event::Quiet),
            event => {
                self.is_busy &= !matches!(event, Event::Ready | Event::Streaming);
                Ok(event)
            }
        }
    }

    /// Runs statements, and returns all their rows.
    pub(crate) fn run(&mut self, sql: &str) -> Result<Answer> {
        self.send(sql)?;
        self.answer()
    }

    pub(crate) fn row(&mut self, sql: &str) -> Result<Option<Row>> {
        Ok(self.run(sql)?.rows.pop())
    }

    fn answer(&mut self) -> Result<Answer> {
        let mut answer = Answer::default();
        loop {
            match self.next_event()? {
                Event::Row(values) => answer.rows.push(Row(values)),
                Event::Complete(tag) => {
                    answer.count = tag
                        .rsplit(' ')
                        .next()
                        .and_then(|own| own.parse().ok())
                        .unwrap_or(0)
                }
                Event::Ready => return Ok(answer),
                _ => {}
            }
        }
    }

    pub(crate) fn send_copy(&mut self, data: &[u8]) -> Result<()> {
        let (setup, is_dropped) = (&self.setup, &self.is_dropped);
        let keeps_waiting = || setup.check_open().is_ok() && !is_dropped.load(Ordering::Relaxed);
        self.client.send_copy(data, keeps_waiting).map_err(failure)
    }

    /// Runs a `COPY … FROM STDIN`.
    pub(crate) fn copy_in(&mut self, sql: &str, rows: &[u8]) -> Result<()> {
        self.send(sql)?;
        while !matches!(self.next_event()?, Event::WantsCopy) {}
        self.send_copy(rows)?;
        self.client.end_copy(None).map_err(failure)?;
        self.answer().map(drop)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // A server that waits for a lock or a snapshot would not notice that nobody listens.
        if self.is_busy && self.check_open().is_err() {
            let _ = self.client.cancel();
        }
        self.client.close();
    }
}
