//! Incremental relational operators. Internal to SluiceDB: no API is promised.
//!
//! A [`Plan`] becomes a [`Job`], which is cut into fragments, and each worker runs a fragment as a
//! [`Pipeline`], or one thread runs them all as an [`InlineJob`]. After every step, the changes that
//! were emitted add up to the query over all its input. Operators keep state only through a flow
//! transaction, and know nothing of threads, commits or SQL text.

mod aggregate;
mod collect;
mod collection;
mod combiner;
mod describe;
mod encoded;
mod error;
mod expiring;
mod groups;
mod inline;
mod job;
mod join;
mod materialize;
mod order;
mod pipeline;
mod plan;
mod reuse;
mod session;
mod spread;
mod stage;
mod state;
mod stateless;
mod threshold;
mod top;
mod unit;
mod unnest;
mod window;

pub use combiner::Combiner;
pub use error::{Error, Result};
pub use inline::InlineJob;
pub use job::{Job, JobOperator, Parallelism};
pub use materialize::RowGate;
pub use pipeline::{Pipeline, PipelineInput};
pub use plan::{
    Aggregate, AggregateCall, Collect, Comparison, Expiring, Frame, FrameBound, FrameUnits, Join,
    JoinKind, Operator, Plan, Ranking, Session, SortKey, Threshold, Top, Window, WindowCall,
    WindowFunction,
};
pub use reuse::StoredOutput;
pub use stage::Output;
