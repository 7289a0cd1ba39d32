//! From DataFusion's form of a bound expression to ours.

use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, lit};
use sluicedb_rows::ColumnType::{self, Boolean};

use super::bind::{Binder, as_bound, comparison_of};
use crate::expr::Step;
use crate::function::{Comparison, Function};
use crate::typing::{self, signature};
use crate::value::{canonical_array, column_type_of};
use crate::{Error, Result};

/// Gives the position and type of an input: anything that is not a constant or a call of ours.
pub(super) type Inputs<'a> = dyn FnMut(&Expr) -> Result<(usize, ColumnType)> + 'a;

pub(super) fn translate(expr: &Expr, inputs: &mut Inputs) -> Result<(crate::Expr, ColumnType)> {
    let steps = Vec::new();
    let mut translator = Translator { steps, inputs };
    let result = translator.push(expr)?;
    Ok((crate::Expr(translator.steps), result))
}

pub(crate) fn for_view(expr: &Expr, schema: &DFSchema) -> Result<(crate::Expr, ColumnType)> {
    translate(&Binder::in_utc(schema).bind(expr.clone())?, &mut |input| {
        let what = match input {
            Expr::Column(column) => {
                let position = schema.index_of_column(column)?;
                return Ok((
                    position,
                    column_type_of(schema.field(position).data_type())?,
                ));
            }
            Expr::ScalarFunction(call) => format!("{}()", call.name()),
            Expr::ScalarSubquery(_)
            | Expr::Exists(_)
            | Expr::InSubquery(_)
            | Expr::SetComparison(_)
            | Expr::OuterReferenceColumn(..) => "a subquery".to_owned(),
            Expr::WindowFunction(_) => "a window function".to_owned(),
            Expr::GroupingSet(_) => "a grouping set".to_owned(),
            other => other.to_string(),
        };
        Err(Error::Unsupported(format!(
            "{what} is not supported in a materialized view"
        )))
    })
}

pub(super) fn constant_value(expr: &Expr) -> Result<ScalarValue> {
    let (expr, _) = translate(expr, &mut |_| Err(Error::invalid("not a constant")))?;
    let (tree, result) = expr.compile(&[])?;
    Ok(ScalarValue::try_from_array(
        &tree.evaluate(&[], 1, result)?.array,
        0,
    )?)
}

struct Translator<'a, 'b> {
    steps: Vec<Step>,
    inputs: &'a mut Inputs<'b>,
}

impl Translator<'_, '_> {
    fn push(&mut self, expr: &Expr) -> Result<ColumnType> {
        if let Some((bound, arguments)) = as_bound(expr)
            && let Some(function) = bound.function
            && !function.is_argument()
        {
            for (argument, &wanted) in arguments.iter().zip(&bound.types.arguments) {
                self.push_as(argument, wanted)?;
            }
            self.steps.push(Step::Call(function, bound.types.clone()));
            return Ok(bound.types.result);
        }
        let is = |comparison| Function::Compare(comparison);
        match expr {
            Expr::Alias(alias) => self.push(&alias.expr),
            Expr::Literal(value, _) => {
                let column_type = column_type_of(&value.data_type())?;
                let array = canonical_array(value.to_array()?, column_type)?;
                self.steps.push(Step::constant(column_type, &array));
                Ok(column_type)
            }
            Expr::Cast(cast) => {
                let to = column_type_of(cast.field.data_type())?;
                self.push_as(&cast.expr, to).map(|()| to)
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match (op, comparison_of(*op)) {
                (Operator::And, _) => self.test(Function::And, split_binary(expr, *op)),
                (Operator::Or, _) => self.test(Function::Or, split_binary(expr, *op)),
                (_, Some(comparison)) => self.test(is(comparison), [&**left, right]),
                _ => self.input(expr),
            },
            Expr::Not(operand) => self.test(Function::Not, [&**operand]),
            Expr::IsNull(operand) => self.test(Function::IsNull, [&**operand]),
            Expr::IsNotNull(operand) => {
                self.test(Function::IsNull, [&**operand])?;
                Ok(self.negate())
            }
            Expr::IsTrue(operand) => {
                self.test(is(Comparison::NotDistinct), [&**operand, &lit(true)])
            }
            Expr::IsFalse(operand) => {
                self.test(is(Comparison::NotDistinct), [&**operand, &lit(false)])
            }
            Expr::IsNotTrue(operand) => {
                self.test(is(Comparison::Distinct), [&**operand, &lit(true)])
            }
            Expr::IsNotFalse(operand) => {
                self.test(is(Comparison::Distinct), [&**operand, &lit(false)])
            }
            Expr::InList(list) => {
                self.test(Function::In, [&*list.expr].into_iter().chain(&list.list))?;
                Ok(if list.negated { self.negate() } else { Boolean })
            }
            _ => self.input(expr),
        }
    }

    fn input(&mut self, expr: &Expr) -> Result<ColumnType> {
        let (position, column_type) = (self.inputs)(expr)?;
        self.steps.push(Step::Column(position));
        Ok(column_type)
    }

    /// The types differ only where DataFusion has put in a NULL of no type.
    fn push_as(&mut self, expr: &Expr, wanted: ColumnType) -> Result<()> {
        let own = self.push(expr)?;
        if own != wanted {
            let types = typing::cast(own, wanted)?;
            self.steps.push(Step::Call(Function::Cast(wanted), types));
        }
        Ok(())
    }

    /// A boolean function whose operands all have one type.
    fn test<'e>(
        &mut self,
        function: Function,
        operands: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<ColumnType> {
        let is_logical = matches!(function, Function::And | Function::Or | Function::Not);
        let mut types = Vec::new();
        for operand in operands {
            types.push(
                match types.first().copied().or(is_logical.then_some(Boolean)) {
                    Some(wanted) => self.push_as(operand, wanted).map(|()| wanted)?,
                    None => self.push(operand)?,
                },
            );
        }
        self.steps
            .push(Step::Call(function, signature(types, Boolean)));
        Ok(Boolean)
    }

    fn negate(&mut self) -> ColumnType {
        self.steps
            .push(Step::Call(Function::Not, signature([Boolean], Boolean)));
        Boolean
    }
}
