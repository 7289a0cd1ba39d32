//! SQL text to statements, stream plans, queries and writes. Internal to SluiceDB: no API is promised.
//!
//! A statement gets PostgreSQL's answer, or is refused by name. It goes through these steps:
//!
//! 1. [`Script`] cuts text into statements and [`parse`] reads one, within the [`limits`].
//! 2. Names are resolved by PostgreSQL's rules and replaced with unique ones, so that
//!    DataFusion's own rules never decide what a name means. A statement that writes becomes
//!    queries for the rows that it writes and returns.
//! 3. DataFusion plans and types each query.
//! 4. [`Planner::plan_view`] turns that into a stream plan without DataFusion's optimizer.
//!    [`Planner::prepare`] compiles a query that only filters and projects one table, and leaves
//!    any other to DataFusion, which optimizes it each time that it runs.
//!
//! Storage is unknown here: rows come through [`Relations`] and leave through [`Tables`].

mod archive_statement;
mod bind;
mod client_statement;
mod culprit;
mod ddl_check;
mod duration;
mod error;
mod inputs;
pub mod limits;
mod lists;
mod logical;
mod namesakes;
mod parameters;
mod planner;
mod prepared;
mod query;
mod recursive_types;
mod relations;
mod script;
mod series;
mod session_bounds;
mod statement;
mod syntax;
mod table;
mod tree;
mod view;
mod write;

pub use archive_statement::{ArchiveChange, ArchiveStatement, NewArchive, RollupAggregate};
pub use bind::{column_name, expression, quoted};
pub use client_statement::{ClientStatement, CopyOptions, CopyTable, Embedded};
pub use duration::parse_duration;
pub use error::{BoxError, Error, Result};
pub use inputs::Inputs;
pub use planner::Planner;
pub use prepared::Prepared;
pub use query::QueryStream;
pub use relations::{Index, Relation, Relations, SavedQuery, Tables};
pub use script::{Script, ScriptStatement};
pub use sluicedb_catalog::{DEFAULT_NAMESPACE, Name};
pub use statement::{CreateView, Query, Setting, Statement, Tree, Write};
pub use syntax::{fold, parse};
pub use view::ViewPlan;
pub use write::Written;
