//! Connects the members of a cluster, and notices when one is lost. Internal to SluiceDB: no API is
//! promised.
//!
//! A member dials those with higher numbers. Every [`Link`] begins with proof of the secret, and a
//! comparison of versions and member lists. A [`Round`] is one life of the timely cluster, which ends
//! at the first failure. What the members tell each other is unknown here.

mod door;
mod handshake;
mod link;
mod roster;
mod round;
mod stream;

pub use door::Door;
pub use handshake::{Hello, Purpose, dial};
pub use link::Link;
pub use roster::Roster;
pub use round::{Network, Round, SILENCE};

/// What is wrong, in words that name the member.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;
