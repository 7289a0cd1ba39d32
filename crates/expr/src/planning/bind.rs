//! Gives an expression its final types: calls are bound, and implicit casts become explicit.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr::{InList, ScalarFunction};
use datafusion::logical_expr::{
    Between, BinaryExpr, Case, Expr, ExprSchemable, Like, Operator, binary_expr, lit,
};
use sluicedb_rows::ColumnType;

use super::translate::constant_value;
use super::udf::{self, Bound, Untyped};
use crate::coercion::{Operand, common_type, comparison_type, is_exact, needs_comparable_form};
use crate::function::{Arithmetic, Bitwise, Comparison, Function, TextFunction};
use crate::typing::{self, overload, require_boolean, resolve, signature};
use crate::value::column_type_of;
use crate::{Error, Result, TimeZone};

pub(super) const COMPARISONS: [(Comparison, Operator); 8] = [
    (Comparison::Equal, Operator::Eq),
    (Comparison::NotEqual, Operator::NotEq),
    (Comparison::Less, Operator::Lt),
    (Comparison::LessOrEqual, Operator::LtEq),
    (Comparison::Greater, Operator::Gt),
    (Comparison::GreaterOrEqual, Operator::GtEq),
    (Comparison::Distinct, Operator::IsDistinctFrom),
    (Comparison::NotDistinct, Operator::IsNotDistinctFrom),
];

pub(super) fn comparison_of(operator: Operator) -> Option<Comparison> {
    let found = COMPARISONS.iter().find(|(_, other)| *other == operator);
    found.map(|(comparison, _)| *comparison)
}

pub(super) fn as_bound(expr: &Expr) -> Option<(&Bound, &[Expr])> {
    match expr {
        Expr::ScalarFunction(call) => Some((call.func.inner().downcast_ref()?, &call.args)),
        _ => None,
    }
}

#[derive(Clone, Copy)]
pub(super) struct Binder<'a>(pub(super) &'a DFSchema, pub(super) TimeZone);

impl<'a> Binder<'a> {
    /// For what has been analysed already, or is only asked for its type.
    pub(super) fn in_utc(schema: &'a DFSchema) -> Self {
        Self(schema, TimeZone::UTC)
    }
}

impl Binder<'_> {
    /// Binding twice changes nothing.
    pub(super) fn bind(self, expr: Expr) -> Result<Expr> {
        // Folding comes last, so that types are the same as when the SQL was planned.
        let bound = expr.transform_up(|expr| Ok(Transformed::yes(self.node(expr)?)))?;
        fold(bound.data)
    }

    pub(super) fn operand<'e>(self, expr: &'e Expr) -> Result<Operand<'e>> {
        udf::operand(&expr.get_type(self.0)?, expr.as_literal())
    }

    pub(super) fn type_of(self, expr: &Expr) -> Result<ColumnType> {
        column_type_of(&expr.get_type(self.0)?)
    }

    fn node(self, expr: Expr) -> Result<Expr> {
        let boolean =
            |construct, operand: Box<Expr>| self.boolean(construct, *operand).map(Box::new);
        Ok(match expr {
            Expr::ScalarFunction(ScalarFunction { func, args }) => {
                match func.inner().downcast_ref::<Untyped>() {
                    Some(untyped) => self.call(untyped.function, args)?,
                    None => Expr::ScalarFunction(ScalarFunction { func, args }),
                }
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => self.binary(*left, op, *right)?,
            Expr::Negative(operand) => self.call(Function::Negate, vec![*operand])?,
            Expr::Cast(cast) => self.cast(*cast.expr, column_type_of(cast.field.data_type())?)?,
            Expr::Case(case) => self.case(case)?,
            Expr::Between(between) => self.between(between)?,
            Expr::InList(list) => self.in_list(list)?,
            Expr::Like(like) => self.like(like)?,
            Expr::Not(operand) => match *boolean("NOT", operand)? {
                Expr::Not(inner) => *inner,
                Expr::IsNull(inner) => Expr::IsNotNull(inner),
                other => !other,
            },
            Expr::IsTrue(operand) => Expr::IsTrue(boolean("IS TRUE", operand)?),
            Expr::IsFalse(operand) => Expr::IsFalse(boolean("IS FALSE", operand)?),
            Expr::IsNotTrue(operand) => Expr::IsNotTrue(boolean("IS NOT TRUE", operand)?),
            Expr::IsNotFalse(operand) => Expr::IsNotFalse(boolean("IS NOT FALSE", operand)?),
            Expr::IsUnknown(operand) => Expr::IsNull(boolean("IS UNKNOWN", operand)?),
            Expr::IsNotUnknown(operand) => Expr::IsNotNull(boolean("IS NOT UNKNOWN", operand)?),
            Expr::TryCast(_) => return Err(Error::unsupported("TRY_CAST")),
            Expr::SimilarTo(_) => return Err(Error::unsupported("SIMILAR TO")),
            other => other,
        })
    }

    pub(super) fn boolean(self, construct: &str, operand: Expr) -> Result<Expr> {
        require_boolean(construct, self.operand(&operand)?)?;
        self.cast(operand, ColumnType::Boolean)
    }

    fn binary(self, left: Expr, operator: Operator, right: Expr) -> Result<Expr> {
        let function = match operator {
            Operator::And | Operator::Or => {
                let name = operator.to_string();
                let (left, right) = (self.boolean(&name, left)?, self.boolean(&name, right)?);
                return Ok(binary_expr(left, operator, right));
            }
            Operator::Plus => Function::Arithmetic(Arithmetic::Add),
            Operator::Minus => Function::Arithmetic(Arithmetic::Subtract),
            Operator::Multiply => Function::Arithmetic(Arithmetic::Multiply),
            Operator::Divide => Function::Arithmetic(Arithmetic::Divide),
            Operator::Modulo => Function::Arithmetic(Arithmetic::Remainder),
            // DataFusion computes `grouping` with these.
            Operator::BitwiseAnd => Function::Bitwise(Bitwise::And),
            Operator::BitwiseOr => Function::Bitwise(Bitwise::Or),
            Operator::BitwiseShiftLeft => Function::Bitwise(Bitwise::ShiftLeft),
            Operator::BitwiseShiftRight => Function::Bitwise(Bitwise::ShiftRight),
            _ => {
                let refused = || Error::unsupported(format_args!("the operator {operator}"));
                let comparison = comparison_of(operator).ok_or_else(refused)?;
                let (left, right) = self.comparands(comparison, left, right)?;
                return Ok(binary_expr(left, operator, right));
            }
        };
        self.call(function, vec![left, right])
    }

    fn call(self, function: Function, arguments: Vec<Expr>) -> Result<Expr> {
        let operands = arguments.iter().map(|argument| self.operand(argument));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let mut types = resolve(function, &operands)?.in_zone(self.1);
        let function = overload(function, &operands);
        if let Function::Now(_) = function {
            types.zone = self.1;
        }
        let operator = COMPARISONS
            .iter()
            .find(|(own, _)| function == Function::Compare(*own));
        if let (Some((_, operator)), [left, right]) = (operator, &arguments[..]) {
            return self.binary(left.clone(), *operator, right.clone());
        }
        let arguments = arguments.into_iter().zip(&types.arguments);
        let arguments = arguments.map(|(argument, &wanted)| self.cast(argument, wanted));
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let call = Bound::function(function, types).call(arguments);
        // A literal that is not of its type is an error at once, whatever guards it.
        if let (Function::Cast(_), Some((_, [Expr::Literal(ScalarValue::Utf8(_), _)]))) =
            (function, as_bound(&call))
        {
            constant_value(&call)?;
        }
        Ok(call)
    }

    pub(super) fn cast(self, expr: Expr, to: ColumnType) -> Result<Expr> {
        let data_type = expr.get_type(self.0)?;
        if data_type == to.to_arrow() {
            return Ok(expr);
        }
        if expr.as_literal().is_some_and(ScalarValue::is_null) {
            return Ok(lit(ScalarValue::try_new_null(&to.to_arrow())?));
        }
        let is_literal = expr.as_literal().is_some();
        let types = typing::cast(column_type_of(&data_type)?, to)?.in_zone(self.1);
        let cast = Bound::function(Function::Cast(to), types).call(vec![expr]);
        if is_literal {
            return constant_value(&cast).map(lit);
        }
        Ok(cast)
    }

    /// Both sides of a comparison in one type, in which Arrow's order and equality are SQL's.
    pub(super) fn comparands(
        self,
        comparison: Comparison,
        a: Expr,
        b: Expr,
    ) -> Result<(Expr, Expr)> {
        let operands = [self.operand(&a)?, self.operand(&b)?];
        let types = resolve(Function::Compare(comparison), &operands)?.arguments;
        let (a_type, b_type) = (types[0], types[1]);
        let (a, b) = (fold(self.cast(a, a_type)?)?, fold(self.cast(b, b_type)?)?);
        // A column is left as it is if the constant beside it fits its type.
        if let Some(b) = self.exactly_as(&b, b_type, a_type) {
            return Ok((a, b));
        }
        if let Some(a) = self.exactly_as(&a, a_type, b_type) {
            return Ok((a, b));
        }
        let common = comparison_type(a_type, b_type).expect("the comparison was resolved");
        Ok((self.comparable(a, common)?, self.comparable(b, common)?))
    }

    fn exactly_as(self, expr: &Expr, from: ColumnType, to: ColumnType) -> Option<Expr> {
        if from == to || !is_exact(from) || !is_exact(to) || expr.as_literal().is_none() {
            return None;
        }
        let converted = self.cast(expr.clone(), to).ok()?;
        (self.cast(converted.clone(), from).ok()? == *expr).then_some(converted)
    }

    pub(super) fn comparable(self, expr: Expr, to: ColumnType) -> Result<Expr> {
        if to.element().is_some() {
            let bytes = Bound::function(Function::Comparable, signature([to], ColumnType::Bytea));
            return fold(bytes.call(vec![self.cast(expr, to)?]));
        }
        let from = self.type_of(&expr)?;
        let is_done = |(bound, _): (&Bound, _)| bound.function == Some(Function::Comparable);
        if from == to && (!to.has_equal_forms() || as_bound(&expr).is_some_and(is_done)) {
            return Ok(expr);
        }
        let types = signature([from], to).in_zone(self.1);
        fold(Bound::function(Function::Comparable, types).call(vec![expr]))
    }

    /// A key to sort or group by.
    pub(super) fn key(self, expr: Expr) -> Result<Expr> {
        match ColumnType::from_arrow(&expr.get_type(self.0)?) {
            Some(own) if needs_comparable_form(own) => self.comparable(expr, own),
            _ => Ok(expr),
        }
    }

    fn case(self, case: Case) -> Result<Expr> {
        let mut arguments = Vec::new();
        for (when, then) in case.when_then_expr {
            arguments.push(match &case.expr {
                Some(operand) => self.binary((**operand).clone(), Operator::Eq, *when)?,
                None => *when,
            });
            arguments.push(*then);
        }
        arguments.push(
            case.else_expr
                .map_or(lit(ScalarValue::Null), |result| *result),
        );
        self.call(Function::Case, arguments)
    }

    fn between(self, between: Between) -> Result<Expr> {
        let (low, connective, high) = if between.negated {
            (Operator::Lt, Operator::Or, Operator::Gt)
        } else {
            (Operator::GtEq, Operator::And, Operator::LtEq)
        };
        let low = self.binary((*between.expr).clone(), low, *between.low)?;
        let high = self.binary(*between.expr, high, *between.high)?;
        Ok(binary_expr(low, connective, high))
    }

    /// A list for each form that the left side takes in the comparisons.
    fn in_list(
        self,
        InList {
            expr,
            list,
            negated,
        }: InList,
    ) -> Result<Expr> {
        let is_constant = |item: &&Expr| !item.any_column_refs();
        // PostgreSQL gives two or more constants a type in common with the left side.
        let constants = list.iter().filter(is_constant).chain([&*expr]);
        let constants = constants
            .map(|item| self.operand(item))
            .collect::<Result<Vec<_>>>()?;
        let common = common_type("IN", &constants).ok();
        let common = common.filter(|_| constants.len() > 2);
        let mut lists: Vec<(Expr, Vec<Expr>)> = Vec::new();
        for mut item in list {
            if let Some(common) = common.filter(|_| is_constant(&&item)) {
                let wanted = match common {
                    ColumnType::Real => common,
                    _ => self.operand(&item)?.type_beside(common)?,
                };
                item = self.cast(item, wanted)?;
            }
            let (left, item) = self.comparands(Comparison::Equal, (*expr).clone(), item)?;
            // An item that is computed gets its own test, so that the others guard it.
            let is_literal = |item: &Expr| item.as_literal().is_some();
            let shared = lists
                .iter_mut()
                .find(|(other, items)| *other == left && is_literal(&items[0]));
            match shared.filter(|_| is_literal(&item)) {
                Some((_, items)) => items.push(item),
                None => lists.push((left, vec![item])),
            }
        }
        let tests = lists
            .into_iter()
            .map(|(left, mut items)| match items.len() {
                1 => left.eq(items.remove(0)),
                _ => left.in_list(items, false),
            });
        let any = any_of(tests.collect());
        Ok(if negated { !any } else { any })
    }

    fn like(self, like: Like) -> Result<Expr> {
        let function = if like.case_insensitive {
            TextFunction::Ilike
        } else {
            TextFunction::Like
        };
        let escape = lit(like.escape_char.unwrap_or('\\').to_string());
        let test = self.call(
            Function::Text(function),
            vec![*like.expr, *like.pattern, escape],
        )?;
        Ok(if like.negated { !test } else { test })
    }
}

/// A balanced tree, which stays shallow however long the list.
fn any_of(mut tests: Vec<Expr>) -> Expr {
    if tests.len() < 2 {
        return tests.pop().unwrap_or(lit(false));
    }
    let second_half = tests.split_off(tests.len() / 2);
    any_of(tests).or(any_of(second_half))
}

/// Computes what depends on no row. A part that fails stays, since a guard may keep rows from it.
pub(super) fn fold(expr: Expr) -> Result<Expr> {
    let folded = expr.transform_up(|expr| {
        let expr = without_settled_operands(expr);
        let mut is_constant = match &expr {
            Expr::BinaryExpr(_) | Expr::InList(_) | Expr::Not(_) => true,
            Expr::IsNull(_) | Expr::IsNotNull(_) => true,
            other => as_bound(other).is_some(),
        };
        expr.apply_children(|child| {
            is_constant &= child.as_literal().is_some();
            Ok(TreeNodeRecursion::Continue)
        })?;
        let value = is_constant.then(|| constant_value(&expr).ok()).flatten();
        Ok(Transformed::yes(value.map_or(expr, lit)))
    });
    Ok(folded?.data)
}

/// Drops a constant operand of `AND` or `OR`, and a cast that changes nothing.
fn without_settled_operands(expr: Expr) -> Expr {
    if let Some((bound, [operand])) = as_bound(&expr)
        && bound.function == Some(Function::Cast(bound.types.arguments[0]))
        && bound.types.result != ColumnType::Text
    {
        return operand.clone();
    }
    let Expr::BinaryExpr(BinaryExpr {
        left,
        op: op @ (Operator::And | Operator::Or),
        right,
    }) = expr
    else {
        return expr;
    };
    let (decisive, neutral) = (lit(op == Operator::Or), lit(op == Operator::And));
    if *left == decisive || *right == neutral {
        *left
    } else if *right == decisive || *left == neutral {
        *right
    } else {
        Expr::BinaryExpr(BinaryExpr { left, op, right })
    }
}
