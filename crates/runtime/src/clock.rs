//! Makes time an input: `system.clock` moves on by commits, for as long as something reads it.

use std::convert::Infallible;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError};
use sluicedb_catalog::CLOCK;

use crate::ledger::Proposal;
use crate::shared::Shared;
use crate::{Error, Result};

const TICK: Duration = Duration::from_secs(1);

pub(crate) fn run_ticker(shared: &Shared, closing: &Receiver<Infallible>) -> Result<()> {
    while closing.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
        match tick_if_read(shared) {
            Err(Error::Closed(_)) => break,
            Err(fault @ Error::Fault(_)) => return Err(fault),
            // A hook may refuse a tick. The next is tried all the same, and FLUSH reports it.
            _ => {}
        }
    }
    Ok(())
}

pub(crate) fn tick_if_read(shared: &Shared) -> Result<()> {
    let is_read = shared
        .ledger
        .feed
        .newest()
        .definitions
        .catalog
        .is_read(CLOCK)
        || shared.bus.has_subscriber(CLOCK)
        || shared.ledger.bus.has_subscriber(CLOCK);
    match is_read {
        true => tick(shared),
        false => Ok(()),
    }
}

pub(crate) fn tick(shared: &Shared) -> Result<()> {
    let proposal = Proposal::tick(shared.ledger.feed.newest());
    shared.ledger.commit(&proposal, false).map(drop)
}
