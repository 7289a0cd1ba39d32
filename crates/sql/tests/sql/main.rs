//! The SQL layer through its public API.

mod answers;
mod fixture;
mod limits;
mod places;
mod queries;
mod script;
mod statements;
mod views;
