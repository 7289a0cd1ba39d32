//! Each operator against a computation from scratch, and the gates of a view's rows.

mod aggregate;
mod appends;
mod collect;
mod expand;
mod expiring;
mod gates;
mod inline;
mod plans;
mod session;
mod threshold;
mod top;
mod typed;
mod view;
mod window;

/// How many seeds a property test takes. `SLUICEDB_SEEDS` asks for a longer run.
fn seeds(usually: u64) -> u64 {
    std::env::var("SLUICEDB_SEEDS").map_or(usually, |seeds| seeds.parse().unwrap())
}
