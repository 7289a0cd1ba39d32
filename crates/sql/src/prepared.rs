//! Statements that are planned once and run many times.

use std::fmt;

use datafusion::arrow::datatypes::{FieldRef, Schema, SchemaRef};
use datafusion::execution::SessionState;
use sluicedb_catalog::Privilege;
use sluicedb_rows::{Column, ColumnType};

use crate::bind::{
    BoundAction, BoundConflict, BoundWrite, Purpose, TableUses, bind, bind_append, bind_write,
    is_shallow_insert, privileges,
};
use crate::limits::on_deep_stack;
use crate::query::Selection;
use crate::write::{Append, Defaults, WritePlan};
use crate::{Error, Name, Query, Relation, Result, Write, logical};

/// A query or write, ready to run for as long as the definitions that it was planned with last.
pub struct Prepared {
    pub(crate) plan: Plan,
    parameter_types: Vec<ColumnType>,
    reads: Vec<u32>,
    named: Vec<u32>,
    /// Of the result, where the binder knows them.
    evident_types: Vec<Option<ColumnType>>,
    target: Vec<(u32, Privilege)>,
}

pub(crate) enum Plan {
    Query(Selection),
    Write(Box<WritePlan>),
    Append(Append),
}

impl Prepared {
    /// The types of `$1` and so on.
    pub fn parameter_types(&self) -> &[ColumnType] {
        &self.parameter_types
    }

    /// The columns of the result, or of `RETURNING`. Names may repeat.
    pub fn schema(&self) -> Option<SchemaRef> {
        match &self.plan {
            Plan::Query(selection) => Some(selection.schema.clone()),
            Plan::Write(write) => write.schema(),
            Plan::Append(_) => None,
        }
    }

    /// The relations that it may scan, in order.
    pub fn reads(&self) -> &[u32] {
        &self.reads
    }

    /// The types of the result's columns, which unlike their Arrow types tell JSON from text.
    pub fn column_types(&self) -> Vec<ColumnType> {
        let schema = self.schema().unwrap_or_else(|| Schema::empty().into());
        let own_type = |(place, field): (usize, &FieldRef)| {
            let planned = ColumnType::from_arrow(field.data_type()).unwrap_or(ColumnType::Text);
            let evident = self.evident_types.get(place).copied().flatten();
            (evident.filter(|own| own.to_arrow() == *field.data_type())).unwrap_or(planned)
        };
        schema.fields().iter().enumerate().map(own_type).collect()
    }

    /// Each relation with a privilege that the statement needs on it.
    pub fn privileges(&self) -> impl Iterator<Item = (u32, Privilege)> {
        let read = self.named.iter().map(|&id| (id, Privilege::Select));
        self.target.iter().copied().chain(read)
    }

    /// The relations that its own text reads from, ordinary views among them.
    pub fn named(&self) -> &[u32] {
        &self.named
    }

    /// The columns of a query as those of an ordinary view.
    pub fn view_columns(&self) -> Result<Vec<Column>> {
        let (Plan::Query(selection), []) = (&self.plan, &self.parameter_types[..]) else {
            return Err(Error::invalid("the query of a view can't have parameters"));
        };
        let mut columns: Vec<Column> = Vec::new();
        for (field, own) in selection.schema.fields().iter().zip(&selection.types) {
            let name = field.name();
            if columns.iter().any(|column| column.name == *name) {
                return Err(Error::invalid(format!(
                    "the view has more than one column named \"{name}\"; rename one with AS"
                )));
            }
            columns.push(Column::new(
                columns.len() as u32,
                name,
                own.unwrap_or(ColumnType::Text),
            ));
        }
        Ok(columns)
    }

    /// Has a query choose among rows that tie as a view does.
    pub(crate) fn with_ties_as_in_views(mut self) -> Self {
        if let Plan::Query(selection) = self.plan {
            self.plan = Plan::Query(selection.with_ties_as_in_views());
        }
        self
    }

    pub(crate) fn query(
        session: &SessionState,
        query: &Query,
        relations: &[Relation],
    ) -> Result<Self> {
        let prepare = |query: &Query| {
            let bound = bind(query, relations, Purpose::OneOff)?;
            let (query, tables) = (bound.statement, &bound.tables);
            let plan = |types: &[_]| logical::plan(session, &query.query, tables, types);
            let types = bound.parameters.settle(|types| Ok(vec![plan(types)?]))?;
            let known: Vec<_> = types.iter().copied().map(Some).collect();
            let selection = Selection::new(session, plan(&known)?, &query.column_names, &types)
                .map_err(|error| logical::located(error, session, &query.query, tables, &known))?;
            Ok(Self {
                named: bound.named.clone(),
                evident_types: query.column_types.clone(),
                ..Self::new(Plan::Query(selection), types, tables)
            })
        };
        on_deep_stack(|| query.planned(prepare))
    }

    pub(crate) fn write(
        session: &SessionState,
        defaults: &Defaults,
        write: &Write,
        relations: &[Relation],
    ) -> Result<Self> {
        let prepare = |write: &Write| {
            let bound = bind_write(write, relations)?;
            check_append_only(&bound.statement)?;
            let (plan, types) = WritePlan::new(session, defaults, &bound)?;
            let (statement, needed) = (&bound.statement, privileges(&write.ast, &bound.statement));
            let returned = statement.returning.iter().flat_map(|own| &own.column_types);
            Ok(Self {
                named: bound.named.clone(),
                evident_types: returned.copied().collect(),
                target: needed
                    .iter()
                    .map(|&own| (statement.table.id, own))
                    .collect(),
                ..Self::new(Plan::Write(Box::new(plan)), types, &bound.tables)
            })
        };
        match is_shallow_insert(&write.ast) {
            true => write.planned(prepare),
            false => on_deep_stack(|| write.planned(prepare)),
        }
    }

    pub(crate) fn append(
        session: &SessionState,
        defaults: &Defaults,
        table: &Name,
        schema: &Schema,
        overrides: bool,
        relations: &[Relation],
    ) -> Result<Self> {
        let (table, cells) = bind_append(table, schema, overrides, relations)?;
        let target = vec![(table.id, Privilege::Insert)];
        let append = Append::new(session, defaults, table, &cells, schema)?;
        Ok(Self {
            target,
            ..Self::new(Plan::Append(append), Vec::new(), &TableUses::new())
        })
    }

    fn new(plan: Plan, parameter_types: Vec<ColumnType>, tables: &TableUses) -> Self {
        let mut reads: Vec<_> = tables
            .values()
            .filter_map(|one| one.relation_id())
            .collect();
        reads.sort_unstable();
        reads.dedup();
        Self {
            plan,
            parameter_types,
            reads,
            named: Vec::new(),
            evident_types: Vec::new(),
            target: Vec::new(),
        }
    }
}

/// Refuses a change to a table with a watermark, even one that would find no row.
fn check_append_only(write: &BoundWrite<'_>) -> Result<()> {
    let verb = match write.action {
        BoundAction::Update(_) | BoundAction::Insert(_, BoundConflict::Update(_)) => "update",
        BoundAction::Delete(_) => "delete from",
        BoundAction::Insert(..) => return Ok(()),
    };
    match write.table.watermark() {
        Some(_) => Err(Error::invalid(write.table.append_only_message(verb))),
        None => Ok(()),
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Prepared");
        fields.field("parameter_types", &self.parameter_types);
        fields.field("reads", &self.reads).finish_non_exhaustive()
    }
}
