//! Our own tables and their transactions, through SQL.

mod builds;
mod definitions;
mod hooks;
mod kinds;
mod modes;
mod recovery;
mod replacing;
mod views;
mod writes;

use crate::support::sql::{Reference, assert_refused, database, sorted, text};
