//! The failing rows of a view: a state table of messages, weighted as their rows are.

use std::collections::HashMap;

use parking_lot::RwLock;
use sluicedb_catalog::{CLOCK, Catalog, Mode, View};
use sluicedb_flow::{Delta, FlowNodeId, FlowTransaction, Merge, StateTable, TableLayout};
use sluicedb_rows::Failures;
use sluicedb_store::{Snapshot, Version};

use crate::Result;

/// The views that had no failing row, each with the version of the epoch at which that was found.
/// It holds for one catalog, so a clone is empty.
#[derive(Default)]
pub(crate) struct SoundViews(RwLock<HashMap<u32, Version>>);

impl Clone for SoundViews {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl SoundViews {
    /// As [`beneath`], without reading the store again at the same epoch.
    pub(crate) fn check(
        &self,
        catalog: &Catalog,
        view: u32,
        tables: &Snapshot,
        epoch: &Snapshot,
    ) -> Result<Option<String>> {
        if self.0.read().get(&view) == Some(&epoch.version()) {
            return Ok(None);
        }
        let failure = beneath(catalog, view, Some(tables), epoch)?;
        let mut transactional = catalog
            .views
            .values()
            .filter(|own| own.mode == Mode::Transactional);
        // Otherwise it depends on `tables` too.
        if failure.is_none() && (transactional.next().is_none() || !catalog.is_read(CLOCK)) {
            self.0.write().insert(view, epoch.version());
        }
        Ok(failure)
    }
}

fn layout(view: &View) -> TableLayout {
    TableLayout::new(FlowNodeId::new(view.failures_id), Merge::Sum, 1)
}

pub(crate) fn record(
    transaction: &mut FlowTransaction,
    view: &View,
    failures: &Failures,
) -> Result<()> {
    let mut changes = Delta::new(layout(view));
    for (message, weight) in failures.iter() {
        changes.push(0, message.as_bytes(), &[], weight);
    }
    Ok(StateTable::write(transaction, &changes.sort())?)
}

/// Why reads of a view fail: a failing row in it, or in a view beneath it. A transactional view has
/// such rows only through the clock, and `tables` has those.
pub(crate) fn beneath(
    catalog: &Catalog,
    view: u32,
    tables: Option<&Snapshot>,
    epoch: &Snapshot,
) -> Result<Option<String>> {
    let mut has_clock = false;
    for view in catalog.with_views_beneath(view) {
        has_clock |= view.reads.contains_key(&CLOCK);
        let snapshot = match view.mode {
            Mode::Deferred => Some(epoch),
            Mode::Transactional => tables.filter(|_| has_clock),
        };
        if let Some(snapshot) = snapshot
            && let Some(message) = describe(snapshot, view)?
        {
            return Ok(Some(message));
        }
    }
    Ok(None)
}

/// Whether a deferred view has failing rows, with all that has been recorded.
pub(crate) fn has_any(transaction: &mut FlowTransaction, view: &View) -> Result<bool> {
    let mut table = StateTable::take(transaction, layout(view))?;
    let (mut entries, mut rows) = (table.shard(transaction, 0)?.entries()?, 0);
    while let Some(entry) = entries.next_entry()? {
        rows += entry.weight;
    }
    drop(entries);
    table.put_back(transaction);
    Ok(rows > 0)
}

/// Why reads of the view fail, if any of its own rows do.
pub(crate) fn describe(snapshot: &Snapshot, view: &View) -> Result<Option<String>> {
    let (mut rows, mut cause): (i64, Option<String>) = (0, None);
    layout(view).scan(snapshot, 0, |entry| {
        // The total decides, so a view still heals if a later release words a message differently.
        rows += entry.weight;
        if cause.is_none() && entry.weight > 0 {
            cause = Some(String::from_utf8_lossy(entry.key).into_owned());
        }
    })?;
    let Some(cause) = cause.filter(|_| rows > 0) else {
        return Ok(None);
    };
    let (noun, name) = (view.noun(), view.full_name());
    Ok(Some(match rows {
        1 => format!("{noun} \"{name}\" has a failing row: {cause}"),
        _ => format!("{noun} \"{name}\" has {rows} failing rows, such as: {cause}"),
    }))
}
