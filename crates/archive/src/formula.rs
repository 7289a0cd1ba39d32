//! The language of computed columns, which a backend supplies.

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Schema};

/// Reads formulas. An error is a message for the user.
pub trait Formulas: Send + Sync {
    /// The formula with each name of a column replaced by what `rename` gives for it, if anything.
    /// The parts of a dotted name are passed together.
    fn rename(
        &self,
        formula: &str,
        rename: &mut dyn FnMut(&str) -> Option<String>,
    ) -> Result<String, String>;

    /// Checks a formula over these columns, and prepares it.
    fn compile(
        &self,
        formula: &str,
        columns: &Schema,
        result: &DataType,
    ) -> Result<Formula, String>;
}

/// Gives a value for each row of a batch with the columns that it was compiled for, at a time in
/// microseconds since 1970. A row for which it fails, or gives NaN or an infinity, gets NULL.
pub type Formula = Box<dyn Fn(&RecordBatch, i64) -> ArrayRef + Send + Sync>;
