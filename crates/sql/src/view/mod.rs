//! A view's query to its stream plan.
//!
//! DataFusion's optimizer is not used. Its rules may fold away the one row of a global aggregate,
//! or move a condition that can fail ahead of its guard; and a stored plan should not change with
//! its version. Instead [`lower`] builds a [`tree`], [`place`] moves conditions down it and orders
//! joins, and [`emit`] keeps only the columns that are needed.

mod conditions;
mod emit;
mod groups;
mod lower;
mod place;
mod subqueries;
mod top;
mod tree;

use std::collections::HashSet;

use datafusion::execution::SessionState;
use serde_json::Value;
use sluicedb_operators::Plan;
use sluicedb_rows::Column;

use self::tree::Columns;
use crate::bind::{Purpose, bind};
use crate::limits::MAX_PLAN_DEPTH;
use crate::{Error, Query, Relation, Result, logical};

/// What a materialized view computes.
#[derive(Clone, Debug, PartialEq)]
pub struct ViewPlan {
    /// The operators.
    pub plan: Plan,
    /// The view's columns, with ids from 0.
    pub columns: Vec<Column>,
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
    // Not `logical::with_types`, which also refuses the subqueries that DataFusion can't run.
    let mut rules = session.analyzer().rules.iter();
    let typed = rules.try_fold(plan, |plan, rule| {
        rule.analyze(plan, session.config_options())
    })?;

    let mut columns = Columns::default();
    let lowered = lower::lower(&typed, None, &mut columns)?;
    let tree = place::conditions(lowered.node, &columns);
    let plan = emit::project(&tree, &lowered.outputs, &columns)?;
    check_storable(&plan)?;

    let columns = (0..).zip(column_names).zip(&plan.types);
    let columns = columns.map(|((id, name), column_type)| Column::new(id, name, *column_type));
    Ok(ViewPlan {
        columns: columns.collect(),
        plan,
    })
}

/// A plan that could not be read back would keep the database from opening.
fn check_storable(plan: &Plan) -> Result<()> {
    let unstorable =
        |cause| Error::not_in_views(format_args!("a plan that can't be stored ({cause})"));
    let stored = serde_json::to_value(plan).map_err(unstorable)?;
    if depth(&stored) > MAX_PLAN_DEPTH {
        return Err(Error::TooLarge(format!(
            "the view's plan is more than {MAX_PLAN_DEPTH} levels deep; \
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
