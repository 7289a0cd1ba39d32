//! Comparisons of row values, as in `(a, b) > (1, 2)`, spelled out column by column.

use std::iter;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Spanned, UnaryOperator};

use crate::syntax::balanced;
use crate::{Error, Result};

/// An order nests once for each column.
const MAX_ORDERED_COLUMNS: usize = 32;

/// What stands for `expr`, if it compares rows.
pub(super) fn spelled_out(expr: &Expr) -> Result<Option<Expr>> {
    let spelled = match expr {
        Expr::BinaryOp { left, op, right } => match (&**left, &**right) {
            (Expr::Tuple(left), Expr::Tuple(right)) => compared(left, op, right)?,
            _ => None,
        },
        Expr::InList {
            expr,
            list,
            negated,
        } if let Expr::Tuple(row) = &**expr => {
            let equal = |item: &Expr| match item {
                Expr::Tuple(other) => equal(row, other),
                _ => Err(Error::invalid("a row can be compared only with a row").at(item.span())),
            };
            let tests = list.iter().map(equal).collect::<Result<Vec<_>>>()?;
            let any = (!tests.is_empty()).then(|| balanced(tests, &BinaryOperator::Or));
            any.map(|any| negated_if(*negated, any))
        }
        _ => None,
    };
    Ok(spelled.map(|own| Expr::Nested(Box::new(own))))
}

pub(super) fn equal(left: &[Expr], right: &[Expr]) -> Result<Expr> {
    check_widths(left, right)?;
    let tests = iter::zip(left, right).map(|(a, b)| binary(a, BinaryOperator::Eq, b));
    Ok(balanced(tests.collect(), &BinaryOperator::And))
}

fn compared(left: &[Expr], op: &BinaryOperator, right: &[Expr]) -> Result<Option<Expr>> {
    use BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
    let strictly = match op {
        Eq | NotEq => return Ok(Some(negated_if(*op == NotEq, equal(left, right)?))),
        Lt | LtEq => Lt,
        Gt | GtEq => Gt,
        _ => return Ok(None),
    };
    check_widths(left, right)?;
    if left.len() > MAX_ORDERED_COLUMNS {
        return Err(Error::TooLarge(format!(
            "{op} compares rows of at most {MAX_ORDERED_COLUMNS} columns"
        )));
    }
    let pairs = iter::zip(left, right).rev();
    Ok(pairs.fold(None, |rest, (a, b)| {
        Some(match rest {
            None => binary(a, op.clone(), b),
            Some(rest) => {
                let tied = binary(&binary(a, Eq, b), And, &rest);
                binary(&binary(a, strictly.clone(), b), Or, &tied)
            }
        })
    }))
}

fn check_widths(left: &[Expr], right: &[Expr]) -> Result<()> {
    match left.first() {
        None => Err(Error::unsupported("a row with no columns")),
        Some(_) if left.len() == right.len() => Ok(()),
        Some(first) => {
            let (left, right) = (left.len(), right.len());
            let message = format!("a row of {left} columns is compared with one of {right}");
            Err(Error::invalid(message).at(first.span()))
        }
    }
}

fn binary(left: &Expr, op: BinaryOperator, right: &Expr) -> Expr {
    let (left, right) = (Box::new(left.clone()), Box::new(right.clone()));
    Expr::BinaryOp { left, op, right }
}

fn negated_if(is_negated: bool, test: Expr) -> Expr {
    match is_negated {
        true => Expr::UnaryOp {
            op: UnaryOperator::Not,
            expr: Box::new(test),
        },
        false => test,
    }
}
