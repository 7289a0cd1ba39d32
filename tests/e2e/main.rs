//! The library and the binary from end to end, judged by real Tarantool and PostgreSQL.
//!
//! `SLUICEDB_SEED` replaces the fixed seeds. It decides the workload and the delays before kills,
//! but not how the processes interleave.

mod aggregates;
mod answers;
mod archives;
mod cluster;
mod connectors;
mod corpus;
mod crashes;
mod example;
mod joins;
mod library;
mod live;
mod resync;
mod statements;
mod stops;
mod support;
mod tables;
