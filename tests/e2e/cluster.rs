//! Several `sluicedb serve` processes as one database.

mod chaos;
mod network;
mod operations;
mod testbed;
