//! Finds the stretches of a log that never took effect.
//!
//! A synchronous transaction is logged before it is decided, and all that follow share its fate.
//! Only the names of the synchronous ones are held, so a long wait costs no memory.

use std::collections::{BTreeSet, VecDeque};

use sluicedb_xlog::{Flags, Result, RowType, Synchro, Transaction, VClock};

use crate::error::refusal;
use crate::schema::{SPACE, sync_change};

/// A stretch of the log that starts with the first transaction to reach an LSN of a replica.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Void {
    pub(super) replica_id: u32,
    pub(super) lsn: u64,
    /// The number of the transaction that ends it.
    pub(super) end: u64,
}

pub(super) struct Limbo {
    /// The origin and LSN of the last replicated row of each undecided synchronous transaction.
    waiting: VecDeque<(u32, u64)>,
    /// Known only for logs without flags, where nothing else shows that a transaction waits.
    synchronous_spaces: BTreeSet<u32>,
    /// The position of each undecided change to those, and the space that it put in or took out.
    switched: Vec<(VClock, u32)>,
    snapshot: VClock,
    voids: Vec<Void>,
}

impl Limbo {
    pub(super) fn new(snapshot: VClock, synchronous_spaces: BTreeSet<u32>) -> Self {
        Self {
            waiting: VecDeque::new(),
            synchronous_spaces,
            switched: Vec::new(),
            snapshot,
            voids: Vec::new(),
        }
    }

    pub(super) fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// Takes a transaction that is not a decision, and the position after it.
    pub(super) fn push(
        &mut self,
        transaction: &Transaction<'_>,
        has_flags: bool,
        position: &VClock,
    ) -> Result<()> {
        if self.waiting.is_empty() {
            self.switched.clear();
        }
        let mut is_synchronous = transaction.flags().contains(Flags::WAIT_ACK);
        for row in transaction.rows().filter(|_| !has_flags) {
            match row.space_id()? {
                Some(SPACE) => {
                    if let Some((id, is_sync)) = sync_change(&row.dml()?)?
                        && is_sync != self.synchronous_spaces.contains(&id)
                    {
                        self.switch(id);
                        self.switched.push((position.clone(), id));
                    }
                }
                Some(id) => is_synchronous |= self.synchronous_spaces.contains(&id),
                None => {}
            }
        }
        if is_synchronous {
            let last = transaction.rows().filter(|row| row.replica_id != 0).last();
            self.waiting
                .extend(last.map(|row| (row.replica_id, row.lsn)));
        }
        Ok(())
    }

    /// Takes the decision that is transaction `number` of the log.
    pub(super) fn decide(
        &mut self,
        kind: RowType,
        bound: &Synchro<'_>,
        has_flags: bool,
        number: u64,
    ) -> Result<()> {
        let (owner, bound) = (bound.replica_id, bound.lsn);
        if kind != RowType::ROLLBACK {
            let is_confirmed = |&(id, lsn): &(u32, u64)| id == owner && lsn <= bound;
            while self
                .waiting
                .pop_front_if(|front| is_confirmed(front))
                .is_some()
            {}
            if kind != RowType::CONFIRM {
                self.waiting.retain(|entry| !is_confirmed(entry));
                self.abandon(number);
            }
            return Ok(());
        }
        let first = self
            .waiting
            .iter()
            .position(|&(id, lsn)| id == owner && lsn >= bound);
        let named = first.map(|index| self.waiting[index]);
        self.waiting.truncate(first.unwrap_or(usize::MAX));
        if has_flags {
            if let Some(start) = named {
                self.undo(start, number);
            }
        } else if bound <= self.snapshot.get(owner) {
            return Err(refusal(format!(
                "this ROLLBACK undoes LSN {bound} of replica {owner}, which the snapshot at {} holds",
                self.snapshot
            )));
        } else {
            // That LSN was synchronous, even if a trigger cancelled the rows that would show it.
            self.undo((owner, bound), number);
        }
        Ok(())
    }

    /// All the stretches, with whatever is still undecided as the last.
    pub(super) fn into_voids(mut self) -> Vec<Void> {
        self.abandon(u64::MAX);
        self.voids
    }

    fn abandon(&mut self, end: u64) {
        if let Some(&start) = self.waiting.front() {
            self.waiting.clear();
            self.undo(start, end);
        }
    }

    fn undo(&mut self, (replica_id, lsn): (u32, u64), end: u64) {
        self.voids.push(Void {
            replica_id,
            lsn,
            end,
        });
        while let Some((_, id)) = self.switched.pop_if(|(at, _)| at.get(replica_id) >= lsn) {
            self.switch(id);
        }
    }

    fn switch(&mut self, space_id: u32) {
        if !self.synchronous_spaces.remove(&space_id) {
            self.synchronous_spaces.insert(space_id);
        }
    }
}

/// Tells, in a second reading of the log, which transactions lie in a [`Void`].
pub(super) struct Voids {
    /// For each replica those not reached yet, the nearest last.
    ahead: [Vec<Void>; VClock::REPLICAS as usize],
    end: u64,
}

impl Voids {
    pub(super) fn new(mut voids: Vec<Void>) -> Self {
        voids.sort_unstable();
        let mut ahead: [Vec<Void>; _] = Default::default();
        for void in voids.into_iter().rev() {
            ahead[void.replica_id as usize].push(void);
        }
        Self { ahead, end: 0 }
    }

    pub(super) fn hold(&mut self, transaction: &Transaction<'_>, number: u64) -> bool {
        for row in transaction.rows() {
            let ahead = &mut self.ahead[row.replica_id as usize];
            while let Some(void) = ahead.pop_if(|void| void.lsn <= row.lsn) {
                self.end = self.end.max(void.end);
            }
        }
        number < self.end
    }
}
