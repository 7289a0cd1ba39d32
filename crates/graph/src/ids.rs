//! Identifiers, and the counter that hands them out.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Error;

macro_rules! id_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(
            Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
        )]
        #[serde(transparent)]
        pub struct $name(pub u32);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id_type! {
    /// Identifies a fragment.
    FragmentId
}

id_type! {
    /// Identifies a job or an internal table. The two share one id space, since a view's own
    /// table has the id of its job.
    TableId
}

id_type! {
    /// Identifies a column within its job, and stays with it when the job is replaced.
    ColumnId
}

/// The counter that gives fragments and internal tables their global ids.
///
/// Store [`next_id`](Self::next_id) in the same transaction as the graph that advanced it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct IdAllocator {
    next: u32,
}

impl IdAllocator {
    /// A counter whose first id is `next`.
    pub fn starting_at(next: u32) -> Self {
        Self { next }
    }

    /// The lowest id not yet handed out.
    pub fn next_id(&self) -> u32 {
        self.next
    }

    /// Takes one id.
    pub fn allocate(&mut self) -> Result<u32, Error> {
        let id = self.next;
        self.next = id.checked_add(1).ok_or(Error::IdsExhausted)?;
        Ok(id)
    }
}
