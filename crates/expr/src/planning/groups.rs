//! Groups by the comparable form of each key, so that `1 day` and `24 hours` are one group.
//!
//! Where that form is not fit to show, it is *hidden*, and the group shows the least value that it has.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::{Aggregate, Expr, GroupingSet, LogicalPlan, Projection, lit, when};

use super::analyzer::named_as;
use super::bind::Binder;
use super::extreme::extreme;
use crate::AggregateFunction;
use crate::coercion::is_float;

struct HiddenKey {
    /// As it was written, without an alias.
    value: Expr,
    key: Expr,
    shown: Expr,
}

impl HiddenKey {
    fn of(written: &Expr, place: usize, binder: Binder) -> Result<Option<Self>> {
        let value = written.clone().unalias();
        let (own, comparable) = (binder.type_of(written)?, binder.key(value.clone())?);
        let has_other_forms = own.has_equal_forms() && !is_float(own) && comparable != value;
        Ok(has_other_forms.then(|| Self {
            key: comparable.alias(format!("hidden key {place}")),
            shown: (extreme(AggregateFunction::Min).call(vec![value.clone()]))
                .alias(format!("shown key {place}")),
            value,
        }))
    }
}

/// The column in which an aggregate gives a key or a call.
fn output(expr: &Expr) -> Expr {
    let (relation, name) = expr.qualified_name();
    Expr::Column(Column::new(relation, name))
}

pub(super) fn bind_groups(
    input: Arc<LogicalPlan>,
    keys: Vec<Expr>,
    mut calls: Vec<Expr>,
) -> Result<LogicalPlan> {
    if let [Expr::GroupingSet(sets)] = &keys[..] {
        return bind_sets(input, sets, calls);
    }
    let binder = Binder::in_utc(input.schema());
    let mut outputs: Vec<_> = keys.iter().chain(&calls).map(output).collect();
    let (mut bound_keys, mut needs_projection) = (Vec::new(), false);
    // DataFusion would not know the keys again in their comparable form.
    for place in (0..calls.len()).rev() {
        if is_grouping_of(&calls[place], &keys) {
            outputs[keys.len() + place] = named_as(lit(0_i32), &calls.remove(place));
            needs_projection = true;
        }
    }
    for (place, key) in keys.iter().enumerate() {
        if let Some(hidden) = HiddenKey::of(key, place, binder)? {
            outputs[place] = named_as(output(&hidden.shown), key);
            calls.push(hidden.shown);
            needs_projection = true;
            bound_keys.push(hidden.key);
        } else if binder.type_of(key)?.element().is_some() {
            bound_keys.push(key.clone());
        } else {
            bound_keys.push(named_as(binder.key(key.clone().unalias())?, key));
        }
    }
    let plan = LogicalPlan::Aggregate(Aggregate::try_new(input, bound_keys, calls)?);
    if !needs_projection {
        return Ok(plan);
    }
    Projection::try_new(outputs, Arc::new(plan)).map(LogicalPlan::Projection)
}

fn bind_sets(input: Arc<LogicalPlan>, sets: &GroupingSet, calls: Vec<Expr>) -> Result<LogicalPlan> {
    let (mut outputs, mut hidden_keys) = (Vec::new(), Vec::new());
    for (place, key) in sets.distinct_expr().into_iter().enumerate() {
        let Some(hidden) = HiddenKey::of(key, place, Binder::in_utc(input.schema()))? else {
            outputs.push(output(key));
            continue;
        };
        // A set that lacks the key has NULL for it.
        let shown = when(output(&hidden.key).is_not_null(), output(&hidden.shown)).end()?;
        outputs.push(named_as(shown, key));
        hidden_keys.push(hidden);
    }
    let hide = |key: Expr| {
        let value = key.clone().unalias();
        Ok(match hidden_keys.iter().find(|own| own.value == value) {
            Some(hidden) => Transformed::yes(hidden.key.clone()),
            None => Transformed::no(key),
        })
    };
    let keys = vec![Expr::GroupingSet(sets.clone()).map_children(hide)?.data];
    if hidden_keys.is_empty() {
        return Aggregate::try_new(input, keys, calls).map(LogicalPlan::Aggregate);
    }
    let mut bound_calls = Vec::new();
    for call in &calls {
        let bound = match grouping_arguments(call) {
            Some(_) => call.clone().unalias().map_children(hide)?.data,
            None => call.clone(),
        };
        outputs.push(named_as(output(&bound), call));
        bound_calls.push(bound);
    }
    bound_calls.extend(hidden_keys.into_iter().map(|hidden| hidden.shown));
    let plan = LogicalPlan::Aggregate(Aggregate::try_new(input, keys, bound_calls)?);
    let binder = Binder::in_utc(plan.schema());
    let bind = |value: &Expr| Ok(named_as(binder.bind(value.clone())?, value));
    let outputs = outputs.iter().map(bind).collect::<Result<_>>()?;
    Projection::try_new(outputs, Arc::new(plan)).map(LogicalPlan::Projection)
}

/// None for any other call.
fn grouping_arguments(call: &Expr) -> Option<&[Expr]> {
    match call {
        Expr::Alias(alias) => grouping_arguments(&alias.expr),
        Expr::AggregateFunction(call) if call.func.name() == "grouping" => Some(&call.params.args),
        _ => None,
    }
}

fn is_grouping_of(call: &Expr, keys: &[Expr]) -> bool {
    let is_key = |argument: &Expr| keys.iter().any(|key| key.clone().unalias() == *argument);
    grouping_arguments(call).is_some_and(|arguments| arguments.iter().all(is_key))
}
