//! A schema, transactions on it, and the queries that follow them.

use super::tree::{Id, Sql};

/// Step 0 is before any transaction, and step `n` after the `n`th.
#[derive(Clone)]
pub(super) struct Case {
    pub(super) workers: usize,
    /// The step before whose transaction the database is closed and opened again.
    pub(super) reopens_at: Option<usize>,
    /// A `SET`, or nothing.
    pub(super) setting: Sql,
    pub(super) definitions: Vec<Sql>,
    pub(super) transactions: Vec<Transaction>,
    pub(super) queries: Vec<Query>,
}

#[derive(Clone)]
pub(super) struct Transaction {
    pub(super) writes: Vec<Sql>,
    pub(super) commits: bool,
}

#[derive(Clone)]
pub(super) struct Query {
    pub(super) sql: Sql,
    /// The step at which its views are created.
    pub(super) created_at: usize,
}

impl Case {
    /// Those of the queries first, since they hold the others in place.
    pub(super) fn pieces(&self) -> Vec<Sql> {
        let writes = self.transactions.iter().flat_map(|own| &own.writes);
        let trees = (self.queries.iter().map(|query| &query.sql))
            .chain([&self.setting])
            .chain(&self.definitions)
            .chain(writes);
        let mut pieces = Vec::new();
        trees.for_each(|tree| tree.collect_pieces(&mut pieces));
        pieces
    }

    pub(super) fn replace(&self, id: Id, new: &Sql) -> Self {
        let mut case = self.clone();
        let writes = case.transactions.iter_mut().flat_map(|own| &mut own.writes);
        let trees = (case.queries.iter_mut().map(|query| &mut query.sql))
            .chain([&mut case.setting])
            .chain(&mut case.definitions)
            .chain(writes);
        trees.for_each(|tree| *tree = tree.replace(id, new));
        case
    }
}
