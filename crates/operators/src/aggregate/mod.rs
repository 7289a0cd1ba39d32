//! `GROUP BY`. A step's rows are summed up in memory, and then each group that they touch is read,
//! updated and written once. A group's state is its totals, then its current `min` and `max` values.

mod extreme;
mod results;

use sluicedb_expr::{AggregateFunction, Totals};
use sluicedb_flow::{Delta, FlowTransaction, Merge, SortedDelta, StateTable};
use sluicedb_rows::{ChangeBatch, ColumnType, DamagedRow, PackedRows, RowDecoder, value_length};
use sluicedb_store::Snapshot;

use self::extreme::{Best, Change, Extreme};
use self::results::{Results, Source, TotalCall};
use crate::groups::Groups;
use crate::stage::{Output, Stage, refuse_removals};
use crate::state::StateTables;
use crate::{Aggregate, Error, Result};

const GROUPS_TABLE: usize = 0;
const VALUES_TABLE: usize = 1;

pub(crate) struct HashAggregate {
    group_by: Vec<usize>,
    key_types: Vec<ColumnType>,
    total_calls: Vec<TotalCall>,
    extremes: Vec<Extreme>,
    sources: Vec<Source>,
    is_append_only: bool,
    /// Whether the number of a group's rows is among its results.
    shows_rows: bool,
    tables: StateTables,
    step: Step,
}

/// What a step has collected so far.
struct Step {
    groups: Groups,
    totals: Vec<Totals>,
    values: Delta,
    /// In place of `values` if the input is append-only: at `group * extremes + number`.
    bests: Vec<Best>,
}

impl Step {
    fn new(total_calls: &[TotalCall], tables: &StateTables) -> Result<Self> {
        Ok(Self {
            groups: Groups::default(),
            totals: TotalCall::start(total_calls)?,
            values: Delta::new(tables.layout(VALUES_TABLE, Merge::Sum)?),
            bests: Vec::new(),
        })
    }
}

impl HashAggregate {
    pub(crate) fn new(
        aggregate: &Aggregate,
        input: &[ColumnType],
        tables: StateTables,
    ) -> Result<Self> {
        let (mut total_calls, mut extremes, mut sources) =
            (vec![TotalCall::ROWS], Vec::new(), Vec::new());
        for call in &aggregate.calls {
            let argument = call.argument.map(|column| (column, input[column]));
            sources.push(match (call.function, argument) {
                (
                    AggregateFunction::Min | AggregateFunction::Max,
                    Some((argument, column_type)),
                ) => {
                    let number = u16::try_from(extremes.len())
                        .map_err(|_| Error::Plan("too many aggregates"))?;
                    extremes.push(Extreme {
                        number,
                        argument,
                        column_type,
                        is_max: call.function == AggregateFunction::Max,
                    });
                    Source::Extreme(number.into())
                }
                (function, argument) => {
                    let call = TotalCall { function, argument };
                    Source::Total(
                        total_calls
                            .iter()
                            .position(|other| *other == call)
                            .unwrap_or_else(|| {
                                total_calls.push(call);
                                total_calls.len() - 1
                            }),
                    )
                }
            });
        }
        let mut step = Step::new(&total_calls, &tables)?;
        if aggregate.group_by.is_empty() {
            // So that the first step emits the one row, with or without input.
            step.groups.intern(&[]);
        }
        let key_types = aggregate
            .group_by
            .iter()
            .map(|&column| input[column])
            .collect();
        Ok(Self {
            group_by: aggregate.group_by.clone(),
            key_types,
            total_calls,
            extremes,
            shows_rows: sources.iter().any(|own| matches!(own, Source::Total(0))),
            sources,
            is_append_only: aggregate.is_append_only,
            tables,
            step,
        })
    }

    /// Emits the groups that are stored in one vnode.
    pub(crate) fn emit_stored(
        &self,
        snapshot: &Snapshot,
        vnode: usize,
        output: &mut dyn Output,
    ) -> Result<()> {
        let (mut group_keys, mut states) = (PackedRows::default(), PackedRows::default());
        self.tables
            .layout(GROUPS_TABLE, Merge::Latest)?
            .scan(snapshot, vnode, |entry| {
                group_keys.push(entry.key, 1);
                states.push(entry.value, 1);
            })?;
        let mut results = Results::new(
            TotalCall::start(&self.total_calls)?,
            &self.extreme_types(),
            states.len(),
        );
        let mut keys = RowDecoder::new(&self.key_types);
        for (group, (state, _)) in states.iter().enumerate() {
            keys.push(&mut group_keys.row(group))?;
            let extremes = results.add_stored_totals(group, state)?;
            results.push_extremes(extremes)?;
        }
        results.emit(
            &keys.finish()?,
            &self.sources,
            vec![true; states.len()],
            1,
            output,
        )
    }

    fn extreme_types(&self) -> Vec<ColumnType> {
        self.extremes
            .iter()
            .map(|extreme| extreme.column_type)
            .collect()
    }

    /// The first change to the values of each extreme of each group, at `group * extremes + number`.
    fn best_changes<'a>(
        &self,
        values: &'a SortedDelta,
        bests: &'a [Best],
        groups: &mut Groups,
    ) -> Result<Vec<Option<Change<'a>>>> {
        let mut best = vec![None; groups.len() * self.extremes.len()];
        for (slot, value) in best.iter_mut().zip(bests).filter(|own| !own.1.is_empty()) {
            *slot = Some((&value[..], 1));
        }
        let mut last_key = None;
        for entry in values.vnodes().flat_map(|vnode| values.entries(vnode)) {
            if last_key.replace(entry.key) != Some(entry.key) {
                let (group_key, number) = Extreme::split_key(entry.key).ok_or(DamagedRow)?;
                best[groups.intern(group_key) as usize * self.extremes.len() + number] =
                    Some((entry.value, entry.weight));
            }
        }
        Ok(best)
    }

    fn update(
        &self,
        mut step: Step,
        [states, values]: [&mut StateTable; 2],
        transaction: &FlowTransaction,
        output: &mut dyn Output,
    ) -> Result<()> {
        let value_changes = step.values.sort();
        values.apply(transaction, &value_changes)?;
        let best_changes = self.best_changes(&value_changes, &step.bests, &mut step.groups)?;
        let (groups, count) = (&step.groups, step.groups.len());

        let extreme_types = self.extreme_types();
        let mut before = Results::new(TotalCall::start(&self.total_calls)?, &extreme_types, count);
        let mut after = Results::new(step.totals, &extreme_types, count);
        let mut stored = Vec::with_capacity(count);
        for group in 0..count {
            let key = groups.key(group);
            let vnode = self.tables.vnode_of(key);
            let state = states.shard(transaction, vnode)?.get(key)?;
            if let Some(state) = &state {
                after.add_stored_totals(group, state)?;
            }
            stored.push((vnode, state));
        }

        let (row_counts, no_extremes) = (after.row_counts(), after.no_extremes());
        let mut keys = RowDecoder::new(&self.key_types);
        let mut changes = Delta::new(self.tables.layout(GROUPS_TABLE, Merge::Latest)?);
        let (mut retracted, mut added, mut state) =
            (vec![false; count], vec![false; count], Vec::new());
        for (group, &(vnode, ref old_state)) in stored.iter().enumerate() {
            let (key, old_state) = (groups.key(group), old_state.as_deref());
            keys.push(&mut &*key)?;
            let mut old_extremes = old_state.map_or(Ok(&*no_extremes), |old| {
                before.add_stored_totals(group, old)
            })?;
            before.push_extremes(old_extremes)?;

            let old_results = old_state.filter(|_| !self.shows_rows).and_then(|old| {
                state.clear();
                before.totals[0].write(group, &mut state);
                old.get(state.len()..)
            });
            state.clear();
            after.totals[0].write(group, &mut state);
            let rows_end = state.len();
            (after.totals[1..].iter()).for_each(|total| total.write(group, &mut state));
            let totals_end = state.len();
            for (extreme, &change) in self
                .extremes
                .iter()
                .zip(&best_changes[group * self.extremes.len()..])
            {
                let (old, rest) =
                    old_extremes.split_at(value_length(extreme.column_type, old_extremes)?);
                extreme.write_result(
                    key,
                    old,
                    change,
                    values.shard(transaction, vnode)?,
                    &mut state,
                )?;
                old_extremes = rest;
            }
            after.push_extremes(&state[totals_end..])?;

            let new_state = (row_counts[group] > 0 || self.group_by.is_empty()).then_some(&*state);
            let looks_the_same = match self.shows_rows {
                true => new_state == old_state,
                false => new_state.map(|new| &new[rows_end..]) == old_results,
            };
            if !looks_the_same {
                (retracted[group], added[group]) = (old_state.is_some(), new_state.is_some());
            }
            // Where no row ever goes, it need only be known that there are some.
            if !looks_the_same || !self.is_append_only && new_state != old_state {
                let weight = new_state.is_some().into();
                changes.push(vnode, key, new_state.unwrap_or_default(), weight);
            }
        }
        states.apply(transaction, &changes.sort())?;

        let keys = keys.finish()?;
        before.emit(&keys, &self.sources, retracted, -1, output)?;
        after.emit(&keys, &self.sources, added, 1, output)
    }
}

impl Stage for HashAggregate {
    fn push(&mut self, _: usize, batch: ChangeBatch, output: &mut dyn Output) -> Result<()> {
        let Step {
            groups,
            totals,
            values,
            bests,
        } = &mut self.step;
        let group_of_row = groups.of_rows(&batch, &self.group_by);
        for (total, call) in totals.iter_mut().zip(&self.total_calls) {
            total.resize(groups.len());
            total.add(
                call.argument.map(|(column, _)| &batch.columns()[column]),
                &group_of_row,
                batch.weights(),
            );
        }
        let keeps_all_that_removals_need = self.shows_rows && self.extremes.is_empty();
        if self.is_append_only && !keeps_all_that_removals_need {
            refuse_removals(&batch, output);
        }
        for extreme in &self.extremes {
            if self.is_append_only {
                bests.resize(groups.len() * self.extremes.len(), Best::new());
                extreme.keep_best(&batch, &group_of_row, bests, self.extremes.len());
            } else {
                extreme.record(&batch, &group_of_row, groups, &self.tables, values);
            }
        }
        Ok(())
    }

    fn finish(&mut self, transaction: &mut FlowTransaction, output: &mut dyn Output) -> Result<()> {
        if self.step.groups.len() == 0 {
            return Ok(());
        }
        let step = std::mem::replace(&mut self.step, Step::new(&self.total_calls, &self.tables)?);
        let mut states = StateTable::take(
            transaction,
            self.tables.layout(GROUPS_TABLE, Merge::Latest)?,
        )?;
        let mut values =
            StateTable::take(transaction, self.tables.layout(VALUES_TABLE, Merge::Sum)?)?;
        self.update(step, [&mut states, &mut values], transaction, output)?;
        states.put_back(transaction);
        values.put_back(transaction);
        Ok(())
    }
}
