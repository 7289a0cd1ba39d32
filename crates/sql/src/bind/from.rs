//! Tables and joins.

use std::rc::Rc;
use std::slice;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, Ident, Join, JoinConstraint, JoinOperator,
    ObjectName, Spanned, TableAlias, TableFactor, TableWithJoins, Value,
};

use super::expression::Clause;
use super::names::{self, Match, best_matches, dotted};
use super::scope::{Scope, ScopeColumn, find_column};
use super::{Binder, Output, Purpose, refuse_any, rewrite};
use crate::limits::MAX_JOINED_TABLES;
use crate::syntax::{balanced, fold};
use crate::table::Table;
use crate::{DEFAULT_NAMESPACE, Error, Relation, Result};

/// Which side a column that `USING` merges takes its value from.
#[derive(Clone, Copy)]
enum Merged {
    Left,
    Right,
    Either,
}

impl Binder<'_> {
    pub(super) fn from(&mut self, from: &mut [TableWithJoins]) -> Result<Scope> {
        let tables: usize = from.iter().map(|item| 1 + item.joins.len()).sum();
        if tables > MAX_JOINED_TABLES {
            return Err(Error::TooLarge(format!(
                "a FROM clause joins more than {MAX_JOINED_TABLES} tables"
            )));
        }
        let mut scope = Scope::default();
        for item in from {
            let mut joined = self.table_factor(&mut item.relation)?;
            for join in &mut item.joins {
                joined = self.join(joined, join)?;
            }
            scope.append(joined)?;
        }
        Ok(scope)
    }

    fn join(&mut self, left: Scope, join: &mut Join) -> Result<Scope> {
        let right = self.table_factor(&mut join.relation)?;
        let mut scope = left.clone();
        scope.append(right.clone())?;
        let (constraint, merged) = match &mut join.join_operator {
            JoinOperator::CrossJoin(JoinConstraint::None) => return Ok(scope),
            JoinOperator::Join(constraint)
            | JoinOperator::Inner(constraint)
            | JoinOperator::Left(constraint)
            | JoinOperator::LeftOuter(constraint) => (constraint, Merged::Left),
            JoinOperator::Right(constraint) | JoinOperator::RightOuter(constraint) => {
                (constraint, Merged::Right)
            }
            JoinOperator::FullOuter(constraint) => (constraint, Merged::Either),
            _ => {
                return Err(Error::unsupported(
                    "a join other than INNER, LEFT, RIGHT, FULL or CROSS",
                ));
            }
        };
        let shared = match constraint {
            JoinConstraint::On(condition) => {
                self.within(&scope, |binder| binder.expression(condition, Clause::Other))?;
                return Ok(scope);
            }
            JoinConstraint::None => return Err(Error::invalid("JOIN needs ON or USING")),
            JoinConstraint::Using(columns) => {
                let single = |name| match &names::parts(name)?[..] {
                    [column] => Ok(column.clone()),
                    _ => Err(Error::invalid("USING takes column names without a table")),
                };
                columns.iter().map(single).collect::<Result<Vec<_>>>()?
            }
            JoinConstraint::Natural => left
                .columns
                .iter()
                .map(|column| Ident::with_quote('"', &column.name))
                .filter(|name| right.has_column(name, Match::Exact))
                .collect(),
        };
        *constraint =
            JoinConstraint::On(merge_columns(&mut scope, [left, right], &shared, merged)?);
        Ok(scope)
    }

    fn table_factor(&mut self, factor: &mut TableFactor) -> Result<Scope> {
        self.add_parts(1)?;
        match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                with_ordinality,
                sample,
                ..
            } => {
                let path = names::parts(name)?;
                refuse_any(
                    [
                        (sample.is_some(), "TABLESAMPLE"),
                        (*with_ordinality, "WITH ORDINALITY"),
                        (!with_hints.is_empty(), "a table hint"),
                    ],
                    path[0].span,
                )?;
                let written = alias.take();
                let scope = match args {
                    Some(call) => self.series(&path, &mut call.args, written.as_ref(), alias)?,
                    None => self.named_table(&path, name, alias)?,
                };
                with_alias(scope, written)
            }
            TableFactor::Derived {
                lateral,
                subquery,
                alias,
                sample,
            } => {
                if *lateral || sample.is_some() {
                    let feature = if *lateral { "LATERAL" } else { "TABLESAMPLE" };
                    return Err(Error::unsupported(feature).at(subquery.span()));
                }
                let outputs = self.query(subquery)?;
                let name = alias
                    .as_ref()
                    .map_or("subquery".into(), |alias| fold(&alias.name));
                let written = alias.replace(rewrite::table_alias(self.unique(&name), &[]));
                with_alias(Scope::of(&outputs), written)
            }
            TableFactor::NestedJoin {
                table_with_joins,
                alias,
            } => {
                let scope = self.from(slice::from_mut(table_with_joins))?;
                with_alias(scope, alias.take())
            }
            TableFactor::Function { lateral: true, .. } => Err(Error::unsupported("LATERAL")),
            TableFactor::UNNEST { .. } => Err(Error::unsupported("UNNEST")),
            TableFactor::Pivot { .. } => Err(Error::unsupported("PIVOT")),
            TableFactor::Unpivot { .. } => Err(Error::unsupported("UNPIVOT")),
            other => Err(Error::unsupported(format_args!("FROM {other}"))),
        }
    }

    /// A `WITH` query or a relation.
    fn named_table(
        &mut self,
        path: &[Ident],
        name: &mut ObjectName,
        alias: &mut Option<TableAlias>,
    ) -> Result<Scope> {
        let written = dotted(path);
        let mut with_queries = self.with_queries.iter_mut();
        if let Some(query) = with_queries.rfind(|query| path.len() == 1 && query.name == written) {
            query.uses += 1;
            // In DataFusion the two uses would share one working table.
            let repeats = query.is_recursive && query.uses > 1;
            refuse_any(
                [(repeats, "a second use of a recursive query")],
                path[0].span,
            )?;
            *name = query.unique.clone().into();
            let (mut outputs, parts) = (query.outputs.clone(), query.parts);
            self.add_parts(parts)?;
            for output in &mut outputs {
                output.unique = self.unique(&output.name);
            }
            *alias = Some(rewrite::table_alias(self.unique(&written), &outputs));
            return Ok(Scope::of(&outputs).named(None, written));
        }

        let relation = find_relation(self.relations, path)?;
        if relation.is_archive() && self.purpose == Purpose::View {
            let what = format!(
                "reading the archive \"{}\" in a view or subscription",
                dotted(path)
            );
            return Err(Error::unsupported(what).at(path[0].span));
        }
        let (scope, columns) = self.columns_of(relation);
        *name = self
            .register(&relation.name, Table::stored(relation, columns))
            .into();
        Ok(scope)
    }

    /// New unique names for the columns of a relation, and the scope in which they are found.
    pub(super) fn columns_of(&mut self, relation: &Relation) -> (Scope, Vec<Ident>) {
        let outputs: Vec<_> = (relation.columns.iter())
            .map(|column| Output {
                name: column.name.clone(),
                unique: self.unique(&column.name),
                column_type: Some(column.column_type),
            })
            .collect();
        let scope =
            Scope::of(&outputs).named(Some(relation.namespace.clone()), relation.name.clone());
        (scope, outputs.into_iter().map(|one| one.unique).collect())
    }

    /// Gives a table the unique name by which the planner finds it.
    pub(super) fn register(&mut self, name: &str, table: Table) -> Ident {
        let unique = self.unique(name);
        self.tables.insert(unique.value.clone(), Arc::new(table));
        unique
    }

    /// `generate_series`, the one table function.
    fn series(
        &mut self,
        path: &[Ident],
        arguments: &mut [FunctionArg],
        written: Option<&TableAlias>,
        alias: &mut Option<TableAlias>,
    ) -> Result<Scope> {
        let function = dotted(path);
        let feature = format!("the table function {function}()");
        refuse_any([(function != "generate_series", &feature)], path[0].span)?;
        self.only_one_off(feature, path[0].span)?;
        if !(2..=3).contains(&arguments.len()) {
            let message = "generate_series() takes a start, an end and perhaps a step";
            return Err(Error::invalid(message).at(path[0].span));
        }
        for argument in arguments {
            let FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) = argument else {
                return Err(Error::unsupported("a named argument").at(path[0].span));
            };
            self.expression(value, Clause::Other)?;
        }
        let name = written.map_or(function, |alias| fold(&alias.name));
        let outputs = [Output {
            unique: self.unique(&name),
            name: name.clone(),
            column_type: None,
        }];
        *alias = Some(rewrite::table_alias(self.unique(&name), &outputs));
        Ok(Scope::of(&outputs).named(None, name))
    }
}

pub(super) fn find_relation<'a>(relations: &'a [Relation], path: &[Ident]) -> Result<&'a Relation> {
    let fail = |fault: &str| {
        let message = format!("table or view \"{}\" {fault}", dotted(path));
        Err(Error::invalid(message).at(path[0].span))
    };
    let (namespace, name) = match path {
        [name] => (DEFAULT_NAMESPACE.to_owned(), name),
        [namespace, name] => (fold(namespace), name),
        _ => return fail("has too many parts; write namespace.name"),
    };
    let spelled = |relations: &[&Relation]| {
        let spelled = |relation: &&Relation| {
            format!("{}.{}", quoted(&relation.namespace), quoted(&relation.name))
        };
        relations
            .iter()
            .map(spelled)
            .collect::<Vec<_>>()
            .join(" or ")
    };
    let found = best_matches(relations, |relation, rule| {
        relation.namespace == namespace && rule.holds(name, &relation.name)
    });
    match found[..] {
        [relation] => return Ok(relation),
        [] => {}
        _ => return fail(&format!("is ambiguous; write {}", spelled(&found))),
    }
    let unquoted = Ident::new(&name.value);
    let similar = best_matches(relations, |relation, rule| {
        rule.holds(&unquoted, &relation.name)
    });
    match similar[..] {
        [] => fail("does not exist"),
        _ => fail(&format!(
            "does not exist; did you mean {}?",
            spelled(&similar)
        )),
    }
}

/// A name as it must be written.
fn quoted(name: &str) -> String {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    if name.chars().all(is_plain) && !name.starts_with(|c: char| c.is_ascii_digit()) {
        name.to_owned()
    } else {
        format!("\"{}\"", name.replace('"', "\"\""))
    }
}

pub(super) fn with_alias(mut scope: Scope, alias: Option<TableAlias>) -> Result<Scope> {
    let Some(alias) = alias else {
        return Ok(scope);
    };
    let new_names = column_aliases(&alias, scope.columns.len())?;
    for (column, name) in scope.columns.iter_mut().zip(new_names) {
        Rc::make_mut(column).name = name;
    }
    Ok(scope.named(None, names::alias(&alias.name)?))
}

/// The names that an alias gives to the first of `available` columns.
pub(super) fn column_aliases(alias: &TableAlias, available: usize) -> Result<Vec<String>> {
    let typed = alias
        .columns
        .iter()
        .any(|column| column.data_type.is_some());
    refuse_any([(typed, "a type in a column alias")], alias.name.span)?;
    if alias.columns.len() > available {
        let message = format!(
            "{} column names are given, but \"{}\" has only {available}",
            alias.columns.len(),
            fold(&alias.name)
        );
        return Err(Error::invalid(message).at(alias.name.span));
    }
    let columns = alias.columns.iter();
    columns.map(|column| names::alias(&column.name)).collect()
}

/// Puts each shared column first in `scope`, once, and returns the condition of the join.
fn merge_columns(
    scope: &mut Scope,
    sides: [Scope; 2],
    shared: &[Ident],
    merged: Merged,
) -> Result<Expr> {
    let mut equalities = Vec::new();
    for (position, name) in shared.iter().enumerate() {
        let find = |side| find_column(slice::from_ref(side), slice::from_ref(name));
        let (left, right) = (find(&sides[0])?, find(&sides[1])?);
        let before = scope.columns.len();
        (scope.columns).retain(|column| !Rc::ptr_eq(column, left) && !Rc::ptr_eq(column, right));
        if scope.columns.len() + 2 != before {
            let message = format!("column \"{}\" is given more than once in USING", fold(name));
            return Err(Error::invalid(message).at(name.span));
        }
        // The merged column has the common type of the two, which COALESCE gives it.
        let column_type = left
            .column_type
            .filter(|_| left.column_type == right.column_type);
        let value = match (merged, column_type) {
            (Merged::Left, Some(_)) => left.value.clone(),
            (Merged::Right, Some(_)) => right.value.clone(),
            _ => rewrite::coalesce(&left.value, &right.value),
        };
        let column = ScopeColumn {
            name: left.name.clone(),
            value,
            column_type,
        };
        scope.columns.insert(position, Rc::new(column));
        equalities.push(Expr::BinaryOp {
            left: Box::new(left.value.clone()),
            op: BinaryOperator::Eq,
            right: Box::new(right.value.clone()),
        });
    }
    Ok(if equalities.is_empty() {
        Expr::value(Value::Boolean(true))
    } else {
        balanced(equalities, &BinaryOperator::And)
    })
}
