//! The planner's promises, through its public API.

mod building;
mod completing;
mod cutting;
mod random;
mod rendering;
mod replacing;
mod scheduling;
mod storing;
mod support;
