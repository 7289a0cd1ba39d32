//! SQL expressions and aggregates with PostgreSQL's meaning (internal).
