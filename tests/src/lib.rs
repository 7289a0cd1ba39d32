//! What the end-to-end tests share with the SQL fuzzer. Internal.
//!
//! The tests themselves are all in one binary, `e2e/main.rs`.

pub mod compare;
mod follower;
pub mod fuzz;

pub use follower::Follower;
use postgres::{Client, SimpleQueryMessage};

/// Values in their text form, with `None` for NULL.
pub type Row = Vec<Option<String>>;

/// PostgreSQL's rows for a statement, in their order.
pub fn postgres_rows(client: &mut Client, statement: &str) -> Result<Vec<Row>, postgres::Error> {
    let row = |message| match message {
        SimpleQueryMessage::Row(row) => Some(
            (0..row.len())
                .map(|at| row.get(at).map(str::to_owned))
                .collect(),
        ),
        _ => None,
    };
    Ok(client
        .simple_query(statement)?
        .into_iter()
        .filter_map(row)
        .collect())
}
