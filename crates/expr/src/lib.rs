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
//! The time zone is UTC, and text compares by bytes. Tables, state and workers are unknown here.

mod aggregate;
mod calendar;
mod coercion;
mod error;
mod evaluator;
mod expr;
mod function;
mod interval;
mod kernels;
mod numeric;
mod planning;
mod text;
mod totals;
mod tree;
mod typing;
mod value;

pub use aggregate::AggregateFunction;
pub use error::{Error, Result};
pub use evaluator::Evaluator;
pub use expr::Expr;
pub use planning::{prepare, session_builder};
pub use text::TextColumn;
pub use totals::Totals;
