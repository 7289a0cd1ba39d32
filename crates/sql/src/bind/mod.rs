//! Resolves the names of a query by PostgreSQL's rules.
//!
//! The query is rewritten so that nothing is left to resolve: every table and column has a name
//! that is unique in the statement, `*` is spelled out, `USING` is `ON`, and `GROUP BY` and
//! `ORDER BY` refer to the select list by position. Syntax that DataFusion would ignore is refused.

mod aggregates;
mod array_subquery;
mod assignments;
mod expression;
mod from;
mod grouping;
mod insert;
mod json;
mod levels;
mod named_windows;
mod names;
mod ordered_set;
mod parentheses;
mod privileges;
mod query;
mod relations;
mod rewrite;
mod row_functions;
mod rows;
mod scope;
mod select;
mod synonyms;
mod table_functions;
mod ties;
mod time_windows;
mod walk;
mod write;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::tokenizer::Span;
use sluicedb_rows::ColumnType;

pub(crate) use self::assignments::{Cell, bind_default};
pub(crate) use self::insert::{BoundConflict, BoundRows, bind_append, is_shallow_insert};
pub use self::names::column_name;
pub(crate) use self::names::without_marks;
pub(crate) use self::privileges::privileges;
pub use self::relations::quoted;
pub use self::rewrite::expression;
pub(crate) use self::rewrite::with_casts;
use self::scope::Scope;
pub(crate) use self::write::{BoundAction, BoundRewrite, BoundWrite, bind_write};
use crate::limits::{QUERY_PARTS_MAX, too_many_parts};
use crate::parameters::Parameters;
use crate::table::Table;
use crate::{Error, Query, Relation, Result};

/// What a query is planned for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    View,
    OneOff,
}

/// Each use of a relation, by its unique name. Its columns have unique names too.
pub(crate) type TableUses = HashMap<String, Arc<Table>>;

/// A statement with its names resolved, and what those names stand for.
pub(crate) struct Bound<T> {
    pub(crate) statement: T,
    pub(crate) tables: TableUses,
    /// The relations that its own text names, not those that ordinary views read for it.
    pub(crate) named: Vec<u32>,
    pub(crate) parameters: Parameters,
}

/// A query, and the names of its columns that the user sees.
pub(crate) struct BoundQuery {
    pub(crate) query: ast::Query,
    pub(crate) column_names: Vec<String>,
    /// Where the binder knows them.
    pub(crate) column_types: Vec<Option<ColumnType>>,
    /// Where it first asks for the time.
    pub(crate) clock: Span,
}

pub(crate) fn bind(
    query: &Query,
    relations: &[Relation],
    purpose: Purpose,
) -> Result<Bound<BoundQuery>> {
    let mut binder = Binder::new(relations, purpose);
    binder.parameters = Parameters::declared(&query.declared);
    let mut ast = ast::Query::clone(&query.ast);
    let mut outputs = binder.query(&mut ast)?;
    if query.column_names.len() > outputs.len() {
        return Err(Error::invalid(format!(
            "{} column names are given, but the query has only {}",
            query.column_names.len(),
            outputs.len()
        )));
    }
    for (output, name) in outputs.iter_mut().zip(&query.column_names) {
        output.name.clone_from(name);
    }
    let clock = binder.clock.unwrap_or(Span::empty());
    Ok(binder.finish(BoundQuery {
        query: ast,
        clock,
        column_types: outputs.iter().map(|output| output.column_type).collect(),
        column_names: outputs.into_iter().map(|output| output.name).collect(),
    }))
}

struct Binder<'a> {
    relations: &'a [Relation],
    purpose: Purpose,
    /// The `FROM` clauses in sight, innermost last.
    scopes: Vec<Scope>,
    /// The `WITH` queries in sight, innermost last.
    with_queries: Vec<WithQuery>,
    /// The `WITH` before a statement that writes, for each query that the statement turns into.
    leading_with: Option<ast::With>,
    tables: TableUses,
    named: Vec<u32>,
    keyed: Vec<grouping::Keyed>,
    /// How many ordinary views are being bound, one inside the other.
    open_views: usize,
    /// How many `ARRAY(subquery)` are around what is being bound.
    open_arrays: usize,
    parameters: Parameters,
    names_made: usize,
    parts: usize,
    clock: Option<Span>,
}

/// A column that a query gives.
#[derive(Clone)]
struct Output {
    name: String,
    unique: ast::Ident,
    /// Known only where it is JSON, or a table's column that is passed on unchanged.
    column_type: Option<ColumnType>,
}

struct WithQuery {
    name: String,
    unique: ast::Ident,
    outputs: Vec<Output>,
    parts: usize,
    uses: usize,
    is_recursive: bool,
    /// Under `RECURSIVE` a name hides others before its query is bound, but can't be read yet.
    is_pending: bool,
}

impl<'a> Binder<'a> {
    fn new(relations: &'a [Relation], purpose: Purpose) -> Self {
        Self {
            relations,
            purpose,
            scopes: Vec::new(),
            with_queries: Vec::new(),
            leading_with: None,
            tables: HashMap::new(),
            named: Vec::new(),
            keyed: Vec::new(),
            open_views: 0,
            open_arrays: 0,
            parameters: Parameters::default(),
            names_made: 0,
            parts: 0,
            clock: None,
        }
    }

    fn finish<T>(self, statement: T) -> Bound<T> {
        Bound {
            statement,
            tables: self.tables,
            named: self.named,
            parameters: self.parameters,
        }
    }

    fn unique(&mut self, name: &str) -> ast::Ident {
        self.names_made += 1;
        names::marked(name, self.names_made)
    }

    fn output(&mut self, name: String) -> Output {
        Output {
            unique: self.unique(&name),
            name,
            column_type: None,
        }
    }

    fn add_parts(&mut self, parts: usize) -> Result<()> {
        self.parts += parts;
        if self.parts > QUERY_PARTS_MAX {
            return Err(too_many_parts());
        }
        Ok(())
    }

    fn only_one_off(&self, feature: impl std::fmt::Display, span: Span) -> Result<()> {
        match self.purpose {
            Purpose::View => Err(Error::not_in_views(feature).at(span)),
            Purpose::OneOff => Ok(()),
        }
    }

    fn within<T>(&mut self, scope: &Scope, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.scopes.push(scope.clone());
        let result = work(self).and_then(|done| self.refuse_lifted(0, "this place").map(|()| done));
        self.scopes.pop();
        result
    }
}

/// Refuses the first of the features that is present.
fn refuse_any<const N: usize>(features: [(bool, &str); N], span: Span) -> Result<()> {
    match features.into_iter().find(|(present, _)| *present) {
        Some((_, feature)) => Err(Error::unsupported(feature).at(span)),
        None => Ok(()),
    }
}
