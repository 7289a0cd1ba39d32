//! How rows travel between fragments.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::FragmentId;

/// Which downstream actors receive a row. An actor is one worker's instance of a fragment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dispatcher {
    /// The owner of the key's vnode. An update that changes the key must travel as a delete and
    /// an insert.
    Hash,
    /// All of them.
    Broadcast,
    /// The only one: the downstream fragment is a singleton.
    Simple,
    /// The one on the sender's worker: both fragments have the same placement.
    NoShuffle,
}

/// A redistribution of rows. Column indices refer to the sender's output.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Exchange {
    /// Who receives a row.
    pub dispatcher: Dispatcher,
    /// The key of a hash exchange. Empty for the others.
    pub key_columns: Vec<usize>,
    /// The columns that are sent, or `None` for all of them.
    pub output_columns: Option<Vec<usize>>,
}

impl Exchange {
    fn new(dispatcher: Dispatcher, key_columns: Vec<usize>) -> Self {
        Self {
            dispatcher,
            key_columns,
            output_columns: None,
        }
    }

    /// Sends each row by the vnode of its key, which needs at least one column.
    pub fn hash(key_columns: impl IntoIterator<Item = usize>) -> Self {
        Self::new(Dispatcher::Hash, key_columns.into_iter().collect())
    }

    /// Gathers all rows in one place, with [`Dispatcher::Simple`].
    pub fn single() -> Self {
        Self::new(Dispatcher::Simple, Vec::new())
    }

    /// Sends each row to every actor.
    pub fn broadcast() -> Self {
        Self::new(Dispatcher::Broadcast, Vec::new())
    }

    /// Leaves each row on its worker.
    pub fn no_shuffle() -> Self {
        Self::new(Dispatcher::NoShuffle, Vec::new())
    }

    /// Sends only these columns, in this order.
    #[must_use]
    pub fn with_output_columns(mut self, columns: impl IntoIterator<Item = usize>) -> Self {
        self.output_columns = Some(columns.into_iter().collect());
        self
    }

    pub(crate) fn is_no_shuffle(&self) -> bool {
        self.dispatcher == Dispatcher::NoShuffle
    }

    pub(crate) fn problem(&self) -> Option<&'static str> {
        match (
            self.dispatcher == Dispatcher::Hash,
            self.key_columns.is_empty(),
        ) {
            (true, true) => Some("has a hash exchange without key columns"),
            (false, false) => Some("has key columns on an exchange that does not hash"),
            _ => None,
        }
    }
}

impl fmt::Display for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dispatcher {
            Dispatcher::Hash => write!(f, "hash {:?}", self.key_columns)?,
            Dispatcher::Broadcast => f.write_str("broadcast")?,
            Dispatcher::Simple => f.write_str("simple")?,
            Dispatcher::NoShuffle => f.write_str("no-shuffle")?,
        }
        match &self.output_columns {
            Some(columns) => write!(f, ", columns {columns:?}"),
            None => Ok(()),
        }
    }
}

/// An exchange between two fragments. Two fragments have at most one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StreamFragmentEdge {
    /// The sender.
    pub upstream: FragmentId,
    /// The receiver.
    pub downstream: FragmentId,
    /// How rows travel.
    pub exchange: Exchange,
}
