//! Who the members are.

use std::fmt;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Error, Result};

/// A view has this many vnodes, so more members would have nothing to do.
const MEMBERS_MAX: usize = 256;
const SECRET_BYTES_MIN: usize = 16;

/// The members' addresses, and which of them this process is.
pub struct Roster {
    pub(crate) addresses: Vec<String>,
    process: usize,
    /// Empty if there is none.
    pub(crate) secret: Vec<u8>,
    pub(crate) version: String,
    pub(crate) traffic: Vec<Traffic>,
}

#[derive(Default)]
pub(crate) struct Traffic {
    pub(crate) sent: AtomicU64,
    pub(crate) received: AtomicU64,
}

impl Roster {
    /// Names are looked up only when they are used, since a machine that is down may have none.
    pub fn new(
        addresses: &[String],
        process: usize,
        secret: Option<&str>,
        version: &str,
    ) -> Result<Self> {
        let addresses: Vec<String> = addresses
            .iter()
            .map(|own| own.trim().to_lowercase())
            .collect();
        let count = addresses.len();
        if !(1..=MEMBERS_MAX).contains(&count) {
            return Err(Error(format!(
                "a cluster has 1 to {MEMBERS_MAX} members, not {count}"
            )));
        }
        if process >= count {
            return Err(Error(format!(
                "there is no process {process}: the members are numbered from 0 to {}",
                count - 1
            )));
        }
        for (at, address) in addresses.iter().enumerate() {
            let is_whole = |(host, port): (&str, &str)| {
                !host.is_empty() && port.parse().is_ok_and(|own: u16| own > 0)
            };
            let is_wildcard = address
                .parse()
                .is_ok_and(|own: SocketAddr| own.ip().is_unspecified());
            if is_wildcard || !address.rsplit_once(':').is_some_and(is_whole) {
                return Err(Error(format!(
                    "{address:?} is no address at which others can reach a member; write a host and a port, such as db1:6545"
                )));
            }
            if addresses[..at].contains(address) {
                return Err(Error(format!("two members have the address {address}")));
            }
            if secret.is_none() && !is_loopback(address) {
                return Err(Error(format!(
                    "{address} is not on loopback, so the members need a secret; see --cluster-secret-file"
                )));
            }
        }
        if secret.is_some_and(|own| own.len() < SECRET_BYTES_MIN) {
            return Err(Error(format!(
                "the cluster's secret must have at least {SECRET_BYTES_MIN} bytes"
            )));
        }
        Ok(Self {
            traffic: addresses.iter().map(|_| Traffic::default()).collect(),
            addresses,
            process,
            secret: secret.unwrap_or_default().into(),
            version: version.to_owned(),
        })
    }

    /// By the members' numbers.
    pub fn addresses(&self) -> &[String] {
        &self.addresses
    }

    /// The number of this process.
    pub fn process(&self) -> usize {
        self.process
    }

    /// What messages call a member.
    pub fn name(&self, member: usize) -> String {
        format!("member {member} ({})", self.addresses[member])
    }

    /// The bytes that this process has sent to a member, and those that it has received from it.
    pub fn traffic(&self, member: usize) -> [u64; 2] {
        let Traffic { sent, received } = &self.traffic[member];
        [sent, received].map(|own| own.load(Ordering::Relaxed))
    }
}

fn is_loopback(address: &str) -> bool {
    address.starts_with("localhost:")
        || address
            .parse()
            .is_ok_and(|own: SocketAddr| own.ip().is_loopback())
}

impl fmt::Debug for Roster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Roster");
        fields
            .field("addresses", &self.addresses)
            .field("process", &self.process)
            .finish_non_exhaustive()
    }
}
