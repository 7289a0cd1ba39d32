//! The failing rows of a view: a state table of messages, weighted as their rows are.

use sluicedb_catalog::{CLOCK, Catalog, Mode, View};
use sluicedb_flow::{Delta, FlowNodeId, FlowTransaction, Merge, StateTable, TableLayout};
use sluicedb_rows::Failures;
use sluicedb_store::Snapshot;

use crate::Result;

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
    Ok(cause.filter(|_| rows > 0).map(|cause| match rows {
        1 => format!("view \"{}\" has a failing row: {cause}", view.full_name()),
        _ => format!(
            "view \"{}\" has {rows} failing rows, such as: {cause}",
            view.full_name()
        ),
    }))
}
