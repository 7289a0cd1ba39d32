use sluicedb_rows::DamagedRow;

/// Why an operator can't go on. A row that fails to evaluate is not one of these: it is recorded in
/// [`sluicedb_rows::Failures`], and the operator goes on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// State could not be read or written.
    #[error(transparent)]
    State(#[from] sluicedb_flow::Error),
    /// State was read but makes no sense.
    #[error(transparent)]
    Damaged(#[from] DamagedRow),
    /// An expression could not be compiled, or a stored total could not be read.
    #[error(transparent)]
    Expression(#[from] sluicedb_expr::Error),
    /// A plan could not be cut into fragments.
    #[error(transparent)]
    Graph(#[from] sluicedb_graph::Error),
    /// A plan has other inputs or state tables than its operators need.
    #[error("a stored plan is malformed: {0}")]
    Plan(&'static str),
}

/// The result of running an operator.
pub type Result<T> = std::result::Result<T, Error>;
