//! Expressions and aggregates, judged by PostgreSQL.

mod engine;
mod evaluator;
mod judge;
mod queries;
mod scalars;
mod totals;
mod unsigned;
