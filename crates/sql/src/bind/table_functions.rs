//! Functions in `FROM`. All but a constant series become subqueries.

use std::rc::Rc;

use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, Query, Spanned, TableAlias, TableFactor,
    Value, Visit,
};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::aggregates::refuse_aggregates;
use super::expression::Clause;
use super::from::with_alias;
use super::names::{self, dotted};
use super::row_functions::RowFunction;
use super::scope::Scope;
use super::walk::find_own;
use super::{Binder, Output, Purpose, refuse_any, rewrite};
use crate::syntax::fold;
use crate::{Error, Result};

pub(super) struct Call {
    pub(super) name: String,
    pub(super) span: Span,
    pub(super) arguments: Vec<Expr>,
    with_ordinality: bool,
    alias: Option<TableAlias>,
}

impl Call {
    /// None unless `factor` is a call.
    pub(super) fn of(factor: &TableFactor) -> Result<Option<Self>> {
        match factor {
            TableFactor::Table {
                name,
                args: Some(call),
                with_ordinality,
                alias,
                sample: None,
                ..
            } => Self::named(name, &call.args, *with_ordinality, alias).map(Some),
            TableFactor::Function {
                name,
                args,
                with_ordinality,
                alias,
                ..
            } => Self::named(name, args, *with_ordinality, alias).map(Some),
            TableFactor::UNNEST {
                array_exprs,
                with_ordinality,
                alias,
                with_offset: false,
                ..
            } => Ok(Some(Self {
                name: "unnest".to_owned(),
                span: array_exprs.first().map_or(Span::empty(), Spanned::span),
                arguments: array_exprs.clone(),
                with_ordinality: *with_ordinality,
                alias: alias.clone(),
            })),
            _ => Ok(None),
        }
    }

    fn named(
        name: &ObjectName,
        arguments: &[FunctionArg],
        with_ordinality: bool,
        alias: &Option<TableAlias>,
    ) -> Result<Self> {
        let path = names::parts(name)?;
        Ok(Self {
            name: dotted(&path),
            span: path[0].span,
            arguments: plain_arguments(arguments, path[0].span)?,
            with_ordinality,
            alias: alias.clone(),
        })
    }

    pub(super) fn misused(&self, takes: &str) -> Error {
        Error::invalid(format!("{}() takes {takes}", self.name)).at(self.span)
    }
}

pub(super) fn plain_arguments(arguments: &[FunctionArg], span: Span) -> Result<Vec<Expr>> {
    let plain = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Ok(value.clone()),
        _ => Err(Error::unsupported("a named argument").at(span)),
    };
    arguments.iter().map(plain).collect()
}

/// Whether one of these functions is called as a value in it.
pub(super) fn makes_rows(node: &impl Visit) -> bool {
    let is_one =
        |expr: &Expr| matches!(expr, Expr::Function(_)) && gives_rows(&names::column_name(expr));
    find_own(node, |expr| is_one(expr).then_some(())).is_some()
}

pub(super) fn refuse_rows(node: &(impl Visit + Spanned), place: &str) -> Result<()> {
    if makes_rows(node) {
        let message = format!("set-returning functions are not allowed in {place}");
        return Err(Error::invalid(message).at(node.span()));
    }
    Ok(())
}

fn gives_rows(function: &str) -> bool {
    function == "unnest" || RowFunction::named(function).is_some()
}

impl Binder<'_> {
    /// `before` is what comes before it in `FROM`, which its arguments may read.
    pub(super) fn table_function(
        &mut self,
        factor: &mut TableFactor,
        mut call: Call,
        before: &Scope,
    ) -> Result<Scope> {
        let (query, outputs, name) = match call.name.as_str() {
            "tumble" | "hop" | "session" => {
                refuse_any([(call.with_ordinality, "WITH ORDINALITY")], call.span)?;
                self.time_windows(&call)?
            }
            name if gives_rows(name) => {
                if call.arguments.is_empty() {
                    return Err(call.misused("arguments"));
                }
                refuse_aggregates(&call.arguments, "the arguments of a function in FROM")?;
                let parts = self.parts;
                self.within(before, |binder| {
                    binder.expression(&mut call.arguments, Clause::Other)
                })?;
                let outputs = self.element_columns(&call);
                let arrays = match RowFunction::named(&call.name) {
                    Some(function) => function.arrays(&call.arguments, call.span)?,
                    None => call.arguments.clone(),
                };
                // Each column has its own copy of the arguments' subqueries.
                self.add_parts((self.parts - parts) * (outputs.len() - 1))?;
                // It streams, so it may be longer than any array.
                if self.purpose == Purpose::OneOff
                    && self.open_arrays == 0
                    && is_constant_integer_series(&call)
                {
                    let alias = rewrite::table_alias(self.unique(&call.name), &outputs);
                    *factor = rewrite::series(call.arguments, alias);
                    return scope_of(&outputs, call.name, call.alias);
                }
                let query = match self.open_arrays {
                    0 => elements(call.span, &arrays, &outputs),
                    _ => self.sorted_elements(call.span, &arrays, &outputs),
                };
                (query, outputs, call.name)
            }
            other => {
                let feature = format_args!("the table function {other}()");
                return Err(Error::unsupported(feature).at(call.span));
            }
        };
        *factor = TableFactor::Derived {
            lateral: before.is_read_by(&query),
            subquery: Box::new(query),
            alias: Some(rewrite::table_alias(self.unique(&name), &[])),
            sample: None,
        };
        scope_of(&outputs, name, call.alias)
    }

    /// Rows have no order but that of an `ORDER BY`, which an array of them needs.
    fn sorted_elements(&mut self, span: Span, arrays: &[Expr], outputs: &[Output]) -> Query {
        let mut numbered = outputs.to_vec();
        numbered.resize_with(arrays.len() + 1, || self.output("ordinality".to_owned()));
        let (columns, place) = (
            rewrite::column_list(outputs),
            &numbered[arrays.len()].unique,
        );
        let alias = self.unique("elements");
        let template = format!("SELECT {columns} FROM first AS {alias} ORDER BY {place}");
        rewrite::query_at(span, &template, &[], &[&elements(span, arrays, &numbered)])
    }

    /// A single column that has no name of its own takes that of the alias.
    fn element_columns(&mut self, call: &Call) -> Vec<Output> {
        let mut columns: Vec<_> = match RowFunction::named(&call.name) {
            Some(function) => (function
                .columns
                .iter()
                .map(|own| (own.name, own.column_type)))
            .collect(),
            None => vec![(None, None); call.arguments.len()],
        };
        let default = match &call.alias {
            Some(alias) if columns.len() == 1 => fold(&alias.name),
            _ => call.name.clone(),
        };
        columns.extend(call.with_ordinality.then_some((Some("ordinality"), None)));
        let output = |(name, column_type): (Option<&str>, _)| Output {
            column_type,
            ..self.output(name.unwrap_or(&default).to_owned())
        };
        columns.into_iter().map(output).collect()
    }
}

fn scope_of(outputs: &[Output], function: String, alias: Option<TableAlias>) -> Result<Scope> {
    let mut scope = with_alias(Scope::of(outputs).named(None, function), alias)?;
    if let ([table], [_]) = (&mut scope.tables[..], outputs) {
        Rc::make_mut(table).is_value = true;
    }
    Ok(scope)
}

/// The arrays' elements side by side. One more output is their place.
fn elements(span: Span, arrays: &[Expr], outputs: &[Output]) -> Query {
    let names: Vec<&Ident> = outputs.iter().map(|output| &output.unique).collect();
    let numbers = 1..=arrays.len();
    let mut items: Vec<String> = (numbers.clone().zip(&names))
        .map(|(number, name)| format!("unnest(${number}) AS {name}"))
        .collect();
    if let Some(place) = names.get(arrays.len()) {
        let lengths: Vec<String> = numbers.map(|own| format!("cardinality(${own})")).collect();
        items.push(format!(
            "unnest(\"series array\"(CAST(1 AS BIGINT), greatest({}), 1)) AS {place}",
            lengths.join(", ")
        ));
    }
    let values: Vec<&Expr> = arrays.iter().collect();
    rewrite::query_at(span, &format!("SELECT {}", items.join(", ")), &values, &[])
}

/// Types are not known yet, but a series of times has a step that is no number.
fn is_constant_integer_series(call: &Call) -> bool {
    call.name == "generate_series"
        && !call.with_ordinality
        && call.arguments.iter().all(rewrite::is_constant)
        && call.arguments.get(2).is_none_or(is_number)
        && find_own(&call.arguments, |own| has_decimals(own).then_some(())).is_none()
}

fn has_decimals(expr: &Expr) -> bool {
    matches!(expr, Expr::Value(literal)
        if matches!(&literal.value, Value::Number(digits, _) if digits.contains(['.', 'e', 'E'])))
}

fn is_number(expr: &Expr) -> bool {
    match expr {
        Expr::Value(literal) => matches!(literal.value, Value::Number(..) | Value::Placeholder(_)),
        Expr::Nested(inner) | Expr::UnaryOp { expr: inner, .. } => is_number(inner),
        Expr::BinaryOp { left, right, .. } => is_number(left) && is_number(right),
        _ => false,
    }
}
