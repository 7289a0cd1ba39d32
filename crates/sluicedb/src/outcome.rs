use crate::Rows;

/// What a statement gave.
#[derive(Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// The result of a query.
    Rows(Rows),
    /// Any other statement has been carried out, durably.
    Done(Done),
}

/// The report of a statement that gives no rows.
#[derive(Clone, Debug)]
pub struct Done {
    pub(crate) tag: &'static str,
    pub(crate) warnings: Vec<String>,
}

impl Done {
    /// The kind of statement, such as `CREATE SOURCE`.
    pub fn tag(&self) -> &str {
        self.tag
    }

    /// What the user should know, such as that nothing was done, or that a new source has stopped.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}
