//! Rows that are given one by one.

use std::ops::Range;

use chrono::{DateTime, Utc};

use crate::Value;

/// The values of one entity at a time, or for a [window](WindowPoint).
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Point<When = DateTime<Utc>> {
    pub(crate) entity: String,
    pub(crate) when: When,
    pub(crate) entity_type: Option<String>,
    pub(crate) entity_name: Option<String>,
    pub(crate) values: Vec<(String, Value)>,
}

/// The values of one entity for a window.
pub type WindowPoint = Point<Range<DateTime<Utc>>>;

impl<When> Point<When> {
    /// A point without values.
    pub fn new(entity: impl Into<String>, when: When) -> Self {
        Self {
            entity: entity.into(),
            when,
            entity_type: None,
            entity_name: None,
            values: Vec::new(),
        }
    }

    /// Sets an attribute. One that the archive has no column for is dropped.
    pub fn with(mut self, path: impl Into<String>, value: impl Into<Value>) -> Self {
        self.values.push((path.into(), value.into()));
        self
    }

    /// The entity's type. An archive of another type skips the point.
    pub fn of_type(mut self, entity_type: impl Into<String>) -> Self {
        self.entity_type = Some(entity_type.into());
        self
    }

    /// The entity's well-known name, for the column `entity_name`.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.entity_name = Some(name.into());
        self
    }
}

/// What became of a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Inserted {
    /// The points that are stored, with those that overwrote another.
    pub written: u64,
    /// The points of another entity type.
    pub skipped: u64,
}

/// What an import does with a row whose key is taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ImportMode {
    /// `InsertOnly` for a raw archive, and `Upsert` for the others.
    #[default]
    Default,
    /// The stored row stays. Only a raw archive allows this.
    InsertOnly,
    /// The imported row replaces it.
    Upsert,
}

/// What came of reading an export.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Imported {
    /// The rows that it had.
    pub rows: u64,
    /// Those of them that were left out, as older than the archive's retention.
    pub expired: u64,
    /// The rows that its first line announced. Fewer than that suggest a file that was cut short.
    pub announced: Option<u64>,
}
