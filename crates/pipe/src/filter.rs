//! Tests on rows, and the ways to combine them.
//!
//! A filter sees each row on its own and has no say in when a scan ends: LSNs rise only within one
//! replica, and times can go backwards.
//!
//! ```
//! use sluicedb_pipe::{Filter, filter};
//! use sluicedb_xlog::{Row, RowType};
//!
//! let wanted = filter::replicas([1]).and(filter::lsns(10..20)).and(filter::system().not());
//! let wanted = wanted.or(|row: &Row| row.is_local());
//! assert!(wanted.matches(&Row::new(RowType::NOP, &[]).at(1, 19)));
//! assert!(!wanted.matches(&Row::new(RowType::NOP, &[]).at(2, 19)));
//! ```

use std::ops::RangeBounds;

use sluicedb_xlog::{Row, RowType, VClock};

use crate::Until;
use crate::schema::is_system;
use crate::until::RowBound;

/// A test on a row. Any `Fn(&Row) -> bool` that is `Sync` is one.
///
/// It may be asked about a row twice, not at all or from another thread, so its answer must depend
/// on the row alone.
pub trait Filter: Sync {
    /// Whether the row passes.
    fn matches(&self, row: &Row<'_>) -> bool;

    /// Passes the rows that pass both filters.
    fn and<F: Filter>(self, other: F) -> And<Self, F>
    where
        Self: Sized,
    {
        And(self, other)
    }

    /// Passes the rows that pass either filter.
    fn or<F: Filter>(self, other: F) -> Or<Self, F>
    where
        Self: Sized,
    {
        Or(self, other)
    }

    /// Passes the rows that this filter does not.
    fn not(self) -> Not<Self>
    where
        Self: Sized,
    {
        Not(self)
    }

    /// Hides the filter's type, to put one together at run time.
    fn boxed<'a>(self) -> Box<dyn Filter + 'a>
    where
        Self: Sized + 'a,
    {
        Box::new(self)
    }
}

impl<F: Fn(&Row<'_>) -> bool + Sync> Filter for F {
    #[inline]
    fn matches(&self, row: &Row<'_>) -> bool {
        self(row)
    }
}

impl Filter for Box<dyn Filter + '_> {
    #[inline]
    fn matches(&self, row: &Row<'_>) -> bool {
        (**self).matches(row)
    }
}

/// What [`Filter::and`] returns.
#[derive(Debug, Clone)]
pub struct And<A, B>(A, B);

impl<A: Filter, B: Filter> Filter for And<A, B> {
    #[inline]
    fn matches(&self, row: &Row<'_>) -> bool {
        self.0.matches(row) && self.1.matches(row)
    }
}

/// What [`Filter::or`] returns.
#[derive(Debug, Clone)]
pub struct Or<A, B>(A, B);

impl<A: Filter, B: Filter> Filter for Or<A, B> {
    #[inline]
    fn matches(&self, row: &Row<'_>) -> bool {
        self.0.matches(row) || self.1.matches(row)
    }
}

/// What [`Filter::not`] returns.
#[derive(Debug, Clone)]
pub struct Not<A>(A);

impl<A: Filter> Filter for Not<A> {
    #[inline]
    fn matches(&self, row: &Row<'_>) -> bool {
        !self.0.matches(row)
    }
}

/// Passes every row.
pub fn all() -> impl Filter + Clone {
    |_: &Row<'_>| true
}

/// Passes rows of these types.
pub fn types(types: impl IntoIterator<Item = RowType>) -> impl Filter + Clone {
    let types = Vec::from_iter(types);
    move |row: &Row<'_>| types.contains(&row.row_type)
}

/// Passes rows that change these spaces. A NOP, a CONFIRM and the like change none.
pub fn spaces(ids: impl IntoIterator<Item = u32>) -> impl Filter + Clone {
    let ids = Vec::from_iter(ids);
    move |row: &Row<'_>| matches!(row.space_id(), Ok(Some(id)) if ids.contains(&id))
}

/// Passes rows that change a system space: one with an id below 512.
pub fn system() -> impl Filter + Clone {
    |row: &Row<'_>| matches!(row.space_id(), Ok(Some(id)) if is_system(id))
}

/// Passes rows that were first written on these replicas. Local rows have replica id 0.
pub fn replicas(ids: impl IntoIterator<Item = u32>) -> impl Filter + Clone {
    let ids = Vec::from_iter(ids);
    move |row: &Row<'_>| ids.contains(&row.replica_id)
}

/// Passes rows of any replica whose LSNs are in a range.
pub fn lsns(range: impl RangeBounds<u64>) -> impl Filter + Clone {
    let range = (range.start_bound().cloned(), range.end_bound().cloned());
    move |row: &Row<'_>| range.contains(&row.lsn)
}

/// Passes rows that lie after a position. With [`Filter::not`], it passes those up to it.
pub fn after(position: VClock) -> impl Filter + Clone {
    move |row: &Row<'_>| !position.covers(row)
}

/// Passes rows whose times, in seconds since 1970, are in a range. A row without one has time 0.
pub fn times(range: impl RangeBounds<f64>) -> impl Filter + Clone {
    let range = (range.start_bound().cloned(), range.end_bound().cloned());
    move |row: &Row<'_>| range.contains(&row.timestamp)
}

/// Passes rows from a time on, or after a vclock.
pub fn since(point: impl Into<Until>) -> impl Filter + Clone {
    let bound = RowBound::new(point.into());
    move |row: &Row<'_>| bound.is_reached_by(row)
}

/// Passes rows up to and including a time or a vclock, in which a missing component is 0.
pub fn until(point: impl Into<Until>) -> impl Filter + Clone {
    let bound = RowBound::new(point.into());
    move |row: &Row<'_>| bound.covers(row)
}
