use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

/// Where and how a server listens.
#[derive(Clone, Debug)]
pub struct Options {
    /// For the PostgreSQL protocol.
    pub listen: SocketAddr,
    /// For the console, `/healthz` and `/metrics`.
    pub http: Option<SocketAddr>,
    /// The PEM files of a certificate chain and of its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// The names, other than `localhost`, by which a browser may ask for the console.
    pub allowed_hosts: Vec<String>,
    /// What clients may use.
    pub limits: Limits,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 6543).into(),
            http: Some((Ipv4Addr::LOCALHOST, 6544).into()),
            tls: None,
            allowed_hosts: Vec::new(),
            limits: Limits::default(),
        }
    }
}

/// What clients may use. A time of zero is no limit.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Connections that have logged in, and requests of the console. Superusers have a few more.
    pub connections: usize,
    /// For one statement, other than a subscription.
    pub statement_time: Duration,
    /// For a client that is silent in a transaction or with an open cursor, or does not read.
    pub idle_time: Duration,
    /// From connecting to having logged in.
    pub login_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 1000,
            statement_time: Duration::from_secs(3600),
            idle_time: Duration::from_secs(600),
            login_time: Duration::from_secs(30),
        }
    }
}
