use std::fmt;
use std::time::Duration;

use crate::{Rows, Subscription};

/// What a statement gave. `R` is [`Rows`], or [`RowStream`](crate::RowStream) in async code.
#[derive(Debug)]
#[non_exhaustive]
pub enum Outcome<R = Rows> {
    /// The result of a query, or of a write with `RETURNING`, which has been carried out.
    Rows(R),
    /// Any other statement has been carried out: durably, unless a transaction is open.
    Done(Done),
    /// A `SUBSCRIBE` has begun.
    Subscription(Subscription),
}

macro_rules! reports {
    ($($rows:ty),*) => {$(
        impl Outcome<$rows> {
            /// The statement's report. A query or subscription has none.
            pub fn done(&self) -> Option<&Done> {
                match self {
                    Self::Rows(rows) => rows.done(),
                    Self::Done(done) => Some(done),
                    Self::Subscription(_) => None,
                }
            }

            /// The rows that were inserted, updated or deleted. It is 0 for any other statement.
            pub fn row_count(&self) -> u64 {
                self.done().map_or(0, Done::row_count)
            }

            /// The version of the commit, if the statement made one.
            pub fn version(&self) -> Option<u64> {
                self.done().and_then(Done::version)
            }
        }
    )*};
}

reports!(Rows, crate::RowStream);

/// The report of a statement that is not a query. It displays as `CREATE TABLE` or `INSERT 3`.
#[derive(Clone, Debug)]
pub struct Done {
    pub(crate) tag: &'static str,
    pub(crate) row_count: Option<u64>,
    pub(crate) version: Option<u64>,
    pub(crate) warnings: Vec<String>,
    /// Of its commit.
    pub(crate) latency: Option<Duration>,
}

impl Done {
    /// The kind of statement, such as `CREATE SOURCE` or `INSERT`.
    pub fn tag(&self) -> &str {
        self.tag
    }

    /// The rows that were inserted, updated or deleted. It is 0 for any other statement.
    pub fn row_count(&self) -> u64 {
        self.row_count.unwrap_or(0)
    }

    /// The version of the commit. There is none if nothing was written, or while the transaction is
    /// still open. Versions grow with each commit, though not by one.
    pub fn version(&self) -> Option<u64> {
        self.version
    }

    /// What the user should know, such as that nothing was done, or that a new source has stopped.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    pub(crate) fn new(tag: &'static str, warnings: Vec<String>) -> Self {
        Self {
            tag,
            row_count: None,
            version: None,
            warnings,
            latency: None,
        }
    }
}

impl fmt::Display for Done {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.tag)?;
        self.row_count.map_or(Ok(()), |count| write!(f, " {count}"))
    }
}
