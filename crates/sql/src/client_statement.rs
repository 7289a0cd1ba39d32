//! The statements that only a server can run, since they exchange data with its client.

use std::collections::BTreeMap;
use std::time::Duration;

use sluicedb_catalog::Name;

/// A statement about what a server keeps for a client, or sends to it.
#[derive(Clone, Debug)]
pub enum ClientStatement {
    /// `COPY name [(columns)] FROM STDIN`.
    CopyIn(CopyTable, CopyOptions),
    /// `COPY name [(columns)] TO STDOUT`.
    CopyTableOut(CopyTable, CopyOptions),
    /// `COPY (statement) TO STDOUT`.
    CopyOut(Embedded, CopyOptions),
    /// `DECLARE name [BINARY] CURSOR [WITH HOLD] FOR statement`.
    Declare {
        /// The cursor.
        name: String,
        /// Whether a simple query fetches its values in binary.
        is_binary: bool,
        /// Whether it outlives its transaction.
        is_held: bool,
        /// What it reads.
        statement: Embedded,
    },
    /// `FETCH` or `MOVE`.
    Fetch {
        /// The cursor.
        name: String,
        /// None for `ALL`.
        count: Option<u64>,
        /// Whether the rows are only counted.
        is_move: bool,
        /// How long to wait for a subscription's first row.
        timeout: Option<Duration>,
    },
    /// `CLOSE name`, or `CLOSE ALL`.
    Close(Option<String>),
    /// `DEALLOCATE name`, or `DEALLOCATE ALL`.
    Deallocate(Option<String>),
    /// `DISCARD ALL`.
    DiscardAll,
}

/// The table of a `COPY`.
#[derive(Clone, Debug)]
pub struct CopyTable {
    /// Its name.
    pub name: Name,
    /// The columns that were listed; perhaps none.
    pub columns: Vec<String>,
}

/// The options of a `COPY`, not yet checked. One without a value is `true`.
pub type CopyOptions = BTreeMap<String, String>;

/// A statement inside another.
#[derive(Clone, Debug)]
pub struct Embedded {
    /// The whole text with all else blanked, so that positions in it stay right.
    pub text: String,
}

impl ClientStatement {
    /// What messages call it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::CopyIn(..) => "COPY FROM STDIN",
            Self::CopyTableOut(..) | Self::CopyOut(..) => "COPY TO STDOUT",
            Self::Declare { .. } => "DECLARE",
            Self::Fetch { is_move: false, .. } => "FETCH",
            Self::Fetch { .. } => "MOVE",
            Self::Close(_) => "CLOSE",
            Self::Deallocate(_) => "DEALLOCATE",
            Self::DiscardAll => "DISCARD",
        }
    }
}
