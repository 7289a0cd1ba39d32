use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sluicedb_rows::{ChangeBatch, Column};

use crate::{Error, Offset, Options, Result};

/// What a source or sink was defined with, and its line to the engine.
#[derive(Clone)]
#[non_exhaustive]
pub struct Setup {
    /// Its name in SQL.
    pub name: String,
    /// Its `WITH` options.
    pub options: Options,
    /// A sink's columns, or those that `CREATE SOURCE` has listed.
    pub columns: Vec<Column>,
    /// The positions of the columns that tell a sink's rows apart, if they are known. They may be NULL.
    pub key: Vec<usize>,
    /// Lower-case letters and digits that no other source or sink has, in this or any database.
    pub identity: String,
    /// Whether the database outlives the process.
    pub is_durable: bool,
    /// How many threads it may keep busy.
    pub workers: usize,
    /// Not promised.
    #[doc(hidden)]
    pub watermark: Option<Watermark>,
    /// Not promised.
    #[doc(hidden)]
    pub host: Option<Arc<dyn Host>>,
}

/// The rule by which a source's rows are late.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watermark {
    /// The position of the time among the columns.
    pub column: usize,
    /// How far the watermark stays behind the greatest time.
    pub delay_micros: i64,
}

/// The engine, as a running source or sink sees it.
pub trait Host: Send + Sync {
    /// Whether its work is no longer wanted.
    fn is_closing(&self) -> bool;

    /// See [`Setup::durable_offset`].
    fn durable_offset(&self) -> Option<Offset> {
        None
    }

    /// See [`Setup::show`].
    fn show(&self, _: Gauge) {}

    /// How many errands the other members of a cluster can run side by side.
    fn helpers(&self) -> usize {
        0
    }

    /// Has one of them call [`Connector::run_errand`](crate::Connector::run_errand).
    fn run_errand(&self, _helper: usize, _errand: Vec<u8>) -> Option<ChangeBatch> {
        None
    }
}

/// A figure for the `system` tables.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Gauge {
    /// The bytes of log that the other side keeps for this source.
    RetainedBytes(u64),
    /// Existing rows are being copied: how many have been, and about what part of all, from 0 to 1.
    Copying(u64, f64),
    /// That is over.
    Copied,
}

impl Setup {
    /// One that belongs to no database, as for a test.
    pub fn new(name: &str, options: Options) -> Self {
        Self {
            name: name.to_owned(),
            options,
            columns: Vec::new(),
            key: Vec::new(),
            identity: "0".to_owned(),
            is_durable: true,
            workers: 1,
            watermark: None,
            host: None,
        }
    }

    /// Fails once the source or sink is being dropped, altered or closed.
    pub fn check_open(&self) -> Result<()> {
        match self.host.as_ref().is_some_and(|host| host.is_closing()) {
            true => Err(Error::Engine("it is being closed".to_owned())),
            false => Ok(()),
        }
    }

    /// The source's newest offset that no crash can take back. The input before it may be freed.
    pub fn durable_offset(&self) -> Option<Offset> {
        self.host.as_ref()?.durable_offset()
    }

    /// Publishes a figure of a source.
    pub fn show(&self, gauge: Gauge) {
        self.host.iter().for_each(|host| host.show(gauge));
    }
}

impl fmt::Debug for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Setup");
        fields.field("name", &self.name).finish_non_exhaustive()
    }
}
