//! The defaults of columns, which the catalog holds as SQL.

use std::collections::HashMap;
use std::iter;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use datafusion::arrow::array::ArrayRef;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{Expr, SetExpr};
use sluicedb_expr::TimeZone;
use sluicedb_rows::{Column, ColumnType};

use super::fill::{Fill, check_type, default_value, literals};
use crate::bind::{Cell, TableUses, bind_default};
use crate::inputs::time_argument;
use crate::limits::on_deep_stack;
use crate::query::Selection;
use crate::{Error, Query, Result, Statement, logical, parse};

/// The cache starts anew when it holds this many.
const CACHED_MAX: usize = 4096;

/// Defaults that were planned, so that a script of inserts plans each just once.
#[derive(Debug, Default)]
pub(crate) struct Defaults(Mutex<HashMap<(String, ColumnType), Fill>>);

impl Defaults {
    pub(super) fn fill(&self, session: &SessionState, sql: &str, column: &Column) -> Result<Fill> {
        let key = (sql.to_owned(), column.column_type);
        if let Some(fill) = self.cache().get(&key) {
            return Ok(fill.clone());
        }
        // A position in the default would be taken for one in the statement.
        let fill = on_deep_stack(|| plan(session, sql, column)).map_err(Error::without_position)?;
        let mut cache = self.cache();
        if cache.len() >= CACHED_MAX {
            cache.clear();
        }
        cache.insert(key, fill.clone());
        Ok(fill)
    }

    /// The value that a default has now.
    pub(crate) fn compute(
        &self,
        session: &SessionState,
        sql: &str,
        column: &Column,
    ) -> Result<ArrayRef> {
        let elapsed = SystemTime::now().duration_since(UNIX_EPOCH);
        let now = time_argument(elapsed.map_or(0, |elapsed| elapsed.as_micros() as i64));
        match self.fill(session, sql, column)? {
            Fill::Constant(value) => Ok(value),
            Fill::Computed(default) => {
                default_value(&default, &now, column.column_type, TimeZone::of(session))
            }
            other => unreachable!("{other:?} is no default"),
        }
    }

    fn cache(&self) -> MutexGuard<'_, HashMap<(String, ColumnType), Fill>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn plan(session: &SessionState, sql: &str, column: &Column) -> Result<Fill> {
    let refused = || Error::unsupported(format_args!("the default {sql}"));
    let Statement::Query(query) = parse(&format!("VALUES ({sql})"))? else {
        return Err(refused());
    };
    match bind_default(only_value(&query).ok_or_else(refused)?, column.column_type)? {
        (Cell::Literal(literal), _) => {
            let text = iter::once(literal.text.as_deref());
            literals(text, literal.own_type, column, TimeZone::of(session)).map(Fill::Constant)
        }
        (_, Some(query)) => {
            let plan = logical::plan(session, &query, &TableUses::new(), &[])?;
            let selection = Selection::new(session, plan, &[], &[])?;
            check_type(selection.types[0], column)?;
            (selection.direct().cloned().map(Fill::Computed)).ok_or_else(refused)
        }
        _ => Err(refused()),
    }
}

fn only_value(query: &Query) -> Option<&Expr> {
    match &*query.ast.body {
        SetExpr::Values(values)
            if let [row] = &values.rows[..]
                && let [value] = &row.content[..] =>
        {
            Some(value)
        }
        _ => None,
    }
}
