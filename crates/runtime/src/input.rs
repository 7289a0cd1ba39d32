//! Changes to a relation, as the scans of views and subscriptions take them.

use std::ops::Range;
use std::sync::Arc;

use sluicedb_rows::{ChangeBatch, Column, Failures, PackedRows, RowFormat};

use crate::definitions::Definitions;
use crate::{Result, Settings};

/// Packed rows, by relation. A relation may come more than once.
pub(crate) type Changes = Vec<(u32, Arc<PackedRows>)>;

pub(crate) fn size_of_changes(changes: &Changes) -> usize {
    const BOOKKEEPING_BYTES: usize = 256;
    let sizes = changes.iter().map(|(_, rows)| rows.size());
    sizes.map(|size| size + BOOKKEEPING_BYTES).sum()
}

/// One batch of input for a scan.
#[derive(Clone)]
pub(crate) enum Input {
    Packed(Arc<PackedRows>, Range<usize>),
    /// All columns of a view.
    Computed(ChangeBatch),
}

impl Input {
    pub(crate) fn batches_of(rows: &Arc<PackedRows>) -> impl Iterator<Item = Self> {
        rows.batches()
            .map(|range| Self::Packed(rows.clone(), range))
    }

    /// About the memory that it holds.
    pub(crate) fn size(&self) -> usize {
        const BOOKKEEPING_BYTES: usize = 256;
        BOOKKEEPING_BYTES
            + match self {
                Self::Packed(rows, range) => rows.size() / rows.len().max(1) * range.len(),
                Self::Computed(batch) => (batch.columns().iter())
                    .map(|column| column.get_array_memory_size())
                    .sum(),
            }
    }
}

/// Cuts input down to a scan's columns.
pub(crate) struct Projection {
    pub(crate) relation: u32,
    format: Arc<dyn RowFormat>,
    columns: Vec<usize>,
}

impl Projection {
    pub(crate) fn new(
        definitions: &Definitions,
        settings: &Settings,
        relation: u32,
        columns: &[Column],
    ) -> Result<Self> {
        let found = definitions.catalog.relation(relation);
        let name = found.map_or_else(|| "a table".to_owned(), |found| found.full_name());
        Self::named(definitions, settings, relation, &name, columns)
    }

    /// A failing row's message holds `name`, and must stay the same for the row to cancel it.
    pub(crate) fn named(
        definitions: &Definitions,
        settings: &Settings,
        relation: u32,
        name: &str,
        columns: &[Column],
    ) -> Result<Self> {
        Ok(Self {
            relation,
            format: definitions.row_format(settings, relation, name, columns)?,
            columns: columns.iter().map(|column| column.id as usize).collect(),
        })
    }

    pub(crate) fn read(&self, input: &Input, failures: &mut Failures) -> Result<ChangeBatch> {
        Ok(match input {
            Input::Packed(rows, range) => self.format.decode(rows, range.clone(), failures)?,
            Input::Computed(batch) => {
                ChangeBatch::new(batch.select(&self.columns), batch.weights().clone())
            }
        })
    }
}
