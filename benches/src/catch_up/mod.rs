//! How fast a view catches up on a journal, and what one more change then costs.

mod backlog;
mod one_row;
mod shop;

use clap::{Args, value_parser};

use crate::{Result, machine};

#[derive(Args)]
pub(crate) struct Options {
    /// Rows in the journal
    #[arg(long, default_value_t = 3_000_000, value_parser = value_parser!(u32).range(1000..))]
    rows: u32,
    /// Timed runs of each engine
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
    /// Worker threads
    #[arg(long, default_value_t = 2)]
    workers: usize,
    /// Journal rows before the one-row changes; they are timed again after ten times as many
    #[arg(long, default_value_t = 200_000, value_parser = value_parser!(u32).range(1000..))]
    small_rows: u32,
    /// One-row changes to time at each size; 0 leaves that part out
    #[arg(long, default_value_t = 500)]
    changes: u32,
}

pub(crate) fn run(options: &Options) -> Result {
    machine::describe()?;
    machine::describe_tarantool()?;
    // First, because the second part makes this process large, which a child would inherit.
    backlog::run(options)?;
    if options.changes > 0 {
        one_row::run(options)?;
    }
    Ok(())
}
