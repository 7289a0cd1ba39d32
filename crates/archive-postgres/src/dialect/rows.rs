//! Writing, finding and reading rows.

use std::ops::Range;

use arrow_array::RecordBatch;
use sluicedb_archive::backend::{
    ROW_CREATED, Scan, Select, Selection, Table, WAS_UPDATED, WriteMode,
};
use sluicedb_archive::{Condition, Error, Result, Value};
use tokio_postgres::types::Type;

use super::{Schema, Statement, column, columns, fetched};

impl Statement {
    fn within(&mut self, table: &Table, starts: &Range<i64>) -> String {
        let (time, from, to) = (
            table.key()[0],
            self.time(starts.start),
            self.time(starts.end),
        );
        format!("{time} >= {from} AND {time} < {to}")
    }

    /// The condition for a selection's rows.
    pub(super) fn selected(&mut self, selection: &Selection) -> Result<String> {
        let mut all = vec![self.within(&selection.table, &selection.starts)];
        all.extend(
            selection
                .ends_after
                .map(|time| format!("window_end > {}", self.time(time))),
        );
        if !selection.entities.is_empty() {
            let entities = self.bind(selection.entities.clone(), Type::TEXT_ARRAY);
            all.push(format!("entity = ANY({entities})"));
        }
        for (name, condition) in &selection.filters {
            all.push(self.meets(&selection.table, name, condition)?);
        }
        Ok(all.join(" AND "))
    }

    pub(super) fn meets(
        &mut self,
        table: &Table,
        name: &str,
        condition: &Condition,
    ) -> Result<String> {
        let (column_type, name) = (table.column(name)?.column_type, column(name));
        let mut one = |value: &Value| self.arrow(&column_type.array([value]), false);
        Ok(match condition {
            Condition::Equal(value) => format!("{name} = {}", one(value)?),
            Condition::NotEqual(value) => format!("{name} <> {}", one(value)?),
            Condition::Less(value) => format!("{name} < {}", one(value)?),
            Condition::LessOrEqual(value) => format!("{name} <= {}", one(value)?),
            Condition::Greater(value) => format!("{name} > {}", one(value)?),
            Condition::GreaterOrEqual(value) => format!("{name} >= {}", one(value)?),
            Condition::Between(low, high) => {
                format!("{name} BETWEEN {} AND {}", one(low)?, one(high)?)
            }
            Condition::Like(pattern) => format!("{name} LIKE {}", self.text(pattern)),
            Condition::In(values) => {
                format!(
                    "{name} = ANY({})",
                    self.arrow(&column_type.array(values), true)?
                )
            }
            Condition::NotIn(values) => {
                let values = self.arrow(&column_type.array(values), true)?;
                format!("{name} IS NOT NULL AND NOT ({name} = ANY({values}))")
            }
            Condition::IsNull => format!("{name} IS NULL"),
            Condition::IsNotNull => format!("{name} IS NOT NULL"),
            other => {
                return Err(Error::InvalidQuery(format!(
                    "this backend can't test {other:?}"
                )));
            }
        })
    }
}

impl Schema {
    /// No key may be there twice.
    pub(crate) fn write(
        &self,
        table: &Table,
        rows: &RecordBatch,
        mode: WriteMode,
    ) -> Result<Statement> {
        let mut statement = Statement::default();
        let arrays = rows.columns().iter().map(|own| statement.arrow(own, true));
        let arrays = arrays.collect::<Result<Vec<String>>>()?.join(", ");
        let names: Vec<&str> = rows
            .schema_ref()
            .fields()
            .iter()
            .map(|own| own.name().as_str())
            .collect();
        let updates = names[table.key().len()..]
            .iter()
            .filter_map(|&name| match (mode, name) {
                (WriteMode::Upsert, ROW_CREATED) => None,
                (WriteMode::Upsert, WAS_UPDATED) => Some(format!("{WAS_UPDATED} = true")),
                _ => Some(format!("{0} = excluded.{0}", column(name))),
            });
        let action = match mode {
            WriteMode::InsertOnly => "NOTHING".to_owned(),
            _ => format!("UPDATE SET {}", updates.collect::<Vec<String>>().join(", ")),
        };
        Ok(statement.with(format!(
            "INSERT INTO {} ({}) SELECT * FROM unnest({arrays}) ON CONFLICT ({}) DO {action}",
            self.table(&table.name),
            columns(&names),
            columns(table.key()),
        )))
    }

    pub(crate) fn erase(
        &self,
        table: &Table,
        starts: &Range<i64>,
        entity: Option<&str>,
    ) -> Statement {
        let mut statement = Statement::default();
        let within = statement.within(table, starts);
        let entity = entity.map(|own| format!(" AND entity = {}", statement.text(own)));
        let table = self.table(&table.name);
        statement.with(format!(
            "DELETE FROM {table} WHERE {within}{}",
            entity.unwrap_or_default()
        ))
    }

    fn rows(
        &self,
        selection: &Selection,
        names: &[String],
        order: &[(impl AsRef<str>, bool)],
        page: Range<usize>,
    ) -> Result<Statement> {
        let mut statement = Statement::default();
        let list = names.iter().map(|name| {
            Ok(fetched(
                &column(name),
                selection.table.column(name)?.column_type,
            ))
        });
        let mut text = format!(
            "SELECT {} FROM {} t WHERE {}",
            list.collect::<Result<Vec<String>>>()?.join(", "),
            self.table(&selection.table.name),
            statement.selected(selection)?
        );
        // Without the table's name, a key would mean the column as it is fetched.
        for (place, (name, descends)) in order.iter().enumerate() {
            text += if place == 0 { " ORDER BY t." } else { ", t." };
            text += &(column(name.as_ref()) + if *descends { " DESC" } else { "" });
        }
        text += &format!(
            " LIMIT {} OFFSET {}",
            statement.number(page.len()),
            statement.number(page.start)
        );
        Ok(statement.with(text))
    }

    pub(crate) fn scan(&self, scan: &Scan) -> Result<Statement> {
        let key = scan
            .selection
            .table
            .key()
            .iter()
            .filter(|_| scan.is_ordered);
        let order: Vec<(&str, bool)> = key.map(|&name| (name, false)).collect();
        self.rows(
            &scan.selection,
            &scan.columns,
            &order,
            0..scan.limit.unwrap_or(usize::MAX),
        )
    }

    pub(crate) fn page(&self, select: &Select) -> Result<Statement> {
        self.rows(
            &select.selection,
            &select.columns,
            &select.order,
            select.page.clone(),
        )
    }

    pub(crate) fn count(&self, selection: &Selection) -> Result<Statement> {
        let mut statement = Statement::default();
        let (table, selected) = (
            self.table(&selection.table.name),
            statement.selected(selection)?,
        );
        Ok(statement.with(format!("SELECT count(*) FROM {table} WHERE {selected}")))
    }

    pub(crate) fn count_times(&self, selection: &Selection, at_most: usize) -> Result<Statement> {
        let mut statement = Statement::default();
        let (table, time) = (self.table(&selection.table.name), selection.table.key()[0]);
        let (selected, limit) = (statement.selected(selection)?, statement.number(at_most));
        Ok(statement.with(format!(
            "SELECT count(*) FROM (SELECT DISTINCT {time} FROM {table} WHERE {selected} LIMIT {limit}) t"
        )))
    }

    pub(crate) fn earliest(&self, table: &Table, starts: &Range<i64>) -> Statement {
        let mut statement = Statement::default();
        let (time, within) = (table.key()[0], statement.within(table, starts));
        statement.with(format!(
            "SELECT min({time}) FROM {} WHERE {within}",
            self.table(&table.name)
        ))
    }

    pub(crate) fn newest(&self, table: &Table) -> Statement {
        let time = table.key()[usize::from(table.is_windowed)];
        Statement::new(format!(
            "SELECT max({time}) FROM {}",
            self.table(&table.name)
        ))
    }
}
