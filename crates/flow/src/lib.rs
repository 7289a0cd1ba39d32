//! Transactions and state for incremental operators.
