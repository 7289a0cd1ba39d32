use std::env;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Where a server is and how to log in, from a URL or from libpq's `key=value` form.
#[derive(Clone)]
pub struct Address {
    config: Config,
    /// Whether the server's certificate has to be valid, and for its name.
    pub(crate) verifies: bool,
    /// None unless one was written.
    pub(crate) port: Option<u16>,
}

/// It says no more, since the parser's own message may quote a part of the password.
#[derive(Debug, thiserror::Error)]
#[error(
    "the connection string can't be read, or has no host; write it as \
     postgresql://user:password@host:port/database, with special characters percent-encoded"
)]
pub struct BadAddress;

impl Address {
    /// Without a password it takes that of `PGPASSWORD`.
    pub fn parse(text: &str) -> Result<Self, BadAddress> {
        let plain = (text.replace("sslmode=verify-full", "sslmode=require"))
            .replace("sslmode=verify-ca", "sslmode=require");
        let config = plain.parse::<Config>().ok();
        let config = config.filter(|own| own.get_hosts().len() + own.get_hostaddrs().len() > 0);
        let mut config = config.ok_or(BadAddress)?;
        if let (None, Ok(password)) = (config.get_password(), env::var("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("sluicedb");
        }
        let verifies = plain != text;
        let port = config
            .get_ports()
            .last()
            .copied()
            .filter(|_| names_port(text));
        Ok(Self {
            config,
            verifies,
            port,
        })
    }

    /// Takes the place of any other password.
    pub fn set_password(&mut self, password: &str) {
        self.config.password(password);
    }

    /// All but the encryption.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The encryption, with libpq's meaning of `sslmode`.
    pub fn connector(&self) -> Result<MakeRustlsConnect, rustls::Error> {
        tls::config(self.verifies).map(MakeRustlsConnect::new)
    }

    /// How long connecting may take.
    pub fn timeout(&self) -> Duration {
        self.config
            .get_connect_timeout()
            .copied()
            .unwrap_or(CONNECT_TIMEOUT)
    }
}

/// The parser gives a URL without a port that of PostgreSQL.
fn names_port(text: &str) -> bool {
    let Some(rest) = ["postgresql://", "postgres://"]
        .iter()
        .find_map(|own| text.strip_prefix(own))
    else {
        return true;
    };
    let rest = rest.split_once('@').map_or(rest, |(_, after)| after);
    let (place, parameters) = rest.split_once('?').unwrap_or((rest, ""));
    let host = place.split('/').next().unwrap_or_default();
    host.rsplit(']').next().is_some_and(|own| own.contains(':'))
        || parameters.split('&').any(|own| own.starts_with("port="))
}

#[cfg(test)]
mod tests {
    use super::Address;

    #[test]
    fn only_a_written_port_counts() {
        for (text, port) in [
            ("postgresql://host/db", None),
            ("postgresql://me:secret@host", None),
            ("postgres://[::1]/db?sslmode=disable", None),
            ("host=host", None),
            ("postgresql://host:5432/db", Some(5432)),
            ("postgresql://[::1]:7/db", Some(7)),
            ("postgresql://host/db?port=7", Some(7)),
            ("host=host port=7", Some(7)),
        ] {
            assert_eq!(Address::parse(text).unwrap().port, port, "{text}");
        }
    }
}
