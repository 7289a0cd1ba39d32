//! How large a statement may be. One that passes a limit is refused with [`Error::TooLarge`].

use std::{panic, thread};

use crate::{Error, Result};

/// The length of a statement in bytes.
pub const MAX_STATEMENT_BYTES: usize = 1 << 20;

/// Levels of parentheses, subqueries and `CASE`.
pub const MAX_NESTING: usize = 100;

/// Levels of an expression, where each operator of `a + b + c` adds one.
/// Chains of `AND` and `OR` are balanced first, so they add few.
pub const MAX_EXPRESSION_DEPTH: usize = 128;

/// Words, values and operators in one expression. The items of a list count apart.
pub const MAX_EXPRESSION_TOKENS: usize = 50_000;

/// `SELECT`s and tables in a query. Those of a `WITH` query count each time that it is used.
pub const MAX_QUERY_PARTS: usize = 250;

/// Queries around a subquery that can read their columns. Each doubles the time that planning takes.
pub const MAX_SUBQUERY_DEPTH: usize = 12;

/// The size of a hopping window, divided by its slide.
pub const MAX_WINDOWS_OF_A_ROW: i64 = 100_000;

/// Tables that one `FROM` joins.
pub const MAX_JOINED_TABLES: usize = 64;

/// Columns in a select list, as in PostgreSQL.
pub const MAX_COLUMNS: usize = 1664;

/// Parameters of a statement, as in PostgreSQL.
pub const MAX_PARAMETERS: usize = u16::MAX as usize;

/// Levels of a view's plan as JSON. `serde_json` reads 127; the rest are left to what wraps the plan.
pub const MAX_PLAN_DEPTH: usize = 120;

/// Room for the deepest statement that the limits allow. Pages are taken only when touched.
const STACK_BYTES: usize = 64 << 20;

/// Parsing and planning recurse, so they get a stack of their own, whatever the caller's is.
pub(crate) fn deep_stack() -> thread::Builder {
    thread::Builder::new()
        .name("sluicedb-plan".to_owned())
        .stack_size(STACK_BYTES)
}

pub(crate) fn no_thread(cause: std::io::Error) -> Error {
    Error::Execution(format!("cannot start a thread for the statement: {cause}"))
}

/// Runs `work` on a [`deep_stack`] and waits for it.
pub(crate) fn on_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| {
        let worker = deep_stack().spawn_scoped(scope, work).map_err(no_thread)?;
        worker
            .join()
            .unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}

pub(crate) fn too_nested() -> Error {
    Error::TooLarge(format!(
        "the statement is nested more than {MAX_NESTING} levels deep"
    ))
}

pub(crate) fn too_many_parts() -> Error {
    Error::TooLarge(format!(
        "the query has more than {MAX_QUERY_PARTS} SELECTs and tables, counting a WITH query each time that it is used"
    ))
}
