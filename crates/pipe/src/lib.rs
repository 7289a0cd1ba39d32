//! Filters and copies whole transactions between Tarantool journals.

mod copy;
pub mod filter;

pub use copy::{copy, copy_raw, copy_with};
pub use filter::Filter;
