//! A bound query to DataFusion's logical plan.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{Result as DataFusionResult, TableReference, plan_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, RelationPlanner};
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, ScalarUDF, TableSource, WindowUDF,
};
use datafusion::sql::planner::SqlToRel;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::tokenizer::Span;
use sluicedb_rows::ColumnType;

use crate::bind::TableUses;
use crate::series::Series;
use crate::table::Table;
use crate::{Error, Result, namesakes, recursive_types, session_bounds};

/// One widened column of a recursive query can call for that of another.
const WIDENINGS_MAX: usize = 64;

/// The query as DataFusion first plans it, before types are coerced. It needs a deep stack.
pub(crate) fn plan(
    session: &SessionState,
    query: &ast::Query,
    tables: &TableUses,
    parameters: &[Option<ColumnType>],
) -> Result<LogicalPlan> {
    let attempt = |mut query: ast::Query| {
        namesakes::tell_unnests_apart(&mut query);
        let mut statement = ast::Statement::Query(Box::new(query));
        sluicedb_expr::prepare_with_parameters(&mut statement, parameters)?;
        let names = Names { session, tables };
        SqlToRel::new(&names).sql_statement_to_plan(statement)
    };
    let mut query = Cow::Borrowed(query);
    for _ in 0..WIDENINGS_MAX {
        let planned = match attempt(ast::Query::clone(&query)) {
            Err(error) if namesakes::are_the_cause(&error) => {
                attempt(namesakes::told_apart(&query))
            }
            other => other,
        };
        let plan =
            planned.map_err(|error| located(error.into(), session, &query, tables, parameters))?;
        if !recursive_types::widen(&mut query, &plan, session)? {
            return Ok(plan);
        }
    }
    Err(Error::unsupported(
        "a recursive query whose types do not settle",
    ))
}

/// Points an error of planning or typing at the expression that causes it, if one does.
pub(crate) fn located(
    error: Error,
    session: &SessionState,
    query: &ast::Query,
    tables: &TableUses,
    parameters: &[Option<ColumnType>],
) -> Error {
    if !error.lacks_position() {
        return error;
    }
    let statement = ast::Statement::Query(Box::new(query.clone()));
    let names = Names { session, tables };
    match sluicedb_expr::locate(&error.to_string(), statement, parameters, &names) {
        Some(place) => error.at(Span::new(place, place)),
        None => error,
    }
}

/// The plan with every call bound to its types. Its subqueries, and any `grouping()`, are as written.
pub(crate) fn with_types(session: &SessionState, plan: LogicalPlan) -> Result<LogicalPlan> {
    let rules = session.analyzer().rules.iter();
    let mut rules = rules.filter(|rule| rule.name() != "resolve_grouping_function");
    let options = session.config_options();
    Ok(rules.try_fold(plan, |plan, rule| rule.analyze(plan, options))?)
}

/// The session's functions and one statement's tables.
struct Names<'a> {
    session: &'a SessionState,
    tables: &'a TableUses,
}

impl ContextProvider for Names<'_> {
    fn get_table_source(&self, name: TableReference) -> DataFusionResult<Arc<dyn TableSource>> {
        let table = self.tables.get(name.table());
        let table = table.ok_or_else(|| plan_datafusion_err!("table {name} does not exist"))?;
        Ok(provider_as_source(table.clone()))
    }

    /// The binder lets no other function through.
    fn get_table_function_source(
        &self,
        _: &str,
        arguments: Vec<Expr>,
    ) -> DataFusionResult<Arc<dyn TableSource>> {
        let series = Table::series(Series::new(arguments)?);
        Ok(provider_as_source(Arc::new(series)))
    }

    fn create_cte_work_table(
        &self,
        name: &str,
        schema: SchemaRef,
    ) -> DataFusionResult<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(
            name, schema,
        ))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        self.session.expr_planners()
    }

    fn get_relation_planners(&self) -> &[Arc<dyn RelationPlanner>] {
        self.session.relation_planners()
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.session.scalar_functions().get(name).cloned()
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.session.aggregate_functions().get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        let known = self.session.window_functions().get(name).cloned();
        known.or_else(|| session_bounds::function(name))
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        self.session.config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        self.session.scalar_functions().keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.session.aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.session.window_functions().keys().cloned().collect()
    }
}
