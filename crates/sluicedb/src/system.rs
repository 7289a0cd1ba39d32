//! The tables of the `system` namespace, which describe the database.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StringArray};
use datafusion::arrow::compute::cast;
use sluicedb_catalog::SYSTEM_NAMESPACE;
use sluicedb_rows::ColumnType::{BigInt, Text};
use sluicedb_rows::{ChangeBatch, Column, ColumnType};
use sluicedb_sql::{BoxError, Relation};

use crate::relations::PublishedRelations;

type TextRow = Vec<Option<String>>;

#[derive(Clone, Copy)]
pub(crate) enum SystemTable {
    Sources,
    Tables,
    Views,
    Columns,
}

impl SystemTable {
    pub(crate) const ALL: [Self; 4] = [Self::Sources, Self::Tables, Self::Views, Self::Columns];

    /// The catalog counts ids up from 0, and these count down from the end.
    pub(crate) fn id(self) -> u32 {
        u32::MAX - self as u32
    }

    fn shape(self) -> (&'static str, &'static [(&'static str, ColumnType)]) {
        match self {
            Self::Sources => (
                "sources",
                &[
                    ("name", Text),
                    ("connector", Text),
                    ("offset", Text),
                    ("lag_bytes", BigInt),
                    ("error", Text),
                ],
            ),
            Self::Tables => (
                "tables",
                &[("namespace", Text), ("name", Text), ("error", Text)],
            ),
            Self::Views => (
                "views",
                &[
                    ("namespace", Text),
                    ("name", Text),
                    ("definition", Text),
                    ("error", Text),
                ],
            ),
            Self::Columns => (
                "columns",
                &[
                    ("namespace", Text),
                    ("relation", Text),
                    ("position", BigInt),
                    ("name", Text),
                    ("type", Text),
                ],
            ),
        }
    }

    pub(crate) fn relation(self) -> Relation {
        let (name, columns) = self.shape();
        Relation {
            id: self.id(),
            namespace: SYSTEM_NAMESPACE.to_owned(),
            name: name.to_owned(),
            columns: (0..)
                .zip(columns)
                .map(|(id, &(name, column_type))| Column::new(id, name, column_type))
                .collect(),
        }
    }

    pub(crate) fn read(
        self,
        published: &PublishedRelations,
        columns: &[Column],
    ) -> Result<ChangeBatch, BoxError> {
        let rows = self.rows(published)?;
        let read = |column: &Column| {
            let text: ArrayRef = Arc::new(
                rows.iter()
                    .map(|row| row[column.id as usize].as_deref())
                    .collect::<StringArray>(),
            );
            cast(&text, &column.column_type.to_arrow())
        };
        Ok(ChangeBatch::new(
            columns.iter().map(read).collect::<Result<_, _>>()?,
            vec![1; rows.len()],
        ))
    }

    fn rows(self, published: &PublishedRelations) -> sluicedb_runtime::Result<Vec<TextRow>> {
        let (state, catalog) = (&published.state, published.state.catalog());
        let text = |value: &dyn ToString| Some(value.to_string());
        let mut rows = Vec::new();
        match self {
            Self::Sources => {
                for source in catalog.sources.values() {
                    let status = &published.statuses[&source.id];
                    let offset = state.offset(source.id)?.map(|offset| offset.to_string());
                    rows.push(vec![
                        text(&source.name),
                        text(&source.connector),
                        offset,
                        text(&status.lag_bytes),
                        status.error.clone(),
                    ]);
                }
            }
            Self::Tables => {
                for table in catalog
                    .relations()
                    .filter(|relation| relation.source.is_some())
                {
                    rows.push(vec![
                        text(&table.namespace),
                        text(&table.name),
                        table.stopped.map(str::to_owned),
                    ]);
                }
            }
            Self::Views => {
                for view in catalog
                    .relations()
                    .filter(|relation| relation.source.is_none())
                {
                    let error = view.stopped.map(str::to_owned).or(state.failure(view.id)?);
                    rows.push(vec![
                        text(&view.namespace),
                        text(&view.name),
                        text(&catalog.views[&view.id].definition),
                        error,
                    ]);
                }
            }
            Self::Columns => {
                for relation in catalog.relations() {
                    rows.extend((1_usize..).zip(relation.columns).map(|(position, column)| {
                        vec![
                            text(&relation.namespace),
                            text(&relation.name),
                            text(&position),
                            text(&column.name),
                            text(&column.column_type),
                        ]
                    }));
                }
            }
        }
        Ok(rows)
    }
}
