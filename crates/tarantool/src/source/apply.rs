//! Decides when each transaction that is read gets applied.

use sluicedb_connector::{Result, SourceTables};
use sluicedb_pipe::{Cutoff, Until};
use sluicedb_xlog::{RowType, Transaction, VClock};

use crate::limbo::Limbo;
use crate::replay::Replay;
use crate::rules::Rules;
use crate::state::{RowMark, SourceState};
use crate::summary::{Decision, Summary, is_synchronous, place};
use crate::trouble::unsupported;

pub(super) struct Applier {
    pub(super) replay: Replay,
    pub(super) state: SourceState,
    pub(super) limbo: Limbo,
    /// The position after all that was applied, queued or rolled back.
    pub(super) position: VClock,
    /// Whether the present `read` has applied a transaction.
    pub(super) has_applied: bool,
    until: Option<Until>,
    cutoff: Option<Cutoff>,
}

impl Applier {
    pub(super) fn new(
        replay: Replay,
        state: SourceState,
        position: VClock,
        until: Option<Until>,
    ) -> Self {
        Self {
            replay,
            state,
            limbo: Limbo::default(),
            position,
            has_applied: false,
            cutoff: until.clone().map(Cutoff::new),
            until,
        }
    }

    pub(super) fn offset(&self) -> &VClock {
        self.limbo.start().unwrap_or(&self.position)
    }

    /// Forgets all that was read beyond the offset.
    pub(super) fn rewind(&mut self) {
        self.position = self.offset().clone();
        self.limbo = Limbo::default();
        self.cutoff = self.until.clone().map(Cutoff::new);
    }

    #[inline]
    pub(super) fn is_finished(&self) -> bool {
        (self.cutoff.as_ref())
            .is_some_and(|cutoff| self.limbo.is_empty() && cutoff.is_over(&self.position))
    }

    /// Whether this is a good place to end the `read` early.
    #[inline]
    fn may_end(&self) -> bool {
        self.has_applied && !self.replay.may_be_dropping()
    }

    /// Applies the queued transactions that are decided. Returns false if the `read` must end.
    #[inline]
    pub(super) fn release(&mut self, tables: &mut dyn SourceTables) -> Result<bool> {
        loop {
            let may_end = self.may_end();
            if may_end && tables.is_full() {
                return Ok(false);
            }
            let Some(waiting) = self.limbo.ready(&self.replay) else {
                return Ok(true);
            };
            let transaction = waiting.transaction.as_transaction();
            if waiting.touches_schema && may_end
                || !(self.replay).apply(&transaction, waiting.rules, self.has_applied, tables)?
            {
                return Ok(false);
            }
            self.state.last_row = Some(RowMark::of(&transaction.last()));
            self.has_applied = true;
            self.limbo.pop();
        }
    }

    /// Judges by what is stored, so that the answer is the same after a restart.
    fn undoes_applied(&self, decision: Decision, rules: Rules) -> bool {
        if decision.kind != RowType::ROLLBACK || rules.flags_synchronous() {
            return false;
        }
        match self.state.last_row {
            Some(last) if last.replica == decision.replica => last.lsn >= decision.lsn,
            _ => self.offset().get(decision.replica) >= decision.lsn,
        }
    }

    /// The option `until`, if the log has not got that far.
    pub(super) fn unreached_until(&self) -> Option<&Until> {
        let is_reached = self.state.is_finished || self.cutoff.as_ref()?.is_over(&self.position);
        self.until.as_ref().filter(|_| !is_reached)
    }

    /// Takes the next transaction of the log. [`Self::release`] must have returned true.
    #[inline]
    pub(super) fn accept(
        &mut self,
        transaction: Transaction<'_>,
        summary: Summary,
        rules: Rules,
        tables: &mut dyn SourceTables,
    ) -> Result<()> {
        let is_included = (self.cutoff.as_mut())
            .is_none_or(|cutoff| cutoff.includes(&transaction, &self.position));
        match summary {
            // Also after `until`, since it settles transactions from before.
            Summary::Decision(decision) => {
                // One after `until` is read again on resuming, when its victims are long gone.
                if (is_included || !self.limbo.is_empty()) && self.undoes_applied(decision, rules) {
                    return Err(unsupported(format!(
                        "the ROLLBACK in {} undoes all from LSN {} of replica {} on, and the \
                         tables may already hold some of that. Before 2.8.1, the log does not show \
                         that a transaction is synchronous if a before_replace trigger cancels its \
                         writes to synchronous spaces",
                        place(&transaction),
                        decision.lsn,
                        decision.replica
                    )));
                }
                self.limbo.decide(decision, &self.replay);
            }
            Summary::Changes { touches_schema } if is_included => {
                let must_wait = !self.limbo.is_empty()
                    || touches_schema && self.may_end()
                    || is_synchronous(&transaction, rules, &self.replay);
                if must_wait
                    || !(self.replay).apply(&transaction, rules, self.has_applied, tables)?
                {
                    (self.limbo).push(transaction, rules, touches_schema, self.position.clone());
                } else {
                    self.state.last_row = Some(RowMark::of(&transaction.last()));
                    self.has_applied = true;
                }
            }
            _ => {}
        }
        if is_included {
            transaction
                .rows()
                .for_each(|row| self.position.advance(&row));
        }
        Ok(())
    }
}
