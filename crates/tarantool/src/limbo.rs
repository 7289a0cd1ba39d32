//! Transactions that have been read but not applied.
//!
//! Tarantool logs a synchronous transaction before it is decided, and all that follow share its
//! fate. So the applied transactions are always those before the front of this queue.

use std::collections::VecDeque;

use sluicedb_xlog::{OwnedTransaction, RowType, Transaction, VClock};

use crate::replay::Replay;
use crate::rules::Rules;
use crate::summary::{Decision, is_synchronous};

pub(crate) struct Waiting {
    pub(crate) transaction: OwnedTransaction,
    pub(crate) rules: Rules,
    pub(crate) touches_schema: bool,
    /// The position just before it.
    before: VClock,
    /// The origin and LSN of its last replicated row, by which a decision names it.
    replica: u32,
    lsn: u64,
    is_confirmed: bool,
}

impl Waiting {
    fn is_synchronous(&self, replay: &Replay) -> bool {
        is_synchronous(&self.transaction.as_transaction(), self.rules, replay)
    }
}

#[derive(Default)]
pub(crate) struct Limbo {
    queue: VecDeque<Waiting>,
    /// Whether the owner changed, which undoes all that is left once the confirmed are applied.
    is_abandoned: bool,
}

impl Limbo {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// The position before the oldest transaction.
    pub(crate) fn start(&self) -> Option<&VClock> {
        self.queue.front().map(|waiting| &waiting.before)
    }

    pub(crate) fn push(
        &mut self,
        transaction: Transaction<'_>,
        rules: Rules,
        touches_schema: bool,
        before: VClock,
    ) {
        let replicated = transaction.rows().filter(|row| row.replica_id != 0).last();
        let (replica, lsn) = replicated.map_or((0, 0), |row| (row.replica_id, row.lsn));
        self.queue.push_back(Waiting {
            transaction: transaction.into(),
            rules,
            touches_schema,
            before,
            replica,
            lsn,
            is_confirmed: false,
        });
    }

    /// Takes a decision. [`Self::ready`] must have nothing to give.
    pub(crate) fn decide(&mut self, decision: Decision, replay: &Replay) {
        let is_owned = |waiting: &Waiting| waiting.replica == decision.replica;
        if decision.kind == RowType::ROLLBACK {
            let first = self.queue.iter().position(|waiting| {
                let is_named = is_owned(waiting) && waiting.lsn >= decision.lsn;
                match waiting.rules.flags_synchronous() {
                    true => is_named && waiting.is_synchronous(replay),
                    // The LSN is that of a synchronous one, even if nothing else showed it to be.
                    false => is_named || waiting.before.get(decision.replica) >= decision.lsn,
                }
            });
            self.queue.truncate(first.unwrap_or(usize::MAX));
            return;
        }
        (self.queue.iter_mut().filter(|waiting| is_owned(waiting)))
            .take_while(|waiting| waiting.lsn <= decision.lsn)
            .for_each(|waiting| waiting.is_confirmed = true);
        self.is_abandoned = decision.kind != RowType::CONFIRM && !self.queue.is_empty();
    }

    /// The oldest transaction, if it is to be applied now.
    #[inline]
    pub(crate) fn ready(&mut self, replay: &Replay) -> Option<&Waiting> {
        let front = self.queue.front()?;
        if front.is_confirmed || !front.is_synchronous(replay) {
            return self.queue.front();
        }
        if self.is_abandoned {
            *self = Self::default();
        }
        None
    }

    pub(crate) fn pop(&mut self) {
        self.queue.pop_front();
        self.is_abandoned &= !self.queue.is_empty();
    }
}
