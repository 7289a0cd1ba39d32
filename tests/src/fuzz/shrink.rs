//! Makes a case smaller for as long as it shows the same fault.

use std::collections::HashSet;
use std::sync::Arc;

use super::case::Case;
use super::oracle::{Oracle, Script};
use super::tree::Sql;
use super::verdict::{Fault, Mode, Symptom};
use super::{Campaign, trial};

const MOST_TRIALS: usize = 600;

pub(super) struct Shrinker<'a> {
    pub(super) oracle: &'a mut Oracle,
    pub(super) campaign: Campaign,
    pub(super) case: Case,
    pub(super) script: Arc<Script>,
    pub(super) fault: Fault,
    pub(super) trials: usize,
}

impl Shrinker<'_> {
    pub(super) fn run(&mut self) {
        if self.fault.symptom == Symptom::Hangs {
            return;
        }
        self.drop_queries();
        while self.simplify_course() | self.simplify_pieces() {}
    }

    fn drop_queries(&mut self) {
        if let Some((number, _)) = self.fault.place {
            self.try_change(|case| case.queries = vec![case.queries[number].clone()]);
        }
        while let count @ 2.. = self.case.queries.len()
            && (self.try_change(|case| case.queries.truncate(count / 2))
                || self.try_change(|case| drop(case.queries.drain(..count / 2))))
        {}
    }

    /// Leaves out transactions, the reopening, and workers.
    fn simplify_course(&mut self) -> bool {
        let mut has_shrunk =
            self.case.reopens_at.is_some() && self.try_change(|case| case.reopens_at = None);
        has_shrunk |= self.case.workers > 1 && self.try_change(|case| case.workers = 1);
        for at in (0..self.case.transactions.len()).rev() {
            // One-off queries are run only after a transaction.
            has_shrunk |= self.case.transactions.len() > 1
                && self.try_change(|case| {
                    case.transactions.remove(at);
                    let steps = case.queries.iter_mut().map(|query| &mut query.created_at);
                    for step in steps.chain(&mut case.reopens_at) {
                        *step -= usize::from(*step > at);
                    }
                });
        }
        has_shrunk
    }

    fn simplify_pieces(&mut self) -> bool {
        let (mut tried, mut has_shrunk) = (HashSet::new(), false);
        let mut is_new = |piece: &Sql| matches!(piece, Sql::Piece(id, ..) if tried.insert(*id));
        while let Some(piece @ Sql::Piece(id, ..)) =
            &self.case.pieces().into_iter().find(&mut is_new)
        {
            let mut simpler = piece.simpler().into_iter();
            has_shrunk |=
                simpler.any(|new| self.try_change(|case| *case = case.replace(*id, &new)));
        }
        has_shrunk
    }

    fn try_change(&mut self, change: impl FnOnce(&mut Case)) -> bool {
        if self.trials >= MOST_TRIALS {
            return false;
        }
        let mut case = self.case.clone();
        change(&mut case);
        let script = match self.oracle.judge(&case) {
            Ok(script) if !script.questions.is_empty() => Arc::new(script),
            _ => return false,
        };
        self.trials += 1;
        let modes = self
            .fault
            .place
            .map_or(Mode::ALL.to_vec(), |(_, mode)| vec![mode]);
        let mut faults = trial::run(&script, &modes, self.campaign.clone())
            .faults
            .into_iter();
        let Some(fault) = faults.find(|fault| fault.symptom == self.fault.symptom) else {
            return false;
        };
        (self.case, self.script, self.fault) = (case, script, fault);
        true
    }
}
