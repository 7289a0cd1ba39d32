//! One reading of the log, from a snapshot until all before the point is decided.

use std::path::Path;

use sluicedb_xlog::{FileHeader, FollowOptions, Follower, Position, RowType, Transaction, VClock};

use super::limbo::{Limbo, Void};
use crate::files::Meter;
use crate::schema::Spaces;
use crate::{Cutoff, Result, Until};

/// From this release on, a synchronous transaction says so in its last row.
const FLAGS_SINCE: (u32, u32, u32) = (2, 8, 1);
const PROGRESS_STEP_BYTES: u64 = 64 << 10;

pub(super) struct Walk {
    follower: Follower,
    cutoff: Cutoff,
    /// The position after all that was included.
    included: VClock,
    limbo: Limbo,
    count: u64,
}

impl Walk {
    pub(super) fn new(
        logs: &Path,
        snapshots: &Path,
        snapshot: &FileHeader,
        spaces: &Spaces,
        until: &Until,
    ) -> Result<Self> {
        let start = || snapshot.vclock.clone();
        let options = FollowOptions::new()
            .instance(snapshot.instance)
            .snap_dir(snapshots);
        Ok(Self {
            follower: options.after(start()).open(logs)?,
            cutoff: Cutoff::new(until.clone()),
            included: start(),
            limbo: Limbo::new(start(), spaces.synchronous.clone()),
            count: 0,
        })
    }

    pub(super) fn bytes_left(&self) -> Result<u64> {
        Ok(self.follower.lag_bytes()?)
    }

    /// The number of transactions read.
    pub(super) fn count(&self) -> u64 {
        self.count
    }

    /// The position after them.
    pub(super) fn vclock(&self) -> &VClock {
        self.follower.vclock()
    }

    pub(super) fn is_reached(&self) -> bool {
        self.cutoff.is_over(&self.included)
    }

    pub(super) fn into_voids(self) -> Vec<Void> {
        self.limbo.into_voids()
    }

    /// Reads at most `limit` transactions. `visit` gets those before the point and those that
    /// confirm them, but no ROLLBACK, each with the header of its file and its number.
    pub(super) fn run(
        &mut self,
        limit: u64,
        meter: &mut Meter<'_>,
        mut visit: impl FnMut(&Transaction<'_>, &FileHeader, u64) -> sluicedb_xlog::Result<()>,
    ) -> Result<()> {
        let (mut metered, mut has_flags) = (None::<Position>, false);
        while self.count < limit
            && !(self.cutoff.is_over(&self.included) && self.limbo.waiting() == 0)
            && self.follower.poll()?.is_some()
        {
            let (transaction, header) = self.follower.last_transaction().expect("a poll found one");
            let place = self.follower.position();
            let in_file = metered.filter(|metered| metered.signature == place.signature);
            if in_file.is_none() {
                has_flags = header
                    .server_version()
                    .is_some_and(|version| version >= FLAGS_SINCE);
            }
            let bytes = place
                .offset
                .saturating_sub(in_file.map_or(0, |metered| metered.offset));
            if in_file.is_none() || bytes >= PROGRESS_STEP_BYTES {
                meter.advance(bytes)?;
                metered = Some(place);
            }

            let mut is_wanted = self.cutoff.includes(&transaction, &self.included);
            if is_wanted {
                transaction
                    .rows()
                    .for_each(|row| self.included.advance(&row));
            }
            let row = transaction.first();
            let outcome = if row.row_type.is_synchro() {
                let waiting = self.limbo.waiting();
                let outcome = row.synchro().map_err(Into::into).and_then(|bound| {
                    self.limbo
                        .decide(row.row_type, &bound, has_flags, self.count)
                });
                is_wanted |= self.limbo.waiting() < waiting;
                is_wanted &= row.row_type != RowType::ROLLBACK;
                outcome
            } else if is_wanted {
                self.limbo.push(&transaction, has_flags, &self.included)
            } else {
                Ok(())
            };
            outcome.map_err(|cause| transaction.locate(cause))?;
            if is_wanted {
                visit(&transaction, header, self.count)?;
            }
            self.count += 1;
        }
        Ok(())
    }
}
