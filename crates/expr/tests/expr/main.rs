//! Expressions and aggregates, judged by PostgreSQL.
