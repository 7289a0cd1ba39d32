//! Finds the types of parameters: each takes the one that a string literal would in its place.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, Subquery, Union};
use sluicedb_rows::ColumnType::{self, BigInt, Boolean, Text};

use super::bind::Binder;
use super::udf::Untyped;
use super::udwf::Planned;
use crate::Result;
use crate::coercion::common_type;
use crate::function::Function;
use crate::typing::resolve;

/// Fills in those of `types` that a plan, not yet analysed, settles. The first use counts.
pub fn infer_parameters(plan: &LogicalPlan, types: &mut [Option<ColumnType>]) -> Result<()> {
    plan.apply_with_subqueries(|plan| {
        let schema = merge_schema(&plan.inputs());
        let mut inference = Inference {
            binder: Binder::in_utc(&schema),
            types,
        };
        match plan {
            LogicalPlan::Filter(filter) => inference.want([&filter.predicate], Boolean),
            LogicalPlan::Join(join) => inference.want(&join.filter, Boolean),
            LogicalPlan::Limit(limit) => {
                let counts = [&limit.skip, &limit.fetch].into_iter().flatten();
                inference.want(counts.map(|count| &**count), BigInt);
            }
            LogicalPlan::Union(union) => inference.union(union),
            _ => {}
        }
        plan.apply_expressions(|expr| inference.expression(expr))
    })?;
    Ok(())
}

/// The same for an expression without columns, which should be of the type `wanted`.
pub fn infer_parameters_as(
    expr: &Expr,
    wanted: ColumnType,
    types: &mut [Option<ColumnType>],
) -> Result<()> {
    let schema = DFSchema::empty();
    let mut inference = Inference {
        binder: Binder::in_utc(&schema),
        types,
    };
    inference.want([expr], wanted);
    inference.expression(expr)?;
    Ok(())
}

struct Inference<'a> {
    binder: Binder<'a>,
    types: &'a mut [Option<ColumnType>],
}

impl Inference<'_> {
    fn want<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>, wanted: ColumnType) {
        for number in exprs.into_iter().filter_map(open_parameter) {
            self.types[number - 1].get_or_insert(wanted);
        }
    }

    /// Operands that are compared with each other.
    fn alike(&mut self, exprs: &[&Expr]) -> Result<()> {
        let operands = exprs.iter().map(|expr| self.binder.operand(expr));
        let mut operands = operands.collect::<Result<Vec<_>>>()?;
        operands.retain(|operand| operand.column_type.is_some());
        if let (false, Ok(common)) = (operands.is_empty(), common_type("IN", &operands)) {
            self.want(exprs.iter().copied(), common);
        }
        Ok(())
    }

    fn like_column(&mut self, expr: &Expr, subquery: &Subquery) {
        let column = subquery.subquery.schema().field(0);
        if let Some(own) = ColumnType::from_arrow(column.data_type()) {
            self.want([expr], own);
        }
    }

    fn union(&mut self, union: &Union) {
        for place in 0..union.schema.fields().len() {
            let mut types =
                (union.inputs.iter()).map(|input| input.schema().field(place).data_type());
            let known = types.find(|own| !own.is_null());
            let items = union.inputs.iter().filter_map(|input| match &**input {
                LogicalPlan::Projection(projection) => Some(&projection.expr[place]),
                _ => None,
            });
            if let Some(known) = known.and_then(ColumnType::from_arrow) {
                self.want(items, known);
            }
        }
    }

    fn expression(&mut self, expr: &Expr) -> datafusion::common::Result<TreeNodeRecursion> {
        expr.apply(|expr| {
            let mut has_open_operand = false;
            expr.apply_children(|child| {
                has_open_operand |= open_parameter(child).is_some();
                Ok(TreeNodeRecursion::Continue)
            })?;
            if has_open_operand {
                self.operands(expr)?;
            }
            Ok(TreeNodeRecursion::Continue)
        })
    }

    fn operands(&mut self, expr: &Expr) -> Result<()> {
        match expr {
            Expr::ScalarFunction(call) if let Some(function) = untyped_function(expr) => {
                let operands = call.args.iter().map(|one| self.binder.operand(one));
                let operands = operands.collect::<Result<Vec<_>>>()?;
                // Text for want of anything better leaves the choice to another use.
                let is_guess = !matches!(function, Function::Cast(_) | Function::Text(_))
                    && operands.iter().all(|one| one.column_type.is_none());
                let wanted = match function {
                    Function::Cast(to) => vec![to],
                    _ => resolve(function, &operands)?.arguments,
                };
                for (argument, wanted) in call.args.iter().zip(wanted) {
                    if !(is_guess && wanted == Text) {
                        self.want([argument], wanted);
                    }
                }
            }
            Expr::BinaryExpr(binary) if matches!(binary.op, Operator::And | Operator::Or) => {
                self.want([&*binary.left, &binary.right], Boolean);
            }
            Expr::Not(operand)
            | Expr::IsTrue(operand)
            | Expr::IsFalse(operand)
            | Expr::IsUnknown(operand)
            | Expr::IsNotTrue(operand)
            | Expr::IsNotFalse(operand)
            | Expr::IsNotUnknown(operand) => self.want([&**operand], Boolean),
            Expr::Between(test) => self.alike(&[&test.expr, &test.low, &test.high])?,
            Expr::InList(test) => {
                let operands: Vec<_> = test.list.iter().chain([&*test.expr]).collect();
                self.alike(&operands)?;
            }
            Expr::Like(test) => self.want([&*test.expr, &test.pattern], Text),
            Expr::InSubquery(test) => self.like_column(&test.expr, &test.subquery),
            Expr::SetComparison(test) => self.like_column(&test.expr, &test.subquery),
            Expr::AggregateFunction(call) => self.want(call.params.filter.as_deref(), Boolean),
            Expr::WindowFunction(call) if let Some(planned) = Planned::of(&call.fun) => {
                let arguments = &call.params.args;
                let types = arguments.iter().map(|own| own.get_type(self.binder.0));
                let types = planned.resolve(&types.collect::<Result<Vec<_>, _>>()?)?;
                for (argument, wanted) in arguments.iter().zip(types.arguments) {
                    self.want([argument], wanted);
                }
            }
            // DataFusion's choice of a type for a column of `VALUES`.
            Expr::Cast(cast) if let Some(to) = ColumnType::from_arrow(cast.field.data_type()) => {
                self.want([&*cast.expr], to);
            }
            _ => {}
        }
        Ok(())
    }
}

fn untyped_function(expr: &Expr) -> Option<Function> {
    match expr {
        Expr::ScalarFunction(call) => Some(call.func.inner().downcast_ref::<Untyped>()?.function),
        Expr::Alias(alias) => untyped_function(&alias.expr),
        _ => None,
    }
}

/// The number of a parameter that had no type when the plan was made.
fn open_parameter(expr: &Expr) -> Option<usize> {
    match untyped_function(expr)? {
        Function::Parameter(number, None) => Some(number.into()),
        _ => None,
    }
}
