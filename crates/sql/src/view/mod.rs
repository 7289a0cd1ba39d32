//! A view's query to its stream plan.
//!
//! DataFusion's optimizer is not used. Its rules may fold away the one row of a global aggregate,
//! or move a condition that can fail ahead of its guard; and a stored plan should not change with
//! its version. Instead the query becomes a [`tree`], which gets the operators that follow time,
//! and [`emit`] keeps only the columns that are needed.

mod aggregates;
mod clock;
mod emit;
mod expiry;
mod joins;
mod sessions;
mod windows;

use std::collections::HashSet;

use datafusion::execution::SessionState;
use serde_json::Value;
use sluicedb_expr::TimeZone;
use sluicedb_operators::Plan;
use sluicedb_rows::Column;

use self::emit::Emitter;
use crate::bind::{Purpose, bind};
use crate::limits::PLAN_DEPTH_MAX;
use crate::tree::{self, CLOCK_REFUSAL, Columns};
use crate::{Error, Query, Relation, Result, logical};

/// What a materialized view computes.
#[derive(Clone, Debug, PartialEq)]
pub struct ViewPlan {
    /// The operators.
    pub plan: Plan,
    /// The view's columns, with ids from 0.
    pub columns: Vec<Column>,
    /// The relations that its own text names, ordinary views among them.
    pub named: Vec<u32>,
}

pub(crate) fn plan(
    session: &SessionState,
    query: &Query,
    relations: &[Relation],
) -> Result<ViewPlan> {
    let bound = bind(query, relations, Purpose::View)?;
    let plan = logical::plan(session, &bound.statement.query, &bound.tables, &[])?;
    let column_names = bound.statement.column_names;
    let mut seen = HashSet::new();
    if let Some(name) = column_names.iter().find(|name| !seen.insert(*name)) {
        return Err(Error::invalid(format!(
            "the view has more than one column named \"{name}\"; rename one with AS"
        )));
    }
    let mut columns = Columns::new(Purpose::View);
    let located =
        |error| logical::located(error, session, &bound.statement.query, &bound.tables, &[]);
    let typed = logical::with_types(session, plan).map_err(located)?;
    let (mut tree, outputs, _) = tree::build(&typed, &mut columns)?;
    clock::with_thresholds(&mut tree, &mut columns)?;
    expiry::with_expiry(&mut tree, relations, session, &mut columns)?;
    let emitter = Emitter {
        columns: &columns,
        zone: TimeZone::of(session),
    };
    let plan = emitter.project(&tree, &outputs);
    let mut plan = plan.map_err(|error| match error.to_string().starts_with(CLOCK_REFUSAL) {
        true => error.at(bound.statement.clock),
        false => error,
    })?;
    plan.mark_append_only(&|id| {
        relations
            .iter()
            .any(|own| own.id == id && own.watermark.is_some())
    });
    check_storable(&plan)?;

    let columns = (0..).zip(column_names).zip(&plan.types);
    let columns = columns.map(|((id, name), column_type)| Column::new(id, name, *column_type));
    Ok(ViewPlan {
        columns: columns.collect(),
        named: bound.named,
        plan,
    })
}

/// A plan that could not be read back would keep the database from opening.
fn check_storable(plan: &Plan) -> Result<()> {
    let unstorable =
        |cause| Error::not_in_views(format_args!("a plan that can't be stored ({cause})"));
    let stored = serde_json::to_value(plan).map_err(unstorable)?;
    if depth(&stored) > PLAN_DEPTH_MAX {
        return Err(Error::TooLarge(format!(
            "the view's plan is more than {PLAN_DEPTH_MAX} levels deep; \
             move some of its joins or subqueries to another view"
        )));
    }
    serde_json::from_value::<Plan>(stored).map_err(unstorable)?;
    Ok(())
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
