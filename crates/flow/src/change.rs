//! What a flow did to its view, for the flows and subscribers that come after it.

use std::collections::HashMap;
use std::time::SystemTime;

use sluicedb_store::Version;

use crate::{FlowTransaction, ShapedRow};

/// Names something that has rows: the id of a table or view in the [`crate::Catalog`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ShapeId(u32);

impl ShapeId {
    /// The object with the given id.
    pub const fn new(id: u32) -> Self {
        Self(id)
    }

    /// The object's id.
    pub const fn get(self) -> u32 {
        self.0
    }
}

/// Some rows that come, change or go.
#[derive(Clone, Debug, PartialEq)]
pub enum Diff {
    /// New rows.
    Insert(Vec<ShapedRow>),
    /// Rows as they were, each with what it became.
    Update(Vec<(ShapedRow, ShapedRow)>),
    /// Rows that are gone.
    Remove(Vec<ShapedRow>),
}

/// What one commit did to one object.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// The object.
    pub origin: ShapeId,
    /// The version that it was made at.
    pub version: Version,
    /// When it was made.
    pub changed_at: SystemTime,
    /// What happened, in order.
    pub diffs: Vec<Diff>,
}

impl Change {
    /// A change with the given fields.
    pub fn new(
        origin: ShapeId,
        version: Version,
        changed_at: SystemTime,
        diffs: Vec<Diff>,
    ) -> Self {
        Self {
            origin,
            version,
            changed_at,
            diffs,
        }
    }

    /// One change for each object, as they first appear. An object's diffs keep their order.
    pub fn group(
        entries: impl IntoIterator<Item = (ShapeId, Diff)>,
        version: Version,
        changed_at: SystemTime,
    ) -> Vec<Self> {
        let (mut changes, mut places) = (Vec::new(), HashMap::new());
        for (origin, diff) in entries {
            let place = *places.entry(origin).or_insert_with(|| {
                changes.push(Self::new(origin, version, changed_at, Vec::new()));
                changes.len() - 1
            });
            changes[place].diffs.push(diff);
        }
        changes
    }
}

impl FlowTransaction {
    /// Adds a change of a view to the accumulator.
    pub fn track_flow_change(&mut self, change: Change) {
        let diffs = change.diffs.into_iter();
        (self.accumulator).extend(diffs.map(|diff| (change.origin, diff)));
    }

    /// Takes what was tracked, in order. [`Change::group`] makes the next level's input of it.
    pub fn take_accumulator_entries(&mut self) -> Vec<(ShapeId, Diff)> {
        std::mem::take(&mut self.accumulator)
    }
}
