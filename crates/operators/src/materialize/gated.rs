//! A step whose rows go through a gate, or meet what a gate did earlier.
//!
//! A row's replacement stays in the vnode of the computed row, since another worker may own its own.

use sluicedb_flow::{Delta, Entry, FlowTransaction, Shard, SortedDelta, StateTable, TableLayout};
use sluicedb_rows::{ChangeBatch, PackedRows, RowDecoder};

use super::outcome::Outcome;
use super::{RowGate, ViewShape};
use crate::Result;
use crate::stage::Output;

const CHANGED_KEY: &str = "a hook may not change the columns that a view is grouped by";
const MALFORMED_ROW: &str = "a hook gave a row that does not fit the view's columns";

/// One key of the view.
#[derive(Clone, Copy)]
struct Place<'a> {
    vnode: usize,
    key: &'a [u8],
}

pub(super) struct GatedStep<'a> {
    shape: &'a ViewShape,
    /// Without one, the computed rows have been emitted already.
    gate: Option<&'a mut (dyn RowGate + 'static)>,
    rows: Delta,
    outcomes_layout: TableLayout,
    outcomes: Delta,
    unsent: PackedRows,
    output: &'a mut dyn Output,
}

impl<'a> GatedStep<'a> {
    pub(super) fn new(
        shape: &'a ViewShape,
        gate: Option<&'a mut (dyn RowGate + 'static)>,
        [rows, outcomes]: [TableLayout; 2],
        output: &'a mut dyn Output,
    ) -> Self {
        Self {
            shape,
            gate,
            rows: Delta::new(rows),
            outcomes_layout: outcomes,
            outcomes: Delta::new(outcomes),
            unsent: PackedRows::default(),
            output,
        }
    }

    pub(super) fn run(
        mut self,
        transaction: &mut FlowTransaction,
        computed: &SortedDelta,
    ) -> Result<()> {
        let mut table = StateTable::take(transaction, self.outcomes_layout)?;
        // Without a key, a row that changes is a delete and an insert, and they must come in that order.
        for is_delete in [true, false] {
            for vnode in computed.vnodes() {
                let shard = table.shard(transaction, vnode)?;
                let entries: Vec<Entry<'_>> = computed.entries(vnode).collect();
                for changes in entries.chunk_by(|a, b| a.key == b.key) {
                    if changes.iter().all(|change| change.weight < 0) == is_delete {
                        let key = changes[0].key;
                        self.change_key(
                            Place { vnode, key },
                            changes,
                            known_outcomes(shard, key)?,
                        )?;
                    }
                }
            }
        }
        table.apply(transaction, &self.outcomes.sort())?;
        table.put_back(transaction);
        StateTable::write(transaction, &self.rows.sort())?;
        self.send()
    }

    fn change_key(
        &mut self,
        place: Place<'_>,
        changes: &[Entry<'_>],
        mut known: Vec<(Outcome, i64)>,
    ) -> Result<()> {
        if self.gate.is_none() && known.is_empty() {
            for change in changes {
                (self.rows).push(place.vnode, change.key, change.value, change.weight);
            }
            return Ok(());
        }
        let mut rows = Vec::new();
        for change in changes {
            let row = self.shape.join(change.key, change.value)?;
            if self.gate.is_none() {
                self.emit(&row, -change.weight)?;
            }
            rows.push((row, change.weight));
        }
        rows.sort_by_key(|(_, weight)| *weight);
        if let [(old, -1), (new, 1)] = &rows[..] {
            let before = self.take_outcome(place, &mut known, true);
            let before = before.unwrap_or_else(|| Outcome::plain(Some(old)));
            return self.change_copy(place, before, Some(new));
        }
        for (row, weight) in &rows {
            let (old, new) = match *weight < 0 {
                true => (Some(&row[..]), None),
                false => (None, Some(&row[..])),
            };
            for copies_left in (1..=weight.saturating_abs()).rev() {
                let before = self.take_outcome(place, &mut known, old.is_some());
                if before.is_none() && self.gate.is_none() {
                    self.store(place, row, copies_left * weight.signum())?;
                    break;
                }
                self.change_copy(place, before.unwrap_or_else(|| Outcome::plain(old)), new)?;
            }
        }
        Ok(())
    }

    /// Removes the outcome of a copy that the query has, or of one that it lacks, with its failure.
    fn take_outcome(
        &mut self,
        place: Place<'_>,
        known: &mut [(Outcome, i64)],
        is_computed: bool,
    ) -> Option<Outcome> {
        let (outcome, copies) = (known.iter_mut())
            .find(|(outcome, copies)| *copies > 0 && outcome.is_computed == is_computed)?;
        *copies -= 1;
        self.record(place, outcome, -1);
        Some(outcome.clone())
    }

    fn change_copy(&mut self, place: Place<'_>, before: Outcome, new: Option<&[u8]>) -> Result<()> {
        let mut after = Outcome {
            is_computed: new.is_some(),
            veto: None,
            ..before.clone()
        };
        // A vetoed change that is taken back leaves nothing to ask.
        if before.accepted.as_deref() != new {
            match self.ask(place, before.stored(), new) {
                Ok(replacement) => {
                    after.accepted = new.map(<[u8]>::to_vec);
                    after.replacement = replacement;
                }
                Err(message) => after.veto = Some(message),
            }
        }
        self.record(place, &after, 1);
        if before.stored() != after.stored() {
            for (row, weight) in [(before.stored(), -1), (after.stored(), 1)] {
                row.map_or(Ok(()), |row| self.store(place, row, weight))?;
            }
        }
        Ok(())
    }

    fn ask(
        &mut self,
        place: Place<'_>,
        old: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> std::result::Result<Option<Vec<u8>>, String> {
        let Some(gate) = &mut self.gate else {
            return Ok(None);
        };
        let answer = gate.change(old, new)?;
        let Some(row) = answer.filter(|row| new.is_some_and(|new| new != row)) else {
            return Ok(None);
        };
        match self.shape.split(&row) {
            Err(_) => Err(MALFORMED_ROW.to_owned()),
            Ok([key, _]) if self.shape.is_unique && key != place.key => Err(CHANGED_KEY.to_owned()),
            Ok(_) => Ok(Some(row)),
        }
    }

    fn record(&mut self, place: Place<'_>, outcome: &Outcome, weight: i64) {
        if !outcome.is_plain() {
            (self.outcomes).push(place.vnode, place.key, &outcome.to_bytes(), weight);
        }
        if let Some(message) = &outcome.veto {
            self.output.failures().add(message.clone(), weight);
        }
    }

    fn store(&mut self, place: Place<'_>, row: &[u8], weight: i64) -> Result<()> {
        let [key, value] = self.shape.split(row)?;
        self.rows.push(place.vnode, &key, &value, weight);
        self.emit(row, weight)
    }

    fn emit(&mut self, row: &[u8], weight: i64) -> Result<()> {
        self.unsent.push(row, weight);
        match self.unsent.fills_batch() {
            true => self.send(),
            false => Ok(()),
        }
    }

    fn send(&mut self) -> Result<()> {
        if self.unsent.is_empty() {
            return Ok(());
        }
        let mut columns = RowDecoder::new(&self.shape.types);
        for (mut row, _) in self.unsent.iter() {
            columns.push(&mut row)?;
        }
        let batch = ChangeBatch::new(columns.finish()?, self.unsent.weights().to_vec());
        self.unsent.clear();
        self.output.emit(batch)
    }
}

/// Each with its number of copies. Vetoed ones come first, so that a view heals as early as it can.
fn known_outcomes(shard: Shard<'_>, key: &[u8]) -> Result<Vec<(Outcome, i64)>> {
    let (mut entries, mut known) = (shard.values(key, &[])?, Vec::new());
    while let Some(entry) = entries.next_entry()? {
        known.push((Outcome::from_bytes(entry.value)?, entry.weight));
    }
    known.sort_by_key(|(outcome, _)| outcome.veto.is_none());
    Ok(known)
}
