//! The catalog object that a graph computes.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{ColumnId, Error, TableId};

/// What a job is, which decides its job node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JobKind {
    /// A materialized view. Its job node materializes.
    #[default]
    View,
    /// A table. Its job node materializes, and it scans nothing.
    Table,
    /// A source shared by its readers. Its job node is the source, and it scans nothing.
    Source,
    /// A sink. Its job node is the sink, and nothing can read it.
    Sink,
}

impl fmt::Display for JobKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::View => "view",
            Self::Table => "table",
            Self::Source => "source",
            Self::Sink => "sink",
        })
    }
}

/// A column of a job's output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Column {
    /// The id by which scans ask for it.
    pub id: ColumnId,
    /// The name that errors use.
    pub name: String,
}

/// A view, table, source or sink, as far as the planner needs to know it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StreamingJob {
    /// The id of the job, and of its own table if it has one.
    pub id: TableId,
    /// Its name.
    pub name: String,
    /// Its kind.
    pub kind: JobKind,
    /// Its namespace, which its internal tables share.
    pub namespace: String,
    /// Its owner, which its internal tables share.
    pub owner: String,
    /// The output of its root fragment. Needed only if scans are to attach to it.
    pub columns: Vec<Column>,
    /// The indices of the columns by which that output is distributed.
    pub distribution_key: Vec<usize>,
}

impl StreamingJob {
    /// A job with an empty namespace and owner, and no columns.
    pub fn new(id: TableId, name: impl Into<String>, kind: JobKind) -> Self {
        Self {
            id,
            name: name.into(),
            kind,
            ..Self::default()
        }
    }

    /// Sets the namespace.
    #[must_use]
    pub fn with_namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = namespace.into();
        self
    }

    /// Sets the owner.
    #[must_use]
    pub fn with_owner(mut self, owner: impl Into<String>) -> Self {
        self.owner = owner.into();
        self
    }

    /// Appends an output column.
    #[must_use]
    pub fn with_column(mut self, id: ColumnId, name: impl Into<String>) -> Self {
        self.columns.push(Column {
            id,
            name: name.into(),
        });
        self
    }

    /// Sets the distribution key.
    #[must_use]
    pub fn with_distribution_key(mut self, columns: impl IntoIterator<Item = usize>) -> Self {
        self.distribution_key = columns.into_iter().collect();
        self
    }

    pub(crate) fn column_positions(&self) -> BTreeMap<ColumnId, usize> {
        self.columns
            .iter()
            .map(|column| column.id)
            .zip(0..)
            .collect()
    }

    pub(crate) fn malformed(&self, problem: &'static str) -> Error {
        Error::MalformedJob {
            job: self.name.clone(),
            problem,
        }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.column_positions().len() != self.columns.len() {
            return Err(self.malformed("has two columns with the same id"));
        }
        if self
            .distribution_key
            .iter()
            .any(|&index| index >= self.columns.len())
        {
            return Err(self.malformed("has a distribution key beyond its columns"));
        }
        Ok(())
    }
}
