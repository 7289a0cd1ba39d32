//! Expressions and aggregates, judged by PostgreSQL.

mod arrays;
mod engine;
mod evaluator;
mod formats;
mod json;
mod judge;
mod patterns;
mod queries;
mod scalars;
mod totals;
mod unsigned;
mod windows;
mod zones;
