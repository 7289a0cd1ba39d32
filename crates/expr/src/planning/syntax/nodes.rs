//! Makes the nodes of a prepared tree, and knows them again.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgumentList, FunctionArguments, Ident,
    Value,
};
use sluicedb_rows::ColumnType;

use crate::planning::operators::{CAST, NUMBER};

pub(crate) fn text(text: impl Into<String>) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

pub(super) fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    let (left, right) = (Box::new(left), Box::new(right));
    Expr::BinaryOp { left, op, right }
}

pub(crate) fn custom(left: Expr, operator: &str, right: Expr) -> Expr {
    binary(left, BinaryOperator::Custom(operator.to_owned()), right)
}

pub(super) fn number(digits: String) -> Expr {
    custom(text(digits), NUMBER, Expr::value(Value::Null))
}

/// The digits of what [`number`] made.
pub(super) fn as_number(expr: &Expr) -> Option<String> {
    match expr {
        Expr::BinaryOp {
            left,
            op: BinaryOperator::Custom(op),
            ..
        } if op == NUMBER => as_text(left),
        _ => None,
    }
}

pub(super) fn as_text(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Value(value) => value.value.clone().into_string(),
        _ => None,
    }
}

pub(super) fn untype_number(expr: &mut Expr) {
    if let Some(digits) = as_number(expr) {
        *expr = Expr::value(Value::Number(digits, false));
    }
}

pub(super) fn cast_to(operand: Expr, column_type: ColumnType) -> Expr {
    custom(operand, CAST, text(column_type.to_string()))
}

/// The operand and the type of what [`cast_to`] made.
pub(super) fn as_cast(expr: &Expr) -> Option<(&Expr, ColumnType)> {
    match expr {
        Expr::BinaryOp {
            left,
            op: BinaryOperator::Custom(op),
            right,
        } if op == CAST => Some((left, as_text(right)?.parse().ok()?)),
        _ => None,
    }
}

pub(super) fn call(name: &str, arguments: Vec<Expr>) -> Expr {
    let unnamed = |argument: Expr| FunctionArg::Unnamed(argument.into());
    Expr::Function(Function {
        name: vec![Ident::new(name)].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args: arguments.into_iter().map(unnamed).collect(),
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}
