//! Everything that knows DataFusion's planner.

mod analyzer;
mod arguments;
mod bind;
mod collected;
mod comparisons;
mod dependencies;
mod extreme;
mod frames;
mod groups;
mod inference;
mod locate;
mod one_off;
mod operators;
mod optimizer;
mod over_rows;
mod session_zone;
mod syntax;
mod timed;
mod translate;
mod udaf;
mod udf;
mod udwf;

use std::sync::Arc;

use datafusion::config::Dialect;
use datafusion::execution::SessionStateBuilder;
use datafusion::functions_aggregate::planner::AggregateFunctionPlanner;
use datafusion::functions_aggregate::{bool_and_or, count, first_last, grouping, min_max};
use datafusion::functions_window::planner::WindowFunctionPlanner;
use datafusion::functions_window::{rank, row_number};
use datafusion::optimizer::Analyzer;
use datafusion::prelude::SessionConfig;
use sluicedb_rows::ColumnType;

pub(crate) use self::arguments::for_statement;
pub use self::arguments::with_arguments;
pub use self::inference::{infer_parameters, infer_parameters_as};
pub use self::locate::locate;
pub(crate) use self::syntax::prepare_node;
pub use self::syntax::{cast_type, prepare, prepare_with_parameters};
pub(crate) use self::translate::for_view;
use crate::AggregateFunction;
use crate::aggregate::AGGREGATES;
use crate::function_names::NAMED;

/// DataFusion, set up to give PostgreSQL's answers to statements that went through [`prepare`].
///
/// Change its settings through `config()`, and add to its rules and functions: replacing any of
/// them, or the query planner, loses that meaning. Planning recurses: the deepest expressions
/// need more stack than a thread has by default.
pub fn session_builder() -> SessionStateBuilder {
    let mut config = SessionConfig::new();
    let options = config.options_mut();
    options.sql_parser.dialect = Dialect::PostgreSQL;
    options.sql_parser.parse_float_as_decimal = true;
    options.sql_parser.map_string_types_to_utf8view = false;
    options.execution.time_zone = Some(ColumnType::UTC.to_owned());

    let functions = NAMED
        .iter()
        .map(|&(name, function)| udf::untyped(name, function));
    let mut aggregates = vec![
        collected::collected(AggregateFunction::StringAgg),
        collected::collected(AggregateFunction::ArrayAgg),
        count::count_udaf(),
        min_max::min_udaf(),
        min_max::max_udaf(),
        bool_and_or::bool_and_udaf(),
        bool_and_or::bool_or_udaf(),
        grouping::grouping_udaf(),
        // `DISTINCT ON` is planned with it.
        first_last::first_value_udaf(),
    ];
    aggregates.extend(timed::all());
    let all = AGGREGATES.iter().map(|&(_, function)| function);
    let totals = all.filter(|&own| own.has_total() && own != AggregateFunction::Count);
    aggregates.extend(totals.map(udaf::total));
    let mut windows = vec![
        row_number::row_number_udwf(),
        rank::rank_udwf(),
        rank::dense_rank_udwf(),
    ];
    windows.extend(udwf::all());
    let mut analyzer_rules = Analyzer::new().rules;
    analyzer_rules.insert(0, Arc::new(analyzer::BindTypes));

    SessionStateBuilder::new()
        .with_config(config)
        .with_scalar_functions(functions.collect())
        .with_aggregate_functions(aggregates)
        .with_window_functions(windows)
        .with_expr_planners(vec![
            Arc::new(operators::Operators),
            Arc::new(AggregateFunctionPlanner),
            Arc::new(WindowFunctionPlanner),
        ])
        .with_relation_planners(vec![Arc::new(dependencies::ForgetInFrom)])
        .with_analyzer_rules(analyzer_rules)
        .with_optimizer_rules(optimizer::rules())
        .with_physical_optimizer_rules(optimizer::physical_rules())
        .with_query_planner(Arc::new(one_off::OneOffPlanner))
}
