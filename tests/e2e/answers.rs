//! Queries give PostgreSQL's answers, in views and as one-off statements.

mod comparing;
mod fuzzing;
mod nexmark;
mod scripts;
mod subqueries;
mod suite;
mod tpch;
