//! Inline jobs and gates, over plans of `BIGINT` columns.

mod gates;
mod inline;
mod plans;
mod top;
mod view;
