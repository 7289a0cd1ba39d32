//! SQL text to statements, stream plans and one-off queries. Internal to SluiceDB: no API is promised.
//!
//! A query gets PostgreSQL's answer, or is refused by name. It goes through these steps:
//!
//! 1. [`Script`] cuts text into statements and [`parse`] reads one, within the [`limits`].
//! 2. Names are resolved by PostgreSQL's rules and replaced with unique ones, so that
//!    DataFusion's own rules never decide what a name means.
//! 3. DataFusion plans and types the result.
//! 4. [`Planner::plan_view`] turns that into a stream plan without DataFusion's optimizer;
//!    [`Planner::query`] optimizes and runs it.
//!
//! The catalog and storage are unknown here: tables come through [`Relations`].

mod bind;
mod error;
pub mod limits;
mod logical;
mod planner;
mod query;
mod relations;
mod script;
mod statement;
mod syntax;
mod view;

pub use error::{BoxError, Error, Result};
pub use planner::Planner;
pub use query::QueryStream;
pub use relations::{DEFAULT_NAMESPACE, Relation, Relations};
pub use script::{Script, ScriptStatement};
pub use statement::{DropKind, Name, Query, Statement};
pub use syntax::parse;
pub use view::ViewPlan;
