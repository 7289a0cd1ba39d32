//! Transactions over source offsets that commit together with your data.
