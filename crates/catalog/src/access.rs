//! Who exists, and what they have been granted.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

/// A user.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// Its id.
    pub id: u32,
    /// Its name. Identities and roles share one set of names.
    pub name: String,
    /// Whether it may log in.
    pub enabled: bool,
    /// Whether it needs no grants.
    pub superuser: bool,
    /// Its way of logging in, if it has one.
    pub password: Option<Password>,
    /// The ids of the roles that it has been granted.
    pub roles: BTreeSet<u32>,
}

/// A password as it is kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Password {
    /// A SCRAM-SHA-256 verifier, in PostgreSQL's text form.
    pub verifier: Secret,
}

/// The parts of a SCRAM-SHA-256 verifier.
pub struct Verifier {
    /// The rounds of hashing.
    pub iterations: u32,
    /// The salt.
    pub salt: Vec<u8>,
    /// What a client's proof is checked against.
    pub stored_key: [u8; 32],
    /// What the server signs with.
    pub server_key: [u8; 32],
}

impl Password {
    /// None if the text is no verifier.
    pub fn parts(&self) -> Option<Verifier> {
        let text = self.verifier.0.strip_prefix("SCRAM-SHA-256$")?;
        let (hashing, keys) = text.split_once('$')?;
        let ((iterations, salt), keys) = (hashing.split_once(':')?, keys.split_once(':')?);
        let key = |text: &str| BASE64_STANDARD.decode(text).ok()?.try_into().ok();
        Some(Verifier {
            iterations: iterations.parse().ok().filter(|&count| count > 0)?,
            salt: BASE64_STANDARD.decode(salt).ok()?,
            stored_key: key(keys.0)?,
            server_key: key(keys.1)?,
        })
    }
}

/// Text that debug output leaves out.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// A name under which privileges are granted together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Role {
    /// Its id.
    pub id: u32,
    /// Its name.
    pub name: String,
}

/// All that has been granted on one namespace, source, table or view.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// The id of that object.
    pub id: u32,
    /// By the id of an identity or role.
    pub privileges: BTreeMap<u32, BTreeSet<Privilege>>,
}

/// Something that can be granted on an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Privilege {
    /// Reading a table or view.
    Select,
    /// Adding rows.
    Insert,
    /// Changing rows.
    Update,
    /// Removing rows.
    Delete,
    /// Removing all rows.
    Truncate,
    /// Naming the objects of a namespace.
    Usage,
    /// Creating objects in a namespace.
    Create,
    /// All of these, and changing, dropping and granting the object. `GRANT` can't give it.
    Owner,
}

impl fmt::Display for Privilege {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}
