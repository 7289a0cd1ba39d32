//! Changes to a relation, as the scans of views and subscriptions take them.

use std::ops::Range;
use std::sync::Arc;

use sluicedb_catalog::View;
use sluicedb_rows::{ChangeBatch, Column, Failures, NativeFormat, PackedRows, RowFormat};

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
    /// All columns of a view, or of an operator that a replacement keeps.
    Computed(ChangeBatch),
}

impl Input {
    pub(crate) fn batches_of(rows: &Arc<PackedRows>) -> impl Iterator<Item = Self> {
        rows.batches()
            .map(|range| Self::Packed(rows.clone(), range))
    }

    pub(crate) fn all_of(changes: &Changes) -> impl Iterator<Item = (u32, Self)> {
        (changes.iter()).flat_map(|(id, rows)| Self::batches_of(rows).map(|input| (*id, input)))
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Packed(_, range) => range.len(),
            Self::Computed(batch) => batch.len(),
        }
    }

    pub(crate) fn filter(&self, keep: Vec<bool>) -> Self {
        match self {
            // This also keeps what has been decoded of a row that stands for a batch.
            Self::Packed(..) if !keep.contains(&false) => self.clone(),
            Self::Packed(rows, range) => {
                let mut kept = PackedRows::default();
                for (at, _) in range.clone().zip(keep).filter(|(_, keep)| *keep) {
                    kept.push(rows.row(at), rows.weights()[at]);
                }
                let count = kept.len();
                Self::Packed(Arc::new(kept), 0..count)
            }
            Self::Computed(batch) => Self::Computed(batch.filter(&keep.into())),
        }
    }

    /// About the memory that it holds.
    pub(crate) fn size(&self) -> usize {
        const BOOKKEEPING_BYTES: usize = 256;
        BOOKKEEPING_BYTES
            + match self {
                Self::Packed(rows, range) => match rows.decoded(range.start) {
                    Some(decoded) => decoded.size(),
                    None => rows.size() / rows.len().max(1) * range.len(),
                },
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
    wanted: Vec<Column>,
    /// Where the columns are in computed input.
    columns: Vec<usize>,
    /// The plan of the view that it was made for.
    plan: Option<u32>,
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

    /// For a scan of a view's job.
    pub(crate) fn of_scan(
        definitions: &Definitions,
        settings: &Settings,
        view: &View,
        relation: u32,
        columns: &[Column],
    ) -> Result<Self> {
        // A failing row's message holds the name, which must stay the same for the row to cancel it.
        if let Some(name) = view.reads.get(&relation) {
            return Self::named(definitions, settings, relation, name, columns);
        }
        Ok(Self {
            relation,
            format: Arc::new(NativeFormat::new(columns, columns).expect("they are the same")),
            wanted: columns.to_vec(),
            columns: (0..columns.len()).collect(),
            plan: None,
        })
    }

    fn named(
        definitions: &Definitions,
        settings: &Settings,
        relation: u32,
        name: &str,
        columns: &[Column],
    ) -> Result<Self> {
        let view = definitions.catalog.views.get(&relation);
        let place = |column: &Column| view?.columns.iter().position(|own| own.id == column.id);
        Ok(Self {
            relation,
            format: definitions.row_format(settings, relation, name, columns)?,
            wanted: columns.to_vec(),
            columns: columns.iter().filter_map(place).collect(),
            plan: view.map(|view| view.failures_id),
        })
    }

    /// Whether the relation's rows are laid out in `definitions` as they were when it was made.
    pub(crate) fn fits(&self, definitions: &Definitions) -> bool {
        definitions
            .catalog
            .views
            .get(&self.relation)
            .map(|view| view.failures_id)
            == self.plan
    }

    pub(crate) fn read(&self, input: &Input, failures: &mut Failures) -> Result<ChangeBatch> {
        Ok(match input {
            Input::Packed(rows, range) => {
                match (rows.decoded(range.start)).and_then(|own| own.select(&self.wanted)) {
                    Some(batch) => batch,
                    None => self.format.decode(rows, range.clone(), failures)?,
                }
            }
            Input::Computed(batch) => {
                ChangeBatch::new(batch.select(&self.columns), batch.weights().clone())
            }
        })
    }
}
