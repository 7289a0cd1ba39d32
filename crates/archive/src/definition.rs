//! What an archive is made of. The serde forms here are stored and exported, so they never change.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::length;
use crate::{ColumnType, Rollup};

/// What the rows of an archive stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// Values at a time. The key is `ts` and `entity`.
    Raw,
    /// Values for a window. The key is `window_start`, `window_end` and `entity`.
    TimeRange,
    /// Aggregates of other archives, with the key of a time-range archive.
    Rollup,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Raw => "raw",
            Self::TimeRange => "time-range",
            Self::Rollup => "rollup",
        })
    }
}

/// An archive to be. It is checked when it is created.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct Definition {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) entity_type: String,
    pub(crate) columns: Vec<Column>,
    pub(crate) period_micros: Option<i64>,
    pub(crate) retention_micros: Option<i64>,
    pub(crate) has_hex_ids: bool,
    pub(crate) rollup: Option<Rollup>,
}

impl Definition {
    /// An archive of values at points in time.
    pub fn raw(id: impl Into<String>) -> Self {
        let id = id.into();
        Self {
            name: id.clone(),
            id,
            kind: Kind::Raw,
            entity_type: "entity".to_owned(),
            columns: Vec::new(),
            period_micros: None,
            retention_micros: None,
            has_hex_ids: false,
            rollup: None,
        }
    }

    /// An archive of values for windows, which may overlap and vary in length.
    pub fn time_range(id: impl Into<String>) -> Self {
        Self {
            kind: Kind::TimeRange,
            ..Self::raw(id)
        }
    }

    /// An archive that is computed from others.
    pub fn rollup(id: impl Into<String>, rollup: Rollup) -> Self {
        Self {
            kind: Kind::Rollup,
            rollup: Some(rollup),
            ..Self::raw(id)
        }
    }

    /// Adds a column that points fill.
    pub fn column(mut self, column: Column) -> Self {
        self.columns.push(column);
        self
    }

    /// What people call it. The default is its id.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// The one type of entity that it holds. The default is `entity`.
    pub fn of_type(mut self, entity_type: impl Into<String>) -> Self {
        self.entity_type = entity_type.into();
        self
    }

    /// The usual length of a time-range archive's windows. No point is held to it.
    pub fn period(mut self, period: Duration) -> Self {
        self.period_micros = Some(length(period));
        self
    }

    /// Drops rows once they are this old, and refuses older ones. Their rollups are kept.
    pub fn retention(mut self, age: Duration) -> Self {
        self.retention_micros = Some(length(age));
        self
    }

    /// Refuses entity ids that are not 24 hexadecimal digits.
    pub fn hex_entity_ids(mut self) -> Self {
        self.has_hex_ids = true;
        self
    }

    /// The id by which calls address it.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What people call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What its rows stand for.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The type of its entities.
    pub fn entity_type(&self) -> &str {
        &self.entity_type
    }

    /// The columns that points fill.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// How it is computed, if it is a rollup.
    pub fn as_rollup(&self) -> Option<&Rollup> {
        self.rollup.as_ref()
    }
}

/// A column that points fill.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
#[non_exhaustive]
pub struct Column {
    /// The attribute's path, such as `Amount.Value`. It is stored in lower case and without dots,
    /// and every spelling of that name finds it.
    pub path: String,
    /// Its type.
    #[serde(rename = "type")]
    pub column_type: ColumnType,
    /// Whether a point without it is refused.
    #[serde(rename = "required")]
    pub is_required: bool,
    /// Whether the backend keeps an index or statistics of it.
    #[serde(rename = "indexed")]
    pub is_indexed: bool,
}

impl Column {
    /// A column that is neither required nor indexed.
    pub fn new(path: impl Into<String>, column_type: ColumnType) -> Self {
        Self {
            path: path.into(),
            column_type,
            is_required: false,
            is_indexed: false,
        }
    }

    /// Refuses points without it.
    pub fn required(mut self) -> Self {
        self.is_required = true;
        self
    }

    /// Has the backend index it.
    pub fn indexed(mut self) -> Self {
        self.is_indexed = true;
        self
    }
}

/// A column whose values a formula gives, from the other columns of their row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ComputedColumn {
    /// Its name.
    pub name: String,
    /// An SQL expression.
    pub formula: String,
    /// Boolean, a 32- or 64-bit integer, double or time.
    #[serde(rename = "type")]
    pub result_type: ColumnType,
}

impl ComputedColumn {
    /// The column. It is checked when it is added.
    pub fn new(
        name: impl Into<String>,
        result_type: ColumnType,
        formula: impl Into<String>,
    ) -> Self {
        Self {
            name: name.into(),
            formula: formula.into(),
            result_type,
        }
    }
}

/// The name under which the column with this path is stored.
pub fn physical_name(path: &str) -> String {
    path.to_lowercase().replace('.', "")
}
