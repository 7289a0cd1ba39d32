//! From a bound statement to its plan.

use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use sluicedb_expr::assigned_type;
use sluicedb_rows::ColumnType;

use super::fill::FillPlanner;
use super::values::ValuesColumn;
use super::{Action, Conflict, Defaults, NewRows, Rewrite, WritePlan};
use crate::bind::{Bound, BoundAction, BoundConflict, BoundRewrite, BoundRows, BoundWrite};
use crate::query::Selection;
use crate::table::Table;
use crate::{Result, logical};

impl WritePlan {
    /// The plan, and the types of its parameters.
    pub(crate) fn new(
        session: &SessionState,
        defaults: &Defaults,
        bound: &Bound<BoundWrite>,
    ) -> Result<(Self, Vec<ColumnType>)> {
        let parameters = (bound.parameters).settle(|types| {
            let plans = Plans::new(session, bound, types)?;
            Ok([plans.rows, plans.conflict, plans.returning]
                .into_iter()
                .flatten()
                .collect())
        })?;
        let known: Vec<_> = parameters.iter().copied().map(Some).collect();
        let plans = Plans::new(session, bound, &known)?;

        let BoundWrite {
            table,
            action,
            returning,
        } = &bound.statement;
        let select = |plan: Option<_>, names| {
            (plan.map(|plan| Selection::new(session, plan, names, &parameters))).transpose()
        };
        let (rows, conflict) = (select(plans.rows, &[])?, select(plans.conflict, &[])?);
        let planner = FillPlanner {
            session,
            defaults,
            table,
            parameters: &parameters,
            outputs: &[],
        };
        let carried = carried(&bound.statement);
        let action = match action {
            BoundAction::Insert(bound_rows, on_conflict) => Action::Insert(
                new_rows(&planner, bound_rows, rows)?,
                match on_conflict {
                    BoundConflict::Fail => Conflict::Fail,
                    BoundConflict::Skip => Conflict::Skip,
                    BoundConflict::Update(bound) => {
                        Conflict::Update(rewrite(&planner, bound, conflict, 0)?)
                    }
                },
            ),
            BoundAction::Update(bound) => Action::Update(rewrite(&planner, bound, rows, carried)?),
            BoundAction::Delete(bound) => Action::Delete(rewrite(&planner, bound, rows, carried)?),
        };
        let names = returning.as_ref().map_or(&[][..], |one| &one.column_names);
        let plan = Self {
            table: table.clone(),
            action,
            returning: select(plans.returning, names)?,
        };
        Ok((plan, parameters))
    }
}

/// The queries of a statement.
struct Plans {
    rows: Option<LogicalPlan>,
    conflict: Option<LogicalPlan>,
    returning: Option<LogicalPlan>,
}

impl Plans {
    fn new(
        session: &SessionState,
        bound: &Bound<BoundWrite>,
        parameters: &[Option<ColumnType>],
    ) -> Result<Self> {
        let plan = |query| logical::plan(session, query, &bound.tables, parameters);
        let write = &bound.statement;
        let rows = match &write.action {
            BoundAction::Insert(BoundRows::Values { query, .. }, _) => query.as_ref(),
            BoundAction::Insert(BoundRows::Query { query, .. }, _) => Some(query),
            BoundAction::Update(rewrite) | BoundAction::Delete(rewrite) => Some(&rewrite.query),
        };
        let conflict = match &write.action {
            BoundAction::Insert(_, BoundConflict::Update(rewrite)) => Some(&rewrite.query),
            _ => None,
        };
        let mut plans = Self {
            rows: rows.map(plan).transpose()?,
            conflict: conflict.map(plan).transpose()?,
            returning: None,
        };
        if let Some(returning) = &write.returning {
            let mut types: Vec<_> = write
                .table
                .columns
                .iter()
                .map(|one| one.column_type)
                .collect();
            if let (Some(rows), carried @ 1..) = (&plans.rows, carried(write)) {
                // A set operation has its final types only after this.
                let typed = match parameters.contains(&None) {
                    true => rows.clone(),
                    false => logical::with_types(session, rows.clone())?,
                };
                let fields = typed.schema().fields();
                for field in &fields[fields.len() - carried..] {
                    types.push(assigned_type(field.data_type())?);
                }
            }
            let mut tables = bound.tables.clone();
            let input = Table::given(returning.input_columns.clone(), types);
            tables.insert(returning.input.value.clone(), Arc::new(input));
            plans.returning = Some(logical::plan(
                session,
                &returning.query,
                &tables,
                parameters,
            )?);
        }
        Ok(plans)
    }
}

/// How many columns of other tables `RETURNING` reads.
fn carried(write: &BoundWrite) -> usize {
    let returning = write.returning.as_ref();
    returning.map_or(0, |one| one.input_columns.len() - write.table.columns.len())
}

fn new_rows(planner: &FillPlanner, bound: &BoundRows, query: Option<Selection>) -> Result<NewRows> {
    let outputs = query.as_ref().map_or(&[][..], |query| &query.types);
    let planner = FillPlanner {
        outputs,
        ..*planner
    };
    Ok(match bound {
        BoundRows::Values { columns, .. } => {
            let column = |(place, cells): (_, &Vec<_>)| ValuesColumn::new(&planner, place, cells);
            NewRows::Values {
                rows: columns.first().map_or(1, Vec::len),
                columns: columns
                    .iter()
                    .enumerate()
                    .map(column)
                    .collect::<Result<_>>()?,
                computed: query,
            }
        }
        BoundRows::Query { cells, .. } => {
            let fills = planner.row(cells)?;
            NewRows::Query(query.expect("it was planned"), fills)
        }
    })
}

fn rewrite(
    planner: &FillPlanner,
    bound: &BoundRewrite,
    query: Option<Selection>,
    carried: usize,
) -> Result<Rewrite> {
    let selection = query.expect("it was planned");
    let outputs = &selection.types;
    Ok(Rewrite {
        fills: FillPlanner {
            outputs,
            ..*planner
        }
        .row(&bound.cells)?,
        selection,
        is_joined: bound.is_joined,
        carried,
    })
}
