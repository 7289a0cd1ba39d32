//! The names that a `FROM` clause brings into sight.

use std::ops::ControlFlow;
use std::rc::Rc;

use datafusion::sql::sqlparser::ast::{Expr, Ident, Visit, visit_expressions};
use sluicedb_rows::ColumnType;

use super::Output;
use super::levels::Lifted;
use super::names::{Match, best_matches, dotted};
use crate::syntax::fold;
use crate::{Error, Result};

#[derive(Clone, Default)]
pub(super) struct Scope {
    pub(super) tables: Vec<Rc<ScopeTable>>,
    /// What `*` and unqualified names see. Columns that `USING` merges are here once.
    pub(super) columns: Vec<Rc<ScopeColumn>>,
    /// The calls that subqueries have left to its query.
    pub(super) lifted: Vec<Lifted>,
}

#[derive(Clone)]
pub(super) struct ScopeTable {
    /// None once it has an alias.
    pub(super) namespace: Option<String>,
    pub(super) name: String,
    pub(super) columns: Vec<Rc<ScopeColumn>>,
    /// Whether it is a function of one column, which its name alone then stands for.
    pub(super) is_value: bool,
}

#[derive(Clone)]
pub(super) struct ScopeColumn {
    pub(super) name: String,
    /// What a reference to it is replaced with.
    pub(super) value: Expr,
    pub(super) column_type: Option<ColumnType>,
}

impl Scope {
    /// Columns that can be named only without a table.
    pub(super) fn of(outputs: &[Output]) -> Self {
        let column = |output: &Output| {
            Rc::new(ScopeColumn {
                name: output.name.clone(),
                value: Expr::Identifier(output.unique.clone()),
                column_type: output.column_type,
            })
        };
        Self {
            columns: outputs.iter().map(column).collect(),
            ..Self::default()
        }
    }

    /// Columns that the user can't name.
    pub(super) fn of_names<'a>(names: impl Iterator<Item = &'a Ident>) -> Self {
        let output = |unique: &Ident| Output {
            name: String::new(),
            unique: unique.clone(),
            column_type: None,
        };
        Self::of(&Vec::from_iter(names.map(output)))
    }

    /// The same columns as one table, which hides any others.
    pub(super) fn named(mut self, namespace: Option<String>, name: String) -> Self {
        self.tables = vec![Rc::new(ScopeTable {
            namespace,
            name,
            columns: self.columns.clone(),
            is_value: false,
        })];
        self
    }

    /// Names that clash are found when the two are appended.
    pub(super) fn followed_by(&self, other: &Self) -> Self {
        Self {
            tables: [&self.tables[..], &other.tables].concat(),
            columns: [&self.columns[..], &other.columns].concat(),
            lifted: Vec::new(),
        }
    }

    pub(super) fn append(&mut self, other: Self) -> Result<()> {
        for table in other.tables {
            let clashes = |known: &Rc<ScopeTable>| {
                let apart =
                    matches!((&known.namespace, &table.namespace), (Some(a), Some(b)) if a != b);
                known.name == table.name && !apart
            };
            if self.tables.iter().any(clashes) {
                return Err(Error::invalid(format!(
                    "table name \"{}\" is given more than once in FROM",
                    table.name
                )));
            }
            self.tables.push(table);
        }
        self.columns.extend(other.columns);
        Ok(())
    }

    /// Whether something that is already bound uses one of these columns.
    pub(super) fn is_read_by(&self, bound: &impl Visit) -> bool {
        let read = visit_expressions(bound, |expr| {
            if self.all_columns().any(|column| column.value == *expr) {
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        });
        read.is_break()
    }

    /// What the user calls a column that is already bound, if it is one of these.
    pub(super) fn name_of(&self, bound: &Expr) -> Option<String> {
        let find = |columns: &[Rc<ScopeColumn>]| {
            let column = columns.iter().find(|column| column.value == *bound)?;
            Some(column.name.clone())
        };
        let mut tables = self.tables.iter();
        let of_table = tables.find_map(|own| Some(format!("{}.{}", own.name, find(&own.columns)?)));
        of_table.or_else(|| find(&self.columns))
    }

    /// The type of a column that is already bound, if it is one of these and that is known.
    pub(super) fn type_of(&self, bound: &Expr) -> Option<ColumnType> {
        self.all_columns()
            .find(|own| own.value == *bound)?
            .column_type
    }

    fn all_columns(&self) -> impl Iterator<Item = &Rc<ScopeColumn>> {
        let of_tables = self.tables.iter().flat_map(|table| &table.columns);
        self.columns.iter().chain(of_tables)
    }

    pub(super) fn has_column(&self, name: &Ident, rule: Match) -> bool {
        self.columns
            .iter()
            .any(|column| rule.holds(name, &column.name))
    }
}

/// Finds `[[namespace.]table.]column` in the innermost scope that has it.
pub(super) fn find_column<'a>(scopes: &'a [Scope], path: &[Ident]) -> Result<&'a Rc<ScopeColumn>> {
    let (name, table) = path.split_last().expect("a name has a part");
    let matches = |column: &Rc<ScopeColumn>, rule: Match| rule.holds(name, &column.name);
    let found = if table.is_empty() {
        innermost(scopes, |scope| &scope.columns, matches)
    } else {
        best_matches(&find_table(scopes, table)?.columns, matches)
    };
    let fault = match found[..] {
        [column] => return Ok(column),
        [] if table.is_empty()
            && let Ok(function @ ScopeTable { is_value: true, .. }) = find_table(scopes, path) =>
        {
            return Ok(&function.columns[0]);
        }
        [] => "does not exist",
        _ => "is ambiguous",
    };
    Err(Error::invalid(format!("column \"{}\" {fault}", dotted(path))).at(path[0].span))
}

/// Finds `[namespace.]table` in the innermost scope that has it.
pub(super) fn find_table<'a>(scopes: &'a [Scope], path: &[Ident]) -> Result<&'a ScopeTable> {
    let matches = |table: &Rc<ScopeTable>, rule: Match| match (path, &table.namespace) {
        ([name], _) => rule.holds(name, &table.name),
        ([namespace, name], Some(known)) => {
            fold(namespace) == *known && rule.holds(name, &table.name)
        }
        _ => false,
    };
    let fault = match innermost(scopes, |scope| &scope.tables, matches)[..] {
        [table] => return Ok(table),
        [] => "is not in the FROM clause",
        _ => "is ambiguous",
    };
    Err(Error::invalid(format!("table \"{}\" {fault}", dotted(path))).at(path[0].span))
}

fn innermost<'a, T>(
    scopes: &'a [Scope],
    items: impl Fn(&'a Scope) -> &'a Vec<T>,
    matches: impl Fn(&T, Match) -> bool,
) -> Vec<&'a T> {
    for rule in Match::IN_ORDER {
        for scope in scopes.iter().rev() {
            let candidates = items(scope).iter();
            let found: Vec<_> = candidates.filter(|item| matches(item, rule)).collect();
            if !found.is_empty() {
                return found;
            }
        }
    }
    Vec::new()
}
