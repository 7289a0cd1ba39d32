//! Who may come in.

mod scram;
mod throttle;

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use postgres_protocol::authentication::sasl::{ChannelBinding, ScramSha256};
use ring::rand::{SecureRandom, SystemRandom};
use sluicedb::serving::Inspect;
use sluicedb_catalog::{Identity, Password, ROOT_ID, Verifier};

use self::scram::Challenge;
pub(crate) use self::scram::MECHANISM;
use self::throttle::Throttle;
use crate::fault::{Fault, Result};
use crate::server::Shared;
use crate::sqlstate;

/// Those of a new password.
const ITERATIONS: u32 = 4096;
const SALT_BYTES: usize = 16;

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    (SystemRandom::new().fill(&mut bytes)).expect("the system gives random bytes");
    bytes
}

/// Whether a user needs no password from there.
pub(crate) fn is_trusted(user: &Identity, peer: IpAddr) -> bool {
    user.id == ROOT_ID && user.enabled && user.password.is_none() && peer.is_loopback()
}

pub(crate) struct Gate {
    throttle: Mutex<Throttle>,
    /// Makes up a steady salt for a user who does not exist.
    decoy_key: [u8; 32],
    names: RandomState,
}

impl Gate {
    pub(crate) fn new() -> Self {
        Self {
            throttle: Mutex::default(),
            decoy_key: random(),
            names: RandomState::new(),
        }
    }
}

/// One try at logging in. It goes alike whether or not the user exists.
pub(crate) struct Attempt<'a> {
    shared: &'a Shared,
    peer: IpAddr,
    name: &'a str,
    user: Option<Arc<Identity>>,
}

impl<'a> Attempt<'a> {
    pub(crate) fn new(shared: &'a Shared, peer: IpAddr, name: &'a str) -> Result<Self> {
        let user = shared.database.catalog()?.identity_named(name).cloned();
        Ok(Self {
            shared,
            peer,
            name,
            user,
        })
    }

    /// The user, if it needs no password.
    pub(crate) fn trusted(&self) -> Option<Arc<Identity>> {
        self.user.clone().filter(|own| is_trusted(own, self.peer))
    }

    /// Takes the client's first SCRAM message, and gives the answer.
    pub(crate) fn challenge(&self, first: &[u8]) -> Result<(Challenge, String)> {
        let password = self.user.as_ref().and_then(|own| own.password.as_ref());
        let salt = scram::sign(&self.shared.gate.decoy_key, self.name.as_bytes());
        let decoy = Verifier {
            iterations: ITERATIONS,
            salt: salt.as_ref()[..SALT_BYTES].to_vec(),
            stored_key: random(),
            server_key: random(),
        };
        let verifier = password.and_then(Password::parts).unwrap_or(decoy);
        Challenge::new(verifier, first, &BASE64_STANDARD.encode(random::<18>()))
    }

    /// Takes the client's proof, and gives the user with the server's own. It may sleep.
    pub(crate) fn judge(
        &self,
        challenge: &Challenge,
        last: &[u8],
    ) -> Result<(Arc<Identity>, String)> {
        // The password may have been changed since the challenge.
        let catalog = self.shared.database.catalog()?;
        let user = self.user.as_ref().and_then(|asked| {
            let current = catalog.identities.get(&asked.id)?;
            (current.enabled && current.password == asked.password).then(|| current.clone())
        });
        let (gate, accepted) = (&self.shared.gate, user.zip(challenge.verify(last)?));
        let (name, is_right) = (gate.names.hash_one(self.name), accepted.is_some());
        let wait = (gate.throttle.lock()).wait(self.peer, name, is_right, Instant::now());
        if !is_right || wait.is_none() {
            self.shared.metrics.count_failed_login();
            // A name that nobody has may be a password in the wrong field.
            let user = self.user.as_ref().map(|own| own.name.as_str());
            tracing::warn!(peer = %self.peer, user = ?user.unwrap_or("(unknown)"), "a login failed");
        }
        let message = "too many failed logins from this address; try again later";
        thread::sleep(wait.ok_or_else(|| Fault::fatal(sqlstate::LOGIN_REFUSED, message))?);
        accepted.ok_or_else(|| {
            let message = format!("password authentication failed for user \"{}\"", self.name);
            Fault::fatal(sqlstate::WRONG_PASSWORD, message)
        })
    }

    /// For HTTP, where the password itself comes: this plays the client's part too.
    pub(crate) fn with_password(&self, password: &str) -> Result<Arc<Identity>> {
        if let Some(user) = self.trusted() {
            return Ok(user);
        }
        let mut client = ScramSha256::new(password.as_bytes(), ChannelBinding::unsupported());
        let (challenge, answer) = self.challenge(client.message())?;
        (client.update(answer.as_bytes()))
            .map_err(|cause| Fault::fatal(sqlstate::LOGIN_REFUSED, cause))?;
        Ok(self.judge(&challenge, client.message())?.0)
    }
}
