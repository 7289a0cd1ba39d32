use datafusion::arrow::array::ArrayRef;

use crate::{Error, ErrorKind, Result};

/// Writes the values of a result column as PostgreSQL does, except that booleans are `true` and `false`.
pub struct TextColumn(sluicedb_expr::TextColumn);

impl TextColumn {
    /// Prepares to write a column.
    pub fn new(column: &ArrayRef) -> Result<Self> {
        sluicedb_expr::TextColumn::new(column)
            .map(Self)
            .map_err(|error| Error::new(ErrorKind::Unsupported, error))
    }

    /// Appends one value to `out`. Returns false, and appends nothing, for NULL.
    ///
    /// # Panics
    /// If the column has no such row.
    pub fn write(&self, row: usize, out: &mut String) -> bool {
        self.0.write(row, out)
    }
}
