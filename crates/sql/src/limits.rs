//! How large a statement may be. One that passes a limit is refused with [`Error::TooLarge`].

use std::{panic, thread};

use crate::{Error, Result};

/// The length of a statement in bytes.
pub const STATEMENT_BYTES_MAX: usize = 1 << 20;

/// Levels of parentheses, subqueries and `CASE`.
pub const NESTING_MAX: usize = 100;

/// Levels of an expression, where each operator of `a + b + c` adds one.
/// Chains of `AND` and `OR` are balanced first, so they add few.
pub const EXPRESSION_DEPTH_MAX: usize = 128;

/// Words, values and operators in one expression. The items of a list count apart.
pub const EXPRESSION_TOKENS_MAX: usize = 50_000;

/// `SELECT`s and tables in a query. Those of a `WITH` query count each time that it is used.
pub const QUERY_PARTS_MAX: usize = 250;

/// Queries around a subquery that can read their columns. Each doubles the time that planning takes.
pub const SUBQUERY_DEPTH_MAX: usize = 12;

/// The size of a hopping window, divided by its slide.
pub const WINDOWS_OF_A_ROW_MAX: i64 = 100_000;

/// Tables that one `FROM` joins.
pub const JOINED_TABLES_MAX: usize = 64;

/// Columns in a select list, as in PostgreSQL.
pub const COLUMNS_MAX: usize = 1664;

/// Parameters of a statement, as in PostgreSQL.
pub const PARAMETERS_MAX: usize = u16::MAX as usize;

/// Levels of a view's plan as JSON. `serde_json` reads 127; the rest are left to what wraps the plan.
pub const PLAN_DEPTH_MAX: usize = 120;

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
        "the statement is nested more than {NESTING_MAX} levels deep"
    ))
}

pub(crate) fn too_many_parts() -> Error {
    Error::TooLarge(format!(
        "the query has more than {QUERY_PARTS_MAX} SELECTs and tables, counting a WITH query each time that it is used"
    ))
}
