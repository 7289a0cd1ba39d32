//! The columns of an archive, as they are stored and as they are read.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_schema::{Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use super::formulas::{Compiled, compile_stored};
use crate::backend::{
    ENTITY, ENTITY_NAME, Formulas, ROW_CHANGED, ROW_CREATED, StoredColumn, TS, Table, WAS_UPDATED,
    WINDOW_END, WINDOW_START,
};
use crate::error::not_allowed;
use crate::grid::Grid;
use crate::{
    ColumnType, ComputedState, ComputedStatus, Definition, Error, Kind, Result, Rollup, State,
    physical_name,
};

/// How many raw or time-range rows lie in a rollup's row. It is 0 where a value was only carried in.
pub(super) const SOURCE_ROWS: &str = "source_rows";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Description {
    pub(super) definition: Definition,
    pub(super) state: State,
    /// A rollup's columns, whose types follow from its sources at the first activation.
    pub(super) results: Vec<StoredColumn>,
    pub(super) computed: Vec<ComputedStatus>,
}

pub(super) struct Shape {
    pub(super) description: Description,
    pub(super) table: Arc<Table>,
    /// How many of the table's columns are not computed. They come first.
    pub(super) plain: usize,
    /// Each by the name that users give.
    pub(super) readable: Vec<(String, StoredColumn)>,
    grid: Option<Grid>,
    compiled: OnceLock<Result<Vec<Compiled>>>,
}

pub(super) fn versioned(name: &str, version: u32) -> String {
    match version {
        0 => name.to_owned(),
        _ => format!("{name}__v{version}"),
    }
}

impl Shape {
    pub(super) fn new(description: Description) -> Result<Self> {
        let definition = &description.definition;
        let is_windowed = definition.kind != Kind::Raw;
        let times: &[&str] = match is_windowed {
            true => &[WINDOW_START, WINDOW_END],
            false => &[TS],
        };
        let typed = |names: &[&str], column_type: ColumnType| -> Vec<StoredColumn> {
            let column = |name: &&str| StoredColumn::new(*name, column_type);
            names.iter().map(column).collect()
        };
        let mut columns = typed(times, ColumnType::TimestampTz);
        columns.extend(typed(&[ENTITY, ENTITY_NAME], ColumnType::Text));
        columns.extend(typed(&[ROW_CREATED, ROW_CHANGED], ColumnType::TimestampTz));
        columns.extend(is_windowed.then(|| StoredColumn::new(WAS_UPDATED, ColumnType::Boolean)));
        columns.extend(definition.columns.iter().map(|own| StoredColumn {
            is_indexed: own.is_indexed,
            ..StoredColumn::new(physical_name(&own.path), own.column_type)
        }));
        columns.extend(description.results.iter().cloned());

        let plain = columns.len();
        let mut readable: Vec<_> = (columns.iter().map(|c| (c.name.clone(), c.clone()))).collect();
        for own in &description.computed {
            let (name, result) = (&own.column.name, own.column.result_type);
            let column = |version: u32| StoredColumn::new(versioned(name, version), result);
            columns.push(column(own.version));
            columns.extend(own.next_formula.as_ref().map(|_| column(own.version + 1)));
            if own.state == ComputedState::Active {
                readable.push((name.clone(), column(own.version)));
            }
        }
        let rollup = definition.rollup.as_ref();
        Ok(Self {
            table: Arc::new(Table {
                name: definition.id.clone(),
                is_windowed,
                columns,
            }),
            plain,
            readable,
            grid: rollup.map(|own| own.buckets.grid()).transpose()?,
            compiled: OnceLock::new(),
            description,
        })
    }

    pub(super) fn definition(&self) -> &Definition {
        &self.description.definition
    }

    pub(super) fn has_table(&self) -> bool {
        matches!(self.description.state, State::Activated | State::Disabled)
    }

    pub(super) fn rollup(&self) -> Result<(&Rollup, Grid)> {
        match self.definition().rollup.as_ref().zip(self.grid) {
            Some(both) => Ok(both),
            None => not_allowed(format_args!("\"{}\" is not a rollup", self.table.name)),
        }
    }

    /// The times that this rollup takes from an archive, if it reads that one.
    pub(super) fn span_of(&self, source: &str) -> Option<Range<i64>> {
        let mut sources = self.definition().rollup.as_ref()?.sources.iter();
        Some(sources.find(|own| own.archive == source)?.span())
    }

    pub(super) fn column(&self, name: &str) -> Result<&StoredColumn> {
        let wanted = match physical_name(name) {
            wanted if wanted == TS && self.table.is_windowed => WINDOW_END.to_owned(),
            wanted => wanted,
        };
        let found = self.readable.iter().find(|(own, _)| *own == wanted);
        Ok(&found
            .ok_or_else(|| Error::UnknownColumn(name.to_owned()))?
            .1)
    }

    /// The stored names of some readable columns, and the schema that users get them in.
    pub(super) fn projection(&self, names: &[String]) -> Result<(Vec<String>, SchemaRef)> {
        let (mut stored, mut fields) = (Vec::new(), Vec::new());
        for name in names {
            let column = self.column(name)?;
            stored.push(column.name.clone());
            fields.push(column.to_arrow().with_name(physical_name(name)));
        }
        Ok((stored, Arc::new(Schema::new(fields))))
    }

    pub(super) fn readable_names(&self) -> Vec<String> {
        self.readable.iter().map(|(name, _)| name.clone()).collect()
    }

    /// The formula of each computed column and version, after those that it uses.
    pub(super) fn compiled(&self, formulas: &dyn Formulas) -> Result<&[Compiled]> {
        let compiled = self.compiled.get_or_init(|| compile_stored(self, formulas));
        compiled.as_deref().map_err(Clone::clone)
    }
}
