//! SQL expressions and aggregates with PostgreSQL's meaning. Internal to SluiceDB: no API is promised.
//!
//! The promise is PostgreSQL's answer or an error, never another value in silence. DataFusion plans
//! the query, but every operator, cast and function in it is typed and computed here, by the same
//! code for views and for one-off queries:
//!
//! 1. [`prepare`] corrects the syntax tree and turns its operators into calls of our functions.
//! 2. The session from [`session_builder`] types those calls, makes implicit casts explicit and
//!    folds constants. Comparisons, `AND`, `OR` and `NOT` stay visible to DataFusion's optimizer.
//! 3. A one-off query then runs in that session. A view keeps an [`Expr`] for an [`Evaluator`].
//!
//! A statement's *arguments* are arrays of one value each: the time of `now()`, then `$1` and so on.
//!
//! A call keeps the [`TimeZone`] of the session that typed it. Text compares by bytes. Tables, state
//! and workers are unknown here.

mod aggregate;
mod assignment;
mod calendar;
mod coercion;
mod collecting;
mod dialect;
mod display;
mod error;
mod evaluator;
mod expr;
mod formula;
mod function;
mod function_names;
mod interval;
mod json;
mod kernels;
mod key_filter;
mod literal;
mod numeric;
mod planning;
mod text;
mod totals;
mod tree;
mod typing;
mod value;
mod window;
mod zone;

pub use aggregate::AggregateFunction;
pub use assignment::{assign, assign_in_zone, assigned_type, is_assignable};
pub use dialect::Postgres;
pub use error::{Error, Result, type_name};
pub use evaluator::Evaluator;
pub use expr::Expr;
pub use formula::{Formula, intervals};
pub use function_names::is_scalar_function;
pub use key_filter::{KeyFilter, KeySpans};
pub use literal::Literal;
pub use planning::{
    cast_type, infer_parameters, infer_parameters_as, locate, prepare, prepare_with_parameters,
    session_builder, with_arguments,
};
pub use text::{TextColumn, TextParser};
pub use totals::Totals;
pub use zone::TimeZone;
