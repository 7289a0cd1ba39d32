//! Filters and copies whole transactions between Tarantool journals.
